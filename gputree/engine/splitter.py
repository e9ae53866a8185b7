"""Chooses each node's split among the candidates of all sources."""

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import ColumnSet, Picks
from gputree.engine.feature_order import Draw, FeatureOrder
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Source, merit_of_last_resorts
from gputree.engine.table import Table
from gputree.typing import Floats, Integers, Mask

_FEW_CELLS = 2**12
"""A search of fewer cells costs little more than its calls."""


@fused
def _stuck_nodes(batch: Batch, keys: Integers, is_open: Mask) -> tuple[Mask, list[int]]:
    """The batch's open nodes that have no split yet, and the numbers of those and of their slots."""
    is_stuck = ((keys < 0) & is_open).take(batch.nodes)
    return is_stuck, batch.count_of(is_stuck)


@fused
def _winners(
    backend: Backend,
    order: FeatureOrder,
    draw: Draw,
    keys: Integers,
    last_resorts: Integers | None,
    is_open: Mask,
    sets: list[ColumnSet],
) -> tuple[Integers, Mask, list[Picks]]:
    """Each node's best feature, whether it has one, and that feature as a pick from each set of columns."""
    if last_resorts is not None:
        keys = backend.xp.where(keys < 0, last_resorts, keys)
    found = (keys >= 0) & is_open
    feature = order.feature_of_key(draw, backend.xp.where(found, keys, -1))
    return feature, found, [columns.pick(feature[None]) for columns in sets]


@fused
def _best_last_resorts(
    batch: Batch, order: FeatureOrder, draw: Draw, picks: Picks, gains: Floats, so_far: Integers | None
) -> Integers:
    """The key of the best last resort of each node in the level, whose first search covers all its nodes."""
    keys = order.best_keys(batch.backend, draw, picks, merit_of_last_resorts(gains), 0.0, None)
    if so_far is None:
        return keys
    best = so_far.copy()
    best[batch.nodes] = batch.backend.xp.maximum(so_far.take(batch.nodes), keys)
    return best


class Splitter:
    """Asks every source for gains, but has only each node's winning feature located."""

    def __init__(self, table: Table, sources: list[Source], settings: Settings) -> None:
        self.sources, self.order = sources, table.feature_order
        self.X, self.share = table.matrix, table.share
        self.n_features, self.n_drawn = table.n_features, settings.max_features or table.n_features

    def advance(self, frontier: Frontier) -> None:
        """Move on to the level that is to be searched next."""
        for source in self.sources:
            source.advance(frontier)
        self._last_resorts: Integers | None = None

    def find(self, batch: Batch, is_open: Mask) -> tuple[Integers, Cuts, Mask]:
        """Each node's feature and its cut, and whether it has any. If it has none, the two mean nothing."""
        draw, features = (
            (self.order.draw(batch.backend, batch.seeds), None)
            if self.n_drawn == self.n_features
            else self.order.draw_features(batch.backend, batch.seeds, 0, self.n_drawn)
        )
        keys = self._best_keys(batch, draw, features, batch.scorer.loss)
        self._pool(batch, keys, is_open)
        # A node whose drawn features cannot split it takes the next one that can.
        stuck, drawn = batch, self.n_drawn
        while drawn < self.n_features:
            is_stuck, counts = _stuck_nodes(stuck, keys, is_open)
            if not counts[0]:
                break
            stuck, stop = stuck.subset(is_stuck, counts)[0] or stuck, min(max(2 * drawn, 8), self.n_features)
            self._try_more(stuck, self.order.draw_features(stuck.backend, stuck.seeds, drawn, stop)[1], keys)
            self._pool(stuck, keys, is_open)
            drawn = stop

        feature, found, picks = self._winners(batch, draw, keys, is_open)
        cuts = [source.cuts(batch, pick) for source, pick in zip(self.sources, picks, strict=True)]
        return feature, Cuts.merged(batch.backend, cuts, picks), found

    def _pool(self, batch: Batch, keys: Integers, is_open: Mask) -> None:
        """Called after each search of the batch, so that a shard can add the keys that the others found."""

    def _winners(
        self, batch: Batch, draw: Draw, keys: Integers, is_open: Mask
    ) -> tuple[Integers, Mask, list[Picks]]:
        sets = [source.columns for source in self.sources]
        return _winners(batch.backend, self.order, draw, keys, self._last_resorts, is_open, sets)

    def competing(self, gains: Floats) -> Floats:
        """The gains of the splits that ``find`` has just returned, lowered as they were in the search."""
        for source in self.sources:
            gains = source.competing(gains)
        return gains

    def _try_more(self, stuck: Batch, features: Integers, keys: Integers) -> None:
        """Set the key of each stuck node to that of the first of its ``features`` that can split it."""
        backend, segments = stuck.backend, stuck.segments

        def search(batch: Batch, drawn: Integers) -> None:
            keys[batch.nodes] = self._best_keys(batch, self.order.draw(backend, batch.seeds), drawn, None)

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
        x = batch.backend.node_values(self.X, segments, batch.rows, self.share.positions(features))
        return segments.sum(x != segments.spread(x.take(segments.starts, axis=1))) > 0

    def _best_keys(self, batch: Batch, draw: Draw, drawn: Integers | None, loss: Floats | None) -> Integers:
        """For each node, the best split among the features drawn for it, or else all, as a sortable key.

        With no ``loss``, the best is the first feature that can split at all. The keys of last resorts are
        kept apart.
        """
        keys = None
        for source in self.sources:
            for picks in source.parts(batch, drawn):
                gains = batch.permitted(source.gains_of_own(batch, picks), picks.features, batch.nodes)
                keys = self.order.best_keys(batch.backend, draw, picks, gains, loss, keys)
                if source.has_last_resorts:
                    self._note_last_resorts(batch, draw, picks, gains)
        assert keys is not None
        return keys

    def _note_last_resorts(self, batch: Batch, draw: Draw, picks: Picks, gains: Floats) -> None:
        self._last_resorts = _best_last_resorts(batch, self.order, draw, picks, gains, self._last_resorts)
