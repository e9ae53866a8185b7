"""What the sources that search rows share: two ways to locate each node's winning cut."""

from abc import abstractmethod

from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import Picks
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, SortedColumns, Source
from gputree.engine.table import Table
from gputree.typing import Floats, Integers


class LocatingSource(Source):
    """The winning feature is searched a second time, for its cut. But on the CPU, if nodes have few picks,
    it is cheaper to locate all their cuts at once, and keep them until the level's winners are known.
    """

    most_located: int
    """How many picks for each node count as few."""

    def __init__(self, table: Table, sorted_columns: SortedColumns, settings: Settings) -> None:
        super().__init__(table, sorted_columns, settings)
        n_picks = self.columns.count * (settings.max_features or table.n_features) / table.n_features
        self.locates_all = table.backend.tuning.waits_are_free and n_picks <= self.most_located

    @abstractmethod
    def best_gains(self, batch: Batch, picks: Picks) -> Floats:
        """``gains``, with no cut located."""

    @abstractmethod
    def best_cuts(self, batch: Batch, picks: Picks) -> Cuts:
        """The best cut of each (pick, node), with the picks laid end to end."""

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        self._located: list[tuple[Integers, Integers, Cuts]] = []

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        if not self.locates_all:
            return self.best_gains(batch, picks)
        cuts = self.best_cuts(batch, picks)
        self._located.append((batch.nodes, picks.features, cuts))
        return cuts.gain.reshape(len(picks.columns), -1)

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        xp, located, self._located = batch.backend.xp, self._located, []
        if not self.locates_all and (pick.is_own is None or not batch.backend.tuning.waits_are_free):
            return self.best_cuts(batch, pick)
        winners = Cuts.blank(xp, batch.segments.count)
        if not self.locates_all and pick.is_own is not None:
            own, nodes = batch.subset(pick.is_own[0])
            if own is not None:
                own_pick = self.columns.pick(pick.features.take(nodes, axis=1))
                winners.put(nodes, self.best_cuts(own, own_pick)[:-1])
        for nodes, features, cuts in located:
            won = xp.flatnonzero(features == pick.features[0].take(nodes))
            winners.put(nodes.take(won % len(nodes)), (array.take(won, axis=-1) for array in cuts[:-1]))
        return winners
