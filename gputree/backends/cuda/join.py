"""Concatenates many lists of arrays in one launch. CuPy would make a call for nearly every array."""

import math
from collections.abc import Sequence

import numpy as np

from gputree.backends.cuda.kernels import blocks, launch
from gputree.typing import Array, ArrayModule

_WORD = 8


def join(xp: ArrayModule, groups: Sequence[Sequence[Array]], to_host: bool) -> list[Array]:
    """See ``Memory.join``. The results are parts of one buffer, which a single copy takes to the host."""
    groups = [[xp.ascontiguousarray(array) for array in group] for group in groups]
    shapes = [(*group[0].shape[:-1], sum(array.shape[-1] for array in group)) for group in groups]
    sizes = [math.prod(shape) * group[0].itemsize for shape, group in zip(shapes, groups, strict=True)]
    offsets = np.cumsum([0, *(blocks(size, _WORD) * _WORD for size in sizes)]).tolist()
    buffer = xp.empty(offsets.pop(), dtype=np.uint8)

    pieces, n_blocks = [], 0  # as ``Piece`` in kernels/join.cu
    for group, shape, offset in zip(groups, shapes, offsets, strict=True):
        dtype, target = group[0].dtype, buffer.data.ptr + offset
        is_wide = dtype.itemsize == _WORD
        words = 1 if is_wide else dtype.itemsize  # of one item
        for array in group:
            if array.dtype != dtype or array.shape[:-1] != shape[:-1]:
                raise TypeError(f"Cannot join {array.dtype} {array.shape} into {dtype} {shape}.")
            if array.size:
                counts = array.size * words, array.shape[-1] * words, shape[-1] * words
                pieces.append((n_blocks, array.data.ptr, target, *counts, is_wide))
                n_blocks += blocks(counts[0])
                target += array.shape[-1] * dtype.itemsize
    launch(xp, "join", n_blocks, xp.asarray(np.array(pieces, dtype=np.int64)), len(pieces))

    buffer = buffer.get() if to_host else buffer
    return [
        buffer[offset : offset + size].view(group[0].dtype).reshape(shape)
        for group, shape, offset, size in zip(groups, shapes, offsets, sizes, strict=True)
    ]
