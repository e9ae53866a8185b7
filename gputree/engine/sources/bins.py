"""The edges of bins, through histograms. They score the same candidates as a scan of the sorted bins."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch
from gputree.engine.columns import BinnedColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.sums import SumScorer
from gputree.engine.sources.base import Cuts, midpoint
from gputree.engine.sources.grouped import Found, GroupedSource
from gputree.engine.sources.scan import ScanSource
from gputree.engine.ties import first_best
from gputree.typing import Floats, Integers, Mask


class _Edges(NamedTuple):
    """Each pair's best cut."""

    gain: Floats
    low: Integers
    high: Integers
    """The codes of the nearest groups with rows on the two sides."""
    missing_left: Mask
    saw_missing: Mask


def _cut_gains(batch: Batch, columns: BinnedColumns, groups: Groups, left: Integers) -> Floats:
    """The gain of each candidate that sends these sums (channels, groups) left."""
    assert isinstance(batch.scorer, SumScorer)
    directions = None
    if batch.monotonic is not None:
        of_columns = batch.monotonic.take(columns.every.features[:, 0])
        directions = groups.by_pair.spread(of_columns.take(groups.pairs.column))
    return batch.scorer.of_groups(groups, left, directions)


def _gains_with_missing_left(batch: Batch, columns: BinnedColumns, groups: Groups, left: Integers) -> Floats:
    absent = groups.by_pair.spread(groups.totals.take(groups.by_pair.ends - 1, axis=1))
    # The missing rows alone on the left are the same split as alone on the right, which is tried too.
    return batch.backend.xp.where(left[0] > 0, _cut_gains(batch, columns, groups, left + absent), NO_GAIN)


@fused
def _best_edges(batch: Batch, columns: BinnedColumns, groups: Groups) -> tuple[Floats, _Edges]:
    xp, by_pair, codes = batch.backend.xp, groups.by_pair, columns.codes
    left, last = by_pair.running(groups.totals), by_pair.ends - 1
    gains = with_missing_right = _cut_gains(batch, columns, groups, left)
    saw_missing = xp.zeros(by_pair.count, dtype=bool)
    if codes.has_gaps and groups.has_all_rows:
        saw_missing = groups.end_with_missing(codes)
        if not batch.backend.tuning.waits_are_free:
            others = _gains_with_missing_left(batch, columns, groups, left)
            gains = xp.where(by_pair.spread(saw_missing), xp.maximum(gains, others), gains)
        elif saw_missing.any():
            gappy, _, own = groups.where(saw_missing)
            assert gappy is not None
            others, gains = (
                _gains_with_missing_left(batch, columns, gappy, left.take(own, axis=1)),
                gains.copy(),
            )
            gains[own] = xp.maximum(gains.take(own), others)
    gains = batch.backend.stored(gains)
    low = first_best(by_pair, gains, batch.scorer.loss.take(groups.pairs.node))
    high = low + 1
    if groups.grid_nodes is not None:  # skip the empty groups
        n_rows = groups.totals[0].cumsum()
        high = n_rows.searchsorted(n_rows.take(low), side="right")
    gain, low_code, high_code = (
        gains.take(low),
        groups.codes_at(low),
        groups.codes_at(xp.minimum(high, last)),
    )
    return gain, _Edges(gain, low_code, high_code, with_missing_right.take(low) < gain, saw_missing)


@fused
def _winning_cuts(backend: Backend, columns: BinnedColumns, pick: Picks, found: Found, edges: _Edges) -> Cuts:
    won: _Edges = take_nodes(edges, found.winners(backend.xp, pick)[1])
    neighbours = columns.bins.neighbours(pick.columns[0], won.low, won.high)
    return Cuts(won.gain, midpoint(backend.xp, neighbours), neighbours, won.missing_left, won.saw_missing)


class BinSource(GroupedSource[_Edges], ScanSource):
    """Once a level has too many nodes for its histograms to be cheap, its bins are sorted and scanned."""

    columns: BinnedColumns
    scores_grids = True

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        return (GroupedSource if self.histograms.pay else ScanSource).gains(self, batch, picks)

    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, _Edges]]:
        return partial(_best_edges, batch, self.columns)

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        if not self.histograms.pay:
            return ScanSource.cuts(self, batch, pick)
        if (scored := self._take_found()) is None:
            return Cuts.blank(batch.backend.xp, batch.segments.count)
        return _winning_cuts(batch.backend, self.columns, pick, *scored)
