"""Gradient-boosted trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.backends.base import Backend
from gputree.data.arrays import device_of
from gputree.engine.objectives import Poisson
from gputree.estimators.base import Classifier, Problem, Regressor
from gputree.estimators.boosting_base import BOOSTING_CONSTRAINTS, Boosting
from gputree.model.ensemble import Ensemble
from gputree.training.boosting import losses, robust_losses
from gputree.training.boosting.losses import Floats, Targets

_REGRESSION_LOSSES: dict[str, Callable[[float], losses.Loss]] = {
    "squared_error": lambda alpha: losses.SquaredErrorLoss(),
    "absolute_error": lambda alpha: robust_losses.AbsoluteErrorLoss(),
    "huber": robust_losses.HuberLoss,
    "quantile": robust_losses.QuantileLoss,
    "poisson": lambda alpha: losses.PoissonLoss(),
}


class GradientBoostingRegressor(Regressor, Boosting):
    """Boosted regression trees that grow on a GPU or, with the same result, on the CPU.

    Parameters that are not listed here shape each tree, as in ``DecisionTreeRegressor``.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson"}, default="squared_error"
    alpha : float, default=0.9
        The quantile to predict, or for "huber" the share of the residuals that count as squares.
    learning_rate : float, default=0.1
        The factor on each tree's values.
    n_estimators : int, default=100
        The most rounds.
    subsample : float, default=1.0
        The share of the rows that each round draws, without replacement.
    l2_regularization : float, default=0.0
        Added to a node's weighted sum of Hessians, in its gain and its Newton step.
    init : "zero" or None, default=None
        None starts from the best constant.
    n_iter_no_change : int, default=None
        If given, some rows are held out, and the fit ends once this many rounds in a row have not improved
        their loss. The model keeps the rounds up to the one with the least held-out loss.
    validation_fraction : float, default=0.1
        The share of the rows to hold out.
    tol : float, default=1e-4
        The least improvement that counts, as a share of the best held-out loss so far.
    warm_start : bool, default=False
        Whether ``fit`` adds rounds to the fitted model, up to ``n_estimators``.

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
    n_estimators_, n_trees_per_iteration_, max_features_ : int
    start_ : ndarray of shape (n_trees_per_iteration_,)
        The raw score before the first round.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each round, on the rows that it drew.
    validation_score_ : ndarray of shape (n_estimators_,)
        With ``n_iter_no_change``, the same on the held-out rows.
    oob_scores_, oob_improvement_ : ndarray of shape (n_estimators_,)
        With ``subsample``, the same on the rows that the round did not draw, and how much it lowered that.
    oob_score_ : float
        The last of ``oob_scores_``.
    """

    _parameter_constraints: ClassVar = BOOSTING_CONSTRAINTS | {
        "loss": [StrOptions(set(_REGRESSION_LOSSES))],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }
    alpha: float

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: str | None = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, problem: Problem) -> losses.Loss:
        return _REGRESSION_LOSSES[self.loss](float(self.alpha))

    def _check_targets(self, targets: Targets) -> None:
        if self.loss == "poisson":
            Poisson.check_targets(targets)

    def _strata(self, y: Targets) -> NDArray[np.int32]:
        # The Poisson loss needs a positive count among the training rows. Other losses have one group.
        return (y > (0 if self.loss == "poisson" else np.inf)).astype(np.int32)

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield the prediction for X after each round."""
        yield from map(self._values, self._stages(X))

    def apply(self, X: Any) -> NDArray[np.integer]:
        """The leaf that each row of X reaches in each tree, in shape (n_rows, n_estimators_)."""
        return self._predict_with(X, Ensemble.leaves)


class GradientBoostingClassifier(Classifier, Boosting):
    """Boosted trees for two or more classes, which grow on a GPU or, with the same result, on the CPU.

    A round grows one tree for two classes, and otherwise one for each class. The other parameters and
    attributes are those of ``GradientBoostingRegressor``.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
    n_classes_ : int
    """

    _parameter_constraints: ClassVar = BOOSTING_CONSTRAINTS | {"loss": [StrOptions({"log_loss"})]}

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: str | None = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, problem: Problem) -> losses.Loss:
        assert problem.classes is not None
        n_classes = len(problem.classes[0])
        return losses.MultinomialLoss(n_classes) if n_classes > 2 else losses.BinomialLoss()

    def _check_targets(self, targets: Targets) -> None:
        if bool(targets.min() == targets.max()):
            raise ValueError("y has only 1 class among the rows of positive weight, and boosting needs 2.")

    def _strata(self, y: Targets) -> NDArray[np.int32]:
        return y.astype(np.int32, copy=False)

    @staticmethod
    def _highest(raw: Floats) -> NDArray[np.int64]:
        """Each row's class, in shape (rows, 1). Probabilities would not do: close scores round to a tie."""
        return (raw > 0).astype(np.int64) if raw.shape[1] == 1 else raw.argmax(axis=1)[:, None]

    def _class_indices(
        self, ensemble: Ensemble, backend: Backend, X: NDArray[np.floating]
    ) -> NDArray[np.int64]:
        return self._highest(ensemble.raw(backend, X))

    @staticmethod
    def _decisions(raw: Floats) -> Floats:
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def decision_function(self, X: Any) -> Floats:
        """The raw scores: the log-odds of ``classes_[1]``, or with more classes a column for each."""
        return self._decisions(self._predict_with(X, Ensemble.raw))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield the raw scores for X after each round."""
        yield from map(self._decisions, self._stages(X, linked=False))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield the probabilities for X after each round."""
        yield from self._stages(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the predicted classes for X after each round."""
        for raw in self._stages(X, linked=False):
            with device_of(raw):
                indices = self._highest(raw)
            yield self._labels(indices)

    def apply(self, X: Any) -> NDArray[np.integer]:
        """The leaf that each row reaches in each tree, in shape (n_rows, *estimators_.shape)."""
        return self._predict_with(X, Ensemble.leaves).reshape(-1, *self.estimators_.shape)
