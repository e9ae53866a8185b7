"""Squared error, Poisson deviance and absolute error."""

import numpy as np

from gputree.backends.base import SLOT_MASK
from gputree.backends.gains import deviance, real
from gputree.backends.scores import Formula, Scores
from gputree.engine.criteria.base import Criterion, Summary, sum_outputs
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.portable_math import scale_below
from gputree.typing import Array, ArrayModule


def _common_units(xp: ArrayModule, scale: Array, power: int) -> tuple[Array, Array | None]:
    """The coarsest of the outputs' scales, and the factors that bring gains of this power to it."""
    if len(scale) == 1:
        return scale[0], None
    common = scale.min(axis=0)
    ratio = common / scale
    return common, ratio * ratio if power == 2 else ratio


def _total_loss(losses: Array, factors: Array | None) -> Array:
    return losses[0] if factors is None else sum_outputs(losses * factors)


class SquaredError(Criterion):
    def describe(self, level: Level, inherit_units: bool) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        low, high = segments.min(y), segments.max(y)
        extent = high - low
        fixed = FixedPoint(level, inherit_units, [extent])
        origin = fixed.keep("origin", low)
        shifted = y - segments.spread(origin)
        # Centring keeps the prefix sums small, and so precise as floats.
        if fixed.is_real:
            centre = fixed.keep("centre", fixed.mean(shifted, high - origin))
            shifted -= segments.spread(centre)
            sums, scale = fixed.weighted(shifted, extent, "scale")
            totals = segments.sum(sums)
            offset = totals / fixed.real_total / scale
            mean = centre + offset
        else:
            sums, scale = fixed.weighted(shifted, extent, "scale")
            totals = segments.sum(sums)
            mean = offset = totals / fixed.real_total / scale
            whole_centre = fixed.keep("centre", totals // fixed.total)
            centres = segments.spread(whole_centre)
            sums -= centres if fixed.weights is None else centres * fixed.weights
            totals -= whole_centre * fixed.total
            centre = whole_centre / scale

        norm = scale_below(xp, extent, 0)
        shifted -= segments.spread(offset)
        shifted *= segments.spread(norm)
        shifted *= shifted
        varies = extent > 0
        if inherit_units:  # in its parent's units, a pure node's mean is not exact
            shifted = xp.where(segments.spread(varies), shifted, 0.0)
        variance = fixed.mean(shifted, xp.ones_like(norm))
        common, factors = _common_units(xp, scale, 2)
        ratio = xp.where(varies, scale / norm, 0.0)
        loss = _total_loss(variance * ratio * ratio * fixed.real_total, factors)
        return Summary(
            Scores(Formula.QUADRATIC, fixed.totals(totals), loss, fixed.weights, sums, factors=factors),
            value=xp.minimum(xp.maximum(origin + mean, low), high),
            impurity=sum_outputs(variance / norm / norm) / len(y),
            is_pure=~varies.any(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / common / len(y),
            origin=origin[0] + centre[0],
            slope=1.0 / scale[0],
            stale=fixed.stale,
        )


class Poisson(Criterion):
    def describe(self, level: Level, inherit_units: bool) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        low, high = segments.min(y), segments.max(y)
        fixed = FixedPoint(level, inherit_units, [high])
        sums, scale = fixed.weighted(y, high, "scale", keep_positive=True)
        totals = segments.sum(sums)
        mean = xp.minimum(xp.maximum(totals / fixed.real_total / scale, low), high)
        ratios = y / segments.spread(xp.where(mean > 0, mean, 1.0))
        deviances = xp.maximum(deviance(ratios), 0.0)
        impurity = mean * fixed.mean(deviances, segments.max(deviances))
        common, factors = _common_units(xp, scale, 1)
        loss = _total_loss(impurity * scale * fixed.real_total, factors)
        return Summary(
            Scores(Formula.POISSON, fixed.totals(totals), loss, fixed.weights, sums, factors=factors),
            value=mean,
            impurity=sum_outputs(impurity) / len(y),
            is_pure=(low == high).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / len(y),
            slope=1.0 / scale[0],
            stale=fixed.stale,
        )


class AbsoluteError(Criterion):
    def describe(self, level: Level, inherit_units: bool) -> Summary:
        backend, xp, segments, y = level.backend, level.backend.xp, level.segments, level.targets
        fixed = FixedPoint(level, inherit=False)
        outputs = [self._order(level, fixed, y[output]) for output in range(len(y))]
        ranks, by_rank, median = (xp.stack(arrays) for arrays in zip(*outputs, strict=True))
        extent = segments.max(y) - segments.min(y)
        medians = segments.spread(median)
        sums, scale = fixed.weighted(y - medians, extent)
        sorted_values = (by_rank - medians) * segments.spread(scale)
        if not fixed.is_real:
            sorted_values = xp.rint(sorted_values)
        losses = real(segments.sum(abs(sums)))
        common, factors = _common_units(backend.xp, scale, 1)
        scores = Scores(
            Formula.ABSOLUTE,
            fixed.totals(segments.sum(sums)),
            _total_loss(losses, factors),
            fixed.weights,
            sums,
            factors=factors,
            ranks=ranks,
            sorted_values=sorted_values,
        )
        return Summary(
            scores,
            value=median,
            impurity=sum_outputs(losses / fixed.real_total / scale) / len(y),
            is_pure=(extent == 0).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / len(y),
            origin=median[0].copy(),  # the value may be clipped in place
            slope=1.0 / scale[0],
        )

    @staticmethod
    def _order(level: Level, fixed: FixedPoint, y: Array) -> tuple[Array, Array, Array]:
        """One output's dense ranks within each node, its values by rank, and each node's median."""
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
        ranks, by_rank = xp.empty(len(y), dtype=np.int32), y.copy()
        ranks[order] = steps.astype(np.int32)
        by_rank[steps + segments.spread(segments.starts)] = ascending
        running = xp.arange(1, len(y) + 1) if fixed.weights is None else fixed.weights.take(order).cumsum()
        running -= segments.spread(fixed.total.cumsum() - fixed.total)
        lower, upper = (
            ascending.take(segments.first(running >= segments.spread(half)))
            for half in ((fixed.total + 1) // 2, fixed.total // 2 + 1)
        )
        return ranks, by_rank, (lower + upper) / 2
