"""The same booster with the parameters and attributes of scikit-learn's ``HistGradientBoosting`` classes."""

from __future__ import annotations

from dataclasses import field, replace
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from gputree.estimators.boosting_base import Boosting
from gputree.estimators.boosting_fit import BoostingFit
from gputree.estimators.boosting_rows import Rows
from gputree.estimators.boosting_scoring import RoundScorer
from gputree.estimators.boosting_tasks import BoostedClassifier, BoostedRegressor
from gputree.estimators.declaring import parameter_group, public_estimator
from gputree.estimators.parameters import at_least
from gputree.model.fitted import Attributes
from gputree.training.boosting.losses import Loss
from gputree.training.boosting.rounds import RoundSettings
from gputree.training.boosting.sampling import hold_out
from gputree.training.problem import Problem
from gputree.typing import Floats

_MANY_ROWS = 10_000
"""Above this, "auto" stops early, and a scorer sees only a sample of the training rows."""


@parameter_group
class HistGradientBoosting(Boosting):
    """The base of the boosted models that grow trees of 31 leaves on binned columns by default.

    Parameters
    ----------
    max_iter : int
        The most rounds.
    early_stopping : "auto" or bool
        Whether the fit ends when the validation score stops improving, and keeps the rounds up to the best
        one. "auto" does so if ``fit`` gets ``X_val`` or more than 10,000 rows.
    n_iter_no_change : int
        How many rounds in a row early stopping waits for an improvement.
    validation_fraction : float, int or None
        The share or number of rows to hold out for early stopping, if ``fit`` gets no ``X_val``. With None,
        the training rows judge the rounds.

    Attributes
    ----------
    n_iter_ : int
        The number of rounds that were kept.
    do_early_stopping_ : bool
        Whether the fit used early stopping.
    train_score_ : ndarray of shape (n_iter_ + 1,)
        The training rows' ``scoring`` before the first round and after each; higher is better. A scorer sees
        about 10,000 rows at most. Empty without early stopping or ``X_val``.
    validation_score_ : ndarray of shape (n_iter_ + 1,)
        The same on all the validation rows. Empty if there were none.
    """

    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    min_samples_leaf: float = 20
    max_features: float | str | None = 1.0
    max_bins: int | None = 255
    early_stopping: str | bool = "auto"
    n_iter_no_change: int = 10
    tol: float = 1e-7

    _rounds_parameter, _rounds_attribute = "max_iter", "n_iter_"
    _parameter_constraints: ClassVar[dict] = {
        "max_iter": [at_least(Integral, 1)],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "n_iter_no_change": [at_least(Integral, 1)],
        "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), at_least(Integral, 1), None],
    }

    def _round_settings(self, common: RoundSettings, n_rows: int, has_validation: bool) -> RoundSettings:
        stops = (
            has_validation or n_rows > _MANY_ROWS if self.early_stopping == "auto" else self.early_stopping
        )
        return common if stops else replace(common, patience=None)

    def _held_out_share(self, n_rows: int) -> float | None:
        if not isinstance(count := self.validation_fraction, Integral):
            return count
        if count >= n_rows:
            raise ValueError(f"validation_fraction={count} leaves none of the {n_rows} rows to train on.")
        return (count - 0.5) / n_rows  # shares are rounded up to whole rows

    def _score_of_loss(self, loss: Loss) -> float:
        """The factor from the booster's losses to these classes' scores, which halve a deviance."""
        is_as_known = self.scoring != "loss" or self.loss == "absolute_error"
        return -1.0 if is_as_known else -1.0 / loss.score_factor

    def _histories(self, fit: BoostingFit) -> Attributes:
        train, validation = np.zeros((2, 0))
        if fit.validation is not None:
            train = self._training_scores(fit)
            if fit.has_own_validation:
                later = self._score_of_loss(fit.loss) * fit.validation_losses()
                validation = np.concatenate([self._scores(fit, fit.validation, 0), later])
        stops = fit.rounds.patience is not None
        return {"do_early_stopping_": stops, "train_score_": train, "validation_score_": validation}

    def _training_scores(self, fit: BoostingFit) -> Floats:
        rows, factor = fit.training, self._score_of_loss(fit.loss)
        if self.scoring == "loss":
            is_known = fit.n_earlier and self._fit_record.parameters.get("scoring") == "loss"
            earlier = vars(self)["train_score_"][1:] / factor if is_known else np.zeros(0)
            later = factor * fit.history("train_score_", earlier if len(earlier) else None)
            return np.concatenate([self._scores(fit, rows, 0), later])
        if len(rows) > _MANY_ROWS and fit.has_own_validation:
            strata = self._strata(fit.loss, fit.booster.train.y)
            rows = rows.take(fit.backend, hold_out(fit.backend, 0, strata, _MANY_ROWS / len(rows))[0])
        return self._scores(fit, rows, fit.n_rounds)

    def _scores(self, fit: BoostingFit, rows: Rows, n_rounds: int) -> Floats:
        """The rows' scores at the start and, under a scorer, after each of the first rounds."""
        scored, rate, width = rows.scored(fit.backend), fit.rounds.learning_rate, fit.loss.n_scores
        scored.begin(fit.start, (), rate)
        if self.scoring == "loss":
            loss = fit.booster.loss
            return np.array([self._score_of_loss(loss) * scored.mean_loss(loss, scored.evaluate(loss))])
        scorer, trees = RoundScorer(self, rows), [member.tree_ for member in fit.members]
        # A model needs a round, so the one before the first has trees that add nothing.
        idle = [replace(tree, value=np.zeros_like(tree.value)) for tree in trees[:width]]
        scores = [scorer(fit.stage(fit.members_of(idle)), fit.backend.get(scored.raw))]
        for stop in range(width, n_rounds * width + 1, width):
            scored.advance(trees[stop - width : stop], scored.leaves(trees[stop - width : stop]), rate)
            scores.append(scorer(fit.stage(fit.members[:stop]), fit.backend.get(scored.raw)))
        return np.array(scores)

    def _validation_losses(self, loss: Loss) -> Floats:
        for scores in (vars(self)["validation_score_"], vars(self)["train_score_"]):
            if len(scores):
                return scores[1:] / self._score_of_loss(loss)
        return np.full(len(self.estimators_), np.nan)


@public_estimator
class HistGradientBoostingRegressor(HistGradientBoosting, BoostedRegressor):
    """Boosted regression trees for large tables, with bins, 31 leaves a tree and early stopping.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"}
        What to predict: the mean, the median, a quantile, or the mean of counts, of positive amounts, or of
        amounts that are often zero.
    quantile : float or None
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.ensemble import HistGradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = HistGradientBoostingRegressor(loss="gamma", max_iter=20, monotonic_cst={"bmi": 1}).fit(X, y)
    >>> bool((model.predict(X.assign(bmi=X.bmi + 0.01)) >= model.predict(X)).all())
    True
    """

    loss: str = field(default="squared_error", kw_only=False)
    quantile: float | None = None

    _parameter_constraints: ClassVar = {
        "loss": [StrOptions({"squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"})],
        "quantile": [Interval(Real, 0, 1, closed="neither"), None],
    }

    def _loss(self, problem: Problem) -> Loss:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' needs the quantile to predict, such as quantile=0.9.")
        return self._named_loss(float(self.quantile or 0.5))


@public_estimator
class HistGradientBoostingClassifier(HistGradientBoosting, BoostedClassifier):
    """Boosted classification trees for large tables, with bins, 31 leaves a tree and early stopping.

    Parameters
    ----------
    loss : {"log_loss"}
        Minus the logarithm of the probability of each row's class. A round grows one tree for two classes,
        and otherwise one for each class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.ensemble import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> model.n_iter_
    10
    """

    loss: str = field(default="log_loss", kw_only=False)

    _parameter_constraints: ClassVar = {"loss": [StrOptions({"log_loss"})]}
