"""The entries of a sparse matrix's ordered features, sorted once for all trees."""

import numpy as np

from gputree.backends.base import Backend
from gputree.data.floats import widened
from gputree.data.sparse_matrix import SparseMatrix
from gputree.engine.sparse.bins import make_bins
from gputree.typing import Floats, Integers, Mask


class SparseColumns:
    """The entries in order of feature and then of value. An entry's *place* is its number in that order.

    Parameters
    ----------
    is_ordered : host array. The other features are categorical, and are left out.
    weights : rows of zero weight, which no tree sees, are left out too.

    Attributes
    ----------
    features, rows, values : (entries,). A missing value is held as infinity, so that it sorts last.
    column_starts, column_sizes : (features,), the places of each feature's entries.
    by_row, features_by_row : (entries,), the places and the features in order of row.
    row_starts, row_sizes : (rows,), where each row lies in ``by_row``.
    used : the features that have entries.
    """

    def __init__(
        self,
        backend: Backend,
        X: SparseMatrix,
        is_ordered: Mask,
        max_bins: int | None,
        weights: Floats | None,
    ) -> None:
        xp, (rows, features), values = backend.xp, divmod(X.keys, X.shape[1]), widened(X.values)
        is_entry = (values != 0) & backend.put(is_ordered).take(features)
        if weights is not None:
            is_entry &= weights.take(rows) > 0
        values = xp.fmin(values, np.inf)
        order = xp.flatnonzero(is_entry)
        order = order.take(values.take(order).argsort())
        order = order.take(_stable_order(backend, features.take(order)))
        self.values, self.bins = values.take(order), None
        if max_bins is not None:
            n_rows = len(X) if weights is None else backend.counts(weights > 0)[0]
            self.bins, codes = make_bins(
                backend, features.take(order), self.values, n_rows, X.shape[1], max_bins
            )
            kept = xp.flatnonzero(codes)
            order, self.values = order.take(kept), codes.take(kept)
        self.size = len(order)
        self.features, self.rows = features.take(order).astype(np.int32), rows.take(order).astype(np.int32)
        self.by_row = _stable_order(backend, self.rows)
        self.features_by_row = self.features.take(self.by_row)
        self.column_starts, self.column_sizes = _runs(backend, self.features, X.shape[1])
        self.row_starts, self.row_sizes = _runs(backend, self.rows.take(self.by_row), len(X))
        self.used = xp.flatnonzero(self.column_sizes)
        self.has_negatives, self.has_missing = map(
            bool, backend.counts(self.values < 0, self.values == np.inf)
        )

    def neighbours(self, backend: Backend, features: Integers, low: Floats, high: Floats) -> Floats:
        """(2, cuts): what X holds on the two sides of the cuts between these ``values``."""
        neighbours = backend.xp.stack([low, backend.xp.where(high == np.inf, np.nan, high)])
        return neighbours if self.bins is None else self.bins.neighbours(backend.xp, features, neighbours)


def _stable_order(backend: Backend, numbers: Integers) -> Integers:
    """A stable ``argsort`` of rows or features, by a plain sort, which is several times faster."""
    keys = numbers.astype(np.int64) * len(numbers) + backend.xp.arange(len(numbers))
    keys.sort()
    return keys % max(len(numbers), 1)


def _runs(backend: Backend, ascending: Integers, count: int) -> tuple[Integers, Integers]:
    """Where the run of each number under ``count`` starts, and its size."""
    edges = backend.xp.searchsorted(ascending, backend.xp.arange(count + 1, dtype=ascending.dtype))
    return edges[:-1], edges[1:] - edges[:-1]
