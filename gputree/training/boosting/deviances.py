"""The losses of a positive mean: Poisson, Tweedie and Gamma. The raw score is the mean's logarithm."""

from dataclasses import dataclass

from gputree.backends.base import Backend
from gputree.engine.objectives import Gamma
from gputree.portable_math import exp, log
from gputree.training.boosting.losses import Loss, RowLosses, Targets
from gputree.training.boosting.statistics import mean
from gputree.typing import ArrayModule, Floats


class Deviance(Loss):
    """Half the deviance of targets whose variance is a power of their mean."""

    link = "exp"
    score_factor = 2.0
    may_overshoot = True

    def check_targets(self, y: Targets) -> None:
        if float(y.min()) < 0:
            raise ValueError("Some values of y are negative, which a Poisson or Tweedie loss does not allow.")

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        return log(mean(backend.xp, y, weights))


class PoissonLoss(Deviance):
    """The power 1, for counts and rates."""

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        expected = exp(xp, raw)
        residuals = y - expected
        return RowLosses(xp.maximum(y * (log(y) - raw[0]) - residuals[0], 0.0), residuals, expected)


class GammaLoss(Deviance):
    """The power 2, for positive amounts whose errors grow in proportion to them."""

    def check_targets(self, y: Targets) -> None:
        Gamma.check_targets(y)

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        ratios = y * exp(xp, -raw)
        descents = ratios - 1.0
        return RowLosses(xp.maximum(descents[0] - log(ratios[0]), 0.0), descents, ratios)


@dataclass(frozen=True)
class TweedieLoss(Deviance):
    """A power strictly between 1 and 2, for amounts that are often zero."""

    power: float

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        above_one, below_two = self.power - 1.0, 2.0 - self.power
        # The loss is a term that falls as the raw score grows and one that rises, less their least sum.
        falling, rising = y * exp(xp, raw * -above_one), exp(xp, raw * below_two)
        least = y * exp(xp, log(y) * -above_one) / (above_one * below_two)
        losses = xp.maximum(falling[0] / above_one + rising[0] / below_two - least, 0.0)
        return RowLosses(losses, falling - rising, falling * above_one + rising * below_two)


def deviance_of(power: float) -> Deviance:
    """The loss of a power from 1 to 2."""
    return PoissonLoss() if power == 1 else GammaLoss() if power == 2 else TweedieLoss(power)
