"""Limits that reach across levels: monotonic bounds, and the leaf budget of best-first growth."""

import heapq

import numpy as np

from gputree.backends.routing import LEAF
from gputree.engine.criteria import Summary
from gputree.engine.level import Level
from gputree.tree.structure import Tree
from gputree.typing import Array


def bound_values(level: Level, summary: Summary) -> Array:
    """Clip the nodes' values to the range that monotonic splits above them leave open.

    Returns that range in the scores' units.
    """
    xp, nodes, value = level.backend.xp, level.nodes, summary.value
    if "lower" not in nodes:
        nodes["lower"], nodes["upper"] = (xp.full(level.segments.count, bound) for bound in (-np.inf, np.inf))
    else:
        half = level.segments.count // 2
        middle = value[-1, :half] / 2 + value[-1, half:] / 2
        middle = xp.minimum(xp.maximum(xp.concatenate([middle, middle]), nodes["lower"]), nodes["upper"])
        is_higher = xp.concatenate([-nodes["direction"][:half], nodes["direction"][half:]])
        nodes["lower"] = xp.where(is_higher > 0, middle, nodes["lower"])
        nodes["upper"] = xp.where(is_higher < 0, middle, nodes["upper"])
        clipped = xp.minimum(xp.maximum(value[-1], nodes["lower"]), nodes["upper"])
        if len(value) == 2:
            value[0] = xp.where(clipped == value[1], value[0], 1.0 - clipped)
        value[-1] = clipped
    return (xp.stack([nodes["lower"], nodes["upper"]]) - summary.origin) / summary.slope


class LeafBudget:
    """Best-first growth, level by level.

    A node's split does not depend on when it is made, and best-first growth reaches nodes in the order of
    the least gain on their paths. So only nodes whose least gain is still among a tree's best are split, and
    ``trim`` then replays the true order.
    """

    def __init__(self, level: Level, max_leaves: int) -> None:
        xp, n_trees = level.backend.xp, level.segments.count
        self.xp, self.n_splits = xp, max_leaves - 1
        self._bars = xp.zeros(n_trees)
        self._trees, self._gains = xp.zeros(0, dtype=np.int64), xp.zeros(0)
        level.nodes["path_gain"] = xp.full(n_trees, np.inf)

    def could_split(self, level: Level, loss: Array | None) -> Array:
        """``loss``, on the scale of the gains, bounds the gain of each node's split."""
        reach = level.nodes["path_gain"]
        if loss is not None:
            reach = self.xp.minimum(reach, loss * (1 + 1e-6))
        return reach >= self._bars.take(level.nodes["tree"])

    def admit(self, level: Level, gain: Array, is_split: Array) -> Array:
        xp = self.xp
        level.nodes["path_gain"] = xp.where(is_split, xp.minimum(level.nodes["path_gain"], gain), -1.0)
        trees = xp.concatenate([self._trees, level.nodes["tree"]])
        gains = xp.concatenate([self._gains, level.nodes["path_gain"]])
        order = xp.lexsort(xp.stack([-gains, trees.astype(np.float64)]))
        self._trees, self._gains = trees.take(order), gains.take(order)
        each = xp.arange(len(self._bars))
        last = xp.searchsorted(self._trees, each) + min(self.n_splits - 1, len(order))
        is_full = last < xp.searchsorted(self._trees, each, side="right")
        self._bars = xp.maximum(self._gains.take(last * is_full) * is_full, 0.0)
        return self.could_split(level, None)

    def trim(self, tree: Tree) -> Tree:
        if tree.n_leaves <= self.n_splits + 1:
            return tree
        gains, lefts, rights = tree.gain.tolist(), tree.children_left.tolist(), tree.children_right.tolist()
        waiting = [(-gains[0], 0)]
        for _ in range(self.n_splits):
            _, node = heapq.heappop(waiting)
            for child in (lefts[node], rights[node]):
                if lefts[child] != LEAF:
                    heapq.heappush(waiting, (-gains[child], child))
        to_leaf = np.zeros(tree.node_count, dtype=bool)
        to_leaf[[node for _, node in waiting]] = True
        return tree.collapse(to_leaf)
