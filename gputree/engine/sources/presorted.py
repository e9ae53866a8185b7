"""Every column, sorted once and partitioned at each level."""

from collections.abc import Sequence

import numpy as np

from gputree.backends.base import Backend, PickedCells
from gputree.backends.fused import fused
from gputree.engine.batch import Batch
from gputree.engine.columns import ColumnSet, Picks
from gputree.engine.level import Level, Root
from gputree.engine.sources.base import SortedColumns
from gputree.typing import Int32s, Integers


@fused
def _new_slots(backend: Backend, n_slots: int, old_slots: Integers, first: int) -> Int32s:
    """For each present slot, ``first`` plus its place in ``old_slots``, or -1 if it is not there."""
    new_slots = backend.xp.full(n_slots, -1, dtype=np.int32)
    new_slots[old_slots] = backend.xp.arange(first, first + old_slots.size, dtype=np.int32)
    return new_slots


@fused
def _slots_of_roots(backend: Backend, n_rows: int, rows: Integers, sizes: Integers, first: int) -> Int32s:
    """``_new_slots`` for each of some roots, whose rows and slots lie end to end."""
    offsets = backend.segments(sizes, rows.size).spread(backend.xp.arange(sizes.size) * n_rows)
    return _new_slots(backend, sizes.size * n_rows, rows + offsets, first)


def _deal_out(backend: Backend, cells: Integers, roots: Sequence[Root]) -> Integers:
    """The sorted columns of a level of roots, from those of all the table's rows."""
    sizes, (n_columns, n_rows), first = np.array([len(root.rows) for root in roots]), cells.shape, 0
    out = backend.xp.empty((n_columns, int(sizes.sum())), dtype=np.int64)
    for part in backend.chunks(len(roots), n_rows):
        (rows,) = backend.join([[root.rows for root in roots[part]]])
        new_slots = _slots_of_roots(backend, n_rows, rows, backend.put(sizes[part]), first)
        backend.partition(cells, new_slots.reshape(-1, n_rows), out, first, first + len(rows))
        first += len(rows)
    return out


@fused
def _picked_cells(batch: Batch, picks: Picks, buffer: Integers, stride: int) -> Integers:
    own_slots = batch.backend.xp.arange(batch.segments.length)
    slots = own_slots if batch.slots is None else batch.slots
    cells = batch.backend.gather(buffer, batch.over_slots(picks, picks.columns * stride) + slots)
    if batch.slots is not None:
        cells += own_slots - slots  # all the slots of a node move by the same amount
    return cells


class Presorted(SortedColumns):
    """``_cells`` (columns, slots) is a view of the vector ``_buffer``, with columns ``_stride`` apart.

    A partition writes in place if the device can, and otherwise to a spare buffer, after which the two swap.
    It never writes over cells that the table keeps for other trees.

    With no ``roots``, the columns are sorted at the first level that asks for them, and then follow along
    for as long as every level does.
    """

    def __init__(self, backend: Backend, columns: ColumnSet, roots: Sequence[Root] | None) -> None:
        self.backend, self.columns, kept = backend, columns, columns.kept_cells
        self._is_shared, self._follows = kept is not None, roots is not None
        self._is_lazy = roots is None
        self._spare: Integers | None = None
        if roots is None:
            return
        self._cells = columns.presort(backend) if kept is None else kept
        if len(roots) > 1 or len(roots[0].rows) < len(columns.X):  # each root takes its rows' cells
            self._cells, self._is_shared = _deal_out(backend, self._cells, roots), False
        self._buffer, self._stride = self._cells.reshape(-1), self._cells.shape[1]

    def advance(self, level: Level) -> None:
        self._level, self._is_current = level, self._follows
        self._follows &= not self._is_lazy
        if level.old_slots is None or not self._is_current:
            return
        shape = len(self._cells), level.segments.length
        if self.backend.tuning.partitions_in_place and not self._is_shared:
            out = self._cells[:, : shape[1]]
        else:
            size = shape[0] * shape[1]
            buffer = self.backend.xp.empty(size, dtype=np.int64) if self._spare is None else self._spare
            self._buffer, self._spare = buffer, None if self._is_shared else self._buffer
            out, self._stride, self._is_shared = buffer[:size].reshape(shape), shape[1], False
        new_slots = _new_slots(self.backend, self._cells.shape[1], level.old_slots, 0)
        self.backend.partition(self._cells, new_slots, out, 0, level.n_left)
        self._cells = out

    def _catch_up(self) -> None:
        if not self._is_current:
            ordinals = self.columns.ordinals(self.backend).take(self._level.rows, axis=1)
            self._cells = self.backend.sort_segments(self._level.segments, ordinals)
            self._buffer, self._stride, self._spare = self._cells.reshape(-1), self._cells.shape[1], None
        self._is_current = self._follows = True

    def cells_to_scan(self, batch: Batch, picks: Picks) -> Integers | PickedCells:
        if batch.slots is None and picks.span is None and self.backend.tuning.scans_picked_cells:
            self._catch_up()
            return PickedCells(self._cells, picks.columns)
        return self.cells(batch, picks)

    def cells(self, batch: Batch, picks: Picks) -> Integers:
        self._catch_up()
        if batch.slots is None and picks.span is not None:
            return self._cells[picks.span]
        return _picked_cells(batch, picks, self._buffer, self._stride)
