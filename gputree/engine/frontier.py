"""Where the searches get sorted columns: kept sorted from level to level, or sorted when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gputree.engine.level import Level, Root
from gputree.engine.search.batch import Batch, Columns
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.typing import Array


class Frontier(ABC):
    @abstractmethod
    def follow(self, level: Level) -> None:
        """Move on to the level that is to be searched next."""

    @abstractmethod
    def cells(self, batch: Batch, columns: Columns) -> Array:
        """Sorted columns over the batch's slots."""


class Presorted(Frontier):
    """Every column, sorted once and partitioned at each level."""

    def __init__(self, table: Table, roots: Sequence[Root]) -> None:
        backend, xp = table.backend, table.backend.xp
        self.backend, self._spare, self._first = backend, None, table.n_few_valued
        self._cells = table.sorted_columns()
        self._is_shared = table.reused
        if len(roots) > 1 or len(roots[0].rows) < table.n_rows:
            out, first = (
                xp.empty((len(self._cells), sum(len(root.rows) for root in roots)), dtype=np.int64),
                0,
            )
            for root in roots:
                stop = first + len(root.rows)
                backend.partition(self._cells, self._targets(root.rows, first), out, first, stop)
                first = stop
            self._cells, self._is_shared = out, False
        self._buffer, self._stride = self._cells.reshape(-1), self._cells.shape[1]

    def _targets(self, source: Array, first: int = 0) -> Array:
        xp = self.backend.xp
        targets = xp.full(self._cells.shape[1], -1, dtype=np.int32)
        targets[source] = xp.arange(first, first + len(source), dtype=np.int32)
        return targets

    def follow(self, level: Level) -> None:
        if level.source is None or not len(self._cells):
            return
        shape = len(self._cells), level.segments.length
        if self.backend.tuning.partitions_in_place and not self._is_shared:
            out = self._cells[:, : shape[1]]
        else:
            size = shape[0] * shape[1]
            buffer = self.backend.xp.empty(size, dtype=np.int64) if self._spare is None else self._spare
            self._buffer, self._spare = buffer, None if self._is_shared else self._buffer
            out, self._stride, self._is_shared = buffer[:size].reshape(shape), shape[1], False
        self.backend.partition(self._cells, self._targets(level.source), out, 0, level.n_left)
        self._cells = out

    def cells(self, batch: Batch, columns: Columns) -> Array:
        if batch.slots is None and columns.span is not None:
            return self._cells[columns.span.start - self._first : columns.span.stop - self._first]
        own_slots = self.backend.xp.arange(batch.segments.length)
        slots = own_slots if batch.slots is None else batch.slots
        own_columns = Columns(columns.chosen - self._first, columns.span)
        cells = self.backend.gather(self._buffer, own_columns.over_slots(batch, self._stride) + slots)
        if batch.slots is not None:
            cells += own_slots - slots
        return cells


class Resorted(Frontier):
    """Only the columns asked for, which is cheaper when a node looks at few of them."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._drawn: tuple[Batch, Array, Array] | None = None

    def follow(self, level: Level) -> None:
        self._drawn = None

    def cells(self, batch: Batch, columns: Columns) -> Array:
        table, backend = self.table, self.table.backend
        if columns.span is not None:
            return backend.sort_segments(batch.segments, table.ranks[columns.span].take(batch.rows, axis=1))
        if self._drawn is not None and self._drawn[0] is batch and len(columns.chosen) == 1:
            # Each node's winning column is usually among those that were just sorted for it.
            matches, n_slots = self._drawn[1] == columns.chosen, batch.segments.length
            if bool(matches.any(axis=0).all()):
                starts = batch.segments.spread(matches.argmax(axis=0) * n_slots)
                return backend.gather(self._drawn[2], starts + backend.xp.arange(n_slots))[None]
        ranks = backend.gather(table.ranks, columns.over_slots(batch, table.n_rows) + batch.rows)
        cells = backend.sort_segments(batch.segments, ranks)
        if self._drawn is None:
            self._drawn = batch, columns.chosen, cells
        return cells


def keeps_columns_sorted(resort_cost: int, n_columns: int, settings: Settings) -> bool:
    if settings.max_bins or (settings.random_cuts and settings.missing == "learn"):
        return False
    return settings.missing != "learn" or resort_cost * (settings.max_features or n_columns) >= n_columns


def open_frontier(table: Table, roots: Sequence[Root], settings: Settings) -> Frontier:
    if keeps_columns_sorted(table.backend.tuning.resort_cost, table.n_columns, settings):
        return Presorted(table, roots)
    return Resorted(table)
