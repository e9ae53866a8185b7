"""Squared error."""

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import Candidates, Sides, real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Regression, SumGain, Summary, common_units
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import scale_below, sum_outputs
from gputree.typing import Floats, Mask


class QuadraticGain(SumGain):
    """The fall in squared error, from how far the left sum exceeds the left rows' share of the whole sum."""

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        left, right, whole = candidates.weight.as_floats()

        def squared_excess(sums: Sides) -> Floats:
            excess = real(sums.left)
            excess -= left * (sums.whole / whole)
            excess *= excess
            return excess

        gain = self.total(candidates.at, list(map(squared_excess, candidates.sums)))
        gain *= whole / (left * right)
        return gain, allowed


class SquaredError(Regression):
    """The amounts are the targets less a centre near their mean, which keeps sums precise as floats."""

    @staticmethod
    def held_out_losses(y: Floats, predicted: Floats) -> Floats:
        return (y - predicted) ** 2

    @fused
    def describe(self, level: Level) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        low, high = segments.min(y), segments.max(y)
        extent = high - low
        fixed = FixedPoint(level, extent)
        origin = fixed.keep(low, fixed.parent.origin)
        shifted = y - segments.spread(origin)
        if fixed.is_real:
            centre = kept_centre = fixed.keep(fixed.mean(shifted, high - origin), fixed.parent.centre)
            shifted -= segments.spread(centre)
            amounts, scale = fixed.targets(shifted, extent)
            sums = segments.sum(amounts)
            offset = sums / fixed.real_total / scale
            mean = centre + offset
        else:
            # A whole number of units, taken off after rounding, keeps whole weights equal to repeated rows.
            amounts, scale = fixed.targets(shifted, extent)
            sums = segments.sum(amounts)
            mean = offset = sums / fixed.real_total / scale
            kept_centre = fixed.keep(sums // fixed.total, fixed.parent.centre)
            centres = segments.spread(kept_centre)
            amounts -= centres if fixed.weights is None else centres * fixed.weights
            sums -= kept_centre * fixed.total
            centre = kept_centre / scale

        # The squared deviations are brought under 1 first, so that they neither overflow nor underflow.
        norm, varies = scale_below(xp, extent, 0), extent > 0
        shifted -= segments.spread(offset)
        shifted *= segments.spread(norm)
        shifted *= shifted
        if fixed.inherits:  # in its parent's units, a pure node's mean is not exact
            shifted = xp.where(segments.spread(varies), shifted, 0.0)
        variance = fixed.mean(shifted, xp.ones(norm.shape))
        common, factors = common_units(scale, 2)
        ratio = xp.where(varies, scale / norm, 0.0)
        loss = sum_outputs(variance * ratio * ratio * fixed.real_total, factors)
        channels = Channels(fixed.totals(sums), fixed.weights, amounts)
        return Summary(
            SumScorer(level.backend, segments, channels, loss, QuadraticGain(factors)),
            value=xp.minimum(xp.maximum(origin + mean, low), high),
            impurity=sum_outputs(variance / norm / norm) / len(y),
            is_pure=~varies.any(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / common / len(y),
            origin=origin[0] + centre[0],
            slope=1.0 / scale[0],
            units=fixed.units._replace(origin=origin, centre=kept_centre),
            has_new_units=fixed.has_new_units,
        )
