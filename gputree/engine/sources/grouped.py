"""What the sources that search groups share: all of their columns are searched at once."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gputree.backends.fused import fused
from gputree.backends.gains import NO_GAIN
from gputree.backends.segments import Segments
from gputree.engine.batch import Batch, Frontier
from gputree.engine.codes import Codes
from gputree.engine.columns import CodedColumns, Picks
from gputree.engine.groups import Groups, Pairs
from gputree.engine.histograms import Histograms, KeptHistograms
from gputree.engine.settings import Settings
from gputree.engine.sources.base import SortedColumns, Source
from gputree.engine.table import Table
from gputree.typing import ArrayModule, Floats, Integers, Mask

Result = TypeVar("Result")
Details = TypeVar("Details", bound=tuple)

_ROWS_A_BIN = 1
"""With fewer rows than this for each bin, so many bins are empty that it pays to leave them out."""


class Found(NamedTuple):
    """The pairs that a level's searches have scored, end to end."""

    node: Integers
    """In the level's numbers."""
    column: Integers

    def winners(self, xp: ArrayModule, pick: Picks) -> tuple[Mask, Integers]:
        """Which pairs won, and the number of each node's winning pair, or 0 if it has none here."""
        winning = pick.columns[0] if pick.is_own is None else xp.where(pick.is_own[0], pick.columns[0], -1)
        has_won = winning.take(self.node) == self.column
        pair = xp.zeros(winning.size + 1, dtype=np.int64)  # the last takes all the losers
        pair[xp.where(has_won, self.node, winning.size)] = xp.arange(self.node.size)
        return has_won, pair[:-1]


@fused
def _gains_of_picks(
    batch: Batch, picks: Picks, pairs: Pairs, gain: Floats, n_columns: int | None
) -> tuple[Floats, Found]:
    """(picks, nodes), from the gain of each pair. With ``n_columns``, a pair's line is its column."""
    xp, n_nodes = batch.backend.xp, batch.segments.count
    gains = xp.full((picks.columns.shape[0] if n_columns is None else n_columns) * n_nodes, NO_GAIN)
    gains[pairs.line * n_nodes + pairs.node] = gain
    found = Found(batch.nodes.take(pairs.node), pairs.column)
    if n_columns is None:
        return gains, found
    picked = gains.take(picks.columns * n_nodes + xp.arange(n_nodes))
    return picked if picks.is_own is None else xp.where(picks.is_own, picked, NO_GAIN), found


@fused
def _kept_sums(batch: Batch, kept: KeptHistograms, nodes: Integers) -> Integers:
    return kept.of(batch.nodes.take(nodes))


@fused
def _kept_grid(batch: Batch, codes: Codes, kept: KeptHistograms, nodes: Integers) -> Groups:
    return Groups.grid(batch.backend, codes, _kept_sums(batch, kept, nodes), nodes, not batch.ignores_missing)


@fused
def _pairs_of_block(
    batch: Batch, picks: Picks, missing_code: Integers, lines: slice, nodes: slice, n_cells: int
) -> tuple[Segments, Pairs, Integers]:
    """A run for each pair of a block whose columns lie end to end, the pairs, and their limits of codes."""
    xp, shape = batch.backend.xp, (picks.columns.shape[0], batch.segments.count)
    n_nodes = nodes.stop - nodes.start
    line, node = xp.divmod(xp.arange((lines.stop - lines.start) * n_nodes), n_nodes)
    line, node = line + lines.start, node + nodes.start
    column = xp.broadcast_to(picks.columns, shape)[lines, nodes].reshape(-1)
    limits = missing_code.take(column) + (not batch.ignores_missing)
    if picks.is_own is not None:
        limits *= picks.is_own[lines, nodes].reshape(-1)
    return batch.backend.segments(batch.segments.sizes.take(node), n_cells), Pairs(node, column, line), limits


class GroupedSource(Source, Generic[Details]):
    """Locating a cut again would take another pass over the rows. So each pair's best one is kept, as
    ``Details`` whose arrays can be joined along their last axis, until the level's winners are known.
    """

    columns: CodedColumns
    scores_grids = False
    """Whether the source can take empty groups."""

    def __init__(self, table: Table, sorted_columns: SortedColumns, settings: Settings) -> None:
        super().__init__(table, sorted_columns, settings)
        share_drawn = (settings.max_features or table.n_features) / table.n_features
        self.histograms = Histograms(self.columns.codes, share_drawn)

    @abstractmethod
    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, Details]]:
        """A function that gives the gain that each pair competes with, and the details of its best cut."""

    def needs_closed_nodes(self, frontier: Frontier) -> bool:
        """An open node's histogram may be its parent's less that of a closed sibling."""
        return self.histograms.are_worth_keeping(frontier)

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        self.histograms.advance(frontier)
        self._is_open = frontier.is_open
        self._found: list[tuple[Found, Details]] = []

    def parts(self, batch: Batch, drawn: Integers | None) -> list[Picks]:
        if not self.histograms.pay:
            return super().parts(batch, drawn)
        return [self.columns.every if drawn is None else self.columns.pick(drawn)]

    def gains_of_own(self, batch: Batch, picks: Picks) -> Floats:
        return self.gains(batch, picks) if self.histograms.pay else super().gains_of_own(batch, picks)

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        xp, score = batch.backend.xp, self._scorer_of_groups(batch)
        parts = self.map_groups(
            lambda groups: (groups.pairs, *score(groups)), batch, picks, self.scores_grids, True
        )
        if not parts:
            return xp.full((len(picks.columns), len(batch.nodes)), NO_GAIN)
        pairs, gain, details = zip(*parts, strict=True)
        n_lines = self.columns.count if self.histograms.pay and picks.span is None else None
        gain = gain[0] if len(gain) == 1 else xp.concatenate(gain)
        gains, found = _gains_of_picks(batch, picks, joined(xp, pairs), gain, n_lines)
        self._found.append((found, joined(xp, details)))
        return gains.reshape(len(picks.columns), -1)

    def _take_found(self) -> tuple[Found, Details] | None:
        """All the pairs that this level has scored, and their details; None if there is no pair."""
        xp, found, self._found = self.table.backend.xp, self._found, []
        return (
            (joined(xp, [own[0] for own in found]), joined(xp, [own[1] for own in found])) if found else None
        )

    def map_groups(
        self, function: Callable[[Groups], Result], batch: Batch, picks: Picks, as_grid: bool, from_kept: bool
    ) -> list[Result]:
        """Apply a function to the groups of all the picks, in pieces that the threads share.

        ``from_kept`` says that the batch has the level's own channels, which the kept histograms sum up.
        """
        has_all_rows = not (batch.ignores_missing and self.columns.codes.has_gaps)
        if self.histograms.pay:
            jobs = self._histogram_jobs(batch, picks, as_grid, from_kept)
        else:
            jobs = self._sorted_jobs(batch, picks)

        def run(job: Callable[[], Groups | None]) -> list[Result]:
            groups = job()
            if groups is not None and not has_all_rows:
                groups = replace(groups, has_all_rows=False)
            return [] if groups is None else [function(groups)]

        return [result for results in batch.backend.map(run, jobs) for result in results]

    def _histogram_jobs(
        self, batch: Batch, picks: Picks, as_grid: bool, from_kept: bool
    ) -> list[Callable[[], Groups | None]]:
        backend, xp, codes, segments = batch.backend, batch.backend.xp, self.columns.codes, batch.segments
        channels, nodes, is_picked = batch.scorer.channels, batch.own_nodes, None
        kept = self.histograms.kept if from_kept else None
        if backend.tuning.waits_are_free:
            is_dense = segments.length * codes.n_columns >= _ROWS_A_BIN * segments.count * codes.n_bins
            as_grid &= is_dense and picks.span is not None
            if kept is not None:  # those of closed nodes are not worth reading
                nodes = self._is_open.take(batch.nodes).nonzero()[0]
        if picks.span is None and not as_grid:
            is_picked = xp.zeros(
                (segments.count, codes.n_columns + 1), dtype=bool
            )  # one spare for other sets
            own = picks.columns if picks.is_own is None else xp.where(picks.is_own, picks.columns, -1)
            is_picked[xp.arange(segments.count), own] = True

        def groups_of(part: slice) -> Groups | None:
            own = nodes[part]
            if as_grid and kept is not None:
                return _kept_grid(batch, codes, kept, own)
            sums = self.histograms.summed(batch, part) if kept is None else _kept_sums(batch, kept, own)
            if as_grid:
                return Groups.grid(backend, codes, sums, own, not batch.ignores_missing)
            listed = None if is_picked is None else codes.by_column.spread(is_picked[own, :-1])
            if batch.ignores_missing:
                listed = codes.is_present if listed is None else listed & codes.is_present
            return Groups.of_histograms(backend, codes, sums, own, channels.totals[0], listed)

        parts = backend.chunks(len(nodes), len(channels.totals) * codes.n_bins)
        return [partial(groups_of, part) for part in parts]

    def _sorted_jobs(self, batch: Batch, picks: Picks) -> list[Callable[[], Groups | None]]:
        backend, segments, missing_code = batch.backend, batch.segments, self.columns.codes.missing_code
        cells, channels = self.sorted.cells(batch, picks), batch.scorer.channels

        def groups_of(lines: slice, nodes: slice, slots: slice) -> Groups | None:
            block = cells[lines, slots].reshape(-1)
            runs_and_pairs = _pairs_of_block(batch, picks, missing_code, lines, nodes, len(block))
            return Groups.of_cells(backend, channels, block, *runs_and_pairs)

        return [
            partial(groups_of, lines, nodes, slots)
            for nodes, slots in segments.ranges(2 * backend.tuning.range_slots)
            for lines in backend.chunks(len(cells), len(channels.totals) * (slots.stop - slots.start))
        ]


def joined(xp: ArrayModule, parts: Sequence[Details]) -> Details:
    """Named tuples of arrays, joined along their last axes."""
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*(xp.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
