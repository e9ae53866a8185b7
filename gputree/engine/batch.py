"""A level as the searches see it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.backends.gains import NO_GAIN, Missing
from gputree.backends.segments import Segments
from gputree.engine.columns import Picks
from gputree.engine.interactions import InteractionLimit
from gputree.engine.level import Level
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.base import Scorer
from gputree.typing import Floats, Hashes, Int8s, Integers, Mask


class Frontier(NamedTuple):
    """A level that has been described and recorded, and is next to be split. Arrays have shape (nodes,)."""

    level: Level
    scorer: Scorer
    is_open: Mask
    """False for a node that a stopping rule has made a leaf."""
    has_new_units: Mask | None
    """As in ``Summary``."""
    numbers: Integers
    """Each node's number in the ``Record``."""
    gain_unit: Floats
    """From the scorer's gains to those of ``Tree.gain``."""
    nodes: Integers
    """Each node's number in the level: 0, 1 and so on."""

    def without_closed_nodes(self) -> Frontier:
        old, nodes = self.level.segments, self.level.backend.xp.flatnonzero(self.is_open)
        segments, slots = old.pack(nodes, int(old.sizes.take(nodes).sum()))
        per_node = self.is_open, self.has_new_units, self.numbers, self.gain_unit
        is_open, has_new_units, numbers, gain_unit = (take_nodes(array, nodes) for array in per_node)
        level, scorer = self.level.take(segments, nodes, slots), self.scorer.take(segments, nodes, slots)
        return Frontier(level, scorer, is_open, has_new_units, numbers, gain_unit, self.nodes[: len(nodes)])


class Batch(NamedTuple):
    """The nodes that one search covers: a frontier's, or some of them, with slots numbered from zero."""

    scorer: Scorer
    rows: Integers
    seeds: Hashes
    nodes: Integers
    """Each node's number in the level."""
    slots: Integers | None
    """Each slot's number in the level; None if the batch is the whole level."""
    ignores_missing: bool
    """Whether rows that lack a feature take no part in its gains. Otherwise they may go to either side."""
    monotonic: Int8s | None
    """(features,)."""
    interactions: InteractionLimit | None = None
    branches: Integers | None = None
    """Those of all the level's nodes, if there is a limit on ``interactions``."""

    @property
    def backend(self) -> Backend:
        return self.scorer.backend

    @property
    def segments(self) -> Segments:
        return self.scorer.segments

    @property
    def own_nodes(self) -> Integers:
        """Each node's number in this batch."""
        return self.nodes if self.slots is None else self.backend.xp.arange(self.segments.count)

    @fused
    def count_of(self, chosen: Mask) -> list[int]:
        """The number of the chosen nodes, and of their slots."""
        return self.backend.counts(chosen, self.segments.sizes * chosen)

    def subset(self, chosen: Mask, counts: list[int] | None = None) -> tuple[Batch | None, Integers]:
        """The chosen nodes, or None if there are none, and their numbers in this batch.

        A caller that has their ``count_of`` passes it, to save a wait.
        """
        count, n_slots = counts or self.count_of(chosen)
        if count in (0, self.segments.count):
            return self if count else None, self.backend.xp.arange(count)
        nodes = self.backend.select(chosen, count)
        return self.take(nodes, n_slots), nodes

    @fused
    def take(self, nodes: Integers, n_slots: int) -> Batch:
        """These nodes, which may repeat and have this many slots in all."""
        segments, slots = self.segments.pack(nodes, n_slots)
        return self._replace(
            scorer=self.scorer.take(segments, nodes, slots),
            rows=self.rows.take(slots),
            seeds=self.seeds.take(nodes),
            nodes=self.nodes.take(nodes),
            slots=slots if self.slots is None else self.slots.take(slots),
        )

    def over_slots(self, picks: Picks, values: Integers) -> Integers:
        """One value for each of the picks, in a shape that broadcasts to (picks, slots)."""
        return values if picks.span else self.segments.spread(values)

    def directions(self, picks: Picks) -> Int8s | None:
        """The monotonic constraint of each (pick, node)."""
        if self.monotonic is None:
            return None
        return self.monotonic.take(picks.features) + self.backend.xp.zeros(self.nodes.size, dtype=np.int8)

    def permitted(self, gains: Floats, features: Integers, nodes: Integers) -> Floats:
        """The gains (picks, nodes) of some of the level's nodes, less those of features forbidden to them."""
        if self.interactions is None or self.branches is None:
            return gains
        return self._without_forbidden(gains, features, nodes)

    @fused
    def _without_forbidden(self, gains: Floats, features: Integers, nodes: Integers) -> Floats:
        assert self.interactions is not None and self.branches is not None
        is_allowed = self.interactions.allows(self.branches.take(nodes, axis=1), features)
        return self.backend.xp.where(is_allowed, gains, NO_GAIN)

    def missing_sides(self, picks: Picks) -> tuple[Missing, ...]:
        """The ways to place the missing rows that must be tried."""
        return self.sides_of_missing(picks.may_be_missing)

    def sides_of_missing(self, may_be_missing: bool) -> tuple[Missing, ...]:
        if not may_be_missing:
            return (Missing.RIGHT,)
        return (Missing.IGNORED,) if self.ignores_missing else (Missing.RIGHT, Missing.LEFT)
