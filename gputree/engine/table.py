"""The features on the device, with what is derived from them once for all trees, folds and rounds."""

from functools import cached_property

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK, Backend
from gputree.engine.bins import Bins, few_valued
from gputree.engine.settings import Settings
from gputree.typing import Array


class Table:
    """Features are held as *columns*, in the order: few-valued, complete, with missing values, categorical.

    With ``max_bins``, all the ordered columns have ``bins``. Without it only the few-valued ones do, if a
    tree looks at every column: their histograms give the exact search's gains, and they need no sorting.

    Parameters
    ----------
    X : float32 or float64 matrix, contiguous, with NaN for missing values and codes for categories.
    n_levels : host array with each categorical feature's number of levels, and 0 for the others.
    weights : rows of zero weight, which no tree sees, do not shape the bins.
    reused : whether ``grow`` will be called more than once, so that the sorted columns are worth keeping.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        n_levels: Array,
        settings: Settings,
        weights: Array | None = None,
        reused: bool = False,
    ) -> None:
        self.backend, self.X, self.reused = backend, backend.put_features(X), reused
        self.n_rows, self.n_columns = X.shape
        xp = backend.xp
        is_missing = xp.isnan(self.X.T)
        self.has_missing = bool(is_missing.any())
        group = np.zeros(self.n_columns, dtype=np.int8)
        if self.has_missing:
            # CuPy's own reduction would give each column a single block of threads.
            all_rows = backend.segments(xp.full(1, self.n_rows, dtype=np.int64), self.n_rows)
            group[backend.get(all_rows.sum(is_missing))[:, 0] > 0] = 1
        del is_missing
        group[n_levels > 0] = 2
        self.bins, self.is_binned = None, settings.max_bins is not None and bool((group < 2).any())
        if settings.max_bins is None and settings.scans_every_column:
            few, self.bins = few_valued(backend, self.X, np.flatnonzero(group == 0))
            group[few] = -1
        self.features, self.n_few_valued = group.argsort(kind="stable"), int((group < 0).sum())
        self.n_complete, self.n_ordered = int((group <= 0).sum()), int((group < 2).sum())
        self.n_levels = n_levels[self.features]
        self.feature_of = backend.put(self.features)
        self.column_of = backend.put(self.features.argsort())
        if settings.max_bins is not None and self.n_ordered:
            rows = None if weights is None or bool(weights.all()) else xp.flatnonzero(weights)
            self.bins = Bins(
                backend, self.X, self.features[: self.n_ordered], settings.max_bins, self.has_missing, rows
            )
        self._sorted: Array | None = None

    def sorted_columns(self) -> Array:
        """The cells of all but the few-valued columns: the caller's own, unless the table is reused."""
        if self._sorted is not None:
            return self._sorted
        cells = self.backend.presort(self.X, self.features[self.n_few_valued :])
        if self.reused:
            self._sorted = cells
        return cells

    @cached_property
    def ranks(self) -> Array:
        """int32 (columns, rows). With bins, the rank is the bin. Few-valued columns come alone."""
        backend, xp = self.backend, self.backend.xp
        ranks = xp.empty((self.n_few_valued or self.n_columns, self.n_rows), dtype=np.int32)
        n_binned = 0
        if self.bins is not None:
            n_binned = self.bins.n_columns
            ranks[:n_binned] = self.bins.codes.T
            if self.bins.has_missing:
                xp.copyto(ranks[:n_binned], MISSING_RANK, where=ranks[:n_binned] == self.bins.missing_code)
        if n_binned < len(ranks):
            cells = backend.presort(self.X, self.features[n_binned:])

            def scatter(column: int) -> None:
                ranks[n_binned + column][cells[column] & SLOT_MASK] = (cells[column] >> 32).astype(np.int32)

            backend.map(scatter, range(len(cells)))
        return ranks

    def values(self, rows: Array, columns: Array) -> Array:
        return self.backend.values(self.X, rows, self.feature_of[columns])

    def neighbours(self, rows: Array, columns: Array, low: Array, high: Array) -> Array:
        """The values (2, nodes) beside a cut between two cells. ``rows`` maps slots to rows."""
        if self.bins is not None and self.is_binned:
            return self.bins.neighbours(columns, low >> 32, high >> 32)
        return self.backend.xp.stack(
            [self.values(rows.take(cell & SLOT_MASK), columns) for cell in (low, high)]
        )
