"""Surrogate splits on sparse columns."""

from typing import NamedTuple

import numpy as np

from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch
from gputree.engine.node_state import take_nodes
from gputree.engine.sources.base import Listing
from gputree.engine.sources.grouped import joined
from gputree.engine.sparse.search import BestCuts, PairSearch
from gputree.engine.sparse.splitter import SparseSplitter
from gputree.model.rules import Rules
from gputree.typing import ArrayModule, Floats, Int8s, Integers, Mask


class _Offers(NamedTuple):
    node: Integers
    feature: Integers
    gain: Floats
    threshold: Floats


def _best_few(xp: ArrayModule, node: Integers, gain: Floats, count: int) -> tuple[Integers, Integers]:
    """The ``count`` best offers in each node, and the rank of each. The first of equal ones wins."""
    order = (-gain).argsort(kind="stable")
    order = order.take(node.take(order).argsort(kind="stable"))
    node = node.take(order)
    ranks = xp.arange(len(node)) - xp.searchsorted(node, node)
    kept = xp.flatnonzero(ranks < count)
    return order.take(kept), ranks.take(kept)


class SparseThresholds:
    """Offers only the best few features of each wanted node: as many as it has rules, since one may be the
    split's own.
    """

    def __init__(self, splitter: SparseSplitter, n_rules: int, wanted: Mask, monotonic: Int8s | None) -> None:
        self.splitter, self.n_rules, self.wanted, self.monotonic = splitter, n_rules, wanted, monotonic

    def offers(self, batch: Batch) -> tuple[Integers, Floats]:
        xp, shape = batch.backend.xp, (self.n_rules, len(batch.nodes))

        def of_block(search: PairSearch) -> _Offers:
            gain = search.gain
            if self.monotonic is not None:
                gain = xp.where(self.monotonic.take(search.feature) == 0, gain, NO_GAIN)
            best, _ = _best_few(xp, search.node, gain, self.n_rules)
            return _Offers(search.node[best], search.feature[best], gain[best], search.cuts(best).threshold)

        self._features, gains, self._thresholds = (
            xp.full(shape, -1, dtype=np.int64),
            xp.full(shape, NO_GAIN),
            xp.zeros(shape),
        )
        if found := self.splitter.map_blocks(
            of_block, BestCuts, batch, self.splitter.reader.blocks(self.wanted, None)
        ):
            offers = joined(xp, found)
            best, ranks = _best_few(xp, offers.node, offers.gain, self.n_rules)
            node, *own = take_nodes(offers, best)
            self._features[ranks, node], gains[ranks, node], self._thresholds[ranks, node] = own
        return self._features, gains

    def complete(
        self, batch: Batch, rules: Rules, rank: int, feature: Integers, wanted: Mask
    ) -> list[Listing]:
        xp, segments, is_chosen = batch.backend.xp, batch.segments, (self._features == feature) & wanted
        is_own, threshold = is_chosen.any(axis=0), self._thresholds[is_chosen.argmax(axis=0), batch.nodes]
        x = batch.backend.values(self.splitter.X, batch.rows, segments.spread(xp.maximum(feature, 0)))
        leads, thresholds = batch.scorer.channels.amounts[0], segments.spread(threshold)
        below, above = segments.sum(leads * (x <= thresholds)), segments.sum(leads * (x > thresholds))
        rules.threshold[rank] = xp.where(is_own, threshold, rules.threshold[rank])
        rules.flipped[rank] |= is_own & (below < above)
        return []
