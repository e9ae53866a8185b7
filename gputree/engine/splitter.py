"""Chooses each node's split among the candidates of all sources."""

import numpy as np

from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch, Frontier
from gputree.engine.feature_order import Draw
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Source, merit_of_last_resorts
from gputree.engine.table import Table
from gputree.typing import ArrayModule, Floats, Integers, Mask

_FEW_CELLS = 2**12
"""A search of fewer cells costs little more than its calls."""


class Splitter:
    """Asks every source for gains, but has only each node's winning feature located."""

    def __init__(self, table: Table, sources: list[Source], settings: Settings) -> None:
        self.sources, self.order = sources, table.feature_order
        self.X, self._has_last_resorts = table.X, any(source.has_last_resorts for source in sources)
        self.n_features, self.n_drawn = table.n_features, settings.max_features or table.n_features

    def advance(self, frontier: Frontier) -> None:
        """Move on to the level that is to be searched next."""
        for source in self.sources:
            source.advance(frontier)
        if self._has_last_resorts:
            self._last_resorts = frontier.level.backend.xp.full(len(frontier.is_open), -1, dtype=np.int64)

    def find(self, batch: Batch, is_open: Mask) -> tuple[Integers, Cuts]:
        """Each node's feature and its cut, whose gain is NO_GAIN where the node has no split."""
        xp, draw = batch.backend.xp, self.order.draw(batch.seeds)
        features = None if self.n_drawn == self.n_features else self._features(batch, draw, 0, self.n_drawn)
        keys = self._best_keys(batch, draw, features, batch.scorer.loss)
        # A node whose drawn features cannot split it takes the next one that can.
        stuck, drawn = batch, self.n_drawn
        while drawn < self.n_features:
            subset, _ = stuck.subset(((keys < 0) & is_open).take(stuck.nodes))
            if subset is None:
                break
            stuck, stop = subset, min(max(2 * drawn, 8), self.n_features)
            self._try_more(stuck, self._features(stuck, self.order.draw(stuck.seeds), drawn, stop), keys)
            drawn = stop

        keys = self._or_last_resorts(xp, keys)
        found = (keys >= 0) & is_open
        feature = self.order.feature_of_key(draw, xp.where(found, keys, -1))
        first, *others = self.sources
        cuts = first.cuts(batch, first.columns.pick(feature[None]))
        for source in others:
            pick = source.columns.pick(feature[None])
            assert pick.is_own is not None
            cuts = cuts.replaced(xp, pick.is_own[0], source.cuts(batch, pick))
        return feature, cuts._replace(gain=xp.where(found, cuts.gain, NO_GAIN))

    def competing(self, gains: Floats) -> Floats:
        """The gains of the splits that ``find`` has just returned, lowered as they were in the search."""
        for source in self.sources:
            gains = source.competing(gains)
        return gains

    def _features(self, batch: Batch, draw: Draw, first: int, stop: int) -> Integers:
        """(turns, nodes): the features that each node comes to at these turns."""
        return self.order.features_at(draw, batch.backend.xp.arange(first, stop)[:, None])

    def _try_more(self, stuck: Batch, features: Integers, keys: Integers) -> None:
        """Set the key of each stuck node to that of the first of its ``features`` that can split it."""
        backend, segments = stuck.backend, stuck.segments

        def search(batch: Batch, drawn: Integers) -> None:
            keys[batch.nodes] = self._best_keys(batch, self.order.draw(batch.seeds), drawn, None)

        if not backend.tuning.waits_are_free or len(features) * segments.length < _FEW_CELLS:
            search(stuck, features)
            return
        # Most of the features are usually constant in such a node, and the first that is not will do.
        parts = backend.chunks(len(features), segments.length)
        varies = backend.xp.concatenate(backend.map(lambda part: self._varies(stuck, features[part]), parts))
        n_varying = varies.sum(axis=0)
        batch, nodes = stuck.subset(n_varying > 0)
        if batch is not None:
            search(batch, features[varies.argmax(axis=0).take(nodes), nodes][None])
        batch, nodes = stuck.subset((n_varying > 1) & (keys.take(stuck.nodes) < 0))
        if batch is not None:
            search(batch, features.take(nodes, axis=1))

    def _varies(self, batch: Batch, features: Integers) -> Mask:
        """Whether each of ``features`` (turns, nodes) has two values in its node, or a missing one."""
        segments = batch.segments
        x = batch.backend.node_values(self.X, segments, batch.rows, features)
        return segments.sum(x != segments.spread(x.take(segments.starts, axis=1))) > 0

    def _best_keys(self, batch: Batch, draw: Draw, drawn: Integers | None, loss: Floats | None) -> Integers:
        """For each node, the best split among the features drawn for it, or else all, as a sortable key.

        With no ``loss``, the best is the first feature that can split at all. The keys of last resorts are
        kept apart.
        """
        xp = batch.backend.xp
        keys = xp.full(batch.segments.count, -1, dtype=np.int64)
        for source in self.sources:
            for picks in source.parts(batch, drawn):
                gains = batch.permitted(source.gains_of_own(batch, picks), picks.features, batch.nodes)
                xp.maximum(keys, self.order.keys(draw, picks.features, gains, loss).max(axis=0), out=keys)
                if source.has_last_resorts:
                    self._note_last_resorts(batch, draw, picks.features, gains)
        return keys

    def _note_last_resorts(self, batch: Batch, draw: Draw, features: Integers, gains: Floats) -> None:
        keys = self.order.keys(draw, features, merit_of_last_resorts(gains), 0.0).max(axis=0)
        self._last_resorts[batch.nodes] = batch.backend.xp.maximum(self._last_resorts.take(batch.nodes), keys)

    def _or_last_resorts(self, xp: ArrayModule, keys: Integers) -> Integers:
        """The level's keys, with that of its best last resort for each node that has no other."""
        return xp.where(keys < 0, self._last_resorts, keys) if self._has_last_resorts else keys
