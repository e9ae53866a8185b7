"""The edges of bins, through histograms. They score the same candidates as a scan of the sorted bins."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch
from gputree.engine.columns import BinnedColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.sums import SumScorer
from gputree.engine.sources.base import Cuts, midpoint
from gputree.engine.sources.grouped import GroupedSource, pair_of_each_node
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


class BinSource(GroupedSource[_Edges], ScanSource):
    """Once a level has too many nodes for its histograms to be cheap, its bins are sorted and scanned."""

    columns: BinnedColumns
    scores_grids = True

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        return (GroupedSource if self.histograms.pay else ScanSource).gains(self, batch, picks)

    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, _Edges]]:
        return partial(self._best_edges, batch)

    def _cut_gains(self, batch: Batch, groups: Groups, left: Integers) -> Floats:
        """The gain of each candidate that sends these sums (channels, groups) left."""
        assert isinstance(batch.scorer, SumScorer)
        directions = None
        if batch.monotonic is not None:
            of_columns = batch.monotonic.take(self.columns.every.features[:, 0])
            directions = groups.by_pair.spread(of_columns.take(groups.pairs.column))
        return batch.scorer.of_groups(groups, left, directions)

    def _gains_with_missing_left(self, batch: Batch, groups: Groups, left: Integers) -> Floats:
        absent = groups.by_pair.spread(groups.totals.take(groups.by_pair.ends - 1, axis=1))
        # The missing rows alone on the left are the same split as alone on the right, which is tried too.
        return batch.backend.xp.where(left[0] > 0, self._cut_gains(batch, groups, left + absent), NO_GAIN)

    def _best_edges(self, batch: Batch, groups: Groups) -> tuple[Floats, _Edges]:
        xp, by_pair, codes = batch.backend.xp, groups.by_pair, self.columns.codes
        left, last = by_pair.running(groups.totals), by_pair.ends - 1
        gains = with_missing_right = self._cut_gains(batch, groups, left)
        saw_missing = xp.zeros(by_pair.count, dtype=bool)
        if codes.has_gaps and groups.has_all_rows:
            saw_missing = groups.end_with_missing(codes)
            if not batch.backend.tuning.waits_are_free:
                others = self._gains_with_missing_left(batch, groups, left)
                gains = xp.where(by_pair.spread(saw_missing), xp.maximum(gains, others), gains)
            elif saw_missing.any():
                gappy, _, own = groups.where(saw_missing)
                assert gappy is not None
                others, gains = (
                    self._gains_with_missing_left(batch, gappy, left.take(own, axis=1)),
                    gains.copy(),
                )
                gains[own] = xp.maximum(gains.take(own), others)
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

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        if not self.histograms.pay:
            return ScanSource.cuts(self, batch, pick)
        xp, n_nodes = batch.backend.xp, batch.segments.count
        if (winners := self._winners(pick)) is None:
            return Cuts.blank(xp, n_nodes)
        edges, has_won, node = winners
        pair = pair_of_each_node(xp, has_won, node, n_nodes)
        won: _Edges = take_nodes(edges, pair)
        neighbours = self.columns.bins.neighbours(pick.columns[0], won.low, won.high)
        return Cuts(won.gain, midpoint(xp, neighbours), neighbours, won.missing_left, won.saw_missing)
