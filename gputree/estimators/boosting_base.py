"""What the boosted classifier and regressor share: the fit, and predictions round by round."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gputree.backends.base import Backend
from gputree.backends.devices import run_predict
from gputree.data.arrays import array_module, device_of
from gputree.estimators.base import Model
from gputree.estimators.boosting_parameters import BoostingParameters
from gputree.estimators.members import HasMembers, make_members
from gputree.estimators.parameters import draw_seed, settings_of
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree import DecisionTreeRegressor
from gputree.model.ensemble import Ensemble, apply_link
from gputree.model.fitted import Attributes
from gputree.training.boosting.losses import Loss, Targets
from gputree.training.boosting.rounds import Booster, RoundSettings, ScoredRows
from gputree.training.boosting.sampling import hold_out
from gputree.training.problem import Problem
from gputree.typing import Floats, Int32s, Integers

_HISTORIES = ("train_score_", "oob_scores_", "oob_improvement_", "validation_score_")


def _subset(backend: Backend, problem: Problem, rows: Integers) -> Problem:
    return replace(
        problem,
        X=backend.put(problem.X).take(rows, axis=0),
        targets=backend.put(problem.targets).take(rows, axis=1),
        weights=None if problem.weights is None else backend.put(problem.weights)[rows],
    )


def _scored_rows(backend: Backend, problem: Problem) -> ScoredRows:
    return ScoredRows(backend, problem.X, problem.targets[0], problem.weights)


class Boosting(BoostingParameters, HasMembers, Model):
    """The base of the boosted estimators. It turns parameters into rounds, and rounds into attributes.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels or numbers to predict.

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        The fitted trees, with a row for each round. ``len``, indexing and iteration of the model reach it.
    n_estimators_ : int
        The number of rounds that were kept.
    n_trees_per_iteration_ : int
        The number of classes if there are three or more, and otherwise 1.
    start_ : ndarray of shape (n_trees_per_iteration_,)
        The raw score before the first round.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total decrease in loss.
    max_features_ : int
        The number of features that ``max_features`` stood for.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each round, on the rows that it drew.
    validation_score_ : ndarray of shape (n_estimators_,)
        With ``n_iter_no_change``, the same on the held-out rows.
    oob_scores_ : ndarray of shape (n_estimators_,)
        With ``subsample``, the same on the rows that the round did not draw.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        With ``subsample``, how much each round lowered the loss of those rows.
    oob_score_ : float
        The last of ``oob_scores_``.
    """

    _family = "GradientBoosting"
    loss: str
    estimators_: np.ndarray
    n_estimators_: int
    start_: np.ndarray

    @abstractmethod
    def _loss(self, problem: Problem) -> Loss: ...

    @abstractmethod
    def _check_targets(self, targets: Targets) -> None:
        """Raise ``ValueError`` if the loss cannot learn from these targets of the rows that have weight."""

    @abstractmethod
    def _strata(self, y: Targets) -> Int32s:
        """Each row's group, such as its class. Rows are held out from each group in proportion."""

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Boost the trees."""
        is_warm = self.__sklearn_is_fitted__() and self.warm_start
        problem = self._problem(X, y, sample_weight)
        if is_warm:
            problem = self._continued(problem, X)
        name = type(self).__name__
        if self.init not in (None, "zero"):
            raise ValueError(
                "init must be None or 'zero': a model built on another estimator could not be saved or "
                "exported. Give its predictions as a feature instead."
            )
        if len(problem.targets) > 1:
            raise ValueError(f"y should be a 1d array: {name} fits one output, not {len(problem.targets)}.")
        if len(y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. It is used as one."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        loss = self._loss(problem)
        job = partial(self._boost, problem, loss, self._round_settings(problem, is_warm), is_warm)
        return self._run(problem, job, loss.n_scores)

    def _continued(self, problem: Problem, X: object) -> Problem:
        """The problem of a warm start, in the codes that the earlier trees know."""
        problem = self._warm_problem(
            X, problem, self.n_estimators_, "rounds", "loss", "alpha", "learning_rate"
        )
        if problem.classes and not np.array_equal(problem.classes[0], known := vars(self)["classes_"]):
            raise ValueError(f"With warm_start, y must hold the classes {known}, not {problem.classes[0]}.")
        return problem

    def _round_settings(self, problem: Problem, is_warm: bool) -> RoundSettings:
        settings = settings_of(self, problem.schema, len(problem.X))
        draws_rows = self.subsample < 1 or self.n_iter_no_change is not None
        return RoundSettings(
            n_rounds=int(self.n_estimators),
            learning_rate=float(self.learning_rate),
            l2=float(self.l2_regularization),
            subsample=float(self.subsample),
            ccp_alpha=float(self.ccp_alpha),
            patience=self.n_iter_no_change,
            tol=float(self.tol),
            seed=draw_seed(self._fit_record.seed if is_warm else self.random_state, settings, draws_rows),
        )

    def _divide(
        self, backend: Backend, problem: Problem, rounds: RoundSettings
    ) -> tuple[Problem, ScoredRows | None]:
        """The rows to train on, and those that decide when to stop. Rows of weight 0 are in neither."""
        xp = backend.xp
        if problem.weights is not None and not bool((weights := backend.put(problem.weights)).all()):
            problem = _subset(backend, problem, xp.flatnonzero(weights))
        targets = backend.put(problem.targets)
        self._check_targets(targets)
        if rounds.patience is None:
            return replace(problem, targets=targets), None
        on_device = replace(problem, X=backend.put(problem.X), targets=targets)
        held, kept = hold_out(backend, rounds.seed, self._strata(targets[0]), self.validation_fraction)
        return _subset(backend, on_device, kept), _scored_rows(backend, _subset(backend, on_device, held))

    def _boost(
        self, problem: Problem, loss: Loss, rounds: RoundSettings, is_warm: bool, backend: Backend
    ) -> Attributes:
        """Fit on one device, and return the fitted attributes."""
        n_given = len(problem.X)
        problem, held_out = self._divide(backend, problem, rounds)
        # As in a single tree, a fractional min_samples_* counts the rows of weight 0 too. They are shared
        # out between training and held-out rows in proportion.
        n_weighted = len(problem.X) + (len(held_out.y) if held_out else 0)
        settings = settings_of(self, problem.schema, n_given * len(problem.X) // n_weighted)
        table, problem = problem.on(backend, settings, reused=True)
        train = _scored_rows(backend, problem)
        if is_warm:
            start, earlier = self.start_, list(self.estimators_.ravel())
            recorded = getattr(self, "validation_score_", np.full(self.n_estimators_, np.nan)).tolist()
        else:
            start, earlier, recorded = np.zeros(loss.n_scores), [], []
            if self.init is None:
                start = backend.get(loss.start(backend, train.y, train.weights))
        booster = Booster(table, train, held_out, loss, settings, rounds)
        with progress_bar(self.verbose, rounds.n_rounds, "round") as report:
            booster.run(start, [member.tree_ for member in earlier], recorded, report)

        template = DecisionTreeRegressor._taking(self._parameters())
        trees, seeds = booster.trees, [self.random_state] * len(booster.trees)
        members = earlier + make_members(
            template, replace(problem, classes=None), backend.name, trees, seeds, self.loss
        )
        estimators = np.fromiter(members, object, len(members)).reshape(-1, loss.n_scores)
        if booster.stopping:
            estimators = estimators[: booster.stopping.n_best_rounds].copy()
        return self._histories(booster, len(recorded), len(estimators)) | {
            **self._described(problem, link=loss.link, seed=rounds.seed),
            "estimators_": estimators,
            "n_estimators_": len(estimators),
            "n_trees_per_iteration_": loss.n_scores,
            "max_features_": settings.max_features or table.n_features,
            "start_": start,
        }

    def _histories(self, booster: Booster, n_earlier: int, n_kept: int) -> Attributes:
        """Each score for every round that is kept, with NaN for the rounds that did not measure it."""
        histories: dict = {}
        for name in _HISTORIES:
            earlier, new = getattr(self, name, None) if n_earlier else None, booster.history.get(name)
            if earlier is not None or new:
                histories[name] = scores = np.full(n_kept, np.nan)
                scores[:n_earlier] = np.nan if earlier is None else earlier
                scores[n_earlier:] = new[: n_kept - n_earlier] if new else np.nan
        if booster.stopping:
            histories["validation_score_"] = np.array(booster.stopping.losses[:n_kept])
        if "oob_scores_" in histories:
            histories["oob_score_"] = float(histories["oob_scores_"][-1])
        return histories

    def _make_ensemble(self) -> Ensemble:
        trees = tuple(member.tree_ for member in self.estimators_.ravel())
        record = self._fit_record
        return Ensemble(trees, self.start_, float(record.parameters["learning_rate"]), record.link)

    def _stages(self, X: object, linked: bool = True) -> Iterator[Floats]:
        """The predictions or raw scores after each round, summed in the order that ``predict`` sums them."""
        ensemble, width = self._ensemble, len(self.start_)
        matrix = self._encode(X)
        xp = array_module(matrix)
        with device_of(matrix):
            raw = xp.asarray(self.start_)
        for first in range(0, len(ensemble.trees), width):
            stage = Ensemble(ensemble.trees[first : first + width], np.zeros(width), ensemble.learning_rate)
            with device_of(matrix):
                raw = raw + run_predict("cpu", self.n_jobs, matrix, width, stage.raw)
                result = apply_link(xp, ensemble.link if linked else "identity", raw.copy())
            yield result
