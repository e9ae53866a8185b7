"""From a tree grown on gradients to the steps that its leaves take."""

from dataclasses import replace

import numpy as np

from gputree.model.rules import LEAF
from gputree.model.tree import Tree
from gputree.portable_math import log
from gputree.typing import Floats, Integers

_MOST_SAFE_LENGTHS = 3.0


def monotonic_steps(tree: Tree, steps: Floats, directions: tuple[int, ...] | None) -> Floats:
    """The steps of the tree's leaves, in their order, shortened until they obey the monotonic constraints.

    Below a constrained split, no leaf of the side that must be lower may exceed a leaf of the other side.
    Where some do, both sides are cut off at one border: the value nearest to zero within their overlap. So a
    step is never lengthened or turned round, and still lowers a convex loss. Cutting off keeps the order of
    any two steps of one side, so a split that was put right stays right while those above it are.
    """
    if directions is None:
        return steps
    steps, is_leaf = steps.copy(), tree.children_left == LEAF
    leaves_before = np.concatenate([[0], is_leaf.cumsum()])
    direction = np.where(is_leaf, 0, np.take(directions, tree.feature, mode="clip"))
    for node in np.flatnonzero(direction)[::-1].tolist():  # children come before their parents
        first, middle, stop = leaves_before[[node, tree.children_right[node], tree.subtree_ends[node]]]
        lower, higher = (steps[first:middle], steps[middle:stop])[:: direction[node]]
        if (top := lower.max()) > (bottom := higher.min()):
            border = min(max(0.0, bottom), top)
            np.minimum(lower, border, out=lower)
            np.maximum(higher, border, out=higher)
    return steps


def with_safe_steps(tree: Tree, learning_rate: float, directions: tuple[int, ...] | None = None) -> Tree:
    """Shorten the Newton steps that could raise a log loss or a deviance.

    A leaf of a rare class has almost no curvature, so its Newton step v can be enormous. Over a distance t
    the curvature of these losses grows at most by exp(t), so the loss is sure to fall for the first
    log(1 + |v|) of the step. No leaf moves further than this safe length. Before the learning rate is
    applied, a value is also at most three safe lengths, so that a small rate still means small steps.
    """
    n_lengths = _MOST_SAFE_LENGTHS / max(1.0, _MOST_SAFE_LENGTHS * learning_rate)
    limit = n_lengths * log(1.0 + abs(tree.value))
    value, is_leaf = np.clip(tree.value, -limit, limit), tree.children_left == LEAF
    # Shortening keeps the order of the steps, but for the last digit of the logarithm.
    value[is_leaf, 0, 0] = monotonic_steps(tree, value[is_leaf, 0, 0], directions)
    return replace(tree, value=value)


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
