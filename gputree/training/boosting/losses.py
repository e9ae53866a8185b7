"""What boosting minimises.

Targets have shape (rows,). A *raw score* is the model's sum of trees before the link turns it into a
prediction. A row has one, or one for each of three or more classes, so raw scores have shape (scores, rows).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.model.ensemble import Link
from gputree.portable_math import exp, log, softmax
from gputree.training.boosting.statistics import mean
from gputree.typing import ArrayModule, Floats

Targets = np.ndarray
"""The float64 values to predict, or each row's class as an int32 index."""

_LEAST_PRIOR = 2.0**-52
"""The share that stands in for a class of no weight, whose logarithm would not be finite."""


class RowLosses(NamedTuple):
    """Each row's loss and its derivatives by the raw scores, before the rows are weighted."""

    losses: Floats
    """Shape (rows,)."""
    descents: Floats
    """The negative gradients, in shape (scores, rows): which way each score should move."""
    hessians: Floats | None = None
    """The second derivatives, in shape (scores, rows), or None if all are 1."""


class Loss(ABC):
    """A loss function: the constant that a model starts from, and what each round's trees are grown on."""

    link: ClassVar[Link] = "identity"
    score_factor: ClassVar[float] = 1.0
    """The mean loss times this is the score that users know, such as a mean squared error or a deviance."""
    may_overshoot: ClassVar[bool] = False
    """Whether a Newton step can be so long that it raises the loss."""
    least_leaf_rows: int = 1
    """A leaf needs this many rows, whatever ``min_samples_leaf`` allows."""

    @property
    def n_scores(self) -> int:
        return 1

    def check_targets(self, y: Targets) -> None:  # noqa: B027
        """Raise ``ValueError`` if the loss is not defined for some of these targets."""

    @abstractmethod
    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        """The constant raw scores that the first round improves on, in shape (scores,), on the device."""

    @abstractmethod
    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses: ...

    def for_fit(self, backend: Backend, y: Targets, weights: Floats | None) -> Loss:
        """This loss, with whatever it takes from the training targets. It stays the same in every round."""
        return self

    def for_round(self, backend: Backend, y: Targets, raw: Floats, weights: Floats | None) -> Loss:
        """The loss that the next round minimises, which may depend on the present residuals."""
        return self


class SquaredErrorLoss(Loss):
    """Half the squared residual. It predicts the mean."""

    score_factor = 2.0

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        low = y.min()  # taken out first, so that a large offset costs no digits
        return low + mean(backend.xp, y - low, weights)

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        residuals = y - raw
        return RowLosses(0.5 * residuals[0] * residuals[0], residuals)


def _log_priors(xp: ArrayModule, y: Targets, weights: Floats | None, n_classes: int) -> Floats:
    shares = [mean(xp, (y == label).astype(np.float64), weights) for label in range(n_classes)]
    return log(xp.maximum(xp.concatenate(shares), _LEAST_PRIOR))


class BinomialLoss(Loss):
    """The log loss of two classes. The raw score is the log-odds of the second."""

    link = "logistic"
    score_factor = 2.0
    may_overshoot = True

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        logs = _log_priors(backend.xp, y, weights, 2)
        return logs[1:] - logs[:1]

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        # 1 - p loses its digits when p is near 1. The odds against the true class do not.
        signs = 1.0 - 2.0 * y
        odds = exp(xp, raw * signs)
        total = odds + 1.0
        wrong = odds / total
        return RowLosses(log(total[0]), -signs * wrong, wrong / total)


class ExponentialLoss(Loss):
    """AdaBoost's loss of two classes. The raw score is half the log-odds of the second."""

    link = "logistic"

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        return 0.5 * BinomialLoss().start(backend, y, weights)

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        signs = 1.0 - 2.0 * y
        losses = exp(xp, raw * signs)
        return RowLosses(losses[0], -signs * losses, losses)


@dataclass(frozen=True)
class MultinomialLoss(Loss):
    """The log loss of three or more classes, whose probabilities are the softmax of their raw scores."""

    n_classes: int
    link = "softmax"
    may_overshoot = True

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        logs = _log_priors(backend.xp, y, weights, self.n_classes)
        return logs - mean(backend.xp, logs, None)

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        probabilities = softmax(xp, raw)
        is_true = y == xp.arange(self.n_classes)[:, None]
        # Each class steps as if the others stood still, which overshoots. Friedman's factor corrects that.
        hessians = probabilities * (1.0 - probabilities) * (self.n_classes / (self.n_classes - 1))
        return RowLosses(-log((probabilities * is_true).max(axis=0)), is_true - probabilities, hessians)
