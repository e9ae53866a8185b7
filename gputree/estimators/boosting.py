"""Boosted trees with the parameters and attributes of scikit-learn's ``GradientBoosting`` classes."""

from __future__ import annotations

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import HasMethods, Hidden, Interval, StrOptions

from gputree.estimators.boosting_base import Boosting
from gputree.estimators.boosting_fit import BoostingFit
from gputree.estimators.boosting_tasks import BoostedClassifier, BoostedRegressor
from gputree.estimators.declaring import parameter_group, public_estimator
from gputree.estimators.parameters import PruningParameters, at_least
from gputree.model.fitted import Attributes
from gputree.training.boosting.losses import Loss
from gputree.training.boosting.rounds import RoundSettings
from gputree.training.problem import Problem
from gputree.typing import Floats

_DEFAULT_DEPTH = 3


@parameter_group
class GradientBoosting(PruningParameters, Boosting):
    """The base of the boosted models that grow shallow, exact trees by default.

    Parameters
    ----------
    n_estimators : int
        The most rounds.
    subsample : float
        The share of the rows that each round draws, without replacement.
    init : "zero" or None
        None starts from the best constant.
    max_depth : int or None
        The most splits above a leaf. The default allows 8 leaves: give None to let ``max_leaf_nodes`` decide.

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds that were kept.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each round, on the rows that it drew.
    validation_score_ : ndarray of shape (n_estimators_,)
        With ``X_val`` or ``n_iter_no_change``, the same on the validation rows, or else their ``scoring``.
    oob_scores_ : ndarray of shape (n_estimators_,)
        With ``subsample``, the mean loss on the rows that the round did not draw.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        With ``subsample``, how much each round lowered the loss of those rows.
    oob_score_ : float
        The last of ``oob_scores_``.
    """

    n_estimators: int = 100
    subsample: float = 1.0
    init: str | None = None
    max_depth: int | None = _DEFAULT_DEPTH

    _rounds_parameter, _rounds_attribute = "n_estimators", "n_estimators_"
    _parameter_constraints: ClassVar[dict] = {
        "n_estimators": [at_least(Integral, 1)],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "init": [StrOptions({"zero"}), None, Hidden(HasMethods("fit"))],  # refused later, with the reason
    }

    @property
    def _starts_from_zero(self) -> bool:
        return self.init is not None

    def _round_settings(self, common: RoundSettings, n_rows: int, has_validation: bool) -> RoundSettings:
        if self.init not in (None, "zero"):
            raise ValueError(
                "init must be None or 'zero': a model built on another estimator could not be saved or "
                "exported. Give its predictions as a feature instead."
            )
        if self.max_depth == _DEFAULT_DEPTH and (self.max_leaf_nodes or 0) > 2**_DEFAULT_DEPTH:
            warnings.warn(
                f"max_leaf_nodes={self.max_leaf_nodes} has no effect, because the default max_depth="
                f"{_DEFAULT_DEPTH} allows only {2**_DEFAULT_DEPTH} leaves. Set max_depth=None, or use "
                "the HistGradientBoosting classes, which limit only the leaves.",
                stacklevel=4,
            )
        return replace(common, subsample=float(self.subsample), ccp_alpha=float(self.ccp_alpha))

    @property
    def _validation_sign(self) -> float:
        """Early stopping minimises, and a scorer's values are higher for a better model."""
        return 1.0 if self.scoring == "loss" else -1.0

    def _histories(self, fit: BoostingFit) -> Attributes:
        histories: Attributes = {}
        for name in ("train_score_", "oob_scores_", "oob_improvement_", "validation_score_"):
            earlier = getattr(self, name, None) if fit.n_earlier else None
            if earlier is not None or name in fit.booster.history:
                histories[name] = fit.history(name, earlier)
        if fit.validation is not None:
            histories["validation_score_"] = self._validation_sign * fit.validation_losses()
        if "oob_scores_" in histories:
            histories["oob_score_"] = float(histories["oob_scores_"][-1])
        return histories

    def _validation_losses(self, loss: Loss) -> Floats:
        unknown = np.full(len(self.estimators_), np.nan)
        return self._validation_sign * getattr(self, "validation_score_", unknown)


@public_estimator
class GradientBoostingRegressor(GradientBoosting, BoostedRegressor):
    """Boosted regression trees that grow on a GPU or, with the same result, on the CPU.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"}
        What to predict: the mean, the median, a mean that resists outliers, a quantile, or the mean of
        counts, of positive amounts, or of amounts that are often zero.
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
        "loss": [
            StrOptions(
                {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"}
            )
        ],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }

    def _loss(self, problem: Problem) -> Loss:
        return self._named_loss(float(self.alpha))


@public_estimator
class GradientBoostingClassifier(GradientBoosting, BoostedClassifier):
    """Boosted trees for two or more classes, which grow on a GPU or, with the same result, on the CPU.

    Parameters
    ----------
    loss : {"log_loss", "exponential"}
        "log_loss" is minus the logarithm of the probability of each row's class. A round grows one tree for
        two classes, and otherwise one for each class. "exponential" is AdaBoost's loss, for two classes.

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

    _parameter_constraints: ClassVar = {"loss": [StrOptions({"log_loss", "exponential"})]}
