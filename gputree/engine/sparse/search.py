"""The best cut, or a random one, of each pair in a block of entries."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gputree.backends.gains import NO_GAIN, Missing
from gputree.engine.batch import Batch
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.entries import EntryCuts, EntryPairs, runs_from, starts_a_run
from gputree.engine.sources.base import Cuts, midpoint
from gputree.engine.sources.random import draw_cuts, feature_seeds
from gputree.engine.sparse.columns import SparseColumns
from gputree.engine.sparse.reader import Entries
from gputree.engine.ties import first_best
from gputree.typing import Floats, Integers


class PairSearch(ABC):
    """``node``, ``feature`` and ``gain`` have shape (pairs,). A pair that cannot be split has NO_GAIN."""

    gain: Floats

    def __init__(self, batch: Batch, columns: SparseColumns, entries: Entries) -> None:
        self.batch, self.columns, self.xp = batch, columns, batch.backend.xp
        features, self.values = columns.features.take(entries.place), columns.values.take(entries.place)
        self.starts_a_pair = starts_a_run(batch.backend, entries.node, features)
        self.by_pair = by_pair = runs_from(batch.backend, self.starts_a_pair)
        self.node, self.feature = (
            entries.node.take(by_pair.starts),
            features.take(by_pair.starts).astype(np.int64),
        )
        is_negative = self.values < 0 if columns.has_negatives else None
        is_missing = self.values == np.inf if columns.has_missing else None
        self.pairs = EntryPairs(by_pair, self.node, entries.slot, is_negative, is_missing)
        self.sides = batch.sides_of_missing(columns.has_missing)
        self._search()

    @abstractmethod
    def _search(self) -> None:
        """Find each pair's ``gain``."""

    @abstractmethod
    def cuts(self, pairs: Integers) -> Cuts:
        """The cuts behind the gains of these pairs, of which there is at least one."""

    def _gains(self, cuts: EntryCuts) -> list[Floats]:
        """The gains of the cuts, for each side that the missing rows may take."""
        monotonic = self.batch.monotonic
        directions = None if monotonic is None else monotonic.take(self.feature).take(cuts.pair)
        return [self.batch.scorer.entry_cuts(self.pairs, cuts, side, directions) for side in self.sides]

    def _n_zeros(self, pairs: Integers | slice = slice(None)) -> Integers:
        return self.batch.segments.sizes.take(self.node[pairs]) - self.by_pair.sizes[pairs]


class BestCuts(PairSearch):
    """Tries the gap on the zero's side of each distinct value, which makes every gap."""

    def _search(self) -> None:
        xp, by_pair, is_negative = self.xp, self.by_pair, self.pairs.is_negative
        is_new = xp.ones(by_pair.length + 1, dtype=bool)
        is_new[1:-1] = self.starts_a_pair[1:] | (self.values[1:] != self.values[:-1])
        is_cut = is_new[:-1] if is_negative is None else xp.where(is_negative, is_new[1:], is_new[:-1])
        entry = xp.flatnonzero(is_cut)
        self.cuts_by_pair = self.batch.backend.segments(by_pair.sum(is_cut), len(entry))
        pair = self.cuts_by_pair.spread(xp.arange(by_pair.count))
        if is_negative is None:
            self.tried = EntryCuts(pair, entry, None)
        else:
            self.tried = EntryCuts(pair, entry + is_negative.take(entry), is_negative.take(entry))
        self.gains = self.first_gains = (gains := self._gains(self.tried))[0]
        if Missing.LEFT in self.sides:
            # The missing rows alone on the left are the same split as alone on the right, which is tried too.
            has_left = (self._n_zeros() > 0).take(pair) | (self.tried.position > by_pair.starts.take(pair))
            self.gains = xp.maximum(gains[0], xp.where(has_left, gains[1], NO_GAIN))
        self.gain = self.cuts_by_pair.max(self.gains.view(np.int64)).view(
            np.float64
        )  # they order as their bits

    def cuts(self, pairs: Integers) -> Cuts:
        xp, backend, values = self.xp, self.batch.backend, self.values
        runs, own = self.cuts_by_pair.pack(pairs, backend.counts(self.cuts_by_pair.sizes.take(pairs))[0])
        best = own.take(
            first_best(runs, self.gains.take(own), self.batch.scorer.loss.take(self.node.take(pairs)))
        )
        _, position, zeros_go_right = take_nodes(self.tried, best)
        start, last = self.by_pair.starts.take(pairs), self.by_pair.ends.take(pairs) - 1
        low = xp.where(position > start, values.take(xp.maximum(position - 1, 0)), 0.0)
        high = values.take(xp.minimum(position, last))
        if zeros_go_right is not None:  # the zeros may lie between the entries on the two sides
            has_zeros, high = self._n_zeros(pairs) > 0, xp.where(position <= last, high, 0.0)
            low = xp.where(has_zeros & ~zeros_go_right, xp.maximum(low, 0.0), low)
            high = xp.where(has_zeros & zeros_go_right, xp.minimum(high, 0.0), high)
        neighbours, gain = (
            self.columns.neighbours(backend, self.feature.take(pairs), low, high),
            self.gains.take(best),
        )
        missing_left, saw_missing = self.first_gains.take(best) < gain, values.take(last) == np.inf
        return Cuts(gain, midpoint(xp, neighbours), neighbours, missing_left, saw_missing)


class RandomCuts(PairSearch):
    """Draws the cut that ``RandomSource`` would."""

    def _search(self) -> None:
        xp, by_pair, values, is_missing = self.xp, self.by_pair, self.values, self.pairs.is_missing
        n_missing = xp.zeros(by_pair.count, dtype=np.int64) if is_missing is None else by_pair.sum(is_missing)
        n_present, has_zeros = by_pair.sizes - n_missing, self._n_zeros() > 0
        low = values.take(by_pair.starts)
        high = xp.where(n_present > 0, values.take(by_pair.starts + xp.maximum(n_present - 1, 0)), -np.inf)
        low, high = (
            xp.where(has_zeros, xp.minimum(low, 0.0), low),
            xp.where(has_zeros, xp.maximum(high, 0.0), high),
        )
        seeds, sizes = (
            feature_seeds(self.batch.seeds.take(self.node), self.feature),
            self.batch.segments.sizes,
        )
        routed = n_missing if Missing.LEFT in self.sides else None
        threshold, missing_left = draw_cuts(xp, seeds, low, high, routed, sizes.take(self.node))
        n_left = xp.minimum(by_pair.sum(values <= by_pair.spread(threshold)), n_present)
        zeros_go_right = threshold < 0 if self.columns.has_negatives else None
        gains = self._gains(EntryCuts(xp.arange(by_pair.count), by_pair.starts + n_left, zeros_go_right))
        self.gain = gains[0] if routed is None else xp.where(missing_left, gains[1], gains[0])
        self._cuts = Cuts(self.gain, threshold, xp.stack([low, high]), missing_left, n_missing > 0)

    def cuts(self, pairs: Integers) -> Cuts:
        arrays: list[Any] = [array.take(pairs, axis=-1) for array in self._cuts[:-1]]
        return Cuts(*arrays)
