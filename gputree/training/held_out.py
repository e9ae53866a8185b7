"""The loss of held-out rows at every step of a pruning path, from one pass over them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gputree.engine.objectives import REGRESSION_CRITERIA
from gputree.model.pruning import PruningPath
from gputree.model.tree import Tree
from gputree.typing import Floats, Integers

_BLOCK_ROWS = 2**14
"""How many rows are followed up the tree at a time: few enough to stay in cache."""

CLASS_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "brier": lambda shares: np.maximum((shares * shares).sum(axis=1, keepdims=True) - 2 * shares + 1, 0),
    "log_loss": lambda shares: -np.log(np.maximum(shares, np.finfo(np.float64).eps)),
    "error": lambda shares: 1.0 * (np.arange(shares.shape[1]) != shares.argmax(axis=1, keepdims=True)),
}
"""From class shares (nodes, classes) to the loss of a row of each class in each node."""


class HeldOutLoss:
    """The mean loss of all folds' held-out rows, with their trees pruned at each of ``alphas``.

    Nothing is pruned or predicted twice. Each row's loss is added to every node on its path, as if that node
    were a leaf, and the loss of a subtree is then the sum over its leaves.

    Parameters
    ----------
    loss : a key of ``CLASS_LOSSES``, or a regression criterion.
    unit : about the size of a loss, so that squared losses neither overflow nor underflow.
    targets : (outputs, rows), values or class indices.
    weights : (rows,) or None.
    times_held_out : (rows,), in how many folds each row is held out. A row that is held out again is no new
        evidence, so it must not shrink the standard error.
    """

    def __init__(
        self,
        alphas: Floats,
        loss: str,
        unit: float,
        targets: np.ndarray,
        weights: Floats | None,
        times_held_out: Integers,
    ) -> None:
        if weights is not None:  # a row of no weight may have a target for which the loss is not finite
            targets = np.where(weights > 0, targets, targets[:, [weights.argmax()]])
        self.alphas, self.loss, self.targets = alphas, loss, targets
        self.unit = np.ldexp(1.0, np.frexp(unit)[1])
        self.weights = np.ones(targets.shape[1]) if weights is None else weights / weights.max()
        self.squared_weights = self.weights**2 * times_held_out
        self.total = (self.weights * times_held_out).sum()
        self.squared_total = (self.squared_weights * times_held_out).sum()
        self.sums = np.zeros((3, len(alphas)))
        """For each alpha, the sums of w * loss, w**2 * loss and w**2 * loss**2, where w is a row's weight."""

    def add(self, tree: Tree, rows: Integers, leaves: Integers) -> None:
        """Score one fold's unpruned tree on its held-out rows, given the leaves that they reach."""
        path = PruningPath.of(tree)
        steps = path.step_at(self.alphas)
        for sums, of_nodes in zip(self.sums, self._node_sums(tree, rows, leaves), strict=True):
            sums += path.leaf_totals(of_nodes).take(steps)

    def mean_and_error(self) -> tuple[Floats, Floats]:
        """The weighted mean loss at each alpha, and its standard error."""
        mean = np.maximum(self.sums[0], 0) / self.total
        spread = self.sums[2] - 2 * mean * self.sums[1] + mean * mean * self.squared_total
        return mean * self.unit, np.sqrt(np.maximum(spread, 0)) / self.total * self.unit

    def _row_losses(self, tree: Tree) -> list[Callable[[np.ndarray, Integers], Floats]]:
        """For each output, a function from targets and their nodes to the loss of each target there."""

        def of_output(values: Floats) -> Callable[[np.ndarray, Integers], Floats]:
            if self.loss in CLASS_LOSSES:
                table = CLASS_LOSSES[self.loss](values)
                return lambda labels, nodes: table.take(nodes * table.shape[1] + labels)
            predictions = np.ascontiguousarray(values[:, 0])
            return lambda y, nodes: REGRESSION_CRITERIA[self.loss].held_out_losses(y, predictions.take(nodes))

        return [of_output(tree.value[:, output]) for output in range(tree.n_outputs)]

    def _node_sums(self, tree: Tree, rows: Integers, leaves: Integers) -> Floats:
        """The three ``sums`` (3, nodes) over the rows that pass through each node, if it were their leaf."""
        targets = self.targets.take(rows, axis=1)
        weights = np.stack([self.weights.take(rows), self.squared_weights.take(rows)])
        if self.loss in CLASS_LOSSES and tree.n_outputs == 1:
            # Rows of the same class in the same leaf have the same losses, so they are merged into one.
            cells = leaves * tree.max_n_classes + targets[0]
            weights = np.stack([np.bincount(cells, each) for each in weights])
            filled = np.flatnonzero(weights[0])
            leaves, targets = filled // tree.max_n_classes, filled[None] % tree.max_n_classes
            weights = weights.take(filled, axis=1)

        row_losses, sums = self._row_losses(tree), np.zeros((3, tree.node_count))
        by_leaf = leaves.argsort(kind="stable")
        for first in range(0, len(leaves), _BLOCK_ROWS):
            block = by_leaf[first : first + _BLOCK_ROWS]
            # All rows step from their leaves towards the root together. With the deepest rows first, those
            # that have not yet passed the root are the first ``count``.
            depths = tree.node_depths.take(leaves.take(block))
            block = block.take((-depths).argsort(kind="stable"))
            nodes, y, (plain, squared) = (
                leaves.take(block),
                targets.take(block, axis=1),
                weights.take(block, axis=1),
            )
            for count in np.bincount(depths)[::-1].cumsum()[::-1].tolist():
                nodes = nodes[:count]
                total = sum(loss(own[:count], nodes) for loss, own in zip(row_losses, y, strict=True))
                losses = total / (self.unit * tree.n_outputs)
                np.add.at(sums[0], nodes, plain[:count] * losses)
                np.add.at(sums[1], nodes, weighted := squared[:count] * losses)
                np.add.at(sums[2], nodes, weighted * losses)
                nodes = tree.parents.take(nodes)
        return sums
