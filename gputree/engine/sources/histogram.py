"""The edges of bins, through histograms. They score the same candidates as a scan of the sorted bins."""

import math
from typing import NamedTuple

import numpy as np

from gputree.backends.gains import NO_GAIN, Missing
from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import BinnedColumns, Picks
from gputree.engine.scorers.sums import SumScorer
from gputree.engine.sources.base import Cuts, midpoint
from gputree.engine.sources.scan import ScanSource
from gputree.engine.ties import least_tied
from gputree.typing import Array, Floats, Integers, Mask

_SMALL_HISTOGRAMS = 2**22
"""Histograms may hold this many entries, or as many as the level has cells."""
_ENTRIES_A_CELL = 4
"""Sorting and scanning a cell costs about as much as this many entries of a histogram."""
_COLUMNS_A_DRAW = 24
"""Histograms cover every column, which does not pay if a node draws fewer than one in this many."""


class _Histograms(NamedTuple):
    sums: Integers
    """(channels, places, columns, bins). Only those of open nodes are sure to be filled."""
    places: Integers
    """(nodes,)."""
    is_open: Mask


class HistogramSource(ScanSource):
    """Once a level has too many nodes for its histograms to be cheap, its bins are sorted and scanned."""

    columns: BinnedColumns
    _histograms: _Histograms | None = None

    def _shape(self, frontier: Frontier) -> tuple[int, int, int, int]:
        n_channels, n_nodes = frontier.scorer.channels.totals.shape
        return n_channels, n_nodes, self.columns.bins.n_columns, self.columns.bins.count

    def _histograms_pay(self, frontier: Frontier) -> bool:
        n_columns, n_drawn = self.columns.bins.n_columns, self.settings.max_features or self.table.n_features
        n_cells = frontier.level.segments.length * min(n_drawn, n_columns)
        affordable = min(_ENTRIES_A_CELL * n_cells + 2**16, max(n_cells, _SMALL_HISTOGRAMS))
        is_cheap = math.prod(self._shape(frontier)) <= affordable and n_columns <= _COLUMNS_A_DRAW * n_drawn
        return is_cheap and isinstance(frontier.scorer, SumScorer)

    def needs_closed_nodes(self, frontier: Frontier) -> bool:
        """An open node's histogram may be its parent's less that of a closed sibling."""
        return self._histograms_pay(frontier)

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        if self._histograms_pay(frontier):
            self._build(frontier)
        else:
            self._histograms = None

    def _build(self, frontier: Frontier) -> None:
        """Sum up the rows of the smaller of two siblings, and get the other by subtraction."""
        level, is_open, has_new_units = frontier.level, frontier.is_open, frontier.has_new_units
        backend, xp, segments, shape = level.backend, level.backend.xp, level.segments, self._shape(frontier)
        backend.require_entries(2 * math.prod(shape), "A level's histograms")
        parents, places, summed, half = None, xp.arange(segments.count), is_open, segments.count // 2
        if self._histograms is not None and level.parents is not None:
            parents = self._histograms.sums.take(self._histograms.places.take(level.parents), axis=1)
            # Smaller children take the first half of the places, and their siblings the second.
            swapped = segments.sizes[half:] < segments.sizes[:half]
            places += xp.concatenate([swapped * half, swapped * -half])
            wanted = derived = is_open[:half] | is_open[half:]
            if has_new_units is not None:
                derived = wanted & ~(has_new_units[:half] | has_new_units[half:])
            summed = xp.concatenate([wanted, wanted]) & (
                (places < half) | ~xp.concatenate([derived, derived])
            )
        self._histograms = None  # frees the level above before this one's are made
        sums, codes = xp.zeros(shape, dtype=np.int64), self.columns.bins.indexed_codes
        backend.histogram(
            codes, level.rows, segments, frontier.scorer.channels, xp.where(summed, places, -1), sums
        )
        if parents is not None:
            parents -= sums[:, :half]
            if has_new_units is not None:
                parents *= derived[:, None, None]
            sums[:, half:] += parents
        self._histograms = _Histograms(sums, places, is_open)

    def _cut_gains(self, batch: Batch, picks: Picks, nodes: Integers) -> tuple[list[Floats], Integers]:
        """For each side of the missing rows, the gains (nodes, picks, bins); and the bins' row counts."""
        xp, scorer, bins = batch.backend.xp, batch.scorer, self.columns.bins
        assert self._histograms is not None and isinstance(scorer, SumScorer)
        sums, places = self._histograms.sums, self._histograms.places.take(batch.nodes.take(nodes))
        if picks.span is None:
            chosen = places[:, None] * bins.n_columns + picks.columns.take(nodes, axis=1).T
            sums = sums.reshape(len(sums), -1, bins.count).take(chosen, axis=1)
        else:
            sums = sums[:, :, picks.span][:, places]

        def at(per_node: Array) -> Array:
            return per_node.take(nodes, axis=-1)[..., None, None]

        directions = batch.directions(picks)
        if directions is not None:
            directions = directions.take(nodes, axis=1).T[..., None]
        left, absent = sums[..., : bins.missing_code].cumsum(axis=-1), sums[..., bins.missing_code :]
        whole, named = at(scorer.channels.totals), scorer.channels.named

        def gains(side: Missing) -> Floats:
            if side != Missing.LEFT:
                return scorer.of_sums(
                    at, left, whole - absent if side == Missing.IGNORED else whole, directions
                )
            # The missing rows alone on the left are the same split as alone on the right, which is tried too.
            return xp.where(
                named(left).n_rows > 0, scorer.of_sums(at, left + absent, whole, directions), NO_GAIN
            )

        return list(map(gains, batch.missing_sides(picks))), named(sums).n_rows

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        if self._histograms is None:
            return super().gains(batch, picks)
        backend, xp, n_nodes = batch.backend, batch.backend.xp, batch.segments.count
        result = xp.full((len(picks.columns), n_nodes), NO_GAIN)
        if backend.tuning.waits_are_free:
            nodes = xp.flatnonzero(self._histograms.is_open.take(batch.nodes))
        else:
            nodes = xp.arange(n_nodes)

        def score(part: slice) -> None:
            best = [gains.max(axis=-1).T for gains in self._cut_gains(batch, picks, nodes[part])[0]]
            result[:, nodes[part]] = best[0] if len(best) == 1 else xp.maximum(*best)

        entries_each = len(self._histograms.sums) * len(result) * self.columns.bins.count
        backend.map(score, backend.chunks(len(nodes), entries_each))
        return result

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        if self._histograms is None:
            return super().cuts(batch, pick)
        xp, bins, nodes = batch.backend.xp, self.columns.bins, batch.nodes
        sides, counts = self._cut_gains(batch, pick, nodes)
        gains, counts = (sides[0] if len(sides) == 1 else xp.maximum(*sides))[:, 0], counts[:, 0]
        low = (gains >= least_tied(xp, gains.max(axis=1), batch.scorer.loss)[:, None]).argmax(axis=1)
        high = ((counts > 0) & (xp.arange(bins.count) > low[:, None])).argmax(axis=1)
        gain, neighbours = gains[nodes, low], bins.neighbours(pick.columns[0], low, high)
        return Cuts(
            gain,
            midpoint(xp, neighbours),
            neighbours,
            missing_left=sides[0][:, 0][nodes, low] < gain,
            saw_missing=counts[:, bins.missing_code :].sum(axis=1) > 0,
        )
