"""One fit of a boosted model on one device, from its rows to its fitted attributes."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from gputree.backends.base import Backend
from gputree.engine import Settings
from gputree.estimators.boosting_model import BoostedModel
from gputree.estimators.boosting_rows import Rows
from gputree.estimators.boosting_scoring import RoundScorer
from gputree.estimators.members import make_members
from gputree.estimators.tree import DecisionTreeRegressor, SingleTree
from gputree.model.fitted import Attributes
from gputree.model.tree import Tree
from gputree.training.boosting.losses import Loss
from gputree.training.boosting.rounds import Booster, RoundSettings
from gputree.training.jobs import Report
from gputree.typing import Floats


class BoostingFit:
    """Runs the rounds, has them judged, and wraps their trees as estimators. It never changes ``model``.

    Attributes
    ----------
    training, validation : Rows
        The rows that the trees grow on, and those that judge each round, if any do.
    has_own_validation : bool
        False if the training rows themselves judge the rounds.
    members : list of DecisionTreeRegressor
        The trees so far, round after round. The first ``n_earlier`` rounds come from a warm start.
    """

    def __init__(
        self,
        model: BoostedModel,
        backend: Backend,
        training: Rows,
        validation: Rows | None,
        loss: Loss,
        settings: Settings,
        rounds: RoundSettings,
    ) -> None:
        self.model, self.backend, self.loss, self.rounds = model, backend, loss, rounds
        self.has_own_validation = validation is not training
        table, problem = training.problem.on(backend, settings, reused=True)
        self.training = replace(training, problem=problem)
        self.validation = None if validation is None else validation.on(backend)
        held_out = None if self.validation is None else self.validation.scored(backend)
        self.booster = Booster(table, self.training.scored(backend), held_out, loss, settings, rounds)
        self._template = DecisionTreeRegressor._taking(model._parameters() | {"client": None})
        self._described = model._described(problem, link=loss.link, seed=rounds.seed) | {
            "device_": backend.name,
            "n_trees_per_iteration_": loss.n_scores,
            "max_features_": settings.max_features or table.n_features,
        }

    def run(
        self, start: Floats | None, earlier: Sequence[SingleTree], recorded: Sequence[float], report: Report
    ) -> None:
        """Add rounds to the ``earlier`` ones, whose validation losses were ``recorded``.

        With no ``start``, the raw scores start from the best constant.
        """
        model, booster, backend, judge = self.model, self.booster, self.backend, None
        if start is None:
            start = backend.get(self.loss.start(backend, booster.train.y, booster.train.weights))
        self.start, self.members, self.n_earlier = start, list(earlier), len(recorded)
        if self.validation is not None and model.scoring != "loss":
            judge = partial(self._negated_score, RoundScorer(model, self.validation))
        booster.run(start, [member.tree_ for member in earlier], recorded, report, judge)
        self._add_members()
        if booster.stopping:
            del self.members[booster.stopping.n_best_rounds * self.loss.n_scores :]

    @property
    def n_rounds(self) -> int:
        return len(self.members) // self.loss.n_scores

    def history(self, name: str, earlier: Floats | None) -> Floats:
        """One of the booster's scores for each round that is kept, or NaN if it did not measure it."""
        scores, new = np.full(self.n_rounds, np.nan), self.booster.history.get(name)
        if earlier is not None:
            scores[: self.n_earlier] = earlier
        if new:
            scores[self.n_earlier :] = new[: self.n_rounds - self.n_earlier]
        return scores

    def validation_losses(self) -> Floats:
        """For each round that is kept, the validation loss, or else minus the scorer's value."""
        assert self.booster.stopping
        return np.array(self.booster.stopping.losses[: self.n_rounds])

    def stage(self, members: list[SingleTree]) -> BoostedModel:
        """A fitted model with these trees."""
        return copy(self.model)._set_fitted(self.attributes(members))

    def members_of(self, trees: list[Tree]) -> list[SingleTree]:
        problem, seeds = replace(self.training.problem, classes=None), [self.model.random_state] * len(trees)
        return make_members(self._template, problem, self.backend.name, trees, seeds, self.model.loss)

    def _add_members(self) -> None:
        n_wrapped = len(self.members) - self.n_earlier * self.loss.n_scores
        self.members += self.members_of(self.booster.trees[n_wrapped:])

    def _negated_score(self, scorer: RoundScorer) -> float:
        assert self.booster.held_out
        self._add_members()
        return -scorer(self.stage(self.members), self.backend.get(self.booster.held_out.raw))

    def attributes(self, members: list[SingleTree]) -> Attributes:
        """The fitted attributes of a model with these trees, but for the histories."""
        estimators = np.fromiter(members, object, len(members)).reshape(-1, self.loss.n_scores)
        own = {"estimators_": estimators, self.model._rounds_attribute: len(estimators), "start_": self.start}
        return self._described | own
