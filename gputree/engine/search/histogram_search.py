"""The search of bin edges through histograms. It scores the same candidates as a scan of the sorted bins."""

import math

import numpy as np

from gputree.backends.gains import allowed_gains
from gputree.backends.scores import NO_GAIN, Formula, Missing, Scores
from gputree.engine.level import Level
from gputree.engine.search.batch import Batch, Columns, Cuts, OrderedSearch, least_tied, midpoint
from gputree.engine.search.sorted_search import missing_sides
from gputree.engine.table import Table
from gputree.typing import Array

_SMALL_HISTOGRAMS = 2**22
"""Histograms may hold this many entries, or as many as the level has cells."""
_ENTRIES_A_CELL = 4
"""Sorting and scanning a cell costs about as much as this many entries of a histogram."""


class HistogramSearch(OrderedSearch):
    def __init__(self, table: Table, learn_missing: bool, monotonic: Array | None, n_drawn: int) -> None:
        assert table.bins is not None
        self.table, self.bins, self.learn_missing, self.monotonic = (
            table,
            table.bins,
            learn_missing,
            monotonic,
        )
        self.n_drawn = n_drawn
        self._histograms: Array | None = None
        self._places: Array = None

    def build(self, level: Level, scores: Scores, is_open: Array, stale: Array | None) -> bool:
        """Make the level's histograms, unless sorting its rows is cheaper than that many bins."""
        backend, xp, segments = level.backend, level.backend.xp, level.segments
        shape = len(scores.totals), segments.count, self.bins.n_columns, self.bins.count
        parents, self._histograms = self._histograms, None
        n_cells = segments.length * min(self.n_drawn, shape[2])
        affordable = min(_ENTRIES_A_CELL * n_cells + 2**16, max(n_cells, _SMALL_HISTOGRAMS))
        if (
            scores.formula == Formula.ABSOLUTE
            or math.prod(shape) > affordable
            or shape[2] > 24 * self.n_drawn
        ):
            return False
        backend.require_entries(2 * math.prod(shape), "A level's histograms")
        histograms = xp.zeros(shape, dtype=np.int64)
        places = xp.arange(segments.count)
        if parents is None:
            built = is_open
        else:
            # Smaller children take the first half of the places, and their siblings the second.
            half = segments.count // 2
            parents = parents.take(self._places.take(level.parents), axis=1)
            swapped = segments.sizes[half:] < segments.sizes[:half]
            places += xp.concatenate([swapped * half, swapped * -half])
            wanted = is_open[:half] | is_open[half:]
            derived = wanted if stale is None else wanted & ~(stale[:half] | stale[half:])
            built = xp.concatenate([wanted, wanted]) & ((places < half) | ~xp.concatenate([derived, derived]))
        backend.histogram(
            self.bins.indexed_codes, level.rows, segments, scores, xp.where(built, places, -1), histograms
        )
        if parents is not None:
            parents -= histograms[:, :half]
            if stale is not None:
                parents *= derived[:, None, None]
            histograms[:, half:] += parents
        self._histograms, self._places, self._is_open = histograms, places, is_open
        return True

    def _cut_gains(self, batch: Batch, columns: Columns, nodes: Array) -> tuple[list[Array], Array]:
        """For each side of the missing rows, the gains (nodes, columns, bins); and the bins' row counts."""
        xp, scores, missing = batch.backend.xp, batch.scores, self.bins.missing_code
        assert self._histograms is not None
        places = self._places.take(batch.nodes.take(nodes))
        if columns.span is None:
            chosen = xp.minimum(columns.chosen.take(nodes, axis=1), self.bins.n_columns - 1).T
            histograms = self._histograms.reshape(len(scores.totals), -1, self.bins.count)
            histograms = histograms.take(places[:, None] * self.bins.n_columns + chosen, axis=1)
        else:
            histograms = self._histograms[:, :, columns.span][:, places]

        def at(per_node: Array) -> Array:
            return per_node.take(nodes, axis=-1)[..., None, None]

        directions = columns.directions(batch, self.monotonic)
        if directions is not None:
            directions = directions.take(nodes, axis=1).T[..., None]
        left, whole, absent = (
            histograms[..., :missing].cumsum(axis=-1),
            at(scores.totals),
            histograms[..., missing:],
        )
        gains = []
        for side in (
            missing_sides(self.table, columns, self.learn_missing)
            if self.bins.has_missing
            else [Missing.RIGHT]
        ):
            if side == Missing.LEFT:
                gains.append(
                    xp.where(
                        left[0] > 0, allowed_gains(xp, scores, at, left + absent, whole, directions), NO_GAIN
                    )
                )
            else:
                divided = whole - absent if side == Missing.IGNORED else whole
                gains.append(allowed_gains(xp, scores, at, left, divided, directions))
        return gains, histograms[0]

    def gains(self, batch: Batch, columns: Columns) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        result = xp.full((len(columns.chosen), batch.segments.count), NO_GAIN)
        nodes = (
            xp.flatnonzero(self._is_open.take(batch.nodes))
            if backend.tuning.waits_are_free
            else xp.arange(result.shape[1])
        )

        def score(part: slice) -> None:
            best = [gains.max(axis=-1).T for gains in self._cut_gains(batch, columns, nodes[part])[0]]
            result[:, nodes[part]] = best[0] if len(best) == 1 else xp.maximum(*best)

        backend.map(
            score, backend.chunks(len(nodes), len(batch.scores.totals) * len(result) * self.bins.count)
        )
        return result

    def cuts(self, batch: Batch, column: Array) -> Cuts:
        xp, missing = batch.backend.xp, self.bins.missing_code
        nodes = xp.arange(batch.segments.count)
        sides, counts = self._cut_gains(batch, Columns(column[None]), nodes)
        gains, counts = (sides[0] if len(sides) == 1 else xp.maximum(*sides))[:, 0], counts[:, 0]
        low = (gains >= least_tied(xp, gains.max(axis=1), batch.scores.loss)[:, None]).argmax(axis=1)
        high = ((counts > 0) & (xp.arange(self.bins.count) > low[:, None])).argmax(axis=1)
        gain, neighbours = gains[nodes, low], self.bins.neighbours(column, low, high)
        return Cuts(
            gain,
            midpoint(xp, neighbours),
            neighbours,
            missing_left=sides[0][:, 0][nodes, low] < gain,
            saw_missing=counts[:, missing:].sum(axis=1) > 0,
        )
