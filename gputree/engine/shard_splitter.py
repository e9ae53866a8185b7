"""Chooses each node's split among the candidates of all the shards of a table."""

import numpy as np

from gputree.engine.batch import Batch
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Source
from gputree.engine.splitter import Splitter
from gputree.engine.table import Table
from gputree.engine.team import Team
from gputree.typing import Floats, Integers, Mask


class ShardSplitter(Splitter):
    """Searches its own features. A key does not depend on who found it, so the greatest of all shards' keys
    is the one that a single search would have kept. The winner's shard then tells the others its cut.
    """

    def __init__(self, table: Table, sources: list[Source], settings: Settings, team: Team) -> None:
        super().__init__(table, sources, settings)
        self.team = team
        self.may_have_last_resorts = table.has_categories and settings.regularize_categories

    def find(self, batch: Batch, is_open: Mask) -> tuple[Integers, Cuts, Mask]:
        feature, cuts, found = super().find(batch, is_open)
        own_trust = super().competing(batch.backend.xp.ones(len(feature)))
        (self._trust, *arrays), listings = self.team.from_owners(
            feature, found, [own_trust, *cuts[:-1]], cuts.categories
        )
        return feature, Cuts._make([*arrays, listings]), found

    def competing(self, gains: Floats) -> Floats:
        return gains * self._trust

    def _pool(self, batch: Batch, keys: Integers, is_open: Mask) -> None:
        xp, nodes = batch.backend.xp, batch.nodes[is_open.take(batch.nodes)]
        if not len(nodes):
            return
        pooled = [keys]
        if self.may_have_last_resorts:
            if self._last_resorts is None:
                self._last_resorts = xp.full(len(keys), -1, dtype=np.int64)
            pooled.append(self._last_resorts)
        for own, of_all in zip(pooled, self.team.gathered(*(own.take(nodes) for own in pooled)), strict=True):
            own[nodes] = of_all.max(axis=0)

    def _varies(self, batch: Batch, features: Integers) -> Mask:
        return super()._varies(batch, features) & (self.share.owners(features) == self.share.number)
