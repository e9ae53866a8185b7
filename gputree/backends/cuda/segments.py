"""Segmented reductions on the GPU. Each is one launch."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gputree.backends.cuda.kernels import SUM_TILE, WORDS, blocks, launch
from gputree.backends.cuda.prefilled import Prefilled
from gputree.backends.cuda.structs import DTYPES, Struct
from gputree.backends.segments import Segments
from gputree.typing import Array, ArrayModule, Int32s, Integers, Mask

_LIMITS = np.iinfo(np.int64)
_NEUTRAL = {
    ("sum", "bool"): 0,
    ("sum", "int64"): 0,
    ("min", "int64"): _LIMITS.max,
    ("max", "int64"): _LIMITS.min,
    ("min", "float64"): _LIMITS.max,
    ("max", "float64"): -1,
    ("first", "bool"): _LIMITS.max,
}
"""The bits at which each kind of reduction starts, in the order of ``Kind`` in kernels/reduce.cu."""
_KINDS = {(operation, np.dtype(dtype)): kind for kind, (operation, dtype) in enumerate(_NEUTRAL)}
_STARTS = list(_NEUTRAL.values())
_ARRAYS_A_LAUNCH = 4
_NOTHING = Struct("Reduction", values=None, results=None, kind=0, n_lines=0, n_slots=0)
_ONE_NODE = Struct("Segments", node_of=None, starts=None, ends=None, n_nodes=1, n_slots=0)


def _reduce(xp: ArrayModule, nodes: Struct, jobs: Sequence[tuple[int, Array, Integers]]) -> None:
    """Each job is a kind of reduction, its values (..., slots), and its results (..., nodes)."""
    for first in range(0, len(jobs), _ARRAYS_A_LAUNCH):
        reductions, all_lines, n_tiles = [_NOTHING] * _ARRAYS_A_LAUNCH, 0, 0
        for index, (kind, values, results) in enumerate(jobs[first : first + _ARRAYS_A_LAUNCH]):
            n_lines, n_slots = math.prod(values.shape[:-1]), values.shape[-1]
            reductions[index] = Struct(
                "Reduction", values=values, results=results, kind=kind, n_lines=n_lines, n_slots=n_slots
            )
            all_lines, n_tiles = all_lines + n_lines, max(n_tiles, blocks(n_slots))
        launch(xp, "reduce_segments", all_lines * n_tiles, nodes, *reductions)


def sum_each(prefilled: Prefilled, vectors: Sequence[Integers | Mask]) -> Integers:
    """The sum of each of some vectors, whose lengths may differ."""
    sums = prefilled.full((len(vectors),), 0)
    jobs = [(_KINDS["sum", own.dtype], own, sums[i : i + 1]) for i, own in enumerate(vectors)]
    _reduce(prefilled.xp, _ONE_NODE, jobs)
    return sums


class DeviceSegments(Segments):
    def __init__(self, prefilled: Prefilled, sizes: Integers, length: int) -> None:
        self._prefilled = prefilled
        super().__init__(prefilled.xp, sizes, length)

    def _alike(self, sizes: Integers, length: int) -> Segments:
        return DeviceSegments(self._prefilled, sizes, length)

    def _place(self) -> tuple[Integers, Integers]:
        xp, n_tiles = self.xp, blocks(self.count)
        starts, ends = xp.empty(self.count, dtype=np.int64), xp.empty(self.count, dtype=np.int64)
        sizes, chains = xp.ascontiguousarray(self.sizes, np.int64), self._prefilled.chains(n_tiles)
        launch(xp, "place_segments", n_tiles, sizes, self.count, starts, ends, chains)
        return starts, ends

    @cached_property
    def node_of(self) -> Int32s:
        node_of = self.xp.empty(self.length, dtype=np.int32)
        launch(self.xp, "find_nodes", blocks(self.length), self.ends, self.count, self.length, node_of)
        return node_of

    @cached_property
    def struct(self) -> Struct:
        """These segments as the argument of a kernel."""
        arrays = {"node_of": self.node_of, "starts": self.starts, "ends": self.ends}
        return Struct("Segments", **arrays, n_nodes=self.count, n_slots=self.length)

    def spread(self, per_segment: Array) -> Array:
        xp, lines, word = self.xp, per_segment.shape[:-1], WORDS[per_segment.itemsize]
        out, n_lines = xp.empty((*lines, self.length), dtype=per_segment.dtype), math.prod(lines)
        arguments = xp.ascontiguousarray(per_segment).view(DTYPES[word]), n_lines, out.view(DTYPES[word])
        launch(xp, f"spread<{word}>", n_lines * blocks(self.length), self.struct, *arguments)
        return out

    def _reduced(self, operation: str, values: Array) -> Array:
        kind = _KINDS[operation, values.dtype]
        words = self._prefilled.full((*values.shape[:-1], self.count), _STARTS[kind])
        _reduce(self.xp, self.struct, [(kind, values, words)])
        return words.view(np.float64) if values.dtype == np.float64 else words

    def sum(self, values: Integers | Mask) -> Integers:
        return self._reduced("sum", values)

    def min(self, values: Array) -> Array:
        return self._reduced("min", values)

    def max(self, values: Array) -> Array:
        return self._reduced("max", values)

    def first(self, mask: Mask) -> Integers:
        return self._reduced("first", mask)

    def sum_by_class(self, labels: Int32s, weights: Integers | None, n_classes: int) -> Integers:
        out = self._prefilled.full((n_classes, self.count), 0)
        launch(self.xp, "sum_by_class", blocks(self.length), self.struct, labels, weights, n_classes, out)
        return out

    def running(self, values: Integers) -> Integers:
        xp, n_lines = self.xp, math.prod(values.shape[:-1])
        out, n_blocks = xp.empty(values.shape, dtype=np.int64), n_lines * blocks(self.length, SUM_TILE)
        arguments = xp.ascontiguousarray(values, np.int64), n_lines, out, self._prefilled.chains(n_blocks)
        launch(xp, "running_sums", n_blocks, self.struct, *arguments)
        return out
