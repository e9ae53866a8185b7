"""The second-order criterion of gradient boosting."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.scores import Formula, Scores
from gputree.engine.criteria.base import Criterion, Summary
from gputree.engine.level import Level, Root
from gputree.portable_math import SUM_BITS
from gputree.typing import Array


def _scale(bound: float) -> float:
    return math.ldexp(1.0, min(SUM_BITS - math.frexp(bound)[1], 500))


class Newton(Criterion):
    """A leaf's value is ``G / (H + l2)``, for the sums G of negative gradients and H of Hessians.

    All the trees of a round share one fixed-point scale, so their rows are quantised only once.
    """

    def __init__(self, l2: float, gradient_scale: float, hessian_scale: float) -> None:
        self.l2 = l2
        self.gradient_scale, self.hessian_scale = gradient_scale, hessian_scale

    @classmethod
    def with_roots(
        cls,
        backend: Backend,
        rows: Array,
        descents: Array,
        hessians: Array | None,
        seeds: Sequence[int],
        l2: float = 0.0,
    ) -> tuple[Newton, list[Root]]:
        """A round's criterion and roots, from arrays of shape (trees, len(rows)). No Hessians means ones."""
        xp = backend.xp
        gradient_scale, hessian_scale = _scale(float(abs(descents).max()) * len(rows)), 1.0
        sums = xp.rint(descents * gradient_scale).astype(np.int64)
        if hessians is not None:
            hessian_scale = _scale(float(hessians.max()) * len(rows))
            hessians = xp.maximum(xp.rint(hessians * hessian_scale), 1.0).astype(np.int64)
        roots = [
            Root(rows, sums[tree : tree + 1], None if hessians is None else hessians[tree], 1.0, seed)
            for tree, seed in enumerate(seeds)
        ]
        return cls(l2, gradient_scale, hessian_scale), roots

    def describe(self, level: Level, inherit_units: bool) -> Summary:
        xp, segments = level.backend.xp, level.segments
        channels = [segments.sizes[None], segments.sum(level.targets)]
        if level.weights is not None:
            channels.insert(1, segments.sum(level.weights[None]))
        l2 = self.l2 * self.hessian_scale
        scores = Scores(
            Formula.NEWTON,
            xp.concatenate(channels),
            xp.zeros(segments.count),
            level.weights,
            level.targets,
            l2=l2,
        )
        slope = self.hessian_scale / self.gradient_scale
        return Summary(
            scores,
            value=channels[-1] / (channels[-2] + l2) * slope,
            impurity=None,
            is_pure=xp.zeros(segments.count, dtype=bool),
            weight_unit=1.0 / self.hessian_scale,
            gain_unit=slope * slope,
        )
