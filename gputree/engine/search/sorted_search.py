"""The search of every gap in sorted columns."""

import numpy as np

from gputree.backends.base import MISSING_RANK
from gputree.backends.scores import Formula, Missing
from gputree.engine.frontier import Frontier
from gputree.engine.search import medians
from gputree.engine.search.batch import Batch, Columns, Cuts, OrderedSearch, first_best, midpoint
from gputree.engine.table import Table
from gputree.typing import Array


def scan(
    batch: Batch, cells: Array, missing: Missing, directions: Array | None, per_cut: bool = False
) -> Array:
    """``Backend.scan`` for any criterion."""
    if batch.scores.formula == Formula.ABSOLUTE:
        return medians.scan(batch, cells, missing, directions, per_cut)
    return batch.backend.scan(cells, batch.segments, batch.scores, missing, directions, per_cut=per_cut)


def missing_sides(table: Table, columns: Columns, learn_missing: bool) -> tuple[Missing, ...]:
    """The ways to place the missing rows that must be tried for these columns."""
    if (table.n_ordered if columns.span is None else columns.span.stop) <= table.n_complete:
        return (Missing.RIGHT,)
    return (Missing.RIGHT, Missing.LEFT) if learn_missing else (Missing.IGNORED,)


class SortedSearch(OrderedSearch):
    def __init__(
        self, table: Table, frontier: Frontier, learn_missing: bool, monotonic: Array | None
    ) -> None:
        self.table, self.frontier, self.learn_missing, self.monotonic = (
            table,
            frontier,
            learn_missing,
            monotonic,
        )

    def _scans(self, batch: Batch, columns: Columns, cells: Array, per_cut: bool) -> list[Array]:
        directions = columns.directions(batch, self.monotonic)
        sides = missing_sides(self.table, columns, self.learn_missing)
        return [scan(batch, cells, side, directions, per_cut) for side in sides]

    def gains(self, batch: Batch, columns: Columns) -> Array:
        gains = self._scans(batch, columns, self.frontier.cells(batch, columns), per_cut=False)
        return gains[0] if len(gains) == 1 else batch.backend.xp.maximum(*gains)

    def locate(self, batch: Batch, column: Array) -> tuple[Cuts, Array, Array]:
        """The cuts, the sorted column that they divide, and the position of each cut's last left cell."""
        xp, segments = batch.backend.xp, batch.segments
        columns = Columns(column[None])
        cells = self.frontier.cells(batch, columns)
        sides = [gains[0] for gains in self._scans(batch, columns, cells, per_cut=True)]
        gains, cells = sides[0] if len(sides) == 1 else xp.maximum(*sides), cells[0]
        position = first_best(segments, gains, batch.scores.loss)
        gain, last = gains.take(position), segments.ends - 1
        low, high = cells.take(position), cells.take(xp.minimum(position + 1, last))
        neighbours = self.table.neighbours(batch.rows, column, low, high)
        cuts = Cuts(
            gain,
            midpoint(xp, neighbours),
            neighbours,
            missing_left=sides[0].take(position) < gain,
            saw_missing=cells.take(last) >= np.int64(MISSING_RANK << 32),
        )
        return cuts, cells, position

    def cuts(self, batch: Batch, column: Array) -> Cuts:
        return self.locate(batch, column)[0]
