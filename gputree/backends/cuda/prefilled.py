"""Arrays that already hold the value at which a kernel's results start."""

import math

import numpy as np

from gputree.typing import ArrayModule, Integers

_LARGEST_PART, _PARTS_A_BLOCK, _SMALLEST_BLOCK = 2**13, 32, 2**9
"""In words. Filling a larger array costs little next to the pass that needs it."""


class Prefilled:
    """Hands out parts of blocks that were filled in one call, so that most passes need no fill of their own.

    No part is handed out twice, and a block is freed with the last of its parts.
    """

    def __init__(self, xp: ArrayModule) -> None:
        self.xp = xp
        self._unused: dict[int, Integers] = {}

    def full(self, shape: tuple[int, ...], value: int) -> Integers:
        """Like ``xp.full``, for int64."""
        size = math.prod(shape)
        if size > _LARGEST_PART:
            return self.xp.full(shape, value, dtype=np.int64)
        block = self._unused.get(value)
        if block is None or len(block) < size:
            block = self.xp.full(max(size * _PARTS_A_BLOCK, _SMALLEST_BLOCK), value, dtype=np.int64)
        self._unused[value] = block[size:]
        return block[:size].reshape(shape)

    def chains(self, n_words: int) -> Integers:
        """A ticket counter and the words of a look-back: see kernels/lookback.cuh."""
        return self.full((1 + n_words,), 0).view(np.uint64)

    def clear(self) -> None:
        self._unused.clear()
