"""Read the sparse matrices of SciPy and CuPy, and encode them without making them dense."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gputree.data.arrays import array_module, count_each, device_of, is_device_array, to_host
from gputree.data.floats import infinity_error, narrowed, to_floats, widened
from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, Integers

Label = Callable[[int], str]
"""Names a column in errors."""


def read_sparse(X: Any) -> SparseMatrix:
    """A 2-D sparse matrix of any format, on its own device, with the values that ``toarray`` would give."""
    n_rows, n_columns = map(int, X.shape)
    if not is_device_array(X) and X.format not in ("csr", "csc"):
        X = X.tocoo()
    xp = array_module(X.data)
    with device_of(X.data):
        rows, columns, values = _entries(X)
        if bool(((rows < 0) | (rows >= n_rows) | (columns < 0) | (columns >= n_columns)).any()):
            raise ValueError(f"The sparse X has indices outside its shape {X.shape}.")
        keys = rows.astype(np.int64) * n_columns + columns
        if bool((keys[1:] <= keys[:-1]).any()):
            order = keys.argsort(kind="stable")
            keys, values = keys.take(order), values.take(order)
            if bool((keys[1:] == keys[:-1]).any()):
                keys, values = map(xp.asarray, _sum_duplicates(to_host(keys), to_host(values)))
        return SparseMatrix(keys, values, (n_rows, n_columns))


def _entries(X: Any) -> tuple[Integers, Integers, Array]:
    """The rows, columns and values, in their stored order. CuPy's own conversions would need cuSPARSE."""
    xp = array_module(X.data)
    if X.format == "coo":
        return X.row, X.col, X.data
    if X.format == "dia":
        diagonals = X.data[:, : X.shape[1]]
        rows = xp.arange(diagonals.shape[1]) - X.offsets[:, None]
        diagonal, columns = xp.nonzero((rows >= 0) & (rows < X.shape[0]))
        return rows[diagonal, columns], columns, diagonals[diagonal, columns]
    count = int(X.indptr[-1])  # the arrays may have room to spare
    lines = count_each(X.indptr[1:], count + 1)[:-1].cumsum()
    indices, values = X.indices[:count], X.data[:count]
    return (lines, indices, values) if X.format == "csr" else (indices, lines, values)


def _sum_duplicates(keys: Integers, values: Array) -> tuple[Integers, Array]:
    """On the host, where they are added in their stored order, so that floats round as in ``toarray``."""
    keys, place = np.unique(keys, return_inverse=True)
    sums = np.zeros(len(keys), dtype=values.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, place, values)
    return keys, sums


def encode_sparse(
    X: SparseMatrix, label: Label, special: Collection[int], encode_column: Callable[[int], Array]
) -> SparseMatrix:
    """The matrix in floats, where each of the ``special`` columns is what ``encode_column`` makes of it."""
    xp, n_columns = X.xp, X.shape[1]
    if not special:
        return SparseMatrix(X.keys, _as_floats(X, label), X.shape)
    is_plain = np.ones(n_columns, dtype=bool)
    is_plain[list(special)] = False
    kept = xp.flatnonzero(xp.asarray(is_plain).take(X.keys % n_columns))
    plain = SparseMatrix(X.keys.take(kept), X.values.take(kept), X.shape)
    keys, values = [plain.keys], [widened(_as_floats(plain, label))]
    for j in sorted(special):
        column = widened(encode_column(j))
        rows = xp.flatnonzero(column)
        keys.append(rows * n_columns + j)
        values.append(column.take(rows))
    all_keys = xp.concatenate(keys)
    order = all_keys.argsort()
    return SparseMatrix(all_keys.take(order), narrowed(xp.concatenate(values).take(order)), X.shape)


def _as_floats(X: SparseMatrix, label: Label) -> Array:
    if not X.size and X.dtype.kind != "c":
        return X.values.astype(np.float32)
    try:
        return to_floats(X.values[:, None], lambda _: label(0))[:, 0]
    except ValueError:
        if X.dtype.kind == "c":
            raise
    # Some numbers are the same in float64, which matters only if they are in one column.
    floats, columns = widened(X.values), X.keys % X.shape[1]
    with np.errstate(invalid="ignore"):
        is_rounded = floats.astype(X.dtype) != X.values
    for j in X.xp.unique(columns[is_rounded]).tolist():
        to_floats(X[:, j][:, None], lambda _, j=j: label(j))  # type: ignore[misc]
    return floats


def refuse_infinite_entries(X: SparseMatrix, label: Label) -> None:
    is_infinite = X.xp.isinf(X.values)
    if bool(is_infinite.any()):
        raise infinity_error(label(int((X.keys[is_infinite] % X.shape[1]).min())))


def count_missing(X: SparseMatrix) -> Integers:
    """How many NaN each column holds, as a host array."""
    return np.bincount(to_host(X.keys[X.xp.isnan(X.values)]) % X.shape[1], minlength=X.shape[1])
