"""The features on the device, with what is derived from them once for all trees, folds and rounds."""

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.bins import Bins, few_valued
from gputree.engine.columns import BinnedColumns, CategoricalColumns, ColumnSet
from gputree.engine.settings import Settings
from gputree.typing import Array, Floats, Integers, Mask


class Table:
    """X, with each feature in exactly one of ``column_sets``, none of which is empty.

    With ``max_bins``, all the ordered features are binned. Without it only those of very few values are, if
    a tree looks at every feature: their histograms give the exact search's gains, and they need no sorting.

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
        self.keeps_columns_sorted = settings.keeps_columns_sorted(self.n_features, backend.tuning)
        complete, with_gaps = np.flatnonzero(is_ordered & ~has_gaps), np.flatnonzero(is_ordered & has_gaps)

        self.column_sets: list[ColumnSet] = []
        if self.is_binned and settings.max_bins:
            rows = None if weights is None or bool(weights.all()) else backend.xp.flatnonzero(weights)
            ordered = np.concatenate([complete, with_gaps])
            bins = Bins(backend, self.X, ordered, settings.max_bins, bool(len(with_gaps)), rows)
            self.column_sets.append(BinnedColumns(backend, self.X, complete, with_gaps, bins))
        else:
            if settings.scans_every_column and (found := few_valued(backend, self.X, complete)):
                few, bins = found
                self.column_sets.append(BinnedColumns(backend, self.X, few, few[:0], bins))
                complete = np.setdiff1d(complete, few)
            if len(complete) or len(with_gaps):
                exact = ColumnSet(backend, self.X, complete, with_gaps)
                self._add(exact, reused and (self.keeps_columns_sorted or not settings.random_cuts))
        if self.has_categories:
            self._add(CategoricalColumns(backend, self.X, n_categories), reused)

    def _features_with_gaps(self) -> Mask:
        backend, xp = self.backend, self.backend.xp
        is_missing = xp.isnan(self.X.T)
        if not bool(is_missing.any()):
            return np.zeros(self.n_features, dtype=bool)
        # CuPy's own reduction would give each column a single block of threads.
        all_rows = backend.segments(xp.full(1, self.n_rows, dtype=np.int64), self.n_rows)
        return backend.get(all_rows.sum(is_missing))[:, 0] > 0

    def _add(self, columns: ColumnSet, sort_now: bool) -> None:
        """A table that many trees share is sorted at once, while all the threads are free to help."""
        self.column_sets.append(columns)
        if sort_now and self.keeps_columns_sorted:
            columns.kept_cells = self.backend.presort(self.X, columns.features)
        elif sort_now:
            columns.ranks(self.backend)
