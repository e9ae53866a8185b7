"""Divisions of the categories of all categorical columns into two subsets."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.engine.batch import Batch, Frontier
from gputree.engine.codes import Codes
from gputree.engine.columns import CategoricalColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.settings import Settings
from gputree.engine.sources.base import Cuts, Listing, SortedColumns
from gputree.engine.sources.divisions import Division, best_division, random_division
from gputree.engine.sources.grouped import Found, GroupedSource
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
        (length,) = backend.counts(sizes := (self.n_groups - self.saw_missing) * chosen)
        return (
            [self.listed(backend, sizes, self.n_groups.cumsum() - self.n_groups, node, length)]
            if length
            else []
        )

    def listed(
        self, backend: Backend, sizes: Integers, firsts: Integers, node: Integers, length: int
    ) -> Listing:
        """Runs of so many groups from the ``firsts`` on, each for one node. If they are shorter than
        ``length``, the rest goes to the node that follows theirs in ``node``.
        """
        xp, ends = backend.xp, sizes.cumsum()
        places = xp.arange(length)
        run = xp.searchsorted(ends, places, side="right")
        groups = xp.minimum(
            places + (firsts + sizes - ends).take(xp.minimum(run, ends.size - 1)), self.codes.size - 1
        )
        return Listing(node.take(run), self.codes.take(groups), self.goes_left.take(groups))


@fused
def _examined(
    batch: Batch, groups: Groups, codes: Codes, guard: Guard | None
) -> tuple[Mask, Integers, Verdict | None]:
    """Whether each pair has missing rows, its number of categories, and the guard's verdict."""
    saw_missing = groups.end_with_missing(codes)
    return (
        saw_missing,
        groups.by_pair.sizes - saw_missing,
        None if guard is None else guard.judge(batch, groups),
    )


@fused
def _concluded(
    backend: Backend, division: Division, saw_missing: Mask, guard: Guard | None, verdict: Verdict | None
) -> tuple[Floats, Divisions]:
    """The gain that each pair competes with, and what must be kept of its division."""
    groups, trust = division.groups, division.trust
    divisions = Divisions.of(groups, division.gain, saw_missing, division.goes_left)
    if guard is None or verdict is None or trust is None:
        return division.gain, divisions
    lean = lean_of_doubts(groups.by_pair, verdict.doubts, division.goes_left)
    divisions = divisions._replace(trust=trust * ~verdict.is_baseless, lean=lean)
    return guard.competing_gains(groups, verdict, division.gain * trust), divisions


@fused
def _winning_cuts(
    backend: Backend,
    pick: Picks,
    found: Found,
    divisions: Divisions,
    is_guarded: bool,
    leans: bool,
    room: int,
) -> tuple[Cuts, Floats | None]:
    """Each node's cut, and its trust if there is a guard. The listing needs no more ``room`` than this."""
    xp, (has_won, pair) = backend.xp, found.winners(backend.xp, pick)
    n_groups, stops = divisions.n_groups.take(pair), divisions.n_groups.cumsum().take(pair)
    missing_left, has_default = divisions.goes_left.take(stops - 1), divisions.saw_missing.take(pair)
    nodes = xp.arange(pair.size + 1)
    sizes = (n_groups - has_default) * (has_won.take(pair) & (found.node.take(pair) == nodes[:-1]))
    # Where waiting is dear the listing is padded, and cut to length once the children have been counted.
    length = backend.counts(sizes)[0] if backend.tuning.waits_are_free else room
    listings, trust = (
        [divisions.listed(backend, sizes, stops - n_groups, nodes, length)] if length else [],
        None,
    )
    if is_guarded:
        trust = divisions.trust.take(pair)
        trust = trust if pick.is_own is None else xp.where(pick.is_own[0], trust, 1.0)
    if is_guarded and leans:
        lean = divisions.lean.take(pair)
        missing_left, has_default = xp.where(has_default, missing_left, lean > 0), has_default | (lean != 0)
    threshold, neighbours = xp.full(pair.size, np.nan), xp.zeros((2, pair.size))
    return Cuts(divisions.gain.take(pair), threshold, neighbours, missing_left, has_default, listings), trust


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

    def _divide(
        self, batch: Batch, groups: Groups, doubts: Floats | None, n_categories: Integers
    ) -> Division:
        if not self.settings.random_cuts:
            return best_division(batch.scorer, groups, doubts, n_categories)
        features = self.columns.every.features.take(groups.pairs.column)
        shares = uniform(feature_seeds(batch.seeds.take(groups.pairs.node), features))
        return random_division(batch.scorer, groups, doubts, shares)

    def _divide_judged(
        self, batch: Batch, groups: Groups, verdict: Verdict, n_categories: Integers
    ) -> Division:
        """In small nodes most pairs of a wide column may not split, and the CPU saves their search."""
        by_pair = groups.by_pair
        is_large = batch.backend.tuning.waits_are_free and by_pair.length > _FEW_GROUPS
        if not is_large or by_pair.sizes @ verdict.may_split > _MOSTLY_WANTED * by_pair.length:
            return self._divide(batch, groups, verdict.doubts, n_categories)
        division = Division(batch.scorer, groups, verdict.doubts)
        division.try_none()
        wanted, pairs, own = groups.where(verdict.may_split)
        if wanted is not None:
            part = self._divide(batch, wanted, verdict.doubts.take(own), n_categories.take(pairs))
            division.take_over(part, pairs, own)
        return division

    def _scorer_of_groups(self, batch: Batch) -> Callable[[Groups], tuple[Floats, Divisions]]:
        def divide(groups: Groups) -> tuple[Floats, Divisions]:
            saw_missing, n_categories, verdict = _examined(batch, groups, self.columns.codes, self.guard)
            if verdict is None:
                division = self._divide(batch, groups, None, n_categories)
            else:
                division = self._divide_judged(batch, groups, verdict, n_categories)
            return _concluded(batch.backend, division, saw_missing, self.guard, verdict)

        return divide

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        backend, segments = batch.backend, batch.segments
        if (scored := self._take_found()) is None:
            return Cuts.blank(backend.xp, segments.count)
        room = min(segments.count * self.columns.most_categories, segments.length, len(scored[1].codes))
        is_guarded, leans = self.guard is not None, self.settings.missing == "learn"
        cuts, self._trust = _winning_cuts(backend, pick, *scored, is_guarded, leans, room)
        return cuts

    def competing(self, gains: Floats) -> Floats:
        return gains if self._trust is None else gains * self._trust
