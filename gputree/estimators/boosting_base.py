"""How all boosted estimators turn their parameters and data into a fit."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gputree.backends.base import Backend
from gputree.data import Schema, encode_weights
from gputree.data.arrays import device_of, is_lazy, refuse_lazy
from gputree.engine import Settings
from gputree.estimators.boosting_fit import BoostingFit
from gputree.estimators.boosting_interactions import interactions_of
from gputree.estimators.boosting_model import BoostedModel
from gputree.estimators.boosting_rows import Rows
from gputree.estimators.boosting_scoring import may_read_rows
from gputree.estimators.parameters import draw_seed, settings_of
from gputree.model.fitted import Attributes, Parameters, monotonic_directions
from gputree.training.boosting.losses import Loss, Targets
from gputree.training.boosting.rounds import RoundSettings
from gputree.training.boosting.sampling import hold_out
from gputree.training.cluster.spread import SpreadTable
from gputree.training.jobs import Report
from gputree.training.problem import Problem
from gputree.typing import Floats, Int32s


def _constraints(parameters: Parameters, schema: Schema) -> Attributes:
    """The constraints in a form that does not depend on how they were written."""
    return {
        "monotonic_cst": monotonic_directions(parameters["monotonic_cst"], schema),
        "interaction_cst": interactions_of(parameters["interaction_cst"], schema),
    }


class Boosting(BoostedModel):
    """The base of the boosted estimators.

    Each has two more bases. One, from ``boosting_tasks.py``, knows the targets of a classifier or a
    regressor. The other gives the rounds and their scores the names of one of scikit-learn's two boosters.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels or numbers to predict.
    """

    @abstractmethod
    def _loss(self, problem: Problem) -> Loss: ...

    @abstractmethod
    def _check_training_targets(self, loss: Loss, y: Targets) -> None:
        """Raise ``ValueError`` if the loss cannot learn from these targets of the rows that have weight."""

    @abstractmethod
    def _encode_validation_y(
        self, training: Problem, y: object, weights: Floats | None, n_rows: int
    ) -> tuple[Targets, Floats | None]:
        """The targets (outputs, rows) and weights of validation rows, on the terms of the training rows."""

    @abstractmethod
    def _strata(self, loss: Loss, y: Targets) -> Int32s:
        """Each row's group, such as its class. Rows are held out from each group in proportion."""

    @abstractmethod
    def _round_settings(self, common: RoundSettings, n_rows: int, has_validation: bool) -> RoundSettings:
        """The settings that all boosters have in ``common``, completed by this class's own parameters."""

    @abstractmethod
    def _histories(self, fit: BoostingFit) -> Attributes:
        """The attributes that tell how the rounds went."""

    @abstractmethod
    def _validation_losses(self, loss: Loss) -> Floats:
        """What ``BoostingFit.validation_losses`` gave for the fitted rounds, or else NaN."""

    def _held_out_share(self, n_rows: int) -> float | None:
        """None if the training rows themselves are to judge the rounds."""
        return self.validation_fraction

    @property
    def _starts_from_zero(self) -> bool:
        return False

    @property
    def _is_warm(self) -> bool:
        return self.__sklearn_is_fitted__() and self.warm_start

    def fit(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        X_val: object = None,
        y_val: object = None,
        sample_weight_val: object = None,
    ) -> Self:
        """Boost the trees.

        Parameters
        ----------
        X_val : array, sparse matrix, DataFrame, CUDA array, Dask collection or None
            Validation rows, with the columns of X. They are scored after each round, and early stopping
            uses them rather than hold out rows of X.
        y_val : array-like or None
            Their labels or numbers.
        sample_weight_val : array-like or None
            How much each of them counts.
        """
        with self._loaded(X, y=y, sample_weight=sample_weight) as (X, y, sample_weight):
            problem = self._problem(X, y, sample_weight)
            if self._is_warm:
                problem = self._continued(problem, X)
            self._check_one_output(problem, y)
            loss = self._loss(problem)
            given = self._rows(problem, X, encode_weights(sample_weight, len(problem.X)))
            validation = self._validation(problem, loss, X_val, y_val, sample_weight_val)
            rounds = self._rounds(problem, validation is not None)
            job = partial(self._boost, given, validation, loss, rounds)
            fitted = self._run(problem, job, loss.n_scores, rounds.n_rounds, "round")[1].__gputree_state__()
        return self._set_fitted(fitted.attributes | {"_fit_record": fitted.record})

    def _check_cluster_options(self, X: object) -> None:
        super()._check_cluster_options(X)
        if (self.client is not None or is_lazy(X)) and may_read_rows(self.scoring):
            raise ValueError(
                "On a cluster, scoring cannot be a function of X, since no worker has whole rows. "
                "Use a scorer's name, or wrap a metric in sklearn.metrics.make_scorer."
            )

    def _check_one_output(self, problem: Problem, y: object) -> None:
        name = type(self).__name__
        if len(problem.targets) > 1:
            raise ValueError(f"y should be a 1d array: {name} fits one output, not {len(problem.targets)}.")
        if len(y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. It is used as one."
            warnings.warn(message, DataConversionWarning, stacklevel=3)

    def _rows(self, problem: Problem, X: object, sample_weight: Floats | None) -> Rows:
        return Rows(problem, X if may_read_rows(self.scoring) else None, sample_weight)

    def _boost(
        self,
        given: Rows,
        validation: Rows | None,
        loss: Loss,
        rounds: RoundSettings,
        backend: Backend,
        report: Report,
    ) -> BoostedModel:
        """Fit on one device, and return a fitted copy of this model: that is what pickles compactly."""
        training = weighted = given.with_weight(backend)
        targets = backend.put(weighted.problem.targets)[0]
        self._check_training_targets(loss, targets)
        if validation is None and rounds.patience is not None:
            training = validation = weighted = weighted.on(backend)
            if (share := self._held_out_share(len(weighted))) is not None:
                held, kept = hold_out(backend, rounds.seed, self._strata(loss, targets), share)
                training, validation = weighted.take(backend, kept), weighted.take(backend, held)
        # As in a single tree, a fractional min_samples_* counts the rows of weight 0 too. They are shared
        # out between training and held-out rows in proportion.
        settings = self._settings(given.problem, len(given) * len(training) // len(weighted))
        del weighted, targets  # the device need not hold the undivided rows as well
        fit = BoostingFit(self, backend, training, validation, loss, settings, rounds)
        if self._is_warm:
            fit.run(self.start_, list(self.estimators_.flat), self._validation_losses(loss).tolist(), report)
        else:
            fit.run(np.zeros(loss.n_scores) if self._starts_from_zero else None, (), (), report)
        return copy(self)._set_fitted(fit.attributes(fit.members) | self._histories(fit))

    def _continued(self, problem: Problem, X: object) -> Problem:
        """The problem of a warm start, in the codes that the earlier trees know."""
        fixed = "loss", "alpha", "quantile", "power", "learning_rate"
        problem = self._warm_problem(
            X, problem, len(self.estimators_), "rounds", *fixed, limit=self._rounds_parameter
        )
        if problem.classes and not np.array_equal(problem.classes[0], known := vars(self)["classes_"]):
            raise ValueError(f"With warm_start, y must hold the classes {known}, not {problem.classes[0]}.")
        before = _constraints(self._fit_record.parameters, problem.schema)
        for name, now in _constraints(self._parameters(), problem.schema).items():
            if now != before[name]:  # the earlier trees would not obey it
                raise ValueError(f"With warm_start, {name} must stay as in the first fit.")
        return problem

    def _validation(
        self, training: Problem, loss: Loss, X: object, y: object, weights: object
    ) -> Rows | None:
        """The user's own validation rows, checked and encoded."""
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            matrix, y, weights = self._encode_validation_X(training, X, y, weights)
            if not len(matrix):
                raise ValueError("X has no rows.")
            sample_weight = encode_weights(weights, len(matrix))
            targets, combined = self._encode_validation_y(training, y, sample_weight, len(matrix))
            if len(targets) > 1:
                raise ValueError(f"y should be a 1d array, but has {len(targets)} columns.")
            problem = replace(training, X=matrix, targets=targets, weights=combined)
            with device_of(targets):
                loss.check_targets(problem.weighted_targets[0])
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
        return self._rows(problem, X, sample_weight)

    def _encode_validation_X(self, training: Problem, X: object, y: object, weights: object) -> tuple:
        """The encoded X, and y and the weights in memory."""
        schema, owner = training.schema, type(self).__name__
        if isinstance(training.X, SpreadTable) and is_lazy(X):
            table = training.X.cluster.encode(X, [y, weights], schema, self.handle_unknown, owner)
            return table, *table.beside
        refuse_lazy({"X_val": X, "y_val": y, "sample_weight_val": weights})
        return schema.encode(X, handle_unknown=self.handle_unknown, owner=owner), y, weights

    def _settings(self, problem: Problem, n_rows: int) -> Settings:
        """The engine's settings for trees on ``n_rows`` rows."""
        settings = settings_of(self, problem.schema, n_rows)
        if settings.monotonic and problem.most_classes > 2:
            raise ValueError("monotonic_cst is not supported with multiclass classification.")
        interactions = interactions_of(self.interaction_cst, problem.schema)
        if interactions and settings.n_rules(problem.schema.n_features) > 1:
            raise ValueError(
                f"interaction_cst cannot hold with missing={self.missing!r}, since a surrogate brings "
                "another column into a split. Use missing='learn', or max_surrogates=0."
            )
        return replace(settings, interactions=interactions)

    def _rounds(self, problem: Problem, has_validation: bool) -> RoundSettings:
        common = RoundSettings(
            n_rounds=int(getattr(self, self._rounds_parameter)),
            learning_rate=float(self.learning_rate),
            l2=float(self.l2_regularization),
            patience=self.n_iter_no_change,
            tol=float(self.tol),
        )
        rounds = self._round_settings(common, len(problem.X), has_validation)
        holds_out = (
            rounds.patience is not None and not has_validation and self.validation_fraction is not None
        )
        state = self._fit_record.seed if self._is_warm else self.random_state
        seed = draw_seed(state, self._settings(problem, len(problem.X)), holds_out or rounds.subsample < 1)
        return replace(rounds, seed=seed)
