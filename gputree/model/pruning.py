"""Minimal cost-complexity pruning: the nested subtrees that minimise ``risk + alpha * n_leaves``.

A node's *risk* is its impurity times its share of the total weight, and a tree's is the sum over its leaves.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gputree.model.rules import LEAF
from gputree.model.tree import Tree
from gputree.typing import Floats, Integers

_TIE = 1e-9
"""Numbers closer than this share of their size differ by rounding only."""
_NO_GAIN = 1e-12
"""A split that removes less than this share of its node's risk removes none."""
LEAST_ALPHA = float(np.finfo(np.float64).tiny)
"""The alpha that prunes the branches that gain nothing. It cannot be 0, which stands for no pruning."""


@dataclass(frozen=True, eq=False)
class PruningPath:
    """The steps from a whole tree (step 0, alpha 0) to its root alone.

    Attributes
    ----------
    tree : Tree
    alphas : ndarray of shape (n_steps,)
        Strictly ascending. Step ``k`` is the best subtree from ``alphas[k]`` until ``alphas[k + 1]``.
    falls_at : ndarray of shape (node_count,)
        The step at which each node's split is pruned: 0 for a leaf, and never later than its parent's.
    """

    tree: Tree
    alphas: Floats
    falls_at: Integers

    @classmethod
    def of(cls, tree: Tree) -> PruningPath:
        inner = np.flatnonzero(tree.children_left != LEAF)
        strengths = np.maximum(_link_strengths(tree), LEAST_ALPHA)[inner]
        order = strengths.argsort()
        ascending = np.concatenate([[0.0], strengths[order]])
        is_new = ascending[1:] > ascending[:-1] * (1 + _TIE)
        falls_at = np.zeros(tree.node_count, dtype=np.int64)
        falls_at[inner[order]] = is_new.cumsum()
        return cls(tree, np.concatenate([[0.0], ascending[1:][is_new]]), falls_at)

    @property
    def n_leaves(self) -> Integers:
        """The number of leaves at each step."""
        return self.tree.node_count + 1 - np.bincount(self.falls_at).cumsum()

    @property
    def impurities(self) -> Floats:
        """The total risk of the leaves at each step."""
        changes = np.where(self.falls_at == 0, _risks(self.tree), _decreases(self.tree))
        return np.bincount(self.falls_at, changes).cumsum()

    @property
    def typical_alphas(self) -> Floats:
        """An alpha in the middle of each step's range: the geometric mean of its ends.

        The last range has no upper end, and gets ten times its lower one, as in rpart.
        """
        roots = np.sqrt(self.alphas)
        return np.append(roots[:-1] * roots[1:], 10 * self.alphas[-1])

    def leaf_totals(self, values: Floats) -> Floats:
        """The sum of the nodes' values over the leaves of each step."""
        below = values.take(self.tree.children_left) + values.take(self.tree.children_right)
        return np.bincount(self.falls_at, np.where(self.falls_at == 0, values, values - below)).cumsum()

    def step_at(self, alpha: float | Floats) -> Integers:
        """The step whose range holds each alpha. One just under a range, by rounding, counts as inside."""
        return np.asarray((self.alphas * (1 - _TIE / 4)).searchsorted(alpha, side="right")) - 1

    def subtree(self, alpha: float) -> Tree:
        """The smallest of the best subtrees at a positive alpha, and the whole tree at 0."""
        step = self.step_at(alpha)
        return self.tree.collapse(self.falls_at <= step) if step else self.tree


def prune(tree: Tree, ccp_alpha: float) -> Tree:
    """The smallest subtree that minimises ``risk + ccp_alpha * n_leaves``; at 0, the tree itself."""
    return PruningPath.of(tree).subtree(ccp_alpha) if ccp_alpha else tree


def _risks(tree: Tree) -> Floats:
    return tree.impurity * (tree.weighted_n_node_samples / tree.weighted_n_node_samples[0])


def _decreases(tree: Tree) -> Floats:
    """The risk that each split removes; 0 at a leaf."""
    risks = _risks(tree)
    differences = risks - risks[tree.children_left] - risks[tree.children_right]
    # The recorded gain is more precise than this subtraction, so it is used where the two agree. They differ
    # where the gain leaves out the rows that surrogates routed.
    decreases = np.where(abs(differences - tree.gain) <= _TIE * risks, tree.gain, differences)
    return np.where((tree.children_left != LEAF) & (decreases > _NO_GAIN * risks), decreases, 0.0)


def _levels(depths: Integers) -> list[slice]:
    """The slice of each level, given the ascending depths of some nodes."""
    bounds = [0, *(np.flatnonzero(depths[1:] != depths[:-1]) + 1).tolist(), len(depths)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _link_strengths(tree: Tree) -> Floats:
    """The alpha at which each split is pruned, by itself or with an ancestor.

    The textbook method removes one weakest link at a time, which is quadratic. This one uses the fact that
    the splits pruned at one alpha form connected *blocks*, and that alpha is a block's mean decrease in risk.
    For example, a split that gains 1 above one that gains 5 is a block of two, pruned at alpha 3.

    All splits start as one block. Each round prunes every block at its own mean: the part that stays and each
    branch that is cut off become blocks of their own. A block that stays in one piece is final. As in
    quicksort, that takes O(log n) rounds on ordinary trees.
    """
    inner = np.flatnonzero(tree.children_left != LEAF)
    by_depth = inner[tree.node_depths[inner].argsort(kind="stable")]
    place = np.zeros(tree.node_count, dtype=np.int64)
    place[by_depth] = np.arange(len(by_depth))
    all_parents = place[np.maximum(tree.parents[by_depth], 0)]
    all_depths = tree.node_depths[by_depth]
    settled = np.zeros(len(by_depth))

    # ``tops`` names each split's block by the block's highest split, which is given itself as its parent.
    splits, tops = np.arange(len(by_depth)), np.zeros(len(by_depth), dtype=np.int64)
    parents, depths, decreases = all_parents, all_depths, _decreases(tree)[by_depth]
    while len(splits):
        means = np.bincount(tops, decreases).take(tops) / np.bincount(tops).take(tops)
        settled[splits] = means
        new_tops = _divide(decreases - means, parents, tops, _levels(depths))
        came_apart = np.zeros(len(splits), dtype=bool)
        came_apart[tops[new_tops != tops]] = True
        is_alone = np.bincount(new_tops).take(new_tops) == 1
        settled[splits[is_alone]] = decreases[is_alone]
        goes_on = came_apart.take(tops) & ~is_alone
        kept, renumbered = np.flatnonzero(goes_on), goes_on.cumsum() - 1
        splits, depths, decreases = splits.take(kept), depths.take(kept), decreases.take(kept)
        tops = new_tops.take(kept)
        parents = renumbered.take(np.where(tops == kept, kept, parents.take(kept)))
        tops = renumbered.take(tops)

    for level in _levels(all_depths):  # rounding must not let a split outlast its parent
        settled[level] = np.minimum(settled[level], settled.take(all_parents[level]))
    strengths = np.zeros(tree.node_count)
    strengths[by_depth] = settled
    return strengths


def _divide(profits: Floats, parents: Integers, tops: Integers, levels: list[slice]) -> Integers:
    """The top of each split's new block, once the branches that do not pay for themselves are cut off.

    ``profits`` holds each split's decrease in risk less its block's alpha, and is overwritten.
    """
    n_splits = len(profits)
    own = np.arange(n_splits)
    has_parent = parents != own
    for level in reversed(levels):
        np.add.at(profits, parents[level], np.maximum(profits[level], 0.0) * has_parent[level])
    highest_cut = np.where(profits > 0, n_splits, own)
    for level in levels:
        highest_cut[level] = np.minimum(highest_cut[level], highest_cut.take(parents[level]))
    return np.where(highest_cut == n_splits, tops, highest_cut)
