"""From a tree grown on gradients to the steps that its leaves take."""

from dataclasses import replace

import numpy as np

from gputree.model.rules import LEAF
from gputree.model.tree import Tree
from gputree.portable_math import log
from gputree.typing import Floats, Integers

_MOST_SAFE_LENGTHS = 3.0


def with_safe_steps(tree: Tree, learning_rate: float) -> Tree:
    """Shorten the Newton steps that could raise a log or Poisson loss.

    A leaf of a rare class has almost no curvature, so its Newton step v can be enormous. Over a distance t
    the curvature of these losses grows at most by exp(t), so the loss is sure to fall for the first
    log(1 + |v|) of the step. No leaf moves further than this safe length. Before the learning rate is
    applied, a value is also at most three safe lengths, so that a small rate still means small steps.
    """
    n_lengths = _MOST_SAFE_LENGTHS / max(1.0, _MOST_SAFE_LENGTHS * learning_rate)
    limit = n_lengths * log(1.0 + abs(tree.value))
    return replace(tree, value=np.clip(tree.value, -limit, limit))


def with_refitted_leaves(tree: Tree, leaves: Integers, values: Floats, weights: Floats) -> Tree:
    """Give the leaves these values and weights, and every other node the weighted mean of its leaves.

    The tree was grown with sums of Hessians for weights. Those of a robust loss only steer the splits, so
    the rows' own weights replace them. Impurities and gains are per unit of weight, and are rescaled.
    """
    value, totals = np.zeros((2, tree.node_count))
    value[leaves], totals[leaves] = values, weights
    inner = np.flatnonzero(tree.children_left != LEAF)
    depths = tree.node_depths[inner]
    for depth in reversed(range(tree.max_depth)):
        nodes = inner[depths == depth]
        left, right = tree.children_left[nodes], tree.children_right[nodes]
        totals[nodes] = total = totals[left] + totals[right]
        value[nodes] = value[left] * (totals[left] / total) + value[right] * (totals[right] / total)
    ratios = tree.weighted_n_node_samples / totals
    return replace(
        tree,
        value=value.reshape(-1, 1, 1),
        weighted_n_node_samples=totals,
        impurity=tree.impurity * ratios,
        gain=tree.gain * ratios[0],
    )
