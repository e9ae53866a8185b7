"""A fitted boosted model: its sum of trees, whole or round by round."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.utils import check_scalar

from gputree.backends.base import Backend
from gputree.backends.cpu import CpuBackend
from gputree.backends.devices import run_predict
from gputree.data.arrays import array_module, device_of
from gputree.estimators.attributing import GivesReasons
from gputree.estimators.base import Model
from gputree.estimators.boosting_parameters import BoostingParameters
from gputree.estimators.members import HasMembers
from gputree.model.ensemble import Ensemble, Walker, apply_link
from gputree.model.fitted import Attributes
from gputree.typing import Floats

_HISTORIES = {"train_score_", "oob_scores_", "oob_improvement_", "validation_score_"}


@dataclass(frozen=True, eq=False)
class KnownScores(Ensemble):
    """Stands in for a model's trees on one X, whose raw scores (rows, scores) the fit has already summed."""

    X: object = field(kw_only=True)
    scores: Floats = field(kw_only=True)

    def raw(self, backend: Walker, X: np.ndarray) -> Floats:
        return self.scores.copy()


KNOWN_SCORES: WeakKeyDictionary[BoostedModel, KnownScores] = WeakKeyDictionary()
"""Those of the model that a scorer has now. They lie outside it, so that no copy of it inherits them."""


class BoostedModel(BoostingParameters, HasMembers, GivesReasons, Model):
    """What a boosted estimator can do once it has been fitted.

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_rounds, n_trees_per_iteration_)
        The fitted trees, with a row for each round. ``len``, indexing and iteration of the model reach it.
    n_trees_per_iteration_ : int
        The number of classes if there are three or more, and otherwise 1.
    start_ : ndarray of shape (n_trees_per_iteration_,)
        The raw score before the first round.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total decrease in loss.
    max_features_ : int
        The number of features that ``max_features`` stood for.
    """

    _family = "GradientBoosting"
    _rounds_parameter: ClassVar[str]
    """The name of the parameter that limits the rounds."""
    _rounds_attribute: ClassVar[str]
    """The name of the attribute that counts them."""
    loss: str
    estimators_: np.ndarray
    start_: np.ndarray

    def truncate(self, n_rounds: int) -> Self:
        """A new fitted model with only the first rounds. This one is not changed.

        Parameters
        ----------
        n_rounds : int
            How many rounds to keep. It also becomes the new model's limit on the rounds.
        """
        self._check_fitted()
        n_rounds = int(check_scalar(n_rounds, "n_rounds", Integral, min_val=1, max_val=len(self.estimators_)))
        n_dropped, record, limit = len(self.estimators_) - n_rounds, self._fit_record, self._rounds_parameter
        changed: Attributes = {
            name: values[: len(values) - n_dropped].copy()
            for name, values in vars(self).items()
            if name in _HISTORIES or name == "estimators_"
        }
        if "oob_scores_" in changed:
            changed["oob_score_"] = float(changed["oob_scores_"][-1])
        model = copy(self)
        model.__dict__ = vars(model) | changed | {limit: n_rounds, self._rounds_attribute: n_rounds}
        model._fit_record = replace(record, parameters={**record.parameters, limit: n_rounds})
        return model

    @property
    def _raw_factor(self) -> float:
        """From the raw score to what the link takes. The exponential loss gives half the log-odds."""
        return 2.0 if self._fit_record.parameters["loss"] == "exponential" else 1.0

    def _make_ensemble(self) -> Ensemble:
        trees = tuple(member.tree_ for member in self.estimators_.ravel())
        record, factor = self._fit_record, self._raw_factor
        rate = float(record.parameters["learning_rate"])
        return Ensemble(
            trees, self.start_ if factor == 1 else factor * self.start_, factor * rate, record.link
        )

    def _predict_with(
        self,
        X: object,
        predict: Callable[[Ensemble, Backend, np.ndarray], np.ndarray],
        check_input: bool = True,
    ) -> np.ndarray:
        known = KNOWN_SCORES.get(self)
        if known is None or X is not known.X or predict is Ensemble.leaves:
            return super()._predict_with(X, predict, check_input)
        return predict(known, CpuBackend(1), known.scores)

    def _stages(self, X: object, linked: bool = True) -> Iterator[Floats]:
        """The predictions or raw scores after each round, summed in the order that ``predict`` sums them."""
        ensemble, width = self._ensemble, len(self.start_)
        matrix = self._encode(X)
        xp = array_module(matrix)
        with device_of(matrix):
            raw = xp.asarray(ensemble.start)
        for first in range(0, len(ensemble.trees), width):
            stage = Ensemble(ensemble.trees[first : first + width], np.zeros(width), ensemble.learning_rate)
            with device_of(matrix):
                raw = raw + run_predict("cpu", self.n_jobs, matrix, width, stage.raw)
                result = apply_link(xp, ensemble.link, raw.copy()) if linked else raw / self._raw_factor
            yield result
