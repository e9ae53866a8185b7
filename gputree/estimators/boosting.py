"""Gradient-boosted trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.backends.base import Backend
from gputree.data.arrays import device_of
from gputree.engine.objectives import Poisson
from gputree.estimators.base import squeezed
from gputree.estimators.boosting_base import Boosting
from gputree.estimators.classifier import Classifier
from gputree.estimators.declaring import public_estimator
from gputree.estimators.regressor import Regressor
from gputree.model.ensemble import Ensemble
from gputree.training.boosting import losses, robust_losses
from gputree.training.boosting.losses import Targets
from gputree.training.problem import Problem
from gputree.typing import Floats, Int32s, Integers

_REGRESSION_LOSSES: dict[str, Callable[[float], losses.Loss]] = {
    "squared_error": lambda alpha: losses.SquaredErrorLoss(),
    "absolute_error": lambda alpha: robust_losses.AbsoluteErrorLoss(),
    "huber": robust_losses.HuberLoss,
    "quantile": robust_losses.QuantileLoss,
    "poisson": lambda alpha: losses.PoissonLoss(),
}


@public_estimator
class GradientBoostingRegressor(Regressor, Boosting):
    """Boosted regression trees that grow on a GPU or, with the same result, on the CPU.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson"}
        What to predict: the mean, the median, a mean that resists outliers, a quantile, or a mean count.
    alpha : float
        The quantile to predict, or for "huber" the share of the residuals that count as squares.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.ensemble import GradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=20).fit(X, y)
    >>> round(float((y <= model.predict(X)).mean()), 1)
    0.9
    """

    loss: str = "squared_error"
    alpha: float = 0.9

    _parameter_constraints: ClassVar = {
        "loss": [StrOptions(set(_REGRESSION_LOSSES))],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }

    def _loss(self, problem: Problem) -> losses.Loss:
        return _REGRESSION_LOSSES[self.loss](float(self.alpha))

    def _check_targets(self, targets: Targets) -> None:
        if self.loss == "poisson":
            Poisson.check_targets(targets)

    def _strata(self, y: Targets) -> Int32s:
        # The Poisson loss needs a positive count among the training rows. Other losses have one group.
        return (y > (0 if self.loss == "poisson" else np.inf)).astype(np.int32)

    def staged_predict(self, X: object) -> Iterator[Floats]:
        """Yield the prediction for X after each round."""
        yield from map(squeezed, self._stages(X))

    def apply(self, X: object) -> Integers:
        """The leaf that each row of X reaches in each tree, in shape (n_rows, n_estimators_)."""
        return self._predict_with(X, Ensemble.leaves)


@public_estimator
class GradientBoostingClassifier(Classifier, Boosting):
    """Boosted trees for two or more classes, which grow on a GPU or, with the same result, on the CPU.

    Parameters
    ----------
    loss : {"log_loss"}
        Minus the logarithm of the probability of each row's class. A round grows one tree for two classes,
        and otherwise one for each class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.ensemble import GradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GradientBoostingClassifier(n_estimators=10).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> model.estimators_.shape
    (10, 3)
    """

    loss: str = "log_loss"

    _parameter_constraints: ClassVar = {"loss": [StrOptions({"log_loss"})]}

    def _loss(self, problem: Problem) -> losses.Loss:
        assert problem.classes is not None
        n_classes = len(problem.classes[0])
        return losses.MultinomialLoss(n_classes) if n_classes > 2 else losses.BinomialLoss()

    def _check_targets(self, targets: Targets) -> None:
        if bool(targets.min() == targets.max()):
            raise ValueError("y has only 1 class among the rows of positive weight, and boosting needs 2.")

    def _strata(self, y: Targets) -> Int32s:
        return y.astype(np.int32, copy=False)

    @staticmethod
    def _highest(raw: Floats) -> Integers:
        """Each row's class, in shape (rows, 1). Probabilities would not do: close scores round to a tie."""
        return (raw > 0).astype(np.int64) if raw.shape[1] == 1 else raw.argmax(axis=1)[:, None]

    def _class_indices(self, ensemble: Ensemble, backend: Backend, X: np.ndarray) -> Integers:
        return self._highest(ensemble.raw(backend, X))

    def decision_function(self, X: object) -> Floats:
        """The raw scores: the log-odds of ``classes_[1]``, or with more classes a column for each."""
        return squeezed(self._predict_with(X, Ensemble.raw))

    def staged_decision_function(self, X: object) -> Iterator[Floats]:
        """Yield the raw scores for X after each round."""
        yield from map(squeezed, self._stages(X, linked=False))

    def staged_predict_proba(self, X: object) -> Iterator[Floats]:
        """Yield the probabilities for X after each round."""
        yield from self._stages(X)

    def staged_predict(self, X: object) -> Iterator[np.ndarray]:
        """Yield the predicted classes for X after each round."""
        for raw in self._stages(X, linked=False):
            with device_of(raw):
                indices = self._highest(raw)
            yield self._labels(indices)

    def apply(self, X: object) -> Integers:
        """The leaf that each row reaches in each tree, in shape (n_rows, *estimators_.shape)."""
        return self._predict_with(X, Ensemble.leaves).reshape(-1, *self.estimators_.shape)
