"""The rows of each node, grouped by their value in one column."""

from __future__ import annotations

from typing import NamedTuple

from gputree.backends.base import MISSING_CELL, SLOT_MASK, Backend
from gputree.backends.channels import Channels
from gputree.backends.segments import Segments
from gputree.typing import Integers, Mask


def ends_a_group(nodes: Segments, cells: Integers) -> Mask:
    """Whether each cell of a sorted column is the last of its value in its node."""
    ranks, is_last = cells >> 32, nodes.xp.empty(len(cells), dtype=bool)
    is_last[:-1] = ranks[1:] != ranks[:-1]
    is_last[nodes.ends - 1] = True
    return is_last


class Groups(NamedTuple):
    """A *group* is the rows of one category in one node. A node's missing rows are its last group."""

    slots: Integers
    """(slots,): the slots, group by group."""
    runs: Segments
    """One segment of ``slots`` for each group."""
    by_node: Segments
    """One segment of the groups for each node."""
    is_missing: Mask
    """(groups,)."""
    counted: Mask
    """(groups,): False for a group of missing rows that takes no part."""
    totals: Integers
    """(channels, groups); zero where a group takes no part."""

    @classmethod
    def of_column(
        cls, backend: Backend, nodes: Segments, channels: Channels, cells: Integers, count_missing: bool
    ) -> Groups:
        xp, n_channels = backend.xp, len(channels.totals)
        slots, last = cells & SLOT_MASK, xp.flatnonzero(ends_a_group(nodes, cells))
        what = f"Scoring {len(last)} groups of categories by {n_channels} sums or classes"
        backend.require_entries(8 * n_channels * len(last), what)
        runs = backend.segments(xp.diff(last, prepend=-1), len(cells))
        by_node = backend.segments(xp.diff(xp.searchsorted(last, nodes.ends), prepend=0), len(last))
        is_missing = cells.take(last) >= MISSING_CELL
        counted, totals = ~is_missing | count_missing, channels.of_runs(runs, slots)
        if not count_missing:
            totals *= counted
        return cls(slots, runs, by_node, is_missing, counted, totals)

    @property
    def node(self) -> Integers:
        """(groups,)."""
        return self.by_node.spread(self.by_node.xp.arange(self.by_node.count))

    def totals_of(self, channels: Channels) -> Integers:
        """``totals`` for other channels of the same rows."""
        return channels.of_runs(self.runs, self.slots) * self.counted
