"""The entries of a sparse matrix's ordered features, sorted once for all trees."""

import numpy as np

from gputree.backends.base import Backend
from gputree.data.floats import widened
from gputree.data.sparse_matrix import SparseMatrix
from gputree.engine.sparse.bins import make_bins
from gputree.typing import Array, Floats, Integers, Mask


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
        xp, order = backend.xp, _sorted_entries(backend, X, is_ordered, weights)
        self.rows, self.features = (own.astype(np.int32) for own in divmod(X.keys.take(order), X.shape[1]))
        self.values, self.bins = xp.fmin(widened(X.values.take(order)), np.inf), None
        del order
        if max_bins is not None:
            n_rows = len(X) if weights is None else backend.counts(weights > 0)[0]
            self.bins, codes = make_bins(backend, self.features, self.values, n_rows, X.shape[1], max_bins)
            kept = xp.flatnonzero(codes)
            self.rows, self.features, self.values = self.rows[kept], self.features[kept], codes[kept]
        self.size = len(self.values)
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


def _sorted_entries(backend: Backend, X: SparseMatrix, is_ordered: Mask, weights: Floats | None) -> Integers:
    """The positions in X of the entries, by feature and then by value."""
    values, n_features = widened(X.values), X.shape[1]
    is_entry = (values != 0) & backend.put(is_ordered).take(X.keys % n_features)
    if weights is not None:
        is_entry &= weights.take(X.keys // n_features) > 0
    order = backend.xp.flatnonzero(is_entry)
    order = order.take(backend.xp.fmin(values.take(order), np.inf).argsort())
    return order.take(_stable_order(backend, X.keys.take(order) % n_features))


def _stable_order(backend: Backend, numbers: Array) -> Integers:
    """A stable ``argsort`` of rows or features, by a plain sort, which is several times faster."""
    keys = numbers * np.int64(len(numbers))
    keys += backend.xp.arange(len(numbers))
    keys.sort()
    keys %= max(len(numbers), 1)
    return keys


def _runs(backend: Backend, ascending: Array, count: int) -> tuple[Integers, Integers]:
    """Where the run of each number under ``count`` starts, and its size."""
    edges = backend.xp.searchsorted(ascending, backend.xp.arange(count + 1, dtype=ascending.dtype))
    return edges[:-1], edges[1:] - edges[:-1]
