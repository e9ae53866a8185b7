"""The area under the ROC curve of held-out rows at every step of a pruning path, without pruning.

The area is the share of the (positive, negative) pairs of rows in which the positive row scores higher. All
rows of a leaf score alike, so pairs are counted between leaves. As pruning goes on, a node *enters* the
leaves with its rows, and later *exits* with the same rows negated. The count at any step is then the count
over all entries and exits so far, since those of a node that has come and gone cancel out.
"""

from __future__ import annotations

import numpy as np

from gputree.model.pruning import PruningPath
from gputree.model.tree import Tree
from gputree.typing import Floats, Integers, Mask

_UNIT_BITS = 30
"""A side's weights become integers that sum to under 2**30, so pairs are counted exactly in 64 bits."""


class HeldOutAuc:
    """One minus the mean of the folds' areas, with their trees pruned at each of ``alphas``.

    Each fold has its own curve: pooled scores would also rank rows by the class shares of their folds. With
    more than two classes or several outputs, a fold's area is the mean over each class against the rest.
    ``HeldOutLoss`` describes the parameters.
    """

    def __init__(
        self, alphas: Floats, labels: Integers, weights: Floats | None, times_held_out: Integers
    ) -> None:
        self.alphas, self.labels = alphas, labels
        self.weights = np.ones(labels.shape[1]) if weights is None else weights / weights.max()
        self.n_repeats = times_held_out.sum() / max(np.count_nonzero(times_held_out), 1)
        self.n_folds = 0
        self.areas, self.variances = np.zeros((2, len(alphas)))
        """Both are summed over the folds."""

    def add(self, tree: Tree, rows: Integers, leaves: Integers) -> None:
        """Score one fold's unpruned tree on its held-out rows, given the leaves that they reach."""
        path, weights = PruningPath.of(tree), self.weights.take(rows)
        of_outputs = []
        for output, labels in enumerate(self.labels.take(rows, axis=1)):
            present = np.unique(labels[weights > 0])
            # Of two classes, each has the other's area. A class that the fold lacks has none.
            scored = present[1:] if tree.n_classes[output] == 2 else present
            if len(present) > 1:
                curves = [
                    _area_and_error(path, tree.value[:, output, label], leaves, weights, labels == label)
                    for label in scored
                ]
                of_outputs.append(np.mean(curves, axis=0))
        if of_outputs:
            area, error = np.mean(of_outputs, axis=0).take(path.step_at(self.alphas), axis=1)
            self.areas += area
            self.variances += error * error
            self.n_folds += 1

    def mean_and_error(self) -> tuple[Floats, Floats]:
        """The loss at each alpha, and its standard error."""
        if not self.n_folds:
            raise ValueError(
                "scoring='roc_auc' needs a fold that holds out rows of at least two classes, and none does. "
                "Use fewer folds, or scoring='brier'."
            )
        return 1 - self.areas / self.n_folds, np.sqrt(self.variances * self.n_repeats) / self.n_folds


def _area_and_error(
    path: PruningPath, scores: Floats, leaves: Integers, weights: Floats, is_positive: Mask
) -> tuple[Floats, Floats]:
    """The area at each step of the path, and its standard error by Hanley and McNeil's formula (1982)."""
    sides, sizes = [], []
    for is_own in (is_positive, ~is_positive):
        own = weights[is_own] / weights[is_own].max()
        of_leaves = np.bincount(leaves[is_own], own, path.tree.node_count)
        units = np.rint(np.ldexp(of_leaves, _UNIT_BITS - np.frexp(own.sum())[1]))
        sides.append(path.tree.subtree_sums(units).astype(np.int64))
        sizes.append(own.sum() ** 2 / (own * own).sum())
    area, (n_positive, n_negative) = _areas(path, scores, *sides), sizes
    spread = 1 + (n_positive - 1) * (1 - area) / (2 - area) + (n_negative - 1) * area / (1 + area)
    return area, np.sqrt(area * (1 - area) * spread / (n_positive * n_negative))


def _areas(path: PruningPath, scores: Floats, positive: Integers, negative: Integers) -> Floats:
    """The area at each step, from each node's score and the weights of the rows that pass through it."""
    n_steps = len(path.alphas)
    exits_at = np.append(n_steps, path.falls_at.take(path.tree.parents[1:]))
    nodes = np.flatnonzero((path.falls_at < exits_at) & (positive + negative > 0))
    steps = np.concatenate([path.falls_at.take(nodes), exits_at.take(nodes)])
    order = steps.argsort(kind="stable")
    ranks = np.tile(np.unique(scores.take(nodes), return_inverse=True)[1], 2).take(order)
    higher, lower = (
        np.concatenate([side.take(nodes), -side.take(nodes)]).take(order) for side in (positive, negative)
    )
    # A tie counts once and a win twice. Two ranks are told apart by the highest bit in which they differ.
    new_pairs = _new_pairs(ranks, higher, lower)
    for bit in range(int(ranks.max()).bit_length()):
        is_set = ranks >> bit & 1
        new_pairs += 2 * _new_pairs(ranks >> (bit + 1), higher * is_set, lower * (1 - is_set))
    last_of_step = steps.take(order).searchsorted(np.arange(n_steps), side="right") - 1
    return new_pairs.cumsum().take(last_of_step) / (2 * positive[0] * negative[0])


def _new_pairs(groups: Integers, first: Integers, second: Integers) -> Integers:
    """How much each item, in turn, adds to its group's sum of ``first`` times its sum of ``second``."""
    order = groups.argsort(kind="stable")
    groups, first, second = groups.take(order), first.take(order), second.take(order)
    starts = groups.searchsorted(groups)
    first_before, second_before = (
        before - before.take(starts) for before in (first.cumsum() - first, second.cumsum() - second)
    )
    added = np.empty_like(first)
    added[order] = first * second_before + (first_before + first) * second
    return added
