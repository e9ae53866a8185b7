"""Absolute error. Its gains do not follow from sums, so it has a scorer of its own and no CUDA struct."""

import numpy as np

from gputree.backends.base import SLOT_MASK
from gputree.backends.channels import Channels
from gputree.backends.gains import real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Regression, Summary, common_units
from gputree.engine.quantiles import values_reaching
from gputree.engine.scorers.medians import MedianScorer
from gputree.portable_math import sum_outputs
from gputree.typing import Floats, Int32s


class AbsoluteError(Regression):
    needs_only_sums = False

    @staticmethod
    def held_out_losses(y: Floats, predicted: Floats) -> Floats:
        return abs(y - predicted)

    def describe(self, level: Level) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        fixed = FixedPoint(level)
        outputs = [_sort_output(level, fixed, y[output]) for output in range(len(y))]
        ordinals, by_ordinal, median = (xp.stack(arrays) for arrays in zip(*outputs, strict=True))
        extent = segments.max(y) - segments.min(y)
        medians = segments.spread(median)
        amounts, scale = fixed.targets(y - medians, extent)
        by_ordinal = (by_ordinal - medians) * segments.spread(scale)
        if not fixed.is_real:
            by_ordinal = xp.rint(by_ordinal)
        losses = real(segments.sum(abs(amounts)))
        common, factors = common_units(scale, 1)
        channels = Channels(fixed.totals(segments.sum(amounts)), fixed.weights, amounts)
        loss = sum_outputs(losses, factors)
        return Summary(
            MedianScorer(level.backend, segments, channels, loss, factors, ordinals, by_ordinal),
            value=median,
            impurity=sum_outputs(losses / fixed.real_total / scale) / len(y),
            is_pure=(extent == 0).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / len(y),
            origin=median[0],
            slope=1.0 / scale[0],
        )


def _sort_output(level: Level, fixed: FixedPoint, y: Floats) -> tuple[Int32s, Floats, Floats]:
    """One output's ordinals within each node, its values by ordinal, and each node's median."""
    backend, xp, segments = level.backend, level.backend.xp, level.segments
    cells = backend.presort(y[:, None], np.zeros(1, dtype=np.int64))[0]
    if segments.count > 1:
        overall = xp.empty(len(y), dtype=np.int32)
        overall[cells & SLOT_MASK] = (cells >> 32).astype(np.int32)
        cells = backend.sort_segments(segments, overall[None])[0]
    order = cells & SLOT_MASK
    ascending = y.take(order)
    steps = xp.zeros(len(y), dtype=np.int64)
    steps[1:] = ascending[1:] != ascending[:-1]
    steps = steps.cumsum()
    steps -= segments.spread(steps.take(segments.starts))
    ordinals, by_ordinal = xp.empty(len(y), dtype=np.int32), y.copy()
    ordinals[order] = steps.astype(np.int32)
    by_ordinal[steps + segments.spread(segments.starts)] = ascending
    weights = None if fixed.weights is None else fixed.weights.take(order)
    lower, upper = values_reaching(segments, ascending, weights, (fixed.total + 1) // 2, fixed.total // 2 + 1)
    return ordinals, by_ordinal, (lower + upper) / 2
