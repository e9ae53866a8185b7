"""The rows of each node, grouped by their code in each of many columns at once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gputree.backends.base import SLOT_MASK, Backend
from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.segments import Segments
from gputree.engine.codes import Codes
from gputree.typing import Array, Integers, Mask


def ends_a_group(nodes: Segments, cells: Integers) -> Mask:
    """Whether each cell of a sorted column is the last of its value in its node."""
    xp, ordinals = nodes.xp, cells >> 32
    is_last = xp.concatenate([ordinals[1:] != ordinals[:-1], xp.zeros(1, dtype=bool)])
    is_last[nodes.ends - 1] = True
    return is_last


class Pairs(NamedTuple):
    """A *pair* is one column in one node. Arrays have shape (pairs,)."""

    node: Integers
    column: Integers
    line: Integers
    """The line of the ``Picks`` that asked for the pair."""

    def take(self, pairs: Integers) -> Pairs:
        return Pairs(*(array.take(pairs) for array in self))


class Members(NamedTuple):
    """The rows of each group: those in ``slots`` from the group's start on."""

    slots: Integers
    starts: Integers


@fused
def _count_bins(
    backend: Backend, codes: Codes, sums: Integers, nodes: Integers, sizes: Integers, listed: Mask | None
) -> tuple[Mask, Integers, list[int]]:
    """Which bins are groups, how many each (node, column) has, and the numbers of pairs and of groups."""
    is_group = (sums[0] > 0) & (sums[0] < sizes.take(nodes)[:, None])
    if listed is not None:
        is_group &= listed
    lengths = codes.by_column.sum(is_group)
    flat = lengths.reshape(-1)
    return is_group, lengths, backend.counts(flat > 0, flat)


@fused
def _count_cells(
    backend: Backend, cells: Integers, runs: Segments, limits: Integers
) -> tuple[Mask, Mask, Integers, list[int]]:
    """Which cells are the last of their code, which of those end a group, and how many do in each run. Then
    the numbers of pairs, of groups and of last cells.
    """
    codes, is_last = cells >> 32, ends_a_group(runs, cells)
    varies = codes.take(runs.starts) != codes.take(runs.ends - 1)
    is_group = is_last & (codes < runs.spread(limits * varies))
    lengths = runs.sum(is_group)
    return is_last, is_group, lengths, backend.counts(lengths > 0, lengths, is_last)


@fused
def _runs_of_codes(backend: Backend, cells: Integers, is_last: Mask, count: int) -> tuple[Segments, Integers]:
    """One segment for each code of each pair, and the cells' slots."""
    last = backend.select(is_last, count)
    sizes = backend.xp.concatenate([last[:1] + 1, last[1:] - last[:-1]])
    return backend.segments(sizes, cells.size), cells & SLOT_MASK


@fused
def _totals_of_runs(backend: Backend, channels: Channels, runs: Segments, slots: Integers) -> Integers:
    return channels.of_runs(runs, slots)


@dataclass
class Groups:
    """A *group* is the rows of one pair that have the same code. A pair's groups ascend by code, so its
    missing rows come last.

    Usually only the groups that have rows are listed, and a pair whose rows all have one code is left out,
    since it cannot be split. A *grid* instead has every bin of every column for each of its nodes.
    """

    backend: Backend
    totals: Integers
    """(channels, groups)."""
    codes: Integers
    """(groups,); in a grid, those of one node."""
    by_pair: Segments
    pairs: Pairs
    has_all_rows: bool
    """False if missing rows were left out, so that a pair's groups need not add up to its node."""
    grid_nodes: Integers | None = None
    members: Members | None = None
    """Known only if the groups came from sorted cells."""

    @classmethod
    @fused
    def grid(
        cls, backend: Backend, codes: Codes, sums: Integers, nodes: Integers, with_missing: bool
    ) -> Groups:
        """From the histograms (channels, nodes, bins) of these nodes."""
        xp, keeps_all = backend.xp, with_missing or not codes.has_gaps
        node, column = xp.divmod(xp.arange(nodes.size * codes.n_columns), codes.n_columns)
        totals = (sums if keeps_all else sums * codes.is_present).reshape(sums.shape[0], -1)
        by_pair, pairs = codes.by_column.tiled(nodes.size), Pairs(nodes.take(node), column, column)
        return cls(backend, totals, codes.code_of_bin, by_pair, pairs, keeps_all, grid_nodes=nodes)

    @classmethod
    def of_histograms(
        cls,
        backend: Backend,
        codes: Codes,
        sums: Integers,
        nodes: Integers,
        sizes: Integers,
        listed: Mask | None,
    ) -> Groups | None:
        """From the histograms (channels, nodes, bins) of some nodes; None if there is no group.

        ``sizes`` has the rows of all the batch's nodes.
        ``listed`` (nodes, bins), if given, is False for bins to leave out. It must not cut into a column,
        except for its missing bin.
        """
        is_group, lengths, counts = _count_bins(backend, codes, sums, nodes, sizes, listed)
        return cls._of_bins(backend, codes, sums, nodes, is_group, lengths, *counts) if counts[0] else None

    @classmethod
    @fused
    def _of_bins(
        cls,
        backend: Backend,
        codes: Codes,
        sums: Integers,
        nodes: Integers,
        is_group: Mask,
        lengths: Integers,
        n_pairs: int,
        n_groups: int,
    ) -> Groups:
        lengths = lengths.reshape(-1)
        pair, entry = backend.select(lengths > 0, n_pairs), backend.select(is_group.reshape(-1), n_groups)
        by_pair = backend.segments(lengths.take(pair), n_groups)
        node = pair // codes.n_columns
        column = pair - node * codes.n_columns
        own_codes = entry - by_pair.spread(node * codes.n_bins + codes.by_column.starts.take(column))
        totals = sums.reshape(sums.shape[0], -1).take(entry, axis=1)
        return cls(backend, totals, own_codes, by_pair, Pairs(nodes.take(node), column, column), True)

    @classmethod
    def of_cells(
        cls,
        backend: Backend,
        channels: Channels,
        cells: Integers,
        runs: Segments,
        pairs: Pairs,
        limits: Integers,
    ) -> Groups | None:
        """From sorted cells whose ordinals are codes, with one of the ``runs`` for each of the ``pairs``.

        Only the codes under a pair's limit are listed. Returns None if there is no group.
        """
        is_last, is_group, lengths, (n_pairs, n_groups, n_ends) = _count_cells(backend, cells, runs, limits)
        if not n_pairs:
            return None
        what = f"Scoring {n_groups} groups of categories by {len(channels.totals)} sums or classes"
        backend.require_entries(8 * len(channels.totals) * n_groups, what)
        alike, slots = _runs_of_codes(backend, cells, is_last, n_ends)
        totals = _totals_of_runs(backend, channels, alike, slots)
        return cls._of_runs(backend, cells, slots, alike, totals, pairs, is_group, lengths, n_pairs, n_groups)

    @classmethod
    @fused
    def _of_runs(
        cls,
        backend: Backend,
        cells: Integers,
        slots: Integers,
        alike: Segments,
        totals: Integers,
        pairs: Pairs,
        is_group: Mask,
        lengths: Integers,
        n_pairs: int,
        n_groups: int,
    ) -> Groups:
        pair, starts = backend.select(lengths > 0, n_pairs), alike.starts
        if n_groups < alike.count:
            kept = backend.select(is_group.take(alike.ends - 1), n_groups)
            totals, starts = totals.take(kept, axis=1), starts.take(kept)
        by_pair, codes = backend.segments(lengths.take(pair), n_groups), cells.take(starts) >> 32
        return cls(backend, totals, codes, by_pair, pairs.take(pair), True, None, Members(slots, starts))

    @cached_property
    def _node_of_group(self) -> Integers:
        return self.by_pair.spread(self.pairs.node) if self.grid_nodes is None else self.grid_nodes[:, None]

    def at(self, per_node: Array) -> Array:
        """Each group's value from an array over the nodes, in a shape that broadcasts to ``shaped``'s."""
        return per_node.take(self._node_of_group, axis=-1)

    def shaped(self, per_group: Array) -> Array:
        """A grid's groups with an axis for its nodes, so that what depends on the node is computed once."""
        if self.grid_nodes is None:
            return per_group
        return per_group.reshape(*per_group.shape[:-1], self.grid_nodes.size, -1)

    def codes_at(self, groups: Integers) -> Integers:
        return self.codes.take(groups if self.grid_nodes is None else groups % self.codes.size)

    def end_with_missing(self, codes: Codes) -> Mask:
        """Whether each pair's last group holds missing rows."""
        last = self.by_pair.ends - 1
        is_missing = self.codes_at(last) == codes.missing_code.take(self.pairs.column)
        return is_missing if self.grid_nodes is None else is_missing & (self.totals[0].take(last) > 0)

    def where(self, chosen: Mask) -> tuple[Groups | None, Integers, Integers]:
        """The chosen pairs (None if there are none), with their numbers here and those of their groups."""
        n_pairs, n_groups = self.backend.counts(chosen, self.by_pair.sizes * chosen)
        pairs = self.backend.select(chosen, n_pairs)
        if not n_pairs:
            return None, pairs, pairs
        by_pair, groups = self.by_pair.pack(pairs, n_groups)
        subset = replace(
            self,
            totals=self.totals.take(groups, axis=1),
            codes=self.codes_at(groups),
            by_pair=by_pair,
            pairs=self.pairs.take(pairs),
            grid_nodes=None,
            members=self.members and Members(self.members.slots, self.members.starts.take(groups)),
        )
        return subset, pairs, groups

    def rows_in_order(self, order: Integers) -> tuple[Segments, Integers]:
        """The slots of the groups in this order, end to end, with one segment for each group."""
        assert self.members is not None
        sizes = self.totals[0].take(order)
        runs = self.backend.segments(sizes, self.backend.counts(sizes)[0])
        positions = self.backend.xp.arange(runs.length) + runs.spread(
            self.members.starts.take(order) - runs.starts
        )
        return runs, self.members.slots.take(positions)

    def totals_of(self, channels: Channels) -> Integers:
        """``totals`` for other channels of the same rows."""
        return channels.of_runs(*self.rows_in_order(self.backend.xp.arange(self.by_pair.length)))
