"""How much memory a fit takes beyond X and the tree."""

import numpy as np

from gputree.backends.base import Backend
from gputree.data.shard import Shard
from gputree.data.sparse_matrix import SparseMatrix
from gputree.engine.settings import Settings
from gputree.typing import Array, Integers

_ROW_BYTES = 128
_OUTPUT_BYTES = 64
_SORTED_ENTRY_BYTES, _SEARCHED_ENTRY_BYTES = 96, 16
"""For each stored value of a sparse X: the peak while the table is made, and what each tree takes."""


def count_dense_features(X: Array, n_categories: Integers) -> int:
    """How many features take memory for every row. In a sparse X, only the categorical ones do."""
    if isinstance(X, Shard):
        return X.values.shape[1]
    return int(np.count_nonzero(n_categories)) if isinstance(X, SparseMatrix) else X.shape[1]


def tree_bytes(
    backend: Backend, X: Array, n_features: int, n_rows: int, n_outputs: int, settings: Settings
) -> int:
    """What each tree of a frontier takes, on ``n_rows`` of X, of which ``n_features`` are dense."""
    sparse_bytes = _SEARCHED_ENTRY_BYTES * X.size + 8 * len(X) if isinstance(X, SparseMatrix) else 0
    if settings.keeps_columns_sorted(X.shape[1], backend.tuning):
        cell_bytes = 10.0 if backend.tuning.partitions_in_place else 18
    else:
        cell_bytes = 12 * (settings.max_features or X.shape[1]) / X.shape[1]
    return sparse_bytes + int(n_rows * (n_features * cell_bytes + _ROW_BYTES + n_outputs * _OUTPUT_BYTES))


def fit_bytes(
    backend: Backend, X: Array, n_categories: Integers, n_outputs: int, settings: Settings, reused: bool
) -> int:
    """What a table and one tree take."""
    n_features = count_dense_features(X, n_categories)
    shared_bytes = 8 * reused if settings.keeps_columns_sorted(X.shape[1], backend.tuning) else 8
    shared_bytes += backend.tuning.copy_bytes
    table_bytes = (
        len(X) * n_features * shared_bytes + isinstance(X, SparseMatrix) * _SORTED_ENTRY_BYTES * X.size
    )
    return table_bytes + tree_bytes(backend, X, n_features, len(X), n_outputs, settings)
