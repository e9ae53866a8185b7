"""Grows a tree on all rows and one for each fold, and scores every subtree of the first by the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.engine import Root, Settings, Table, grow
from gputree.engine.objectives import Objective
from gputree.engine.walking import find_leaves
from gputree.model.pruning import PruningPath
from gputree.model.router import router_of
from gputree.model.tree import Tree
from gputree.training.batches import TreeSize, plan_batches
from gputree.training.folds import Fold
from gputree.training.held_out import HeldOutLoss
from gputree.training.held_out_auc import HeldOutAuc
from gputree.training.problem import Problem
from gputree.typing import Floats, Integers

_PATH_COPIES = 3
"""Scoring a fold holds its tree, the tree of all rows, and arrays about as large as a third."""


@dataclass(frozen=True)
class CrossValidationPlan:
    """Everything that decides the trees and their scores, apart from the data."""

    folds: list[Fold]
    settings_for: dict[int, Settings]
    """The settings by the number of rows. They differ by fold if a limit is given as a share of the rows."""
    objective: Objective
    loss: str
    """The name of the held-out loss, as ``HeldOutLoss`` takes it, or "roc_auc"."""
    seed: int


class ScoredPath(NamedTuple):
    """The pruning path of the tree of all rows, and the held-out loss of each step with its error."""

    path: PruningPath
    mean_loss: Floats
    std_error: Floats

    def choose(self, selection: str) -> int:
        """The step of the smallest subtree with the least loss ("min"), or within its error ("1se")."""
        mean = self.mean_loss
        best = np.flatnonzero(mean <= mean.min() * (1 + 1e-12))[-1]  # rounding must not break a tie
        if selection == "min":
            return int(best)
        return int(np.flatnonzero(mean <= mean[best] + self.std_error[best])[-1])


def score_path(
    backend: Backend, problem: Problem, plan: CrossValidationPlan, report: Callable[[int], object]
) -> ScoredPath:
    """Cross-validate every alpha at once. ``report`` is called with the number of trees that are done."""
    n_rows, folds = len(problem.X), plan.folds
    table, data = problem.on(backend, plan.settings_for[n_rows], reused=True)
    trees = _trees(table, data, plan, [np.arange(n_rows), *(fold.train for fold in folds)])
    path = PruningPath.of(next(trees))
    pooled = _held_out(path, problem, plan)
    for n_done, (fold, tree) in enumerate(zip(folds, trees, strict=True), start=1):
        report(n_done)
        if len(fold.held_out):
            leaves = find_leaves(backend, router_of([tree]), table.X[backend.put(fold.held_out)])
            pooled.add(tree, fold.held_out, backend.get(leaves)[:, 0].astype(np.int64))
    report(len(folds) + 1)
    return ScoredPath(path, *pooled.mean_and_error())


def _held_out(path: PruningPath, problem: Problem, plan: CrossValidationPlan) -> HeldOutLoss | HeldOutAuc:
    held_out = np.concatenate([fold.held_out for fold in plan.folds])
    rows = (
        to_host(problem.targets),
        None if problem.weights is None else to_host(problem.weights),
        np.bincount(held_out, minlength=len(problem.X)),
    )
    if plan.loss == "roc_auc":
        return HeldOutAuc(path.typical_alphas, *rows)
    return HeldOutLoss(path.typical_alphas, plan.loss, path.tree.impurity[0], *rows)


def _trees(table: Table, data: Problem, plan: CrossValidationPlan, samples: list[Integers]) -> Iterator[Tree]:
    """The unpruned tree of each sample of rows, grown as they are asked for, so that few are held at once."""
    backend = table.backend
    for settings, group in groupby(samples, lambda rows: plan.settings_for[len(rows)]):
        alike = list(group)
        size = TreeSize.of(table, settings, table.n_rows, len(data.targets), data.most_classes)
        # The sorted columns are not made until the first tree grows.
        reserved_bytes = 8 * data.X.size + _PATH_COPIES * size.node_bytes
        for batch in plan_batches(backend, len(alike), size, reserved_bytes=reserved_bytes).batches:
            yield from grow(
                table,
                plan.objective,
                [_root(backend, data, rows, plan.seed) for rows in alike[batch]],
                settings,
            )


def _root(backend: Backend, data: Problem, rows: Integers, seed: int) -> Root:
    """A row that a fold repeats is taken once, with its weight multiplied, as in a forest's bootstrap."""
    repeats, weights = np.bincount(rows, minlength=len(data.X)), data.weights
    if repeats.max() > 1:
        weights = backend.put(repeats.astype(np.float64)) * (1.0 if weights is None else weights)
    return Root.of(backend, data.targets, weights, seed, backend.put(np.flatnonzero(repeats)))
