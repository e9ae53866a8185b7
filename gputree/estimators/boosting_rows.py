"""The rows that a boosted model trains on, and those that judge its rounds."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.data.arrays import off_device
from gputree.training.boosting.rounds import ScoredRows
from gputree.training.problem import Problem
from gputree.typing import Floats, Integers


@dataclass(frozen=True)
class Rows:
    """Some rows in their encoded form, with the user's own X and weights, which a scorer gets."""

    problem: Problem
    X: object
    """None unless the scorer may read it."""
    sample_weight: Floats | None
    """For each row of ``X``, without the class weights."""
    positions: Integers | None = None
    """Where the rows lie in ``X``; None if they are all of it."""

    def __len__(self) -> int:
        return len(self.problem.X)

    def take(self, backend: Backend, rows: Integers) -> Rows:
        problem = self.problem.checked_on(backend)  # the fit checks only the rows that it trains on
        problem = replace(
            problem,
            X=problem.X.take(rows, axis=0),
            targets=backend.put(problem.targets).take(rows, axis=1),
            weights=None if problem.weights is None else backend.put(problem.weights)[rows],
        )
        positions = rows if self.positions is None else self.positions.take(rows)
        return replace(self, problem=problem, positions=positions)

    def with_weight(self, backend: Backend) -> Rows:
        if self.problem.weights is None or bool((weights := backend.put(self.problem.weights)).all()):
            return self
        return self.take(backend, backend.xp.flatnonzero(weights))

    def on(self, backend: Backend) -> Rows:
        problem = self.problem
        weights = None if problem.weights is None else backend.put(problem.weights)
        X, targets = backend.put(problem.X), backend.put(problem.targets)
        return replace(self, problem=replace(problem, X=X, targets=targets, weights=weights))

    def scored(self, backend: Backend) -> ScoredRows:
        problem = self.on(backend).problem
        return ScoredRows(backend, problem.X, problem.targets[0], problem.weights)

    def given_X(self) -> object:
        if self.positions is None:
            return self.X
        return _safe_indexing(indexable(off_device(self.X))[0], to_host(self.positions))

    def given_y(self) -> np.ndarray:
        targets, classes = to_host(self.problem.targets[0]), self.problem.classes
        return classes[0].take(targets) if classes else targets

    def given_weights(self) -> Floats | None:
        if self.sample_weight is None:
            return None
        weights = to_host(self.sample_weight)
        return weights if self.positions is None else weights.take(to_host(self.positions))
