"""What boosting minimises. Targets have shape (rows,), and raw scores (scores, rows)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.boosting.statistics import Groups, mean, quantile
from gputree.portable_math import exp, log
from gputree.tree.ensemble import Link, apply_link
from gputree.typing import Array, ArrayModule

_LEAST_PRIOR = 2.0**-52


class Terms(NamedTuple):
    """Each row's loss, with its negative gradients and its Hessians (None for ones), before weighting."""

    losses: Array
    descents: Array
    hessians: Array | None = None


class Loss(ABC):
    link: ClassVar[Link] = "identity"
    reported: ClassVar[float] = 1.0
    """The factor from the mean loss to the score that users know: a mean squared error, or a deviance."""

    @property
    def n_scores(self) -> int:
        return 1

    @abstractmethod
    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        """The constant raw scores that the first round improves on."""

    @abstractmethod
    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms: ...

    def for_round(self, backend: Backend, y: Array, raw: Array, weights: Array | None) -> Loss:
        """The loss that the next round minimises."""
        return self


class SquaredError(Loss):
    reported = 2.0

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        low = float(y.min())
        return np.array([low + mean(backend.xp, y - low, weights)])

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        residuals = y - raw
        return Terms(0.5 * residuals[0] * residuals[0], residuals)


class RobustLoss(Loss):
    """A loss whose curvature says too little for a Newton step, so that leaves are refitted."""

    def leaf_values(self, residuals: Groups) -> Array:
        return residuals.quantiles(0.5)

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        return np.array([quantile(backend, y, weights, 0.5)])


class AbsoluteError(RobustLoss):
    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        # An exact row pulls neither way. Otherwise a mostly constant y would offer no split at all.
        residuals = y - raw
        return Terms(abs(residuals[0]), xp.sign(residuals))


@dataclass(frozen=True)
class Quantile(RobustLoss):
    alpha: float

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        return np.array([quantile(backend, y, weights, self.alpha)])

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        residuals = y - raw
        descents = xp.where(residuals > 0, self.alpha, xp.where(residuals < 0, self.alpha - 1.0, 0.0))
        return Terms(residuals[0] * descents[0], descents)

    def leaf_values(self, residuals: Groups) -> Array:
        return residuals.quantiles(self.alpha)


@dataclass(frozen=True)
class Huber(RobustLoss):
    """Squared up to ``delta``, which is each round's ``alpha`` quantile of the absolute residuals."""

    alpha: float
    delta: float = np.inf

    def for_round(self, backend: Backend, y: Array, raw: Array, weights: Array | None) -> Loss:
        sizes = abs(y - raw[0])
        # A delta of zero would flatten the loss, and no round could leave that state.
        delta = quantile(backend, sizes, weights, self.alpha) or float(
            backend.xp.where(sizes > 0, sizes, sizes.max()).min()
        )
        return replace(self, delta=delta)

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        residuals = y - raw
        descents = xp.clip(residuals, -self.delta, self.delta)
        return Terms(descents[0] * (residuals[0] - 0.5 * descents[0]), descents)

    def leaf_values(self, residuals: Groups) -> Array:
        medians = residuals.quantiles(0.5)
        deviations = residuals.values - residuals.segments.spread(medians)
        return medians + residuals.means(residuals.xp.clip(deviations, -self.delta, self.delta))


class Poisson(Loss):
    link = "exp"
    reported = 2.0

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        return log(np.array([mean(backend.xp, y, weights)]))

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        expected = exp(xp, raw)
        residuals = y - expected
        return Terms(xp.maximum(y * (log(y) - raw[0]) - residuals[0], 0.0), residuals, expected)


def _log_priors(backend: Backend, y: Array, weights: Array | None, n_classes: int) -> np.ndarray:
    shares = [mean(backend.xp, (y == label).astype(np.float64), weights) for label in range(n_classes)]
    return log(np.maximum(shares, _LEAST_PRIOR))


class Binomial(Loss):
    link = "logistic"
    reported = 2.0

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        return np.diff(_log_priors(backend, y, weights, 2))

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        # Working with the odds against the true class avoids the cancellation in 1 - p.
        signs = 1.0 - 2.0 * y
        odds = exp(xp, raw * signs)
        total = odds + 1.0
        wrong = odds / total
        return Terms(log(total[0]), -signs * wrong, wrong / total)


@dataclass(frozen=True)
class Multinomial(Loss):
    n_classes: int
    link = "softmax"

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def start(self, backend: Backend, y: Array, weights: Array | None) -> np.ndarray:
        logs = _log_priors(backend, y, weights, self.n_classes)
        return logs - mean(np, logs, None)

    def terms(self, xp: ArrayModule, y: Array, raw: Array) -> Terms:
        probabilities = apply_link(xp, "softmax", raw.T).T
        is_true = y == xp.arange(self.n_classes)[:, None]
        # All the classes step at once, which Friedman's factor makes up for.
        hessians = probabilities * (1.0 - probabilities) * (self.n_classes / (self.n_classes - 1))
        return Terms(-log((probabilities * is_true).max(axis=0)), is_true - probabilities, hessians)
