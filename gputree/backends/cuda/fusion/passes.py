"""Stand-ins for a backend and its segments, with the passes that a fused function may use."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from gputree.backends.base import FitPasses
from gputree.backends.cuda.fusion import collecting, operations
from gputree.backends.cuda.fusion.arrays import Traced, TracedModule
from gputree.backends.cuda.fusion.numbers import Size
from gputree.backends.segments import Segments
from gputree.backends.tuning import Tuning


class Download:
    """An array that the caller gets as a list, once the kernels have run."""

    def __init__(self, array: Traced) -> None:
        self.array = array


class TracedSegments(Segments):
    def __init__(self, xp: Any, sizes: Any, length: Size) -> None:
        self.xp, self.count, self.length = xp, sizes.size, length
        self.sizes = self.n_rows = sizes
        self.starts, self.ends = self._place()
        self.node_of = xp.searchsorted(self.ends, xp.arange(length), side="right").astype(np.int32)
        self.node_of.value.keep()

    def tiled(self, times: Size) -> Segments:
        """Where they lie follows from where these do, with no sum and no search."""
        tiled, xp = copy.copy(self), self.xp
        tiled.count, tiled.length = times * self.count, times * self.length
        turn, segment = xp.divmod(xp.arange(tiled.count), self.count)
        tiled.sizes = tiled.n_rows = self.sizes.take(segment)
        tiled.starts, tiled.ends = (
            own.take(segment) + turn * self.length for own in (self.starts, self.ends)
        )
        turn, position = xp.divmod(xp.arange(tiled.length), self.length)
        tiled.node_of = (self.node_of.take(position) + turn * self.count).astype(np.int32)
        return tiled

    def spread(self, per_segment: Any) -> Any:
        operations.common_size([per_segment.shape[-1], self.count])
        return Traced(operations.take(per_segment.value, self.node_of.value, per_segment.ndim - 1, False))

    def _reduce(self, ufunc: np.ufunc, values: Any) -> Any:
        operations.common_size([values.shape[-1], self.length])
        return values.by_segment(ufunc, self.node_of, self.count)

    def sum(self, values: Any) -> Any:
        return self._reduce(np.add, values)

    def min(self, values: Any) -> Any:
        return self._reduce(np.minimum, values)

    def max(self, values: Any) -> Any:
        return self._reduce(np.maximum, values)

    def first(self, mask: Any) -> Any:
        xp = self.xp
        return xp.minimum(self.min(xp.where(mask, xp.arange(self.length), self.length)), self.ends - 1)

    def running(self, values: Any) -> Any:
        sums: Any = Traced(collecting.running_sums(values.value))
        before = self.xp.where(self.starts > 0, sums.take(self.starts - 1, axis=-1), 0)
        return (sums - self.spread(before)) << 2 >> 2  # the sums are known modulo 2**62

    def sum_by_class(self, labels: Any, weights: Any, n_classes: int) -> Any:
        raise NotImplementedError("A fused function cannot use sum_by_class.")


class TracedBackend:
    xp: Any = TracedModule()
    run_fused, gather = None, FitPasses.gather

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning

    def segments(self, sizes: Traced, length: Size) -> Segments:
        return TracedSegments(self.xp, sizes, length)

    def select(self, mask: Traced, count: Size) -> Traced:
        return Traced(collecting.selected(mask.value, count))

    def values(self, X: Traced, rows: Traced, features: Traced) -> Traced:
        return X[rows, features].astype(np.float64)

    def stored(self, array: Traced) -> Traced:
        array.value.keep()
        return array

    def counts(self, *arrays: Traced) -> Download:
        lines = [array.reshape(-1) for array in arrays]
        parts = [(line.value, self.xp.full(line.size, place).value) for place, line in enumerate(lines)]
        return Download(Traced(collecting.reduced("Add", parts, len(arrays), np.int64)))
