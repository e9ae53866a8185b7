"""Reading scattered values of a sparse matrix in NumPy."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, Integers, Mask

_SPARE_BITS = 3
"""A table has 8 to 16 marks for each entry, so about one zero in ten is taken for an entry."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_MARKS: WeakKeyDictionary[SparseMatrix, Mask] = WeakKeyDictionary()


class _FlatView:
    """A sparse matrix as a vector that has only ``take``.

    Most of the values that a tree asks for are zeros. A table with a mark at the hash of each entry's key
    tells most of them at once, and spares their binary searches.
    """

    def __init__(self, X: SparseMatrix) -> None:
        self.X, self.dtype = X, X.dtype
        n_bits = X.size.bit_length() + _SPARE_BITS
        self._shift = np.uint64(64 - n_bits)
        if X not in _MARKS:
            marks = np.zeros(2**n_bits, dtype=bool)
            marks[self._hashes(X.keys)] = True
            _MARKS[X] = marks
        self._marks = _MARKS[X]

    def _hashes(self, keys: Integers) -> Integers:
        hashes = keys.view(np.uint64) * _GOLDEN
        hashes >>= self._shift
        return hashes.view(np.int64)

    def take(self, keys: Integers, out: Array | None = None, mode: Any = "raise") -> Array:
        values = np.empty(keys.shape, dtype=self.dtype) if out is None else out
        values.fill(0)
        marked = self._marks.take(self._hashes(keys), mode=mode).reshape(-1).nonzero()[0]
        values.put(marked, self.X.at(keys.take(marked)))
        return values


def flat_view(X: SparseMatrix) -> Any:
    return _FlatView(X)
