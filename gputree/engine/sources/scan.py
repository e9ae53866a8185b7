"""Every gap between two values of a sorted column."""

from gputree.backends.base import MISSING_CELL
from gputree.engine.batch import Batch
from gputree.engine.columns import Picks
from gputree.engine.sources.base import Cuts, Source, midpoint
from gputree.engine.ties import first_best
from gputree.typing import Floats, Integers


def _scans(batch: Batch, picks: Picks, cells: Integers, per_cut: bool) -> list[Floats]:
    """One scan for each side that the missing rows may take."""
    directions = batch.directions(picks)
    return [batch.scorer.scan(cells, side, directions, per_cut) for side in batch.missing_sides(picks)]


class ScanSource(Source):
    def gains(self, batch: Batch, picks: Picks) -> Floats:
        gains = _scans(batch, picks, self.sorted.cells(batch, picks), per_cut=False)
        return gains[0] if len(gains) == 1 else batch.backend.xp.maximum(*gains)

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        if pick.is_own is None or not batch.backend.tuning.waits_are_free:
            return self.locate(batch, pick)[0]
        cuts = Cuts.blank(batch.backend.xp, batch.segments.count)
        own, nodes = batch.subset(pick.is_own[0])
        if own is not None:
            located = self.locate(own, self.columns.pick(pick.features.take(nodes, axis=1)))[0]
            for array, values in zip(cuts[:-1], located[:-1], strict=True):
                array[..., nodes] = values
        return cuts

    def locate(self, batch: Batch, pick: Picks) -> tuple[Cuts, Integers, Integers]:
        """The cuts, the sorted column that they divide, and the position of each cut's last left cell."""
        xp, segments, cells = batch.backend.xp, batch.segments, self.sorted.cells(batch, pick)
        sides = [gains[0] for gains in _scans(batch, pick, cells, per_cut=True)]
        gains, cells = sides[0] if len(sides) == 1 else xp.maximum(*sides), cells[0]
        position = first_best(segments, gains, batch.scorer.loss)
        gain, last = gains.take(position), segments.ends - 1
        low, high = cells.take(position), cells.take(xp.minimum(position + 1, last))
        neighbours = self.columns.neighbours(batch.backend, batch.rows, pick, low, high)
        cuts = Cuts(
            gain,
            midpoint(xp, neighbours),
            neighbours,
            missing_left=sides[0].take(position) < gain,
            saw_missing=cells.take(last) >= MISSING_CELL,
        )
        return cuts, cells, position
