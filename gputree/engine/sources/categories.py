"""Divisions of the categories of all categorical columns into two subsets."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import CategoricalColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Listing, SortedColumns
from gputree.engine.sources.divisions import Division, best_division, random_division
from gputree.engine.sources.grouped import GroupedSource, pair_of_each_node
from gputree.engine.sources.guard import MAX_UNGUARDED, Guard, Verdict, lean_of_doubts
from gputree.engine.sources.random import feature_seeds
from gputree.engine.table import Table
from gputree.portable_math import uniform
from gputree.typing import Floats, Int32s, Integers, Mask

_FEW_GROUPS, _MOSTLY_WANTED = 2**11, 0.7
"""With fewer groups, or a greater share of them to search, packing those costs more than it saves."""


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
    trust: Floats
    """As in ``Division``. This and ``lean`` are empty if there is no guard."""
    lean: Integers
    """As ``lean_of_doubts`` gives it."""

    @classmethod
    def of(cls, groups: Groups, gain: Floats, saw_missing: Mask, goes_left: Mask) -> Divisions:
        sizes = groups.by_pair.sizes
        return cls(gain, sizes, saw_missing, groups.codes.astype(np.int32), goes_left, gain[:0], sizes[:0])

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

    def __init__(self, table: Table, sorted_columns: SortedColumns, settings: Settings) -> None:
        super().__init__(table, sorted_columns, settings)
        self.guard: Guard | None = None
        if settings.regularize_categories and self.columns.most_categories > MAX_UNGUARDED:
            self.guard = Guard(table.backend, self.columns, settings.fits_every_row)
        self.has_last_resorts = self.guard is not None

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        self._trust: Floats | None = None
        if self.guard is not None:
            self.guard.advance(frontier.scorer)

    def _divide(self, batch: Batch, groups: Groups, doubts: Floats | None, saw_missing: Mask) -> Division:
        if not self.settings.random_cuts:
            return best_division(batch.scorer, groups, doubts, groups.by_pair.sizes - saw_missing)
        features = self.columns.every.features.take(groups.pairs.column)
        shares = uniform(feature_seeds(batch.seeds.take(groups.pairs.node), features))
        return random_division(batch.scorer, groups, doubts, shares)

    def _divide_judged(self, batch: Batch, groups: Groups, verdict: Verdict, saw_missing: Mask) -> Division:
        """In small nodes most pairs of a wide column may not split, and the CPU saves their search."""
        by_pair = groups.by_pair
        is_large = batch.backend.tuning.waits_are_free and by_pair.length > _FEW_GROUPS
        if not is_large or by_pair.sizes @ verdict.may_split > _MOSTLY_WANTED * by_pair.length:
            return self._divide(batch, groups, verdict.doubts, saw_missing)
        division = Division(batch.scorer, groups, verdict.doubts)
        wanted, pairs, own = groups.where(verdict.may_split)
        if wanted is not None:
            part = self._divide(batch, wanted, verdict.doubts.take(own), saw_missing.take(pairs))
            division.take_over(part, pairs, own)
        return division

    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, Divisions]]:
        def divide(groups: Groups) -> tuple[Floats, Divisions]:
            saw_missing = groups.end_with_missing(self.columns.codes)
            if self.guard is None:
                division = self._divide(batch, groups, None, saw_missing)
                return division.gain, Divisions.of(groups, division.gain, saw_missing, division.goes_left)
            verdict = self.guard.judge(batch, groups)
            division = self._divide_judged(batch, groups, verdict, saw_missing)
            assert division.trust is not None
            divisions = Divisions.of(groups, division.gain, saw_missing, division.goes_left)._replace(
                trust=division.trust * ~verdict.is_baseless,
                lean=lean_of_doubts(groups.by_pair, verdict.doubts, division.goes_left),
            )
            return self.guard.competing_gains(groups, verdict, division.gain * division.trust), divisions

        return divide

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        xp, n_nodes = batch.backend.xp, batch.segments.count
        blank = Cuts.blank(xp, n_nodes)
        if (winners := self._winners(pick)) is None:
            return blank
        divisions, has_won, node = winners
        pair = pair_of_each_node(xp, has_won, node, n_nodes)
        missing_left = divisions.goes_left.take(divisions.n_groups.cumsum().take(pair) - 1)
        has_default = divisions.saw_missing.take(pair)
        if self.guard is not None:
            trust = divisions.trust.take(pair)
            self._trust = trust if pick.is_own is None else xp.where(pick.is_own[0], trust, 1.0)
        if self.guard is not None and self.settings.missing == "learn":
            lean = divisions.lean.take(pair)
            missing_left = xp.where(has_default, missing_left, lean > 0)
            has_default = has_default | (lean != 0)
        return blank._replace(
            gain=divisions.gain.take(pair),
            missing_left=missing_left,
            saw_missing=has_default,
            categories=divisions.listing(batch.backend, has_won, node),
        )

    def competing(self, gains: Floats) -> Floats:
        return gains if self._trust is None else gains * self._trust
