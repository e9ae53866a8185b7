"""What boosted regressors share, and what boosted classifiers do: their targets and their predictions."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.backends.base import Backend
from gputree.data import class_weights, encode_labels, encode_targets, to_host
from gputree.data.arrays import device_of
from gputree.estimators.base import squeezed
from gputree.estimators.boosting_base import Boosting
from gputree.estimators.classifier import Classifier
from gputree.estimators.declaring import parameter_group
from gputree.estimators.lazy import row_by_row
from gputree.estimators.regressor import Regressor
from gputree.model.ensemble import Ensemble
from gputree.training.boosting import deviances, losses, robust_losses
from gputree.training.boosting.losses import Loss, Targets
from gputree.training.problem import Problem
from gputree.typing import Floats, Int32s, Integers


@parameter_group
class BoostedRegressor(Regressor, Boosting):
    """The base of the boosted models that predict numbers.

    Parameters
    ----------
    power : float
        For "tweedie", the power of the mean that the variance grows with: from 1 (Poisson) to 2 (Gamma).
    """

    power: float = 1.5

    _parameter_constraints: ClassVar[dict] = {"power": [Interval(Real, 1, 2, closed="both")]}

    def _named_loss(self, quantile: float) -> Loss:
        return {
            "squared_error": losses.SquaredErrorLoss(),
            "absolute_error": robust_losses.AbsoluteErrorLoss(),
            "huber": robust_losses.HuberLoss(quantile),
            "quantile": robust_losses.QuantileLoss(quantile),
            "poisson": deviances.PoissonLoss(),
            "gamma": deviances.GammaLoss(),
            "tweedie": deviances.deviance_of(float(self.power)),
        }[self.loss]

    def _check_training_targets(self, loss: Loss, y: Targets) -> None:
        loss.check_targets(y)
        if loss.link == "exp" and not float(y.max()):
            raise ValueError(f"The sum of y is not positive, which the {self.loss} loss needs.")

    def _encode_validation_y(
        self, training: Problem, y: object, weights: Floats | None, n_rows: int
    ) -> tuple[Targets, Floats | None]:
        return encode_targets(y, n_rows), weights

    def _strata(self, loss: Loss, y: Targets) -> Int32s:
        # A positive mean needs a positive target among the training rows. Other losses have one group.
        return (y > (0 if loss.link == "exp" else np.inf)).astype(np.int32)

    def staged_predict(self, X: object) -> Iterator[Floats]:
        """Yield the prediction for X after each round."""
        yield from map(squeezed, self._stages(X))

    @row_by_row
    def apply(self, X: object) -> Integers:
        """The leaf that each row of X reaches in each tree, in shape (n_rows, n_rounds)."""
        return self._predict_with(X, Ensemble.leaves)


@parameter_group
class BoostedClassifier(Classifier, Boosting):
    """The base of the boosted models that predict labels.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        A weight for each label; it multiplies ``sample_weight``. "balanced" is inversely proportional to the
        number of rows in each class.
    """

    class_weight: dict | str | None = None

    _parameter_constraints: ClassVar[dict] = {"class_weight": [dict, StrOptions({"balanced"}), None]}

    def _loss(self, problem: Problem) -> Loss:
        n_classes = problem.most_classes
        if self.loss == "log_loss":
            return losses.MultinomialLoss(n_classes) if n_classes > 2 else losses.BinomialLoss()
        if n_classes > 2:
            raise ValueError(
                f"loss='exponential' is only for two classes, and y has {n_classes}. Use loss='log_loss'."
            )
        return losses.ExponentialLoss()

    def _check_training_targets(self, loss: Loss, y: Targets) -> None:
        if bool(y.min() == y.max()):
            raise ValueError("y has only 1 class among the rows of positive weight, and boosting needs 2.")

    def _encode_validation_y(
        self, training: Problem, y: object, weights: Floats | None, n_rows: int
    ) -> tuple[Targets, Floats | None]:
        assert training.classes is not None
        (known,), (codes, (given, *_)) = training.classes, encode_labels(y, n_rows)
        index = {label: place for place, label in enumerate(known)}
        if unknown := [place for place, label in enumerate(given) if label not in index]:
            raise ValueError(
                f"y holds the labels {given[unknown].tolist()}, but the training rows have {known.tolist()}."
            )
        codes = np.array([index[label] for label in given], dtype=np.int32).take(to_host(codes), mode="clip")
        class_weight = self.class_weight
        if class_weight == "balanced":  # as the training rows were balanced
            counts = np.bincount(to_host(training.targets[0]))
            class_weight = dict(zip(known, counts.sum() / (len(known) * counts), strict=True))
        return codes, class_weights(class_weight, codes[:1], [known], weights)

    def _strata(self, loss: Loss, y: Targets) -> Int32s:
        return y.astype(np.int32, copy=False)

    @staticmethod
    def _highest(raw: Floats) -> Integers:
        """Each row's class, in shape (rows, 1). Probabilities would not do: close scores round to a tie."""
        return (raw > 0).astype(np.int64) if raw.shape[1] == 1 else raw.argmax(axis=1)[:, None]

    def _raw(self, ensemble: Ensemble, backend: Backend, X: np.ndarray) -> Floats:
        return ensemble.raw(backend, X) / self._raw_factor

    def _class_indices(self, ensemble: Ensemble, backend: Backend, X: np.ndarray) -> Integers:
        return self._highest(ensemble.raw(backend, X))

    @row_by_row
    def decision_function(self, X: object) -> Floats:
        """The raw scores: the log-odds of ``classes_[1]``, or with more classes a column for each.

        Under the exponential loss they are half the log-odds.
        """
        return squeezed(self._predict_with(X, self._raw))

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

    @row_by_row
    def apply(self, X: object) -> Integers:
        """The leaf that each row reaches in each tree, in shape (n_rows, *estimators_.shape)."""
        return self._predict_with(X, Ensemble.leaves).reshape(-1, *self.estimators_.shape)
