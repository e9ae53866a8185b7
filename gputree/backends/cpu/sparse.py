"""Reading scattered values of a sparse matrix in NumPy."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, Integers

_SPARE_BITS = 2
"""A table has 32 to 64 bits for each entry, so about one zero in fifty is taken for an entry."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_MARKS: WeakKeyDictionary[SparseMatrix, Array] = WeakKeyDictionary()


class _FlatView:
    """A sparse matrix as a vector that has only ``take``.

    Most of the values that a tree asks for are zeros. A table with a bit set at the hash of each entry's key
    tells most of them at once, and spares their binary searches.
    """

    def __init__(self, X: SparseMatrix) -> None:
        self.X, self.dtype = X, X.dtype
        n_bits = X.size.bit_length() + _SPARE_BITS
        self._shift = np.uint64(64 - n_bits)
        if X not in _MARKS:
            marks = np.zeros(2**n_bits, dtype=np.uint8)
            np.bitwise_or.at(marks, *self._byte_and_bit(X.keys))
            _MARKS[X] = marks
        self._marks = _MARKS[X]

    def _byte_and_bit(self, keys: Integers) -> tuple[Integers, Array]:
        hashes = keys.view(np.uint64) * _GOLDEN
        hashes >>= self._shift
        return hashes.view(np.int64), np.uint8(1) << (keys.astype(np.uint8) & 7)

    def take(self, keys: Integers, out: Array | None = None, mode: Any = "raise") -> Array:
        values = np.empty(keys.shape, dtype=self.dtype) if out is None else out
        values.fill(0)
        byte, bit = self._byte_and_bit(keys)
        bit &= self._marks.take(byte, mode=mode)
        marked = (bit != 0).reshape(-1).nonzero()[0]
        values.put(marked, self.X.at(keys.take(marked)))
        return values


def flat_view(X: SparseMatrix) -> Any:
    return _FlatView(X)
