"""Half the Gamma deviance."""

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import Candidates, Sides, real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Regression, SumGain, Summary
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import log, sum_outputs
from gputree.typing import Floats, Mask


def _deviance(ratio: Floats) -> Floats:
    """Half the Gamma deviance of ``ratio`` from 1."""
    return (ratio - 1.0) - log(ratio)


class GammaGain(SumGain):
    """The deviance of the two sides' means from the whole's. As ratios, outputs need no factors."""

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        left, right, whole = candidates.weight.as_floats()

        def of_output(sums: Sides) -> Floats:
            mean = sums.whole / whole
            gain = _deviance(real(sums.left) / (left * mean))
            gain *= left
            gain += _deviance(real(sums.right) / (right * mean)) * right
            return gain

        gain = self.total(candidates.at, list(map(of_output, candidates.sums)))
        return candidates.xp.maximum(gain, 0.0, out=gain), allowed


class Gamma(Regression):
    @staticmethod
    def check_targets(y: Floats) -> None:
        if float(y.min()) <= 0:
            raise ValueError(
                "Some values of y are zero or negative, which Gamma regression does not allow. "
                "The Poisson and Tweedie losses take zeros."
            )

    @staticmethod
    def held_out_losses(y: Floats, predicted: Floats) -> Floats:
        return np.maximum(_deviance(y / predicted), 0.0)

    @fused
    def describe(self, level: Level) -> Summary:
        xp, segments, y = level.backend.xp, level.segments, level.targets
        low, high = segments.min(y), segments.max(y)
        fixed = FixedPoint(level.without_units(), high)
        amounts, scale = fixed.targets(y, high, keep_positive=True)  # a mean of zero has no logarithm
        sums = segments.sum(amounts)
        mean = xp.minimum(xp.maximum(sums / fixed.real_total / scale, low), high)
        deviances = xp.maximum(_deviance(y / segments.spread(mean)), 0.0)
        impurity = sum_outputs(fixed.mean(deviances, segments.max(deviances)))
        channels = Channels(fixed.totals(sums), fixed.weights, amounts)
        return Summary(
            SumScorer(level.backend, segments, channels, impurity * fixed.real_total, GammaGain()),
            value=mean,
            impurity=impurity / len(y),
            is_pure=(low == high).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=1.0 / len(y),
            slope=1.0 / scale[0],
            has_new_units=fixed.has_new_units,
        )
