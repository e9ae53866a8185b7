"""Chooses each node's split in a sparse table."""

from collections.abc import Callable

import numpy as np

from gputree.backends.base import Result
from gputree.engine.batch import Batch, Frontier
from gputree.engine.feature_order import Draw
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.entries import runs_from, starts_a_run
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Source
from gputree.engine.sparse.reader import EntryReader, Read
from gputree.engine.sparse.search import BestCuts, PairSearch, RandomCuts
from gputree.engine.splitter import Splitter
from gputree.engine.table import Table
from gputree.typing import Floats, Integers, Mask


class SparseSplitter(Splitter):
    """Makes the choice that ``Splitter`` would, but never lists the features that a node has no entry in.

    The ``sources`` are those of the categorical features, if there are any.
    """

    def __init__(self, table: Table, sources: list[Source], settings: Settings, n_trees: int) -> None:
        super().__init__(table, sources, settings)
        assert table.sparse_columns is not None
        self.reader = EntryReader(table.backend, table.sparse_columns, self.order, n_trees, self.n_drawn)
        self.X, self.search = table.X, RandomCuts if settings.random_cuts else BestCuts

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        self.reader.advance(frontier)

    def find(self, batch: Batch, is_open: Mask) -> tuple[Integers, Cuts, Mask]:
        xp, draw = batch.backend.xp, self.order.draw(batch.backend, batch.seeds)
        keys, cuts = xp.full(len(is_open), -1, dtype=np.int64), Cuts.blank(xp, len(is_open))
        if self.n_drawn < self.n_features:
            self._improve(batch, draw, self.reader.blocks(is_open, draw), keys, cuts)
        # A node whose drawn features cannot split it looks at all its entries at once.
        if bool((is_waiting := is_open & (keys < 0)).any()):
            self._improve(batch, draw, self.reader.blocks(is_waiting, None), keys, cuts)
        for source in self.sources:
            for picks in source.parts(batch, None):
                gains = batch.permitted(source.gains_of_own(batch, picks), picks.features, batch.nodes)
                xp.maximum(
                    keys, self._keys(draw, picks.features, gains, batch.scorer.loss).max(axis=0), out=keys
                )
                if source.has_last_resorts:
                    self._note_last_resorts(batch, draw, picks, gains)

        feature, found, own_picks = self._winners(batch, draw, keys, is_open)
        for source, pick in zip(self.sources, own_picks, strict=True):
            own = source.cuts(batch, pick)
            cuts = own if pick.is_own is None else Cuts.merged(batch.backend, [cuts, own], [pick, pick])
        return feature, cuts, found

    def _keys(self, draw: Draw, features: Integers, gains: Floats, loss: Floats) -> Integers:
        """Keys by which any drawn feature beats the others, and among those the earliest wins."""
        keys = self.order.keys(draw, features, gains, loss)
        if self.n_drawn == self.n_features:
            return keys
        is_drawn = self.order.turns(draw, features) < self.n_drawn
        return self.reader.backend.xp.where(is_drawn, keys, self.order.keys(draw, features, gains, None))

    def _improve(self, batch: Batch, draw: Draw, blocks: list[Read], keys: Integers, cuts: Cuts) -> None:
        """Overwrite the key and the cut of each node that has a better one in these blocks."""
        backend = batch.backend

        def best_of_each_node(search: PairSearch) -> tuple[Integers, Integers, Cuts]:
            node = search.node
            gain = batch.permitted(search.gain[None], search.feature[None], node)[0]
            own = self._keys(take_nodes(draw, node), search.feature, gain, batch.scorer.loss.take(node))
            by_node = runs_from(backend, starts_a_run(backend, node, node))
            best = by_node.first(own == by_node.spread(by_node.max(own)))
            return node.take(best), own.take(best), search.cuts(best)

        for node, own_keys, own_cuts in self.map_blocks(best_of_each_node, self.search, batch, blocks):
            better = backend.xp.flatnonzero(own_keys > keys.take(node))
            improved = node.take(better)
            keys[improved] = own_keys.take(better)
            cuts.put(improved, (array.take(better, axis=-1) for array in own_cuts[:-1]))

    def map_blocks(
        self,
        function: Callable[[PairSearch], Result],
        search: type[PairSearch],
        batch: Batch,
        blocks: list[Read],
    ) -> list[Result]:
        """Apply a function to the search of each piece of the blocks."""

        def run(read: Read) -> list[Result]:
            return [function(search(batch, self.reader.columns, own)) for own in self.reader.pieces(read())]

        return [result for results in batch.backend.map(run, blocks) for result in results]
