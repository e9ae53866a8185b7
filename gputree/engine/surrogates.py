"""Surrogate splits: the same scans as for the split, with the split's side as the target."""

import numpy as np

from gputree.backends.base import MISSING_CELL, SLOT_MASK
from gputree.backends.gains import NO_GAIN, real
from gputree.engine.batch import Batch
from gputree.engine.groups import Groups
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.ranges import running_sums
from gputree.engine.sources.base import Listing, Source, with_categories
from gputree.engine.sources.categories import CategorySource, Divisions
from gputree.engine.sources.chance import heavy_weights
from gputree.engine.sources.grouped import Found
from gputree.engine.sources.scan import ScanSource
from gputree.engine.sparse.splitter import SparseSplitter
from gputree.engine.sparse.surrogates import SparseThresholds
from gputree.engine.splitter import Splitter
from gputree.engine.team import Team
from gputree.model.rules import UNDEFINED, Rules
from gputree.typing import ArrayModule, Floats, Int8s, Integers, Mask


def add_surrogates(
    splitter: Splitter, batch: Batch, rules: Rules, wanted: Mask, monotonic: Int8s | None, team: Team | None
) -> Rules:
    """Fill in the surrogates of the wanted nodes, best first. The batch scores agreement with the splits."""
    xp, totals = batch.backend.xp, batch.scorer.channels.of_nodes
    mimics: list[_Categories | _Thresholds | SparseThresholds] = [
        _Categories(own) if isinstance(own, CategorySource) else _Thresholds(own) for own in splitter.sources
    ]
    if isinstance(splitter, SparseSplitter):
        mimics.append(SparseThresholds(splitter, len(rules.feature), wanted, monotonic))
    offers = [mimic.offers(batch) for mimic in mimics]
    features = xp.concatenate([xp.broadcast_to(own, gains.shape) for own, gains in offers], dtype=np.int32)
    gains = xp.concatenate([gains for _, gains in offers])
    del offers
    xp.copyto(gains, NO_GAIN, where=features == rules.feature[0])
    if monotonic is not None:  # through a surrogate, a constrained feature could push the wrong way
        xp.copyto(gains, NO_GAIN, where=monotonic.take(features) != 0)
    heavier_side = real(totals.weight + abs(totals.sums[0]))  # what a rule that ignores X would gain
    for rank in range(1, len(rules.feature)):
        gain, feature = _best_offers(xp, gains, features, splitter.n_features)
        if team is not None and len(nodes := xp.flatnonzero(wanted)):
            of_all = team.gathered(gain.take(nodes), feature.take(nodes))
            gain[nodes], feature[nodes] = _best_offers(xp, of_all[0], of_all[1], splitter.n_features)
        wanted = wanted & (gain > heavier_side)
        if not bool(wanted.any()):
            break
        xp.copyto(gains, NO_GAIN, where=features == feature)
        rules.feature[rank] = xp.where(wanted, feature, UNDEFINED)
        rules.threshold[rank] = xp.where(wanted, np.nan, UNDEFINED)
        rules.agreement[rank] = xp.where(wanted, gain / (2 * totals.weight), 0.0)
        listings = [own for mimic in mimics for own in mimic.complete(batch, rules, rank, feature, wanted)]
        if team is not None:
            arrays, listings = team.from_owners(
                feature, wanted, [rules.threshold[rank], rules.flipped[rank]], listings
            )
            rules.threshold[rank], rules.flipped[rank] = arrays
        rules = with_categories(batch.backend, rules, rank, listings)
    return rules


def _best_offers(
    xp: ArrayModule, gains: Floats, features: Integers, n_features: int
) -> tuple[Floats, Integers]:
    """Each node's greatest gain among (offers, nodes), and the first feature that has it."""
    gain = gains.max(axis=0)
    return gain, xp.where(gains == gain, features, n_features).min(axis=0).astype(np.int64)


class _Thresholds:
    """Surrogates on ordered features, which are scanned however the splits were searched."""

    def __init__(self, source: Source) -> None:
        self.source = ScanSource(source.table, source.sorted, source.settings)

    def offers(self, batch: Batch) -> tuple[Integers, Floats]:
        """Features, in a shape that broadcasts to that of their gains: (any number, nodes)."""
        gains = [self.source.best_gains(batch, picks) for picks in self.source.parts(batch, None)]
        return self.source.columns.every.features, batch.backend.xp.concatenate(gains)

    def complete(
        self, batch: Batch, rules: Rules, rank: int, feature: Integers, wanted: Mask
    ) -> list[Listing]:
        """Fill in the rules of the wanted nodes whose feature is this source's, and list their categories."""
        columns = self.source.columns
        is_own = columns.pick(feature[None]).is_own
        own, nodes = batch.subset(wanted if is_own is None else wanted & is_own[0])
        if own is not None:
            cuts, cells, position = self.source.locate(own, columns.pick(feature.take(nodes)[None]))
            leads = own.scorer.channels.amounts[0].take(cells & SLOT_MASK)
            if columns.has_missing:
                leads *= cells < MISSING_CELL
            running = running_sums(own.backend.xp, leads)
            middle = running.take(position + 1)
            below, above = (
                middle - running.take(own.segments.starts),
                running.take(own.segments.ends) - middle,
            )
            rules.threshold[rank][nodes], rules.flipped[rank][nodes] = cuts.threshold, below < above
        return []


class _Categories:
    """Surrogates on categorical features. Each category goes where the split sends most of its weight."""

    def __init__(self, source: CategorySource) -> None:
        self.source = source

    def offers(self, batch: Batch) -> tuple[Integers, Floats]:
        source, xp = self.source, batch.backend.xp
        gains = xp.full((source.columns.count, len(batch.nodes)), NO_GAIN)
        channels, heavy = batch.scorer.channels, None
        if source.guard is not None and channels.weights is not None:
            heavy = heavy_weights(batch.segments, channels.weights, real(channels.of_nodes.weight))

        def divide(groups: Groups) -> tuple[Found, Divisions]:
            by_pair, pairs, totals = groups.by_pair, groups.pairs, batch.scorer.channels.named(groups.totals)
            lead = totals.sums[0]
            doubled = totals.weight + abs(lead)
            if source.guard is not None:
                doubled -= source.guard.lucky_leads(groups, totals, heavy)
            gain = gains[pairs.column, pairs.node] = real(by_pair.sum(doubled))
            goes_left = (lead > 0) | ((lead == 0) & by_pair.spread(by_pair.sum(lead) > 0))
            divisions = Divisions.of(groups, gain, xp.zeros(by_pair.count, dtype=bool), goes_left)
            # A category is not listed if the split's feature is missing in all its rows.
            return Found(pairs.node, pairs.column), divisions._replace(
                codes=xp.where(totals.weight > 0, divisions.codes, -1)
            )

        self._found = [
            found
            for picks in source.parts(batch, None)
            for found in source.map_groups(divide, batch, picks, as_grid=False, from_kept=False)
        ]
        return source.columns.every.features, gains

    def complete(
        self, batch: Batch, rules: Rules, rank: int, feature: Integers, wanted: Mask
    ) -> list[Listing]:
        xp, features, listings = batch.backend.xp, self.source.columns.every.features, []
        for (node, column), divisions in self._found:
            chosen = wanted.take(node) & (feature.take(node) == features.take(column))
            for listing in divisions.listing(batch.backend, chosen, node):
                listings.append(take_nodes(listing, xp.flatnonzero(listing.code >= 0)))
        return listings
