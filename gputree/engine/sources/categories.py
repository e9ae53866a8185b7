"""Divisions of a categorical column's categories into two subsets, one column at a time."""

from typing import NamedTuple

import numpy as np

from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import CategoricalColumns, Picks
from gputree.engine.groups import Groups
from gputree.engine.sources import guard
from gputree.engine.sources.base import Cuts, Listing, Source
from gputree.engine.sources.divisions import Division, best_division, random_division
from gputree.engine.sources.random import feature_seeds
from gputree.portable_math import uniform
from gputree.typing import Floats, Integers, Mask


class _Found(NamedTuple):
    """One column's divisions of the nodes of a batch."""

    pick: Picks
    batch: Batch
    division: Division


class CategorySource(Source):
    """A division is dear to find again, so each is kept until the level's winners are known.

    ``gains`` gives what a division competes with, which the guard may have lowered; ``cuts`` its true gain.
    """

    columns: CategoricalColumns

    @property
    def is_guarded(self) -> Mask:
        """(columns,), on the host."""
        return (self.columns.n_categories > guard.MAX_UNGUARDED) & self.settings.regularize_categories

    def advance(self, frontier: Frontier) -> None:
        super().advance(frontier)
        self._found: list[_Found] = []

    def parts(self, batch: Batch, drawn: Integers | None) -> list[Picks]:
        return self.columns.spans if drawn is None else [self.columns.pick(drawn)]

    def pick_one(self, column: int) -> Picks:
        return self.columns.spans[0].part(slice(column, column + 1))

    def groups(self, batch: Batch, cells: Integers) -> Groups:
        channels, count_missing = batch.scorer.channels, not batch.ignores_missing
        return Groups.of_column(batch.backend, batch.segments, channels, cells, count_missing)

    def gains(self, batch: Batch, picks: Picks) -> Floats:
        xp, is_guarded = batch.backend.xp, self.is_guarded
        nodes, is_picked = xp.arange(batch.segments.count), None
        gains = xp.full((len(is_guarded), len(nodes)), NO_GAIN)
        if picks.span is None:
            is_picked = xp.zeros((len(gains) + 1, len(nodes)), dtype=bool)  # the last line is for other sets
            own = picks.columns if picks.is_own is None else xp.where(picks.is_own, picks.columns, len(gains))
            is_picked[own, nodes] = True
        variances = guard.row_variances(batch.scorer) if is_guarded.any() else None

        def divide(column: int) -> _Found | None:
            own, numbers = (batch, nodes) if is_picked is None else batch.subset(is_picked[column])
            if own is None:
                return None
            pick, own_variances = self.pick_one(column), variances if is_guarded[column] else None
            cells = self.sorted.cells(own, pick)[0]
            if own_variances is not None:
                hopeful, kept = own.subset(guard.has_rows_to_spare(own.segments, cells))
                if hopeful is None:
                    return None
                if hopeful is not own:
                    own, numbers, cells = hopeful, numbers.take(kept), self.sorted.cells(hopeful, pick)[0]
            groups = self.groups(own, cells)
            if self.settings.random_cuts:
                division = random_division(own.scorer, groups, uniform(feature_seeds(own, pick)[0]))
            else:
                division = best_division(own.scorer, groups)
            gain = division.gain
            if own_variances is not None:
                gain = guard.guarded_gains(own.scorer, groups, gain, own_variances.take(numbers))
            gains[column][numbers] = gain
            return _Found(pick, own, division)

        self._found += filter(None, batch.backend.map(divide, range(len(gains))))
        return gains if is_picked is None else gains[picks.columns, nodes]

    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        xp, n_nodes, listings = batch.backend.xp, batch.segments.count, []
        gain, (missing_left, saw_missing) = xp.full(n_nodes, NO_GAIN), xp.zeros((2, n_nodes), dtype=bool)
        for own_pick, own, division in self._found:
            groups, nodes, last = division.groups, own.nodes, division.groups.by_node.ends - 1
            won = pick.features[0].take(nodes) == own_pick.features[0]
            listings += self.listing(own, own_pick, groups, division.goes_left, groups.by_node.spread(won))
            for array, values in (
                (gain, division.gain),
                (missing_left, division.goes_left.take(last)),
                (saw_missing, groups.is_missing.take(last)),
            ):
                array[nodes] = xp.where(won, values, array.take(nodes))
        self._found = []
        return Cuts(
            gain, xp.full(n_nodes, np.nan), xp.zeros((2, n_nodes)), missing_left, saw_missing, listings
        )

    def listing(
        self, batch: Batch, pick: Picks, groups: Groups, goes_left: Mask, chosen: Mask
    ) -> list[Listing]:
        """The categories and sides of the chosen groups: one listing, or none if there are no such groups."""
        listed = batch.backend.xp.flatnonzero(chosen & ~groups.is_missing)
        if not len(listed):
            return []
        first_rows = batch.rows.take(groups.slots.take(groups.runs.starts.take(listed)))
        codes = batch.backend.values(self.table.X, first_rows, pick.features[0]).astype(np.int64)
        return [Listing(batch.nodes.take(groups.node.take(listed)), codes, goes_left.take(listed))]
