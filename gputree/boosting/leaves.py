"""From a tree grown on gradients to the steps that its leaves take."""

from dataclasses import replace

import numpy as np

from gputree.backends.routing import LEAF
from gputree.portable_math import log
from gputree.tree.structure import Tree

_MOST_BOLDNESS = 3.0


def with_safe_steps(tree: Tree, learning_rate: float) -> Tree:
    """Shorten the Newton steps that a loss with exponentials cannot be trusted with.

    Over a distance t, such a loss's curvature grows at most by exp(t). So for a Newton step v it keeps
    falling up to log(1 + |v|), and no leaf moves further. A value also stays within a few times that
    length, so that a small learning rate still slows down a leaf of almost no curvature.
    """
    boldness = _MOST_BOLDNESS / max(1.0, _MOST_BOLDNESS * learning_rate)
    limit = boldness * log(1.0 + abs(tree.value))
    return replace(tree, value=np.clip(tree.value, -limit, limit))


def with_leaf_values(tree: Tree, leaves: np.ndarray, values: np.ndarray) -> Tree:
    """Give leaves new values, and every other node the weighted mean of the leaves under it."""
    value, weights = np.zeros(tree.node_count), tree.weighted_n_node_samples
    value[leaves] = values
    means = tree.subtree_sums(value * (weights / weights[0])) * (weights[0] / weights)
    return replace(tree, value=np.where(tree.children_left == LEAF, value, means).reshape(-1, 1, 1))
