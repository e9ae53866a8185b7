"""Best-first growth under ``max_leaf_nodes``, a level at a time."""

from gputree.engine.level import Level
from gputree.engine.node_state import Queue
from gputree.typing import Floats, Integers, Mask

_OUT = -1.0
"""The gain of an entry that is not, or is no longer, a split."""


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

    def could_split(self, queue: Queue, loss: Floats | None) -> Mask:
        """Whether each node's split could be within the budget. No split gains more than the ``loss``."""
        places = queue.earliest if loss is None else self._places(queue, loss * (1 + 1e-6))
        return places - self._starts.take(queue.tree) < self.n_splits

    def admit(self, queue: Queue, numbers: Integers, gain: Floats, is_split: Mask) -> tuple[Mask, Queue]:
        """Enter a level's nodes in the lists. Returns which are split within the budget, and their queue."""
        xp, n_old, gain = self.xp, len(self._trees), self.xp.where(is_split, gain, _OUT)
        order = self._merged_order(self._places(queue, xp.maximum(gain, 0.0)), gain)

        def merged(old: Integers | Floats, new: Integers | Floats) -> Integers:
            return xp.concatenate([old, new]).take(order)

        self._trees, self._numbers = merged(self._trees, queue.tree), merged(self._numbers, numbers)
        self._starts = xp.searchsorted(self._trees, xp.arange(len(self._starts)))
        place = xp.arange(len(order))
        is_within = place - self._starts.take(self._trees) < self.n_splits
        self._index_gains(xp.where(is_within, merged(self._least_gains[0], gain), _OUT))
        place[order] = place.copy()  # inverts the order
        new_places = place[n_old:]
        return self._least_gains[0].take(new_places) >= 0, Queue(queue.tree, new_places + 1)

    def _merged_order(self, places: Integers, gain: Floats) -> Integers:
        """The order of the old entries followed by the new, in which each new one is at its place."""
        xp, old = self.xp, self.xp.arange(len(self._trees))
        by_gain = (-gain).argsort(kind="stable")  # decides among new entries that want the same place
        # Even keys put a new entry just before the old one that has its place now.
        order = xp.concatenate([2 * old + 1, 2 * places.take(by_gain)]).argsort(kind="stable")
        return xp.concatenate([old, len(old) + by_gain]).take(order)

    def _index_gains(self, gains: Floats) -> None:
        self._least_gains = [gains]
        for power in range(min(len(gains), self.n_splits).bit_length() - 1):
            least = self._least_gains[-1].copy()
            least[: -(2**power)] = self.xp.minimum(least[: -(2**power)], least[2**power :])
            self._least_gains.append(least)

    def kept_nodes(self) -> Integers:
        """The numbers of the nodes whose splits are within the budget in the end, on the host."""
        return self.backend.get(self._numbers)[self.backend.get(self._least_gains[0]) >= 0]
