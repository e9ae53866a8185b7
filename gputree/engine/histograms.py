"""The histograms of a set of coded columns, level by level."""

from typing import NamedTuple

import numpy as np

from gputree.backends.fused import fused
from gputree.engine.batch import Batch, Frontier
from gputree.engine.codes import Codes
from gputree.engine.level import Level
from gputree.engine.scorers.sums import SumScorer
from gputree.typing import Integers, Mask

_SMALL_HISTOGRAMS = 2**22
"""A level's histograms are kept if they hold no more entries than this, or than the level has cells."""
_ENTRIES_A_CELL = 8
"""Sorting and scanning a cell costs about as much as this many entries of a histogram."""
_CELLS_A_SORTED_CELL = 4
"""Sorting and scanning a cell costs about as much as adding this many to histograms."""


class KeptHistograms(NamedTuple):
    sums: Integers
    """(channels, places, bins). Only those of open nodes are sure to be filled."""
    places: Integers
    """(nodes,)."""

    def of(self, nodes: Integers) -> Integers:
        """(channels, nodes, bins)."""
        return self.sums.take(self.places.take(nodes), axis=1)


@fused
def _plan(
    level: Level, is_open: Mask, has_new_units: Mask | None, above: KeptHistograms | None
) -> tuple[Integers, Integers, Integers | None, Mask | None]:
    """Each node's place; the same, but -1 where its rows need not be summed; the parents' histograms; and the
    parents from which a child's can be derived, or None if it can be from all.
    """
    xp, segments = level.backend.xp, level.segments
    places, half = xp.arange(segments.count), segments.count // 2
    if above is None or level.parents is None:
        return places, xp.where(is_open, places, -1), None, None
    # Smaller children take the first half of the places, and their siblings the second.
    swapped = segments.sizes[half:] < segments.sizes[:half]
    places += xp.concatenate([swapped * half, swapped * -half])
    wanted = derived = is_open[:half] | is_open[half:]
    if has_new_units is not None:
        derived = wanted & ~(has_new_units[:half] | has_new_units[half:])
    is_derived = (places >= half) & xp.concatenate([derived, derived])
    summed_places = xp.where(xp.concatenate([wanted, wanted]) & ~is_derived, places, -1)
    return places, summed_places, above.of(level.parents), None if has_new_units is None else derived


class Histograms:
    """While nodes are large, a level's histograms are kept, so that a child's is its parent's less its
    sibling's. Smaller nodes are summed up a few at a time when they are asked for. Once nodes have far fewer
    rows than the columns have bins, histograms no longer pay, and the source sorts the rows instead.

    ``share_drawn`` is the share of the columns that a node looks at.
    """

    def __init__(self, codes: Codes, share_drawn: float) -> None:
        self.codes, self.share_drawn = codes, share_drawn
        self.pay = False
        """Whether the present level is searched through histograms."""
        self.kept: KeptHistograms | None = None
        """None if the present level's are summed up as they are asked for."""

    def _size(self, frontier: Frontier) -> tuple[int, int]:
        """The level's entries and cells."""
        n_cells = frontier.level.segments.length * self.codes.n_columns
        return frontier.scorer.channels.totals.size * self.codes.n_bins, n_cells

    def _pay(self, frontier: Frontier, share_summed: float) -> bool:
        if frontier.level.segments.copies is not None:  # no other pass counts them
            return True
        n_entries, n_cells = self._size(frontier)
        cost = n_entries / _ENTRIES_A_CELL + n_cells * share_summed / _CELLS_A_SORTED_CELL
        return isinstance(frontier.scorer, SumScorer) and cost <= n_cells * self.share_drawn + 2**13

    def are_worth_keeping(self, frontier: Frontier) -> bool:
        """Subtraction needs a node's units to be its parent's, and saves about two thirds of the sums."""
        n_entries, n_cells = self._size(frontier)
        subtracts = frontier.has_new_units is None or frontier.level.nodes.units is not None
        is_affordable = n_entries <= min(2 * n_cells + 2**17, max(n_cells, _SMALL_HISTOGRAMS))
        return subtracts and is_affordable and self._pay(frontier, 1 / 3)

    def advance(self, frontier: Frontier) -> None:
        if self.are_worth_keeping(frontier):
            self.pay = True
            self._keep(frontier)
        else:
            self.pay, self.kept = self._pay(frontier, 1), None

    def _keep(self, frontier: Frontier) -> None:
        """Sum up the rows of the smaller of two siblings, and get the other by subtraction."""
        level, channels = frontier.level, frontier.scorer.channels
        backend, xp, segments, half = (
            level.backend,
            level.backend.xp,
            level.segments,
            level.segments.count // 2,
        )
        backend.require_entries(2 * self._size(frontier)[0], "A level's histograms")
        places, summed_places, parents, derived = _plan(
            level, frontier.is_open, frontier.has_new_units, self.kept
        )
        self.kept = None  # frees the level above before this one's are made
        sums = xp.zeros((*channels.totals.shape, self.codes.n_bins), dtype=np.int64)
        every_node = slice(0, segments.count)
        backend.histogram(self.codes.indexed, level.rows, segments, channels, every_node, summed_places, sums)
        if parents is not None and derived is None:
            xp.subtract(parents, sums[:, :half], out=sums[:, half:])
        elif parents is not None and derived is not None:
            parents -= sums[:, :half]
            parents *= derived[:, None]
            sums[:, half:] += parents
        self.kept = KeptHistograms(sums, places)

    def summed(self, batch: Batch, part: slice) -> Integers:
        """The histograms (channels, nodes, bins) of a run of a batch's nodes, from their rows."""
        xp, channels, n_nodes = batch.backend.xp, batch.scorer.channels, part.stop - part.start
        shape = len(channels.totals), n_nodes, self.codes.n_bins
        batch.backend.require_entries(
            8 * int(np.prod(shape)), f"Scoring {shape[2]} bins by {shape[0]} sums or classes"
        )
        sums = xp.zeros(shape, dtype=np.int64)
        batch.backend.histogram(
            self.codes.indexed, batch.rows, batch.segments, channels, part, xp.arange(n_nodes), sums
        )
        return sums
