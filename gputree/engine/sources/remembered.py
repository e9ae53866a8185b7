"""Locating every pick's cut as it is searched, which is cheaper than a second search when picks are few."""

from abc import abstractmethod

from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import Picks
from gputree.engine.sources.base import Cuts, Source
from gputree.typing import Floats, Integers


class LocatingSource(Source):
    most_located: int
    """With more picks for each node, searching the winner again costs less than locating all of them."""

    @abstractmethod
    def all_cuts(self, batch: Batch, picks: Picks) -> Cuts:
        """The best cut of each (pick, node), with the picks laid end to end."""


class Remembered(Source):
    """Searches with another source, and keeps its cuts until the level's winners are known."""

    scores_in_full = True

    def __init__(self, source: LocatingSource) -> None:
        super().__init__(source.table, source.sorted, source.settings)
        self.source = source

    def advance(self, frontier: Frontier) -> None:
        self.source.advance(frontier)
        self._found: list[tuple[Integers, Integers, Cuts]] = []

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        cuts = self.source.all_cuts(batch, picks)
        self._found.append((batch.nodes, picks.features, cuts))
        return cuts.gain.reshape(len(picks.columns), -1)

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        xp, found, self._found = batch.backend.xp, self._found, []
        winners = Cuts.blank(xp, batch.segments.count)
        for nodes, features, cuts in found:
            won = xp.flatnonzero(features == pick.features[0].take(nodes))
            winners.put(nodes.take(won % len(nodes)), (array.take(won, axis=-1) for array in cuts[:-1]))
        return winners
