"""The features on the device, with what is derived from them once for all trees, folds and rounds."""

from __future__ import annotations

import copy

import numpy as np

from gputree.backends.base import Backend
from gputree.data.partial_matrix import PartialMatrix
from gputree.data.shard import Shard, of_all_shards, share_of
from gputree.data.sparse import count_missing
from gputree.data.sparse_matrix import SparseMatrix
from gputree.engine.bins import Bins, estimate_values
from gputree.engine.columns import BinnedColumns, CategoricalColumns, ColumnSet
from gputree.engine.feature_order import FeatureOrder
from gputree.engine.footprint import count_dense_features
from gputree.engine.repeats import Repeats, find_repeats
from gputree.engine.settings import Settings
from gputree.engine.sparse.columns import SparseColumns
from gputree.typing import Array, Floats, Integers, Mask

_NARROW = 32
"""Histograms of columns of up to this many values pay at nearly every depth."""
_FEWEST_COLUMNS, _FEWEST_CELLS = 3, 30_000
"""Below these, one more set of columns costs more than it saves."""
_ROWS_A_VALUE = 32
"""With this many rows for each value of a column, histograms pay for enough levels to be worth its codes."""
_MOST_REPEATING_COLUMNS = 256
"""Wider tables seldom repeat their rows, and looking would take a call for each column."""


class Table:
    """X, with each feature in exactly one of ``column_sets``, none of which is empty.

    With ``max_bins``, all the ordered features are binned. Without it only those of few values are:
    their histograms give the exact search's gains, and they need no sorting. The ordered features of a
    sparse X are in no set, but in ``sparse_columns``. The sets of a shard have only its own features.

    Parameters
    ----------
    X : float32 or float64 matrix, contiguous, with NaN for missing values and codes for categories.
        It may also be a ``SparseMatrix`` or a ``Shard``.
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
        self.backend, (self.n_rows, self.n_features) = backend, X.shape
        self.X: Array = X.moved(backend.put_features) if isinstance(X, Shard) else backend.put_features(X)
        self.share = share_of(X)
        self.feature_order = FeatureOrder(backend, self.n_features)
        has_gaps, is_ordered = self._features_with_gaps(), n_categories == 0
        self.has_categories = not is_ordered.all()
        self.is_binned = settings.max_bins is not None and bool(is_ordered.any())
        self._settings, self._has_gaps = settings, has_gaps
        self._stays_sorted = settings.keeps_columns_sorted(self.n_features, backend.tuning)
        self.column_sets: list[ColumnSet] = []
        self.sparse_columns: SparseColumns | None = None
        self.n_dense_features = count_dense_features(X, n_categories)
        self.repeats = self._find_repeats()
        """If not None, trees grow on ``of_distinct_rows``, and this table has no sets of its own."""
        if self.repeats is None:
            self._add_sets(n_categories, weights, reused)
        # This comes after the sets: until its first exchange, a shard may still leave a full GPU for the CPU.
        self.has_missing = any(of_all_shards(X, bool(has_gaps.any())))
        if self.repeats is not None:
            self._distinct = copy.copy(self)
            self._distinct._keep_only(self.repeats.originals, n_categories)

    @property
    def matrix(self) -> Array:
        """X as the backend's passes take it, with a column for each feature of the ``share``."""
        return self.X.values if isinstance(self.X, Shard) else self.X

    def _own(self, is_wanted: Mask) -> Integers:
        """Those of the wanted features that are in the table's share."""
        features = self.share.features
        return features[is_wanted[features]]

    def _find_repeats(self) -> Repeats | None:
        """The repeats of X, if its distinct rows are few enough to be searched through histograms alone."""
        settings = self._settings
        if (
            not self.backend.tuning.uses_host_memory
            or settings.missing != "learn"
            or isinstance(self.X, PartialMatrix)
        ):
            return None
        if self.n_features > _MOST_REPEATING_COLUMNS or (repeats := find_repeats(list(self.X.T))) is None:
            return None
        n_values = [len(np.unique(column)) for column in self.X[repeats.originals].T]
        are_few = len(repeats.originals) * sum(n_values) <= 4 * self.X.size
        return repeats if are_few and max(n_values) <= (settings.max_bins or np.inf) else None

    def _keep_only(self, rows: Integers, n_categories: Integers) -> None:
        self.X, self.n_rows = self.backend.put_features(self.X[rows]), len(rows)
        self.repeats, self.column_sets, ordered = None, [], np.flatnonzero(n_categories == 0)
        if len(ordered) and self._settings.random_cuts:
            self._add(ColumnSet(self.backend, self.X, self.share, *self._by_gaps(ordered)))
        elif len(ordered):
            self._add(self._binned(ordered, len(rows)))
        self._add_categories(n_categories)

    @property
    def of_distinct_rows(self) -> Table:
        table = copy.copy(self._distinct)
        table.backend = self.backend  # each thread of a forest gives its copy of the table its own
        return table

    def _add_sets(self, n_categories: Integers, weights: Floats | None, reused: bool) -> None:
        backend, settings = self.backend, self._settings
        ordered = self._own(n_categories == 0)
        if isinstance(self.X, SparseMatrix):
            self.sparse_columns = SparseColumns(
                backend, self.X, n_categories == 0, settings.max_bins, weights
            )
        elif len(ordered) and settings.max_bins:
            rows = None if weights is None or bool(weights.all()) else backend.xp.flatnonzero(weights)
            self._add(self._binned(ordered, settings.max_bins, rows))
        elif len(ordered := self._without_few_valued(ordered)):
            exact = ColumnSet(backend, self.matrix, self.share, *self._by_gaps(ordered))
            self._add(exact)
            # A table that many trees share is sorted at once, while all the threads are free to help.
            if reused and self._stays_sorted:
                exact.kept_cells = exact.presort(backend)
            elif reused and not settings.random_cuts:
                exact.ordinals(backend)
        self._add_categories(n_categories)

    def _add_categories(self, n_categories: Integers) -> None:
        categorical, held = self._own(n_categories > 0), (self.backend, self.matrix, self.share)
        for features in self._by_width(categorical, n_categories[categorical]):
            self._add(CategoricalColumns(*held, features, n_categories, self._has_gaps))

    def _add(self, columns: ColumnSet) -> None:
        columns.stays_sorted = self._stays_sorted
        self.column_sets.append(columns)

    def _by_gaps(self, features: Integers) -> tuple[Integers, Integers]:
        return features[~self._has_gaps[features]], features[self._has_gaps[features]]

    def _by_width(self, features: Integers, n_values: Array) -> list[Integers]:
        """Histograms of few bins pay for longer, so narrow columns may make a set of their own."""
        is_narrow = n_values <= max(_NARROW, self.n_rows // (2 * self._settings.most_nodes(self.n_rows)))
        sets = (
            [features[is_narrow], features[~is_narrow]] if is_narrow.sum() >= _FEWEST_COLUMNS else [features]
        )
        return [own for own in sets if len(own)]

    def _binned(self, features: Integers, max_bins: int, rows: Integers | None = None) -> BinnedColumns:
        complete, with_gaps = self._by_gaps(features)
        features = np.concatenate([complete, with_gaps])
        positions, has_gaps = self.share.positions(features), self._has_gaps[features]
        bins = Bins(self.backend, self.matrix, positions, max_bins, has_gaps, rows)
        return BinnedColumns(self.backend, self.matrix, self.share, complete, with_gaps, bins)

    def _without_few_valued(self, features: Integers) -> Integers:
        """Add sets for those of these features that have few values, and return the others."""
        most = min(self.backend.tuning.few_values, self.n_rows // _ROWS_A_VALUE)
        if not most or not self._settings.tries_every_cut or self.n_rows * len(features) < _FEWEST_CELLS:
            return features
        n_values = estimate_values(self.backend, self.matrix, self.share.positions(features))
        is_few = n_values <= most * 0.8  # a margin for the error of the estimate
        for own in self._by_width(features[is_few], n_values[is_few]):
            while len(own) >= min(_FEWEST_COLUMNS, len(features)) and self.n_rows * len(own) >= _FEWEST_CELLS:
                columns = self._binned(own, most)
                own = columns.features[self.backend.get(columns.bins.lossless)]
                if len(own) == columns.count:  # otherwise the sample hid some column's values
                    self._add(columns)
                    features = np.setdiff1d(features, own)
                    break
        return features

    def _features_with_gaps(self) -> Mask:
        if isinstance(self.X, SparseMatrix):
            return count_missing(self.X) > 0
        has_gaps = np.zeros(self.n_features, dtype=bool)
        has_gaps[self.share.features] = self.backend.non_finite_columns(self.matrix)[0]
        return has_gaps
