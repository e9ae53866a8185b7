"""Chooses each node's split among the candidates of all sources."""

import numpy as np

from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch
from gputree.engine.feature_order import Draw, FeatureOrder
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Source
from gputree.engine.table import Table
from gputree.typing import Integers, Mask


class Splitter:
    """Asks every source for gains, but has only each node's winning feature located."""

    def __init__(self, table: Table, sources: list[Source], settings: Settings) -> None:
        self.sources, self.order = sources, FeatureOrder(table.backend, table.n_features)
        self.n_features, self.n_drawn = table.n_features, settings.max_features or table.n_features

    def find(self, batch: Batch, is_open: Mask) -> tuple[Integers, Cuts]:
        """Each node's feature and its cut, whose gain is NO_GAIN where the node has no split."""
        xp, draw = batch.backend.xp, self.order.draw(batch.seeds)
        keys = self._best_keys(batch, draw, range(self.n_drawn))
        # A node whose drawn features cannot split it takes the next one that can.
        stuck, drawn = batch, self.n_drawn
        while drawn < self.n_features:
            subset, _ = stuck.subset(((keys < 0) & is_open).take(stuck.nodes))
            if subset is None:
                break
            stuck, turns = subset, range(drawn, min(max(2 * drawn, 8), self.n_features))
            keys[stuck.nodes] = self._best_keys(stuck, self.order.draw(stuck.seeds), turns)
            drawn = turns.stop

        found = (keys >= 0) & is_open
        feature = self.order.feature_of_key(draw, xp.where(found, keys, -1))
        first, *others = self.sources
        cuts = first.cuts(batch, first.columns.pick(feature[None]))
        for source in others:
            pick = source.columns.pick(feature[None])
            assert pick.is_own is not None
            cuts = cuts.replaced(xp, pick.is_own[0], source.cuts(batch, pick))
        return feature, cuts._replace(gain=xp.where(found, cuts.gain, NO_GAIN))

    def _best_keys(self, batch: Batch, draw: Draw, turns: range) -> Integers:
        """For each node, the best split among the features that it comes to at these turns, as a key.

        Once the ``max_features`` draws are used up, the best is the first feature that can split at all.
        """
        xp, loss = batch.backend.xp, None if turns.start else batch.scorer.loss
        keys, drawn = xp.full(batch.segments.count, -1, dtype=np.int64), None
        if self.n_drawn < self.n_features:
            drawn = self.order.features_at(draw, xp.arange(turns.start, turns.stop)[:, None])
        for source in self.sources:
            for picks in source.parts(batch, drawn):
                gains = source.gains_of_own(batch, picks)
                xp.maximum(keys, self.order.keys(draw, picks.features, gains, loss).max(axis=0), out=keys)
        return keys
