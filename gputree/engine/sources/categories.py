"""Divisions of the categories of all categorical columns into two subsets."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.batch import Batch
from gputree.engine.columns import CategoricalColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.sources.base import Cuts, Listing
from gputree.engine.sources.divisions import best_division, random_division
from gputree.engine.sources.grouped import GroupedSource, pair_of_each_node
from gputree.engine.sources.guard import Guard
from gputree.engine.sources.random import feature_seeds
from gputree.portable_math import uniform
from gputree.typing import Floats, Int32s, Integers, Mask


class Divisions(NamedTuple):
    """One division of the groups of each pair."""

    gain: Floats
    n_groups: Integers
    saw_missing: Mask
    """Whether the pair's last group is that of its missing rows."""
    codes: Int32s
    """(groups,)."""
    goes_left: Mask
    """(groups,)."""

    @classmethod
    def of(cls, groups: Groups, gain: Floats, saw_missing: Mask, goes_left: Mask) -> Divisions:
        return cls(gain, groups.by_pair.sizes, saw_missing, groups.codes.astype(np.int32), goes_left)

    def listing(self, backend: Backend, chosen: Mask, node: Integers) -> list[Listing]:
        """The categories and sides of the chosen pairs: one listing, or none if there are no such pairs."""
        n_listed = (self.n_groups - self.saw_missing) * chosen
        n_pairs, length = backend.counts(n_listed > 0, n_listed)
        if not n_pairs:
            return []
        pairs = backend.select(n_listed > 0, n_pairs)
        listed, starts = (
            backend.segments(n_listed.take(pairs), length),
            self.n_groups.cumsum() - self.n_groups,
        )
        groups = backend.xp.arange(length) + listed.spread(starts.take(pairs) - listed.starts)
        return [
            Listing(listed.spread(node.take(pairs)), self.codes.take(groups), self.goes_left.take(groups))
        ]


class CategorySource(GroupedSource[Divisions]):
    """``gains`` gives what a division competes with, which the guard may lower; ``cuts`` its true gain."""

    columns: CategoricalColumns

    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, Divisions]]:
        guard = Guard.of(batch, self.columns) if self.settings.regularize_categories else None

        def divide(groups: Groups) -> tuple[Floats, Divisions]:
            saw_missing = groups.end_with_missing(self.columns.codes)
            if self.settings.random_cuts:
                features = self.columns.every.features.take(groups.pairs.column)
                shares = uniform(feature_seeds(batch.seeds.take(groups.pairs.node), features))
                division = random_division(batch.scorer, groups, shares)
            else:
                division = best_division(batch.scorer, groups, groups.by_pair.sizes - saw_missing)
            competing = division.gain if guard is None else guard.competing_gains(division)
            return competing, Divisions.of(groups, division.gain, saw_missing, division.goes_left)

        return divide

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        xp, n_nodes = batch.backend.xp, batch.segments.count
        blank = Cuts.blank(xp, n_nodes)
        if (winners := self._winners(pick)) is None:
            return blank
        divisions, has_won, node = winners
        pair = pair_of_each_node(xp, has_won, node, n_nodes)
        return blank._replace(
            gain=divisions.gain.take(pair),
            missing_left=divisions.goes_left.take(divisions.n_groups.cumsum().take(pair) - 1),
            saw_missing=divisions.saw_missing.take(pair),
            categories=divisions.listing(batch.backend, has_won, node),
        )
