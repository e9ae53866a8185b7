"""The round loop. Raw scores and gradients stay on the device; only trees and mean losses leave it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.base import Backend
from gputree.boosting.leaves import with_leaf_values, with_safe_steps
from gputree.boosting.losses import Loss, RobustLoss, Terms
from gputree.boosting.sampling import draw_bag
from gputree.boosting.statistics import Groups, mean
from gputree.engine import Settings, Table, grow
from gputree.engine.criteria import Newton
from gputree.engine.level import relative_weights
from gputree.portable_math import mix
from gputree.training.batches import TreeSize, plan_batches
from gputree.tree.pruning import prune
from gputree.tree.structure import Tree, router_of
from gputree.typing import Array

_SCORE_BYTES = 96
"""What each raw score of each row takes, with its gradient, its Hessian and their temporaries."""


@dataclass(frozen=True)
class Plan:
    """How a model is to be boosted, in plain numbers."""

    n_rounds: int
    learning_rate: float
    l2: float
    subsample: float
    ccp_alpha: float
    patience: int | None
    tol: float
    seed: int


def _pick(values: Array | None, rows: Array | None) -> Array:
    return values if values is None or rows is None else values.take(rows, axis=-1)


class Sample:
    """Rows of positive weight on the device, and the model's raw scores (scores, rows) for them."""

    raw: Array

    def __init__(self, backend: Backend, X: Array, y: Array, weights: Array | None) -> None:
        self.backend, self.X, self.y = backend, X, y
        self.weights, self.weight_unit = None, 1.0
        if weights is not None:
            self.weights, self.weight_unit = relative_weights(backend.xp, weights)

    def begin(self, start: np.ndarray, trees: Sequence[Tree], learning_rate: float) -> None:
        backend, xp = self.backend, self.backend.xp
        self.raw = xp.empty((len(start), len(self.y)))
        if trees:
            steps = self._steps(trees, learning_rate)[:, None]
            self.raw[...] = backend.accumulate(router_of(trees), steps, self.X, backend.put(start)).T
        else:
            self.raw[...] = backend.put(start)[:, None]

    def _steps(self, trees: Sequence[Tree], learning_rate: float) -> Array:
        return self.backend.put(np.concatenate([tree.value.reshape(-1) for tree in trees]) * learning_rate)

    def leaves(self, trees: Sequence[Tree]) -> Array:
        # Not the trees' own routers, which would keep device memory for as long as the model lives.
        return self.backend.leaves(router_of(trees), self.X).T

    def advance(self, trees: Sequence[Tree], leaves: Array, learning_rate: float) -> None:
        self.raw += self._steps(trees, learning_rate).take(leaves)

    def terms(self, loss: Loss) -> Terms:
        backend, xp = self.backend, self.backend.xp
        parts = backend.map(
            lambda rows: loss.terms(xp, self.y[rows], self.raw[:, rows]),
            backend.chunks(len(self.y), len(self.raw)),
        )
        if len(parts) == 1:
            return parts[0]
        return Terms(
            *(None if each[0] is None else xp.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        )

    def score(self, loss: Loss, terms: Terms, rows: Array | None = None) -> float:
        if rows is not None and not len(rows):
            return np.nan
        return loss.reported * mean(self.backend.xp, _pick(terms.losses, rows), _pick(self.weights, rows))


class Booster:
    """Adds rounds to ``trees``, and each round's mean losses to ``history``."""

    def __init__(
        self, table: Table, train: Sample, held_out: Sample | None, loss: Loss, settings: Settings, plan: Plan
    ) -> None:
        self.table, self.train, self.held_out = table, train, held_out
        self.loss, self.settings, self.plan = loss, settings, plan
        backend = self.backend = table.backend
        self.all_rows = backend.xp.arange(table.n_rows)
        self.trees: list[Tree] = []
        self.history: dict[str, list[float]] = defaultdict(list)
        score_bytes = _SCORE_BYTES * loss.n_scores * table.n_rows
        backend.require_memory(score_bytes, f"Boosting {loss.n_scores} scores of {table.n_rows} rows")
        size = TreeSize.of(table, settings, table.n_rows)
        self.batches = plan_batches(backend, loss.n_scores, size, reserved_bytes=score_bytes).batches

    def run(self, start: np.ndarray, earlier: Sequence[Tree], report: Callable[[int], object]) -> None:
        """Go on from the ``earlier`` trees to the planned number of rounds, or until that stops paying."""
        plan, train, history = self.plan, self.train, self.history
        for sample in filter(None, (train, self.held_out)):
            sample.begin(start, earlier, plan.learning_rate)
        terms, recent = None, np.full(plan.patience or 0, np.inf)
        for index in range(len(earlier) // len(start), plan.n_rounds):
            round_seed = mix(np.array([plan.seed], dtype=np.uint64), index)
            bag_seed, *seeds = mix(round_seed, np.arange(len(start) + 1)).tolist()
            bag = out_of_bag = None
            if plan.subsample < 1:
                bag, out_of_bag = draw_bag(self.backend, bag_seed, len(train.y), plan.subsample)
            loss = self.loss.for_round(self.backend, train.y, train.raw, train.weights)
            before = terms if terms is not None and loss is self.loss else train.terms(loss)
            trees = self._step(loss, self._grow(before, bag, seeds), bag)
            self.trees += trees
            terms = train.terms(loss)
            history["train_score_"].append(train.score(loss, terms, bag))
            if bag is not None:
                score = train.score(loss, terms, out_of_bag)
                history["oob_scores_"].append(score)
                history["oob_improvement_"].append(train.score(loss, before, out_of_bag) - score)
            del before
            report(index + 1)
            if (held_out := self.held_out) is not None:
                held_out.advance(trees, held_out.leaves(trees), plan.learning_rate)
                score = held_out.score(loss, held_out.terms(loss))
                history["validation_score_"].append(score)
                if score + plan.tol >= recent.max():
                    break
                recent[index % len(recent)] = score

    def _grow(self, terms: Terms, bag: Array | None, seeds: list[int]) -> list[Tree]:
        descents, hessians = _pick(terms.descents, bag), _pick(terms.hessians, bag)
        if (weights := _pick(self.train.weights, bag)) is not None:
            descents = descents * weights
            hessians = weights[None] if hessians is None else hessians * weights
        rows, unit = self.all_rows if bag is None else bag, self.train.weight_unit
        criterion, roots = Newton.with_roots(
            self.backend, rows, descents, hessians, seeds, self.plan.l2 / unit
        )
        del descents, hessians
        roots = [replace(root, weight_unit=unit) for root in roots]
        trees = [
            tree
            for batch in self.batches
            for tree in grow(self.table, criterion, roots[batch], self.settings)
        ]
        return [prune(tree, self.plan.ccp_alpha) for tree in trees]

    def _step(self, loss: Loss, trees: list[Tree], bag: Array | None) -> list[Tree]:
        """Settle the leaves' values, and add them to the training rows' scores."""
        backend, train, learning_rate = self.backend, self.train, self.plan.learning_rate
        leaves = train.leaves(trees)
        if isinstance(loss, RobustLoss):
            columns = train.y - train.raw[0], train.weights, leaves[0]
            residuals = Groups(backend, *(_pick(column, bag) for column in columns))
            trees = [with_leaf_values(trees[0], residuals.present, backend.get(loss.leaf_values(residuals)))]
        elif loss.link != "identity":
            trees = [with_safe_steps(tree, learning_rate) for tree in trees]
        train.advance(trees, leaves, learning_rate)
        return trees
