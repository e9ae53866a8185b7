"""The features on the device, with what is derived from them once for all trees, folds and rounds."""

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.bins import Bins, few_valued
from gputree.engine.columns import BinnedColumns, CategoricalColumns, ColumnSet
from gputree.engine.settings import Settings
from gputree.typing import Array, Floats, Integers, Mask

_NARROW = 32
"""Histograms of columns of up to this many categories pay at nearly every depth."""
_ROWS_A_WIDE_BIN = 2
"""So do those of wider columns, if the tree's nodes are sure to have this many rows for each category."""


class Table:
    """X, with each feature in exactly one of ``column_sets``, none of which is empty.

    With ``max_bins``, all the ordered features are binned. Without it only those of very few values are:
    their histograms give the exact search's gains, and they need no sorting.

    Parameters
    ----------
    X : float32 or float64 matrix, contiguous, with NaN for missing values and codes for categories.
    n_categories : host array with each categorical feature's number of categories, and 0 for the others.
    weights : rows of zero weight, which no tree sees, do not shape the bins.
    reused : whether ``grow`` will be called more than once, so that the sorted columns are worth keeping.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        n_categories: Integers,
        settings: Settings,
        weights: Floats | None = None,
        reused: bool = False,
    ) -> None:
        self.backend, self.X = backend, backend.put_features(X)
        self.n_rows, self.n_features = X.shape
        has_gaps, is_ordered = self._features_with_gaps(), n_categories == 0
        self.has_missing, self.has_categories = bool(has_gaps.any()), not is_ordered.all()
        self.is_binned = settings.max_bins is not None and bool(is_ordered.any())
        stays_sorted = settings.keeps_columns_sorted(self.n_features, backend.tuning)

        def by_gaps(features: Integers) -> tuple[Integers, Integers]:
            return features[~has_gaps[features]], features[has_gaps[features]]

        self.column_sets: list[ColumnSet] = []
        ordered = np.concatenate(by_gaps(np.flatnonzero(is_ordered)))
        if self.is_binned and settings.max_bins:
            rows = None if weights is None or bool(weights.all()) else backend.xp.flatnonzero(weights)
            bins = Bins(backend, self.X, ordered, settings.max_bins, has_gaps[ordered], rows)
            self.column_sets.append(BinnedColumns(backend, self.X, *by_gaps(ordered), bins))
        else:
            if settings.tries_every_cut and (found := few_valued(backend, self.X, ordered, has_gaps)):
                few, bins = found
                self.column_sets.append(BinnedColumns(backend, self.X, *by_gaps(few), bins))
                ordered = np.setdiff1d(ordered, few)
            if len(ordered):
                exact = ColumnSet(backend, self.X, *by_gaps(ordered))
                self._add(exact, stays_sorted, reused and (stays_sorted or not settings.random_cuts))
        # Histograms pay for longer the fewer bins they have, so wide columns are searched apart.
        is_wide = n_categories > max(
            _NARROW, self.n_rows // (_ROWS_A_WIDE_BIN * settings.most_nodes(self.n_rows))
        )
        for wide in (False, True):
            if len(features := np.flatnonzero(~is_ordered & (is_wide == wide))):
                columns = CategoricalColumns(backend, self.X, features, n_categories, has_gaps)
                self._add(columns, stays_sorted and wide, reused and wide)

    def _features_with_gaps(self) -> Mask:
        backend, xp = self.backend, self.backend.xp
        is_missing = xp.isnan(self.X.T)
        if not bool(is_missing.any()):
            return np.zeros(self.n_features, dtype=bool)
        # CuPy's own reduction would give each column a single block of threads.
        all_rows = backend.segments(xp.full(1, self.n_rows, dtype=np.int64), self.n_rows)
        return backend.get(all_rows.sum(is_missing))[:, 0] > 0

    def _add(self, columns: ColumnSet, stays_sorted: bool, sort_now: bool) -> None:
        """A table that many trees share is sorted at once, while all the threads are free to help."""
        self.column_sets.append(columns)
        columns.stays_sorted = stays_sorted
        if sort_now and stays_sorted:
            columns.kept_cells = columns.sorted_cells(self.backend)
        elif sort_now:
            columns.ordinals(self.backend)
