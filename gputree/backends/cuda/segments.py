"""Segmented reductions on the GPU."""

from functools import cached_property

import numpy as np

from gputree.backends.cuda.kernels import blocks, c_type, launch
from gputree.backends.segments import Segments
from gputree.typing import Array, Int32s, Integers, Mask

_LIMITS = np.iinfo(np.int64)
_NEUTRAL = {"Sum": 0, "Min": _LIMITS.max, "Max": _LIMITS.min}


class DeviceSegments(Segments):
    @cached_property
    def node_of(self) -> Int32s:
        return self.xp.searchsorted(self.ends, self.xp.arange(self.length), side="right").astype(np.int32)

    def spread(self, per_segment: Array) -> Array:
        return per_segment.take(self.node_of, axis=-1)

    def _reduce(self, op: str, values: Array) -> Array:
        xp, n_lines = self.xp, values.size // self.length
        out = xp.full((*values.shape[:-1], self.count), _NEUTRAL[op], dtype=np.int64)
        arguments = xp.ascontiguousarray(values), n_lines, self.length, self.node_of, self.count, out
        launch(xp, f"reduce_segments<{op}, {c_type(values)}>", n_lines * blocks(self.length), *arguments)
        if values.dtype == np.float64:
            return (out ^ ((out >> 63) & _LIMITS.max)).view(np.float64)
        return out

    def sum(self, values: Integers | Mask) -> Integers:
        return self._reduce("Sum", values)

    def min(self, values: Array) -> Array:
        return self._reduce("Min", values)

    def max(self, values: Array) -> Array:
        return self._reduce("Max", values)

    def first(self, mask: Mask) -> Integers:
        xp = self.xp
        return xp.minimum(self.min(xp.where(mask, xp.arange(self.length), self.length)), self.ends - 1)

    def sum_by_class(self, labels: Int32s, weights: Integers | None, n_classes: int) -> Integers:
        out = self.xp.zeros((n_classes, self.count), dtype=np.int64)
        arguments = labels, weights, self.length, n_classes, self.node_of, self.count, out
        launch(self.xp, "sum_by_class", blocks(self.length), *arguments)
        return out
