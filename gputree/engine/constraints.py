"""Limits that reach across levels: monotonic bounds, and the leaf budget of best-first growth."""

import numpy as np

from gputree.engine.criteria import Summary
from gputree.engine.level import Level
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

    A node's split does not depend on when it is made. So each tree keeps a list of its splits in the order
    that best-first growth would make them: a new one goes after its parent, before the first that gains
    less. Those pushed past the budget get the gain -1, as does a mark at the end of each tree's list.
    """

    def __init__(self, level: Level, max_leaves: int) -> None:
        xp, n_trees = level.backend.xp, level.segments.count
        self.backend, self.xp, self.n_splits = level.backend, xp, min(max_leaves - 1, level.segments.length)
        self._trees = self._numbers = self._starts = level.nodes["earliest"] = xp.arange(n_trees)
        self._least_gains = [xp.full(n_trees, -1.0)]
        """Entry ``k`` has the least of the ``2**k`` gains from each place in the lists on."""

    def _places(self, level: Level, gain: Array) -> Array:
        """Where in the lists each node's split would go, if it had this gain."""
        places = level.nodes["earliest"]
        for power, least in reversed(list(enumerate(self._least_gains))):
            places = places + (least.take(places) >= gain) * 2**power
        return places

    def could_split(self, level: Level, loss: Array | None) -> Array:
        """``loss``, on the scale of the gains, bounds the gain of each node's split."""
        places = level.nodes["earliest"] if loss is None else self._places(level, loss * (1 + 1e-6))
        return places - self._starts.take(level.nodes["tree"]) < self.n_splits

    def admit(self, level: Level, gain: Array, is_split: Array) -> Array:
        """Enter the level's splits in the lists, and tell which are within the budget."""
        xp, n_old, gain = self.xp, len(self._trees), self.xp.where(is_split, gain, -1.0)
        by_gain = (-gain).argsort(kind="stable")
        places = self._places(level, xp.maximum(gain, 0.0)).take(by_gain)
        order = xp.concatenate([2 * xp.arange(n_old) + 1, 2 * places]).argsort(kind="stable")
        order = xp.concatenate([xp.arange(n_old), n_old + by_gain]).take(order)
        self._trees = xp.concatenate([self._trees, level.nodes["tree"]]).take(order)
        self._numbers = xp.concatenate([self._numbers, level.nodes["number"]]).take(order)
        self._starts = xp.searchsorted(self._trees, xp.arange(len(self._starts)))
        place = xp.arange(len(order))
        is_within = place - self._starts.take(self._trees) < self.n_splits
        self._least_gains = [
            xp.where(is_within, xp.concatenate([self._least_gains[0], gain]).take(order), -1.0)
        ]
        for power in range(min(len(order), self.n_splits).bit_length() - 1):
            least = self._least_gains[-1].copy()
            least[: -(2**power)] = xp.minimum(least[: -(2**power)], least[2**power :])
            self._least_gains.append(least)
        place[order] = place.copy()
        level.nodes["earliest"] = place[n_old:] + 1
        return self._least_gains[0].take(place[n_old:]) >= 0

    def kept_nodes(self) -> Array:
        return self.backend.get(self._numbers)[self.backend.get(self._least_gains[0]) >= 0]
