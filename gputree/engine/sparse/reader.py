"""Finds the entries of a level's nodes, through their rows or through the columns, whichever store less."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.segments import Segments
from gputree.engine.batch import Frontier
from gputree.engine.feature_order import Draw, FeatureOrder
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.entries import runs_from, starts_a_run
from gputree.engine.sparse.columns import SparseColumns
from gputree.typing import Integers, Mask

_SORT_COST = 3
"""Finding an entry through its row and sorting it costs about as much as looking at this many in columns."""
_SLOT_BITS = 31
_BLOCKS_A_CHUNK = 4
"""An entry takes several times the temporaries of a dense cell, so a block is smaller than a chunk."""


class Entries(NamedTuple):
    """The entries of some whole pairs. A node's pairs lie together, and a pair's entries ascend by value."""

    node: Integers
    place: Integers
    slot: Integers


Read = Callable[[], Entries]


class EntryReader:
    """Keeps nothing sorted from level to level: a forest's node wants few of its entries, and other ones than
    its parent.

    A large node reads the columns that it wants, and skips the entries of other nodes' rows. A small node
    reads its own rows, and sorts the entries that it wants.
    """

    def __init__(
        self, backend: Backend, columns: SparseColumns, order: FeatureOrder, n_trees: int, n_drawn: int
    ) -> None:
        self.backend, self.columns, self.order = backend, columns, order
        self.n_trees, self.n_drawn = n_trees, n_drawn
        self.block_size = backend.tuning.chunk_cells // _BLOCKS_A_CHUNK

    @cached_property
    def _homes(self) -> Integers:
        """(trees * rows,): ``node << _SLOT_BITS | slot`` for each row of each tree.

        The node's number is that in the ``Record``, so what earlier levels wrote is never mistaken.
        """
        return self.backend.xp.full(self.n_trees * len(self.columns.row_sizes), -1, dtype=np.int64)

    def advance(self, frontier: Frontier) -> None:
        self.level, self._numbers, self._homes_are_current = frontier.level, frontier.numbers, False
        self._n_entries = self.level.segments.sum(self.columns.row_sizes.take(self.level.rows))

    def blocks(self, is_searched: Mask, draw: Draw | None) -> list[Read]:
        """The entries of these nodes in blocks: of the drawn features, or else of all."""
        columns, n_entries = self.columns, self._n_entries * is_searched
        cost_by_columns = (columns.size + len(columns.used)) // _SORT_COST
        if draw is not None:
            cost_by_columns = min(cost_by_columns, self.n_drawn * columns.size // self.order.n_features)
            cost_by_columns += self.n_drawn
        is_large = n_entries > cost_by_columns
        large, small = self._by_columns(is_large, draw), self._by_rows(n_entries * ~is_large, draw)
        if draw is not None and len(large) == len(small) == 1:  # few entries, so share the cost of the calls
            return [
                lambda: Entries(*map(self.backend.xp.concatenate, zip(large[0](), small[0](), strict=True)))
            ]
        return large + small

    def pieces(self, entries: Entries) -> list[Entries]:
        """A block in pieces of whole pairs, none empty. A node that reads its rows may make a large block."""
        if len(entries.node) <= 2 * self.block_size:
            return [entries] if len(entries.node) else []
        is_first = starts_a_run(self.backend, entries.node, self.columns.features.take(entries.place))
        ranges = runs_from(self.backend, is_first).ranges(self.block_size)
        return [Entries(*(array[part] for array in entries)) for _, part in ranges]

    def _filled(self, sizes: Integers) -> tuple[Integers, Segments]:
        """Which sizes are not zero, and segments of those sizes."""
        is_filled = sizes > 0
        count, length = self.backend.counts(is_filled, sizes)
        filled = self.backend.select(is_filled, count)
        return filled, self.backend.segments(sizes.take(filled), length)

    def _by_columns(self, is_large: Mask, draw: Draw | None) -> list[Read]:
        xp, columns, level = self.backend.xp, self.columns, self.level
        if not len(nodes := xp.flatnonzero(is_large)):
            return []
        assert level.nodes.tree is not None
        first_homes = level.nodes.tree * len(columns.row_sizes)
        if not self._homes_are_current:
            homes = level.segments.spread(self._numbers << _SLOT_BITS) + xp.arange(level.segments.length)
            self._homes[level.segments.spread(first_homes) + level.rows] = homes
            self._homes_are_current = True
        if draw is None:
            features = xp.tile(columns.used, len(nodes))
        else:
            features = self.order.features_at(
                take_nodes(draw, nodes[:, None]), xp.arange(self.n_drawn)
            ).ravel()
        pairs, by_pair = self._filled(columns.column_sizes.take(features))

        def read(part: slice, length: int) -> Entries:
            own, runs = pairs[part], self.backend.segments(by_pair.sizes[part], length)
            node = nodes.take(own // (len(features) // len(nodes)))
            place = _positions(runs, columns.column_starts.take(features.take(own)))
            slot = self._homes.take(runs.spread(first_homes.take(node)) + columns.rows.take(place))
            slot ^= runs.spread(self._numbers.take(node) << _SLOT_BITS)
            inside = xp.flatnonzero(slot.view(np.uint64) < 2**_SLOT_BITS)
            return Entries(runs.spread(node).take(inside), place.take(inside), slot.take(inside))

        return self._in_blocks(read, by_pair)

    def _by_rows(self, n_entries: Integers, draw: Draw | None) -> list[Read]:
        xp, columns, segments = self.backend.xp, self.columns, self.level.segments
        nodes, by_node = self._filled(n_entries)

        def read(part: slice, length: int) -> Entries:
            own, runs = nodes[part], self.backend.segments(by_node.sizes[part], length)
            slots = segments.pack(own, self.backend.counts(segments.sizes.take(own))[0])[1]
            rows = self.level.rows.take(slots)
            filled, by_row = self._filled(columns.row_sizes.take(rows))
            positions = _positions(by_row, columns.row_starts.take(rows.take(filled)))
            node, slot = runs.spread(own), by_row.spread(slots.take(filled))
            if draw is not None:
                draws = Draw(*map(runs.spread, take_nodes(draw, own)))
                turns = self.order.turns(draws, columns.features_by_row.take(positions))
                # A node that has none of its drawn features will most likely split on the first that it has.
                kept = xp.flatnonzero(turns <= runs.spread(xp.maximum(runs.min(turns), self.n_drawn - 1)))
                node, positions, slot = node.take(kept), positions.take(kept), slot.take(kept)
            return self._sorted(Entries(node, columns.by_row.take(positions), slot))

        return self._in_blocks(read, by_node)

    def _sorted(self, entries: Entries) -> Entries:
        """Entries that ascend by node, in order of place within each. One integer holds all three numbers."""
        segments = self.level.segments
        start, size = segments.starts.take(entries.node), segments.sizes.take(entries.node)
        base = start * self.columns.size
        keys = base + entries.place * size + (entries.slot - start)
        keys.sort()
        place, offset = divmod(keys - base, size)
        return Entries(entries.node, place, start + offset)

    def _in_blocks(self, read: Callable[[slice, int], Entries], runs: Segments) -> list[Read]:
        ranges = runs.ranges(self.block_size) if runs.count else []
        return [partial(read, part, positions.stop - positions.start) for part, positions in ranges]


def _positions(runs: Segments, starts: Integers) -> Integers:
    """Consecutive numbers in each run, from its start on."""
    return runs.xp.arange(runs.length) + runs.spread(starts - runs.starts)
