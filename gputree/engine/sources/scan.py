"""Every gap between two values of a sorted column."""

from typing import Any

import numpy as np

from gputree.backends.base import MISSING_CELL, Backend
from gputree.backends.fused import fused
from gputree.backends.segments import Segments
from gputree.engine.batch import Batch
from gputree.engine.columns import ColumnSet, Picks
from gputree.engine.scorers.sums import SumScorer
from gputree.engine.sources.base import Cuts, midpoint
from gputree.engine.sources.locating import LocatingSource
from gputree.engine.ties import first_best
from gputree.typing import Floats, Integers


def _scans(batch: Batch, picks: Picks, cells: Any, per_cut: bool) -> list[Floats]:
    """One scan for each side that the missing rows may take."""
    directions = batch.directions(picks)
    return [batch.scorer.scan(cells, side, directions, per_cut) for side in batch.missing_sides(picks)]


@fused
def _best_cuts(
    backend: Backend,
    segments: Segments,
    columns: ColumnSet,
    rows: Integers,
    picks: Picks,
    cells: Integers,
    sides: list[Floats],
    loss: Floats,
) -> tuple[Cuts, Integers]:
    """Each segment's best cut and its position, from the gains with the missing rows on each of the sides."""
    xp = backend.xp
    gains = sides[0] if len(sides) == 1 else xp.maximum(*sides)
    position = first_best(segments, gains, loss)
    gain, last = gains.take(position), segments.ends - 1
    low, high = cells.take(position), cells.take(xp.minimum(position + 1, last))
    neighbours = columns.neighbours(backend, rows, picks, low, high)
    missing_left, saw_missing = sides[0].take(position) < gain, cells.take(last) >= MISSING_CELL
    return Cuts(gain, midpoint(xp, neighbours), neighbours, missing_left, saw_missing), position


class ScanSource(LocatingSource):
    most_located = 4

    def best_gains(self, batch: Batch, picks: Picks) -> Floats:
        cells_of = self.sorted.cells_to_scan if isinstance(batch.scorer, SumScorer) else self.sorted.cells
        gains = _scans(batch, picks, cells_of(batch, picks), per_cut=False)
        return gains[0] if len(gains) == 1 else batch.backend.xp.maximum(*gains)

    def best_cuts(self, batch: Batch, picks: Picks) -> Cuts:
        return self.locate(batch, picks)[0]

    def locate(self, batch: Batch, picks: Picks) -> tuple[Cuts, Integers, Integers]:
        """The cuts, the sorted columns that they divide, and the position of each cut's last left cell.

        Each has the picks laid end to end.
        """
        backend, xp, cells = batch.backend, batch.backend.xp, self.sorted.cells(batch, picks)
        sides = [gains.reshape(-1) for gains in _scans(batch, picks, cells, per_cut=True)]
        segments, loss = batch.segments, batch.scorer.loss
        if len(cells) > 1 or picks.span is not None:
            each_pair = xp.zeros((len(cells), segments.count), dtype=np.int64)
            features, columns, sizes, loss = (
                (own + each_pair).reshape(-1) for own in (picks.features, picks.columns, segments.sizes, loss)
            )
            picks = Picks(features[None], columns[None], None, picks.may_be_missing)
            segments = backend.segments(sizes, cells.size)
        cells = cells.reshape(-1)
        cuts, position = _best_cuts(backend, segments, self.columns, batch.rows, picks, cells, sides, loss)
        return cuts, cells, position
