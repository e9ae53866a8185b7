"""Half the Poisson deviance."""

import numpy as np
from scipy.special import kl_div

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import Candidates, Sides, real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Regression, SumGain, Summary, common_units
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import log, sum_outputs
from gputree.typing import Floats, Mask


def _deviance(ratio: Floats) -> Floats:
    """Half the Poisson deviance of ``ratio`` from 1."""
    result = log(ratio)
    result *= ratio
    result -= ratio - 1.0
    return result


class PoissonGain(SumGain):
    """The deviance of the two sides' means from the whole's. No side may have a mean of zero."""

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        left, right, whole = candidates.weight.as_floats()

        def of_output(sums: Sides) -> Floats:
            mean = sums.whole / whole
            gain = _deviance(real(sums.left) / (left * mean))
            gain *= left
            gain += _deviance(real(sums.right) / (right * mean)) * right
            gain *= mean
            return gain

        for sums in candidates.sums:
            allowed = allowed & (sums.left > 0) & (sums.left < sums.whole)
        gain = self.total(candidates.at, list(map(of_output, candidates.sums)))
        return candidates.xp.maximum(gain, 0.0, out=gain), allowed


class Poisson(Regression):
    @staticmethod
    def check_targets(y: Floats) -> None:
        if float(y.min()) < 0:
            raise ValueError("Some values of y are negative, which Poisson regression does not allow.")
        if not bool((y.max(axis=1) > 0).all()):
            raise ValueError("The sum of y is not positive, which Poisson regression needs.")

    @staticmethod
    def held_out_losses(y: Floats, predicted: Floats) -> Floats:
        return kl_div(y, predicted + (predicted == 0) * y * np.finfo(np.float64).eps)

    @fused
    def describe(self, level: Level) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        low, high = segments.min(y), segments.max(y)
        fixed = FixedPoint(level.without_units(), high)
        # A positive target that rounded to zero would forbid the splits that leave it alone on a side.
        amounts, scale = fixed.targets(y, high, keep_positive=True)
        sums = segments.sum(amounts)
        mean = xp.minimum(xp.maximum(sums / fixed.real_total / scale, low), high)
        deviances = xp.maximum(_deviance(y / segments.spread(xp.where(mean > 0, mean, 1.0))), 0.0)
        impurity = mean * fixed.mean(deviances, segments.max(deviances))
        common, factors = common_units(scale, 1)
        loss = sum_outputs(impurity * scale * fixed.real_total, factors)
        channels = Channels(fixed.totals(sums), fixed.weights, amounts)
        return Summary(
            SumScorer(level.backend, segments, channels, loss, PoissonGain(factors)),
            value=mean,
            impurity=sum_outputs(impurity) / len(y),
            is_pure=(low == high).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / common / len(y),
            slope=1.0 / scale[0],
            has_new_units=fixed.has_new_units,
        )
