"""Best-first growth under ``max_leaf_nodes``, a level at a time."""

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.engine.batch import Frontier
from gputree.engine.level import Level
from gputree.engine.node_state import Queue
from gputree.typing import Array, Floats, Integers, Mask

_OUT = -1.0
"""The gain of an entry that is not, or is no longer, a split."""


@fused
def _least_of_two(backend: Backend, least: Floats, step: int) -> Floats:
    """The lesser of each entry and the one that is ``step`` further on, if there is one."""
    return backend.xp.minimum(least, backend.xp.concatenate([least[step:], least[least.size - step :]]))


class LeafBudget:
    """Finds the splits that best-first growth would make, without growing one node at a time.

    Best-first growth always splits the leaf that gains most. A node's split does not depend on when it is
    made, so only the order of the splits is in question. Each tree keeps a list of the splits found so far in
    that order: a new one goes after its parent, and from there before the first that gains less. Say the list
    is 9, 5, 2, and the 5 has children that gain 7 and 1. It becomes 9, 5, 7, 2, 1. Under a budget of four
    splits the 1 is out. Entries only ever move back, so one that is out stays out, and need not be grown.

    The lists of all trees lie end to end in ``_trees``, ``_numbers`` and ``_least_gains[0]``. Each ends with
    at least one entry that is out, which stops every search for a place.
    """

    def __init__(self, roots: Level, max_leaves: int) -> None:
        xp, n_trees = roots.backend.xp, roots.segments.count
        self.backend, self.xp, self.n_splits = roots.backend, xp, min(max_leaves - 1, roots.segments.length)
        self._trees = self._numbers = self._starts = xp.arange(n_trees)
        self.root_queue = Queue(self._trees, self._starts)
        self._least_gains = [xp.full(n_trees, _OUT)]
        """Item ``k`` has the least of the ``2**k`` gains from each place on."""

    def _places(self, queue: Queue, gain: Floats) -> Integers:
        """Where each node's split would go, if it had this gain: skip 2**k entries if none gains less."""
        places = queue.earliest
        for power, least in reversed(list(enumerate(self._least_gains))):
            places = places + (least.take(places) >= gain) * 2**power
        return places

    @fused
    def could_split(self, frontier: Frontier, impurity: Floats | None, weight: Floats) -> Mask:
        """The open nodes whose splits could be in the budget. No split gains more than its node's loss."""
        queue, root_weight = frontier.level.nodes.queue, frontier.level.nodes.root_weight
        assert queue is not None and root_weight is not None
        places = queue.earliest
        if impurity is not None:
            places = self._places(queue, impurity * (weight / root_weight) * (1 + 1e-6))
        return frontier.is_open & (places - self._starts.take(queue.tree) < self.n_splits)

    def admit(self, queue: Queue, numbers: Integers, gain: Floats, is_split: Mask) -> tuple[Mask, Queue]:
        """Enter a level's nodes in the lists. Returns which are split within the budget, and their queue."""
        gain, negated, places = self._entering(queue, gain, is_split)
        by_gain = negated.argsort(kind="stable")  # decides among new entries that want the same place
        order = self._sort_keys(places, by_gain).argsort(kind="stable")
        lists, is_split, queue = self._merged(queue, numbers, gain, by_gain, order)
        self._trees, self._numbers, self._starts, gains = lists
        self._least_gains = [gains]
        for power in range(min(len(gains), self.n_splits).bit_length() - 1):
            self._least_gains.append(_least_of_two(self.backend, self._least_gains[-1], 2**power))
        return is_split, queue

    @fused
    def _entering(self, queue: Queue, gain: Floats, is_split: Mask) -> tuple[Floats, Floats, Integers]:
        """The gains of the new entries, their negatives, and the places that they want."""
        gain = self.xp.where(is_split, gain, _OUT)
        return gain, -gain, self._places(queue, self.xp.maximum(gain, 0.0))

    @fused
    def _sort_keys(self, places: Integers, by_gain: Integers) -> Integers:
        """Of the old entries, then the new. Even keys put a new one just before the old one in its place."""
        return self.xp.concatenate([2 * self.xp.arange(self._trees.size) + 1, 2 * places.take(by_gain)])

    @fused
    def _merged(
        self, queue: Queue, numbers: Integers, gain: Floats, by_gain: Integers, by_key: Integers
    ) -> tuple[tuple[Array, ...], Mask, Queue]:
        """The lists with the new entries in their places, and what ``admit`` returns."""
        xp, n_old = self.xp, self._trees.size
        order = xp.concatenate([xp.arange(n_old), n_old + by_gain]).take(by_key)

        def merged(old: Array, new: Array) -> Array:
            return xp.concatenate([old, new]).take(order)

        trees, places = merged(self._trees, queue.tree), xp.arange(order.size)
        starts = xp.searchsorted(trees, xp.arange(self._starts.size))
        gains = xp.where(
            places - starts.take(trees) < self.n_splits, merged(self._least_gains[0], gain), _OUT
        )
        place_of = xp.empty(order.size, dtype=np.int64)
        place_of[order] = places
        lists = trees, merged(self._numbers, numbers), starts, gains
        return lists, gains.take(place_of[n_old:]) >= 0, Queue(queue.tree, place_of[n_old:] + 1)

    def kept_nodes(self) -> Integers:
        """The numbers of the nodes whose splits are within the budget in the end, on the host."""
        return self.backend.get(self._numbers)[self.backend.get(self._least_gains[0]) >= 0]
