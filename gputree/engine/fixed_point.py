"""Weights and targets as integers, in units chosen for each node so that sums do not depend on order."""

import numpy as np

from gputree.backends.channels import stack_totals
from gputree.backends.fused import fused
from gputree.backends.gains import real
from gputree.engine.level import Level
from gputree.engine.node_state import Units
from gputree.portable_math import quantise, scale_below
from gputree.typing import Array, Floats, Integers, Mask

_SHRUNK = 2.0**-16
"""A node whose range has fallen to this share has lost 16 bits of precision in its inherited units."""


class FixedPoint:
    """The units of one level's nodes, and their ``weights`` (slots,) and ``total`` (nodes,) in those units.

    Whole weights stay as they are. *Real* weights are rounded, to at least one unit each.

    With bins, a node keeps its ``parent``'s units, so that histograms subtract. It takes new ones only once
    its weights, or the ``target_range`` (outputs, nodes), have shrunk far below what the old ones were for.
    """

    def __init__(self, level: Level, target_range: Floats | None = None) -> None:
        xp, segments, weights = level.backend.xp, level.segments, level.weights
        self.xp, self.segments = xp, segments
        self.inherits, self.parent = level.nodes.units is not None, level.nodes.units or Units()
        self.has_new_units: Mask | None = None
        """None if no node has units other than its parent's."""
        self.weight_unit: Floats | float = 1.0
        self.is_real = False
        ranges = [] if target_range is None else [target_range]
        if weights is not None and weights.dtype == np.float64:
            self.is_real, heaviest = True, segments.max(weights)
            ranges.append(heaviest[None])
        self.units = Units(self._compare_ranges(ranges) if ranges else None)
        if weights is not None and self.is_real:
            scale = self.keep(scale_below(xp, heaviest * segments.n_rows), self.parent.weight_scale)
            weights = xp.maximum(quantise(xp, weights, segments.spread(scale)), 1)
            self.weight_unit, self.units = 1.0 / scale, self.units._replace(weight_scale=scale)
        self.weights: Integers | None = weights
        self.total = segments.n_rows if weights is None else segments.sum(weights)
        self.real_total = real(self.total)

    @classmethod
    @fused
    def of_weights(cls, level: Level) -> "FixedPoint":
        """For an objective whose targets need no units."""
        return cls(level)

    def _compare_ranges(self, own: list[Floats]) -> Floats | None:
        """Decide which nodes take new units. Returns the ranges that the nodes' units are then for."""
        if not self.inherits:
            self.has_new_units = self.xp.ones(self.segments.count, dtype=bool)
            return None
        ranges = self.xp.concatenate(own)
        if self.parent.ranges is not None:
            self.has_new_units = ((ranges < self.parent.ranges * _SHRUNK) & (ranges > 0)).any(axis=0)
        return self.keep(ranges, self.parent.ranges)

    def keep(self, own: Array, parents: Array | None) -> Array:
        """The parent's choice of a unit, if there is one, except in the nodes that take new units."""
        return own if parents is None else self.xp.where(self.has_new_units, own, parents)

    def targets(self, values: Floats, bound: Floats, keep_positive: bool = False) -> tuple[Integers, Floats]:
        """``values * weights * scale`` as integers (outputs, slots), and the scale (outputs, nodes).

        ``bound`` is at least the size of each node's values. The scale becomes part of ``units``.
        """
        integers, norm, scale = self._rounded(values, bound, self.parent)
        self.units = self.units._replace(target_norm=norm, target_scale=scale)
        if keep_positive:
            integers = self.xp.maximum(integers, values > 0)
        return self._weighted(integers, norm, scale)

    def mean(self, values: Floats, bound: Floats) -> Floats:
        """Each node's weighted mean, summed in the finest units that fit."""
        integers, scale = self._weighted(*self._rounded(values, bound, Units()))
        return self.segments.sum(integers) / self.real_total / scale

    def _rounded(self, values: Floats, bound: Floats, kept: Units) -> tuple[Integers, Floats | None, Floats]:
        """Real weights are multiplied in before the rounding. Then the values are first brought under 1 by a
        *norm*, so that the product neither overflows nor underflows. Returns the integers, norm and scale.
        """
        xp, segments = self.xp, self.segments
        if self.weights is None or not self.is_real:
            scale = self.keep(scale_below(xp, bound * self.real_total), kept.target_scale)
            return quantise(xp, values, segments.spread(scale)), None, scale
        norm = self.keep(scale_below(xp, bound + 2.0**-900, 0), kept.target_norm)
        scaled = values * segments.spread(norm)
        scaled *= self.weights
        largest = segments.max(abs(scaled)) + 1.0
        scale = self.keep(scale_below(xp, largest * segments.n_rows), kept.target_scale)
        return quantise(xp, scaled, segments.spread(scale)), norm, scale

    def _weighted(self, integers: Integers, norm: Floats | None, scale: Floats) -> tuple[Integers, Floats]:
        """Whole weights are multiplied in after the rounding, which makes them equal to repeated rows."""
        if norm is not None:
            return integers, norm * scale
        if self.weights is not None:
            integers *= self.weights
        return integers, scale

    def totals(self, *others: Integers) -> Integers:
        """``Channels.totals``, given the nodes' sums and classes."""
        return stack_totals(self.segments, None if self.weights is None else self.total, *others)
