"""The second-order objective of gradient boosting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputree.backends.base import Backend
from gputree.backends.channels import Channels, stack_totals
from gputree.backends.fused import fused
from gputree.backends.gains import Candidates
from gputree.engine.level import Level, Root
from gputree.engine.objectives.base import Objective, SumGain, Summary
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import quantise, scale_below
from gputree.typing import ArrayModule, Floats, Integers, Mask

_NOISE = 2.0**-40
"""A gain under this share of the parent's own term is rounding error."""


@dataclass
class NewtonGain(SumGain):
    """``G**2 / (H + l2)`` of the two sides, less that of the whole. Only a positive gain is allowed."""

    l2: Floats | float = 0.0
    """One number, in the units of the weights. For CUDA it lies on the device."""

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        left, right, whole = candidates.weight.as_floats()
        gain, of_right, of_whole = candidates.sums[0].as_floats()
        gain *= gain
        gain /= left + self.l2
        of_right *= of_right
        of_right /= right + self.l2
        gain += of_right
        gain -= of_whole * of_whole / (whole + self.l2) * (1.0 + _NOISE)
        return gain, allowed & (gain > 0)


def _in_fixed_point(xp: ArrayModule, values: Floats) -> tuple[Integers, Floats]:
    """The values (trees, rows) as integers that any rows' sum fits, and their scale."""
    bound = abs(values).max() * values.shape[1]
    # The scale is capped, because gains take the square of a ratio of scales.
    scale = xp.minimum(scale_below(xp, xp.where(bound == 0, 0.5, bound)), 2.0**500)
    return quantise(xp, values, scale), scale


@fused
def _quantised(backend: Backend, descents: Floats, hessians: Floats | None) -> tuple[Any, ...]:
    xp, weights, hessian_scale = backend.xp, None, backend.xp.ones(())
    if hessians is not None:
        weights, hessian_scale = _in_fixed_point(xp, hessians)
        weights = xp.maximum(weights, 1)
    return *_in_fixed_point(xp, descents), weights, hessian_scale


class Newton(Objective):
    """A leaf's value is ``G / (H + l2)``, for the sums G of negative gradients and H of Hessians.

    All the trees of a round share one fixed-point scale, so their rows are quantised only once. The
    scales are arrays of no axes, which stay on the device, so that the host need not wait for them.
    """

    def __init__(self, l2: float, gradient_scale: Floats, hessian_scale: Floats, is_weighted: bool) -> None:
        self.l2, self.is_weighted = l2, is_weighted
        self.gradient_scale, self.hessian_scale = gradient_scale, hessian_scale

    @classmethod
    def with_roots(
        cls,
        backend: Backend,
        rows: Integers,
        descents: Floats,
        hessians: Floats | None,
        seeds: Sequence[int],
        l2: float = 0.0,
        is_weighted: bool = False,
    ) -> tuple[Newton, list[Root]]:
        """A round's objective and roots, from arrays of shape (trees, len(rows)). No Hessians means ones.

        ``is_weighted`` says that they have been multiplied by sample weights.
        """
        sums, gradient_scale, weights, hessian_scale = _quantised(backend, descents, hessians)
        roots = [
            Root(rows, sums[tree : tree + 1], None if weights is None else weights[tree], 1.0, seed)
            for tree, seed in enumerate(seeds)
        ]
        return cls(l2, gradient_scale, hessian_scale, is_weighted), roots

    @fused
    def describe(self, level: Level) -> Summary:
        xp, segments, l2 = level.backend.xp, level.segments, self.l2 * self.hessian_scale
        hessian = None if level.weights is None else segments.sum(level.weights)
        totals = stack_totals(segments, hessian, segments.sum(level.targets))
        channels = Channels(totals, level.weights, level.targets)
        nodes, slope = channels.of_nodes, self.hessian_scale / self.gradient_scale
        no_loss, formula = xp.zeros(segments.count), NewtonGain(l2=l2)
        return Summary(
            SumScorer(
                level.backend, segments, channels, no_loss, formula, weights_are_hessians=not self.is_weighted
            ),
            value=nodes.sums / (nodes.weight + l2) * slope,
            impurity=None,
            is_pure=xp.zeros(segments.count, dtype=bool),
            weight_unit=1.0 / self.hessian_scale,
            gain_unit=slope * slope,
            slope=slope,
        )
