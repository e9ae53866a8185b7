"""Only the columns asked for, sorted afresh, which is cheaper when a node looks at few of them."""

from typing import NamedTuple

from gputree.engine.batch import Batch
from gputree.engine.columns import ColumnSet, Picks
from gputree.engine.level import Level
from gputree.engine.sources.base import SortedColumns
from gputree.typing import Integers


class _Drawn(NamedTuple):
    """A level's first sort of columns that the nodes drew."""

    batch: Batch
    columns: Integers
    cells: Integers


class Resorted(SortedColumns):
    def __init__(self, columns: ColumnSet) -> None:
        self.columns = columns
        self._drawn: _Drawn | None = None

    def advance(self, level: Level) -> None:
        self._drawn = None

    def cells(self, batch: Batch, picks: Picks) -> Integers:
        backend, segments, drawn = batch.backend, batch.segments, self._drawn
        ordinals = self.columns.ordinals(backend)
        if picks.span is not None:
            return backend.sort_segments(segments, ordinals[picks.span].take(batch.rows, axis=1))
        if drawn is not None and drawn.batch is batch and len(picks.columns) == 1:
            # Each node's winning column is usually among those that were just sorted for it.
            matches = drawn.columns == picks.columns
            if bool(matches.any(axis=0).all()):
                starts = segments.spread(matches.argmax(axis=0) * segments.length)
                return backend.gather(drawn.cells, starts + backend.xp.arange(segments.length))[None]
        own_ordinals = backend.gather(
            ordinals, segments.spread(picks.columns * ordinals.shape[1]) + batch.rows
        )
        cells = backend.sort_segments(segments, own_ordinals)
        self._drawn = drawn or _Drawn(batch, picks.columns, cells)
        return cells
