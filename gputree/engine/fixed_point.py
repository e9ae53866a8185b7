"""Weights and targets as integers, in units chosen for each node so that sums do not depend on order."""

from collections.abc import Sequence

import numpy as np

from gputree.backends.gains import real
from gputree.engine.level import Level
from gputree.portable_math import scale_below
from gputree.typing import Array

_STALE_RANGE = 2.0**-16


class FixedPoint:
    """The units of one level's nodes.

    With ``inherit``, a node keeps its parent's units, so that histograms subtract, until its weights or one
    of its ``ranges`` (any number, nodes) have shrunk far below those that the units were chosen for.
    """

    def __init__(self, level: Level, inherit: bool, ranges: Sequence[Array] = ()) -> None:
        self.level, self.inherit = level, inherit
        xp, segments = level.backend.xp, level.segments
        self.xp, self.segments = xp, segments
        self.is_real = level.weights is not None and level.weights.dtype == np.float64
        self.stale: Array | None = None
        self.weights = level.weights
        self.weight_unit: Array | float = 1.0
        if self.is_real and level.weights is not None:
            heaviest = segments.max(level.weights)
            ranges = [*ranges, heaviest[None]]
        if ranges and not inherit:
            self.stale = xp.ones(segments.count, dtype=bool)
        elif ranges:
            extents = xp.concatenate(ranges)
            if "extents" in level.nodes:
                self.stale = ((extents < level.nodes["extents"] * _STALE_RANGE) & (extents > 0)).any(axis=0)
            self.keep("extents", extents)
        if self.is_real:
            scale = self.keep("weight_scale", scale_below(xp, heaviest * segments.sizes))
            self._real_weights = xp.maximum(xp.rint(level.weights * segments.spread(scale)), 1.0)
            self.weights, self.weight_unit = self._real_weights.astype(np.int64), 1.0 / scale
        self.total = segments.sizes if self.weights is None else segments.sum(self.weights)
        self.real_total = real(self.total)

    def keep(self, name: str | None, fresh: Array) -> Array:
        """The node's own choice of a named unit, or the one that it inherits."""
        if self.inherit and name is not None:
            if self.stale is not None:
                fresh = self.xp.where(self.stale, fresh, self.level.nodes[name])
            self.level.nodes[name] = fresh
        return fresh

    def weighted(
        self, values: Array, bound: Array, name: str | None = None, keep_positive: bool = False
    ) -> tuple[Array, Array]:
        """``values * weights * scale`` as integers, and the scale. ``bound`` is over each node's values."""
        xp, segments = self.xp, self.segments
        if self.is_real:
            # Divide by the bound first, so that the product neither overflows nor underflows.
            norm = self.keep(name and f"{name}_norm", scale_below(xp, bound + 2.0**-900, 0))
            scaled = values * segments.spread(norm)
            scaled *= self._real_weights
            second = self.keep(name, scale_below(xp, (segments.max(abs(scaled)) + 1.0) * segments.sizes))
            scaled *= segments.spread(second)
            scale = norm * second
        else:
            scale = self.keep(name, scale_below(xp, bound * self.real_total))
            scaled = segments.spread(scale)
            scaled *= values
        integers = xp.rint(scaled, out=scaled).astype(np.int64)
        if keep_positive:
            integers = xp.maximum(integers, values > 0)
        if self.weights is not None and not self.is_real:
            integers *= self.weights
        return integers, scale

    def mean(self, values: Array, bound: Array) -> Array:
        """Each node's weighted mean."""
        integers, scale = self.weighted(values, bound)
        return self.segments.sum(integers) / self.real_total / scale

    def totals(self, *others: Array) -> Array:
        """The nodes' channels: count, weight and the others."""
        weight = [] if self.weights is None else [self.total[None]]
        return self.xp.concatenate([self.segments.sizes[None], *weight, *others])
