"""The round loop. Raw scores and gradients stay on the device; only trees and mean losses leave it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.data.shard import Shard, of_all_shards
from gputree.engine import Settings, Table, grow
from gputree.engine.leaf_rows import LeafRows
from gputree.engine.level import relative_weights
from gputree.engine.objectives import Newton
from gputree.engine.walking import find_leaves
from gputree.model.pruning import prune
from gputree.model.router import router_of
from gputree.model.tree import Tree
from gputree.portable_math import mix
from gputree.training.batches import TreeSize, plan_batches
from gputree.training.boosting.leaves import monotonic_steps, with_refitted_leaves, with_safe_steps
from gputree.training.boosting.losses import Loss, RowLosses, Targets
from gputree.training.boosting.robust_losses import RobustLoss
from gputree.training.boosting.sampling import draw_bag
from gputree.training.boosting.statistics import ValuesByLeaf, mean
from gputree.training.boosting.stopping import EarlyStopping
from gputree.typing import Floats, Integers, Reals

_SCORE_BYTES = 96
"""What each raw score of each row takes, with its gradient, its Hessian and their temporaries."""


@dataclass(frozen=True)
class RoundSettings:
    """The estimator's parameters that govern the rounds. Those of each tree are in ``Settings``."""

    n_rounds: int
    learning_rate: float
    l2: float
    patience: int | None
    """``n_iter_no_change``, or None if the fit is not to stop early."""
    tol: float
    subsample: float = 1.0
    ccp_alpha: float = 0.0
    seed: int = 0


def _pick(values: np.ndarray, rows: Integers | None) -> np.ndarray:
    """The values of these rows, which run along the last axis. None stands for all rows."""
    return values if rows is None else values.take(rows, axis=-1)


@fused
def _evaluate(backend: Backend, loss: Loss, y: Targets, raw: Floats) -> RowLosses:
    return loss.evaluate(backend.xp, y, raw)


@fused
def _stepped(backend: Backend, raw: Floats, steps: Floats, leaves: Integers) -> Floats:
    moved = steps.take(leaves)
    moved += raw
    return moved


@fused
def _mean_loss(
    backend: Backend, loss: Loss, losses: Floats, weights: Floats | None, rows: Integers | None
) -> Floats:
    return loss.score_factor * mean(
        backend.xp, _pick(losses, rows), None if weights is None else _pick(weights, rows)
    )


class ScoredRows:
    """The training rows or the held-out rows, on the device, with the model's raw scores for them.

    Attributes
    ----------
    X, y : arrays of shape (rows, columns) and (rows,)
    weights : array of shape (rows,), or None if all are equal
        Positive shares of ``weight_unit``, which is the heaviest of the user's weights.
    raw : array of shape (scores, rows)
        Set by ``begin``, and kept up to date by ``advance``.
    """

    raw: Floats

    def __init__(self, backend: Backend, X: Reals, y: Targets, weights: Floats | None) -> None:
        self.backend, self.X, self.y = backend, X, y
        self.weights: Floats | None = None
        self.weight_unit = 1.0
        if weights is not None:
            self.weights, self.weight_unit = relative_weights(backend.xp, weights)

    def weights_of(self, rows: Integers | None) -> Floats | None:
        return None if self.weights is None else _pick(self.weights, rows)

    def begin(self, start: Floats, trees: Sequence[Tree], learning_rate: float) -> None:
        """Set the raw scores to ``start``, plus the trees of an earlier fit."""
        backend = self.backend
        self.raw = backend.xp.empty((len(start), len(self.y)))
        if trees and not isinstance(self.X, Shard):  # whole rows can walk all the rounds in one pass
            steps = self._steps(trees, learning_rate)[:, None]
            self.raw[...] = backend.accumulate(router_of(trees), steps, self.X, backend.put(start)).T
            return
        self.raw[...] = backend.put(start)[:, None]
        for first in range(0, len(trees), len(start)):
            own = trees[first : first + len(start)]
            self.advance(own, self.leaves(own), learning_rate)

    def _steps(self, trees: Sequence[Tree], learning_rate: float) -> Floats:
        return self.backend.put(np.concatenate([tree.value.reshape(-1) for tree in trees]) * learning_rate)

    def leaves(self, trees: Sequence[Tree]) -> Integers:
        """Each row's leaf in each tree, in shape (trees, rows). Node numbers run on from tree to tree."""
        return find_leaves(self.backend, router_of(trees), self.X).T

    def advance(self, trees: Sequence[Tree], leaves: Integers, learning_rate: float) -> None:
        """Add one round's trees to the raw scores."""
        self.raw = _stepped(self.backend, self.raw, self._steps(trees, learning_rate), leaves)

    def evaluate(self, loss: Loss) -> RowLosses:
        backend, xp = self.backend, self.backend.xp
        parts = backend.map(
            lambda rows: _evaluate(backend, loss, self.y[rows], self.raw[:, rows]),
            backend.chunks(len(self.y), len(self.raw)),
        )
        if len(parts) == 1:
            return parts[0]
        losses, descents, hessians = zip(*parts, strict=True)
        join = partial(xp.concatenate, axis=-1)
        return RowLosses(join(losses), join(descents), None if hessians[0] is None else join(hessians))

    def mean_loss(self, loss: Loss, evaluated: RowLosses) -> float:
        return self.score(loss, evaluated, None).item()

    def score(self, loss: Loss, evaluated: RowLosses, rows: Integers | None) -> Floats:
        """The weighted mean loss of these rows, as ``train_score_`` reports it, in shape (1,)."""
        if rows is not None and not len(rows):
            return self.backend.xp.full(1, np.nan)
        return _mean_loss(self.backend, loss, evaluated.losses, self.weights, rows)


class Booster:
    """Grows the rounds of one fit.

    Attributes
    ----------
    trees : list of Tree
        The new trees, round after round, with one in a round for each raw score.
    history : dict of lists
        The training and out-of-bag losses of each new round, by the name of the fitted attribute.
    stopping : EarlyStopping, or None if no rows are held out
    """

    def __init__(
        self,
        table: Table,
        train: ScoredRows,
        held_out: ScoredRows | None,
        loss: Loss,
        settings: Settings,
        rounds: RoundSettings,
    ) -> None:
        backend = self.backend = table.backend
        self.table, self.train, self.held_out, self.rounds = table, train, held_out, rounds
        self.loss = loss.for_fit(backend, train.y, train.weights)
        least_rows = max(settings.min_samples_leaf, self.loss.least_leaf_rows)
        self.settings = replace(settings, min_samples_leaf=least_rows)
        self.stopping = None if held_out is None else EarlyStopping(rounds.patience, rounds.tol)
        self.all_rows = backend.xp.arange(table.n_rows)
        self.trees: list[Tree] = []
        self.history: dict[str, list[float]] = {}
        self._scores: dict[str, list[Floats]] = defaultdict(list)  # on the device, until all rounds are done
        self._evaluated: RowLosses | None = None  # after the last round, which is where the next one starts
        # A GPU walks all rows down the trees in one kernel, which beats noting them level by level.
        self._notes_leaves = all(of_all_shards(table.X, backend.tuning.waits_are_free))
        score_bytes = _SCORE_BYTES * loss.n_scores * table.n_rows
        backend.require_memory(score_bytes, f"Boosting {loss.n_scores} scores of {table.n_rows} rows")
        size = TreeSize.of(table, settings, table.n_rows)
        self.batches = plan_batches(backend, loss.n_scores, size, reserved_bytes=score_bytes).batches

    def run(
        self,
        start: Floats,
        earlier: Sequence[Tree],
        recorded: Sequence[float],
        report: Callable[[int], object],
        judge: Callable[[], float] | None = None,
    ) -> None:
        """Add rounds to the ``earlier`` trees, up to ``n_rounds`` or until the held-out loss stalls.

        ``recorded`` has the held-out loss of each earlier round. ``report`` is told the rounds done.
        ``judge``, if given, measures the held-out rows in place of their mean loss.
        """
        rounds, held_out, stopping = self.rounds, self.held_out, self.stopping
        measure = judge or self._held_out_loss

        def agreed() -> float:
            """A user's metric may round differently on another machine, and shards must stop together."""
            return of_all_shards(self.table.X, measure())[0]

        self.train.begin(start, earlier, rounds.learning_rate)
        if held_out and stopping:
            held_out.begin(start, earlier, rounds.learning_rate)
            if earlier:
                stopping.resume(recorded, agreed())
        for index in range(len(recorded), rounds.n_rounds):
            if stopping and stopping.has_stalled:
                break
            trees = self._add_round(index)
            if held_out and stopping:
                held_out.advance(trees, held_out.leaves(trees), rounds.learning_rate)
                stopping.losses.append(agreed())
            report(index + 1)
        scores = self.backend.join(list(self._scores.values()), to_host=True) if self._scores else []
        self.history = {name: own.tolist() for name, own in zip(self._scores, scores, strict=True)}

    def _held_out_loss(self) -> float:
        assert self.held_out
        return self.held_out.mean_loss(self.loss, self.held_out.evaluate(self.loss))

    def _add_round(self, index: int) -> list[Tree]:
        rounds, train, history = self.rounds, self.train, self._scores
        # Seeds depend on the round's number alone, so a warm start draws what one long fit would.
        round_seed = mix(np.array([rounds.seed], dtype=np.uint64), index)
        bag_seed, *seeds = mix(round_seed, np.arange(self.loss.n_scores + 1)).tolist()
        bag = out_of_bag = None
        if rounds.subsample < 1:
            bag, out_of_bag = draw_bag(self.backend, bag_seed, len(train.y), rounds.subsample)
        loss = self.loss.for_round(self.backend, train.y, train.raw, train.weights)
        before = self._evaluated if self._evaluated and loss is self.loss else train.evaluate(loss)
        trees = self._take_step(loss, *self._grow(before, bag, seeds), bag)
        self.trees += trees
        after = self._evaluated = train.evaluate(loss)
        history["train_score_"].append(train.score(loss, after, bag))
        if bag is not None:
            score = train.score(loss, after, out_of_bag)
            history["oob_scores_"].append(score)
            history["oob_improvement_"].append(train.score(loss, before, out_of_bag) - score)
        return trees

    def _grow(
        self, evaluated: RowLosses, bag: Integers | None, seeds: list[int]
    ) -> tuple[list[Tree], Integers]:
        """One tree for each raw score, grown on the bag's weighted gradients and Hessians, and the leaves."""
        descents = _pick(evaluated.descents, bag)
        hessians = None if evaluated.hessians is None else _pick(evaluated.hessians, bag)
        if (weights := self.train.weights_of(bag)) is not None:
            descents = descents * weights
            hessians = weights[None] if hessians is None else hessians * weights
        rows, unit = self.all_rows if bag is None else bag, self.train.weight_unit
        objective, roots = Newton.with_roots(
            self.backend, rows, descents, hessians, seeds, self.rounds.l2 / unit, weights is not None
        )
        del descents, hessians
        roots = [replace(root, weight_unit=unit) for root in roots]
        table, repeats = self.table, self.table.repeats
        leaf_rows = LeafRows(self.backend) if self._notes_leaves and bag is None and repeats is None else None
        trees: list[Tree] = []
        for batch in self.batches:
            if leaf_rows is not None:
                leaf_rows.first_tree = batch.start
            trees += grow(self.table, objective, roots[batch], self.settings, leaf_rows=leaf_rows)
        trees = [prune(tree, self.rounds.ccp_alpha) for tree in trees]
        if repeats is not None:
            leaves = self.backend.leaves(router_of(trees), table.of_distinct_rows.X)
            return trees, leaves.T.take(repeats.kind_of, axis=1)
        if leaf_rows is None:
            return trees, self.train.leaves(trees)
        return trees, leaf_rows.leaves(router_of(trees), self.train.X)

    def _take_step(self, loss: Loss, trees: list[Tree], leaves: Integers, bag: Integers | None) -> list[Tree]:
        """Give the leaves their final values, and add those to the training rows' raw scores."""
        backend, train, learning_rate = self.backend, self.train, self.rounds.learning_rate
        if isinstance(loss, RobustLoss):
            (tree,) = trees
            residuals = _pick(train.y - train.raw[0], bag)
            by_leaf = ValuesByLeaf(
                backend, residuals, train.weights_of(bag), _pick(leaves[0], bag), tree.node_count
            )
            values, weights = backend.get(
                backend.xp.stack([loss.leaf_values(by_leaf), by_leaf.total_weights()])
            )
            values = monotonic_steps(tree, values, self.settings.monotonic)
            trees = [with_refitted_leaves(tree, by_leaf.leaves, values, weights * train.weight_unit)]
        elif loss.may_overshoot:
            trees = [with_safe_steps(tree, learning_rate, self.settings.monotonic) for tree in trees]
        train.advance(trees, leaves, learning_rate)
        return trees
