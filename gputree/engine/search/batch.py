"""What a search takes and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.scores import Scores
from gputree.backends.segments import Segments
from gputree.typing import Array, ArrayModule

TIE = 2.0**-36
"""Gains closer than this share of the node's loss are tied."""


@dataclass(frozen=True)
class Batch:
    """A level's nodes, or some of them, with slots numbered from zero."""

    backend: Backend
    segments: Segments
    rows: Array
    scores: Scores
    seeds: Array
    nodes: Array
    """Each node's number in the level."""
    slots: Array | None = None
    """Each slot's number in the level, unless the batch is the whole level."""

    def subset(self, chosen: Array) -> tuple[Batch | None, Array]:
        """The chosen nodes, or None if there are none, and their numbers in this batch."""
        count, n_slots = self.backend.counts(chosen, self.segments.sizes * chosen)
        if count in (0, self.segments.count):
            return self if count else None, self.backend.xp.arange(count)
        nodes = self.backend.select(chosen, count)
        segments, slots = self.segments.pack(nodes, n_slots)
        subset = Batch(
            self.backend,
            segments,
            self.rows.take(slots),
            self.scores.take(nodes, slots),
            self.seeds.take(nodes),
            self.nodes.take(nodes),
            slots if self.slots is None else self.slots.take(slots),
        )
        return subset, nodes


class Columns(NamedTuple):
    """Columns of the table: a ``span`` that is the same for every node, or a choice for each node."""

    chosen: Array
    """(columns, 1) for a span, otherwise (columns, nodes)."""
    span: slice | None = None

    @classmethod
    def of_span(cls, xp: ArrayModule, start: int, stop: int) -> Columns:
        return cls(xp.arange(start, stop)[:, None], slice(start, stop))

    def part(self, xp: ArrayModule, part: slice) -> Columns:
        if self.span is None:
            return Columns(self.chosen[part])
        return Columns.of_span(xp, self.span.start + part.start, self.span.start + part.stop)

    def over_slots(self, batch: Batch, step: int = 1) -> Array:
        """Each slot's columns, times ``step``, in a shape that broadcasts to (columns, slots)."""
        return self.chosen * step if self.span else batch.segments.spread(self.chosen * step)

    def directions(self, batch: Batch, monotonic: Array | None) -> Array | None:
        """The monotonic constraint of each (column, node)."""
        if monotonic is None:
            return None
        return monotonic.take(self.chosen) + batch.backend.xp.zeros(batch.segments.count, dtype=np.int8)


class Cuts(NamedTuple):
    """Each node's best cut of one ordered column."""

    gain: Array
    threshold: Array
    neighbours: Array
    """(2, nodes): the values that the threshold was put between."""
    missing_left: Array
    saw_missing: Array


def midpoint(xp: ArrayModule, neighbours: Array) -> Array:
    """A threshold with ``low <= threshold < high``, or infinity where ``high`` is missing."""
    low, high = neighbours[0], neighbours[1]
    middle = low / 2 + high / 2
    middle = xp.where((low <= middle) & (middle < high), middle, low)
    return xp.where(xp.isnan(high), np.inf, middle + 0.0)  # the sign of a zero would depend on row order


class OrderedSearch(ABC):
    """A search of ordered features, in two steps so that only the winning column's cut is located."""

    @abstractmethod
    def gains(self, batch: Batch, columns: Columns) -> Array:
        """The best gain of each (column, node), or NO_GAIN."""

    @abstractmethod
    def cuts(self, batch: Batch, column: Array) -> Cuts:
        """The cut behind that gain, in one column for each node."""


def least_tied(xp: ArrayModule, best: Array, loss: Array) -> Array:
    """The least gain that ties with the best."""
    return xp.maximum(best - (best + loss) * TIE, 0.0)


def first_best(segments: Segments, gains: Array, loss: Array) -> Array:
    """The first position in each segment whose gain ties with the segment's best."""
    best = segments.max(gains.view(np.int64)).view(np.float64)
    return segments.first(gains >= segments.spread(least_tied(segments.xp, best, loss)))


def ends_a_group(segments: Segments, cells: Array) -> Array:
    """Whether each cell of a sorted column is the last of its value in its node."""
    ranks, is_last = cells >> 32, segments.xp.empty(len(cells), dtype=bool)
    is_last[:-1] = ranks[1:] != ranks[:-1]
    is_last[segments.ends - 1] = True
    return is_last
