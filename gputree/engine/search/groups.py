"""The levels of a categorical column within each node, and the gains of dividing them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK
from gputree.backends.gains import allowed_gains
from gputree.backends.routing import Rules
from gputree.backends.scores import Formula
from gputree.backends.segments import Segments
from gputree.engine.search.batch import Batch, ends_a_group
from gputree.engine.search.medians import Ranges, absolute_gains
from gputree.engine.table import Table
from gputree.typing import Array


@dataclass(frozen=True)
class Groups:
    """A group is the rows of one level in one node. A node's missing rows are its last group."""

    batch: Batch
    slots: Array
    """The batch's slots, group by group."""
    runs: Segments
    """The groups, over ``slots``."""
    by_node: Segments
    """The nodes, over the groups."""
    node: Array
    is_missing: Array
    counted: Array
    """False for a group of missing rows that takes no part."""
    channels: Array
    """(channels, groups); zero where a group takes no part."""

    @classmethod
    def of_column(cls, batch: Batch, cells: Array, count_missing: bool) -> Groups:
        backend, xp, segments = batch.backend, batch.backend.xp, batch.segments
        slots, last = cells & SLOT_MASK, xp.flatnonzero(ends_a_group(segments, cells))
        n_channels = len(batch.scores.totals)
        backend.require_entries(
            8 * n_channels * len(last),
            f"Scoring {len(last)} groups of levels by {n_channels} sums or classes",
        )
        runs = backend.segments(xp.diff(last, prepend=-1), len(cells))
        by_node = backend.segments(xp.diff(xp.searchsorted(last, segments.ends), prepend=0), len(last))
        is_missing = cells.take(last) >> 32 == MISSING_RANK
        counted, channels = ~is_missing | count_missing, batch.scores.channels_of_runs(runs, slots)
        if not count_missing:
            channels *= counted
        return cls(
            batch,
            slots,
            runs,
            by_node,
            by_node.spread(xp.arange(segments.count)),
            is_missing,
            counted,
            channels,
        )

    def first_rows(self, groups: Array) -> Array:
        """A row of the table for each of these groups, from which to read its level."""
        return self.batch.rows.take(self.slots.take(self.runs.starts.take(groups)))

    def reordered(self, order: Array) -> Groups:
        """The same groups in another order within each node, for scoring. An uncounted group stays last."""
        groups = replace(self, channels=self.channels.take(order, axis=1))
        if self.batch.scores.formula != Formula.ABSOLUTE:  # which alone looks at the rows again
            return groups
        runs, positions = self.runs.pack(order, self.runs.length)
        return replace(groups, slots=self.slots.take(positions), runs=runs)

    def _absolute_gains(self, node: Array, left: Ranges, right: Ranges) -> Array:
        xp, segments = self.by_node.xp, self.batch.segments
        stops = segments.starts + self.by_node.sum(self.channels[0])
        left, right = (
            Ranges(*(xp.minimum(edge, stops.take(node)) for edge in side)) for side in (left, right)
        )
        wholes = Ranges(segments.starts[None], stops[None])
        return absolute_gains(self.batch, self.slots, wholes, xp.arange(segments.count), node, left, right)

    def run_gains(self, alone: bool) -> Array:
        """For each group, the gain of sending it left, ``alone`` or with those before it in its node."""
        xp, by_node = self.by_node.xp, self.by_node
        if self.batch.scores.formula == Formula.ABSOLUTE:
            first, last = by_node.spread(self.batch.segments.starts), by_node.spread(self.batch.segments.ends)
            start, stop = self.runs.starts if alone else first, self.runs.ends
            left, right = (
                Ranges(start[None], stop[None]),
                Ranges(xp.stack([first, stop]), xp.stack([start, last])),
            )
            return self._absolute_gains(self.node, left, right)
        left = self.channels
        if not alone:
            left = left.cumsum(axis=1)
            left -= by_node.spread((left - self.channels).take(by_node.starts, axis=1))
        whole = by_node.spread(by_node.sum(self.channels))
        return allowed_gains(xp, self.batch.scores, by_node.spread, left, whole)

    def subset_gains(self, nodes: Array, width: int) -> Array:
        """The gains (nodes, 2**(width - 1)) of all divisions of nodes that have at most ``width`` groups.

        Bit ``i`` of a division's number sends the node's group ``i + 1`` right; group 0 goes left.
        """
        xp = self.by_node.xp
        places = xp.arange(width)[:, None]
        exists = places < self.by_node.sizes.take(nodes)
        groups = self.by_node.starts.take(nodes) + places * exists
        if self.batch.scores.formula == Formula.ABSOLUTE:
            goes_right = ((2 * xp.arange(2 ** (width - 1))) >> places & 1)[:, None]
            start = self.runs.starts.take(groups)[..., None] + xp.zeros_like(goes_right)
            sizes = (self.runs.sizes.take(groups) * exists)[..., None]
            left, right = (
                Ranges(start.reshape(width, -1), (start + sizes * side).reshape(width, -1))
                for side in (1 - goes_right, goes_right)
            )
            return self._absolute_gains(nodes.repeat(2 ** (width - 1)), left, right).reshape(len(nodes), -1)
        channels = self.channels.take(groups, axis=1) * exists
        left = xp.empty((len(channels), len(nodes), 2 ** (width - 1)), dtype=np.int64)
        left[..., 0] = channels.sum(axis=1)
        for bit in range(width - 1):
            left[..., 2**bit : 2 ** (bit + 1)] = left[..., : 2**bit] - channels[:, bit + 1, :, None]

        def at(per_node: Array) -> Array:
            return per_node.take(nodes, axis=-1)[..., None]

        return allowed_gains(xp, self.batch.scores, at, left, left[..., :1])


def with_levels(
    table: Table, rules: Rules, rank: int, column: int, groups: Groups, goes_left: Array, listed: Array
) -> Rules:
    """The rules with the sides of the ``listed`` groups added to those of this rank."""
    xp = table.backend.xp
    chosen = xp.flatnonzero(listed & ~groups.is_missing)
    if not len(chosen):
        return rules
    codes = table.values(groups.first_rows(chosen), xp.full(1, column, dtype=np.int64)).astype(np.int64)
    rule = groups.batch.nodes.take(groups.node.take(chosen)) * len(rules.feature) + rank
    keys = xp.concatenate([rules.level_keys, rule << 32 | codes])
    order = keys.argsort(kind="stable")
    sides = xp.concatenate([rules.level_left, goes_left.take(chosen)])
    return replace(rules, level_keys=keys.take(order), level_left=sides.take(order))
