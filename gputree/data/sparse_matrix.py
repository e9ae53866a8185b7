"""The one form in which sparse data is held, on the host or on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gputree.data.partial_matrix import PartialMatrix
from gputree.typing import Array, ArrayModule, Integers


class SparseMatrix(PartialMatrix):
    """The stored *entries* of a matrix, all of whose other values are zero.

    Attributes
    ----------
    keys : (entries,), strictly ascending: ``row * n_columns + column``, the place in the flattened matrix.
    values : (entries,). They may be the user's own memory, and may include zeros.
    """

    def __init__(self, keys: Integers, values: Array, shape: tuple[int, int]) -> None:
        self.keys, self.values, self.shape = keys, values, shape
        self.dtype, self.size, self.nbytes = values.dtype, len(keys), keys.nbytes + values.nbytes

    def __reduce__(self) -> tuple:
        return SparseMatrix, (self.keys, self.values, self.shape)  # not the caches

    @property
    def xp(self) -> ArrayModule:
        return np if isinstance(self.keys, np.ndarray) else sys.modules["cupy"]

    @cached_property
    def row_starts(self) -> Integers:
        """(rows + 1,): where each row's entries begin, and where the last one's end."""
        return self.xp.searchsorted(self.keys, self.xp.arange(len(self) + 1) * self.shape[1])

    def moved(self, move: Callable[[Array], Array]) -> SparseMatrix:
        keys = move(self.keys)
        return self if keys is self.keys else SparseMatrix(keys, move(self.values), self.shape)

    def at(self, keys: Integers) -> Array:
        """The values at these places of the flattened matrix."""
        xp = self.xp
        if not self.size:
            return xp.zeros(keys.shape, dtype=self.dtype)
        found = xp.searchsorted(self.keys[:-1], keys)
        return xp.where(self.keys.take(found) == keys, self.values.take(found), self.dtype.type(0))

    def take(self, rows: Integers, axis: int) -> SparseMatrix:
        assert axis == 0
        xp, starts = self.xp, self.row_starts.take(rows)
        sizes = self.row_starts.take(rows + 1) - starts
        ends = sizes.cumsum()
        new = xp.arange(int(sizes.sum()))
        row = xp.searchsorted(ends, new, side="right")
        old = new + (starts + sizes - ends).take(row)
        keys = self.keys.take(old) + (row - rows.take(row)) * self.shape[1]
        return SparseMatrix(keys, self.values.take(old), (len(rows), self.shape[1]))

    def __getitem__(self, index: Integers | tuple[slice, int | Integers]) -> Any:
        """``X[rows]`` is sparse. ``X[slice, column]`` and ``X[slice, columns]`` are dense."""
        if not isinstance(index, tuple):
            return self.take(index, axis=0)
        rows, columns = index
        firsts = self.xp.arange(*rows.indices(len(self))) * self.shape[1]
        return self.at((firsts[:, None] if np.ndim(columns) else firsts) + columns)
