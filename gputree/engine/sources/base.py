"""What a source of candidates does, and what it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gputree.backends.base import Backend, PickedCells, even_slices
from gputree.backends.fused import fused
from gputree.backends.gains import NO_GAIN
from gputree.engine.batch import Batch, Frontier
from gputree.engine.columns import ColumnSet, Picks
from gputree.engine.level import Level
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.model.rules import Rules
from gputree.typing import Array, ArrayModule, Floats, Integers, Mask

_SMALL_SEARCH, _MAX_PARTS = 2**22, 8
"""A search that would hold more entries than a small one is made in parts, but in no more than these."""
_MOSTLY_ALIKE = 0.7
"""Above this share of the features, packing a source's own picks costs more than searching them all."""


def last_resort(merit: Floats) -> Floats:
    """The gain of a candidate that may split a node only if nothing else can. It is under NO_GAIN.

    The greatest positive ``merit`` wins among such candidates.
    """
    return -2.0 - merit


def merit_of_last_resorts(gains: Floats) -> Floats:
    """Negative for all other gains."""
    return -2.0 - gains


class Listing(NamedTuple):
    """The sides of some categories, with one entry for each (node, category).

    It may be padded with entries for the node after the level's last, which no row reaches.
    """

    node: Integers
    code: Integers
    goes_left: Mask


class Cuts(NamedTuple):
    """Each node's best split on one feature. Arrays have shape (nodes,)."""

    gain: Floats
    threshold: Floats
    """NaN for a split on categories."""
    neighbours: Floats
    """(2, nodes): the values that the threshold was put between."""
    missing_left: Mask
    saw_missing: Mask
    """Whether ``missing_left`` means anything: some row lacks the feature, or the guard chose the side."""
    categories: Sequence[Listing] = ()

    @classmethod
    def blank(cls, xp: ArrayModule, n_nodes: int) -> Cuts:
        missing_left, saw_missing = xp.zeros((2, n_nodes), dtype=bool)
        gain, threshold = xp.full(n_nodes, NO_GAIN), xp.full(n_nodes, np.nan)
        return cls(gain, threshold, xp.zeros((2, n_nodes)), missing_left, saw_missing)

    def put(self, nodes: Integers, arrays: Iterable[Array]) -> None:
        """Overwrite the cuts of some nodes with the arrays of others."""
        for own, array in zip(self[:-1], arrays, strict=True):
            own[..., nodes] = array

    @staticmethod
    def merged(backend: Backend, cuts: Sequence[Cuts], picks: Sequence[Picks]) -> Cuts:
        """Of the cuts of several sources, each node takes that of the source whose pick is its own."""
        if len(cuts) == 1:
            return cuts[0]
        arrays = _of_owners(backend, [own[:-1] for own in cuts], [pick.is_own for pick in picks[1:]])
        return Cuts(*arrays)._replace(categories=[listing for own in cuts for listing in own.categories])


@fused
def _of_owners(backend: Backend, arrays: list[Sequence[Array]], is_own: list[Any]) -> Any:
    merged = arrays[0]
    for others, mask in zip(arrays[1:], is_own, strict=True):
        merged = [backend.xp.where(mask[0], new, old) for new, old in zip(others, merged, strict=True)]
    return merged


class SortedColumns(ABC):
    """Gives the columns of one set sorted within each node."""

    columns: ColumnSet

    @abstractmethod
    def advance(self, level: Level) -> None: ...

    @abstractmethod
    def cells(self, batch: Batch, picks: Picks) -> Integers:
        """(picks, slots), with the batch's own numbers for slots."""

    def cells_to_scan(self, batch: Batch, picks: Picks) -> Integers | PickedCells:
        """``cells`` for ``Backend.scan`` alone, which may be able to do without a copy."""
        return self.cells(batch, picks)


class Source(ABC):
    """At each level, ``advance`` is called once, then ``gains`` any number of times, and then ``cuts``."""

    locates_all = False
    """Whether a search holds the gain of every cut, and not only the best of each column and node."""

    has_last_resorts = False
    """Whether a gain may be that of a ``last_resort``."""

    def __init__(self, table: Table, sorted_columns: SortedColumns, settings: Settings) -> None:
        self.table, self.settings = table, settings
        self.sorted, self.columns = sorted_columns, sorted_columns.columns

    def advance(self, frontier: Frontier) -> None:
        """Move on to the level that is to be searched next."""
        self.sorted.advance(frontier.level)

    @abstractmethod
    def gains(self, batch: Batch, picks: Picks) -> Floats:
        """The best gain of each (pick, node), or NO_GAIN."""

    @abstractmethod
    def cuts(self, batch: Batch, pick: Picks) -> Cuts:
        """The split behind that gain, for one pick in each node of the whole level."""

    def gains_of_own(self, batch: Batch, picks: Picks) -> Floats:
        """``gains``, for picks that may belong to other sources. Those get NO_GAIN."""
        xp, columns = batch.backend.xp, self.columns
        # Without packing, every pick is searched as one of the last span: with gaps, if any column has them.
        mostly_alike = len(columns.spans[-1].columns) > _MOSTLY_ALIKE * self.table.n_features
        if picks.span is not None or mostly_alike or not batch.backend.tuning.waits_are_free:
            gains = self.gains(batch, picks)
            return gains if picks.is_own is None else xp.where(picks.is_own, gains, NO_GAIN)
        # Search batches in which a node stands once for each pick of ours that it made. Columns with gaps
        # take more work, so they get a batch of their own.
        gains = xp.full(picks.columns.shape, NO_GAIN)
        for alike in columns.spans:
            assert alike.span is not None
            is_own = (alike.span.start <= picks.columns) & (picks.columns < alike.span.stop)
            own = xp.flatnonzero(is_own if picks.is_own is None else is_own & picks.is_own)
            if len(own):
                nodes = own % batch.segments.count
                repeated = batch.take(nodes, int(batch.segments.sizes.take(nodes).sum()))
                pick = Picks(picks.features.take(own)[None], picks.columns.take(own)[None], None, False)
                pick = pick._replace(may_be_missing=alike.may_be_missing)
                gains.reshape(-1)[own] = self.gains(repeated, pick)[0]
        return gains

    def competing(self, gains: Floats) -> Floats:
        """The gains of the level's splits, with those that ``cuts`` found here as they competed."""
        return gains

    def needs_closed_nodes(self, frontier: Frontier) -> bool:
        """Whether the source is better off if the frontier's closed nodes are not dropped."""
        return False

    def parts(self, batch: Batch, drawn: Integers | None) -> list[Picks]:
        """The features (turns, nodes) that were drawn, or else all columns, in parts of bounded memory."""
        holds_cells = drawn is not None or not self.columns.stays_sorted or self.locates_all
        entries_each = batch.segments.length if holds_cells else batch.segments.count
        parts: list[Picks] = []
        for picks in self.columns.spans if drawn is None else [self.columns.pick(drawn)]:
            count = len(picks.columns)
            n_parts = min(count * entries_each // _SMALL_SEARCH + 1, _MAX_PARTS)
            parts += [picks] if n_parts == 1 else map(picks.part, even_slices(count, -(-count // n_parts)))
        return parts


def midpoint(xp: ArrayModule, neighbours: Floats) -> Floats:
    """A threshold with ``low <= threshold < high``, or infinity where ``high`` is missing."""
    low, high = neighbours[0], neighbours[1]
    middle = low / 2 + high / 2
    middle = xp.where((low <= middle) & (middle < high), middle, low)
    return xp.where(xp.isnan(high), np.inf, middle + 0.0)  # the sign of a zero would depend on row order


@fused
def _keys_and_sides(
    backend: Backend, rules: Rules, rank: int, listings: Sequence[Listing]
) -> tuple[Integers, Mask]:
    """Those that the rules have, and then those of the listings."""
    xp, n_rules = backend.xp, rules.feature.shape[0]
    keys = [(own.node * n_rules + rank) << 32 | own.code for own in listings]
    sides = [own.goes_left for own in listings]
    return xp.concatenate([rules.category_keys, *keys]), xp.concatenate([rules.category_left, *sides])


def with_categories(backend: Backend, rules: Rules, rank: int, listings: Sequence[Listing]) -> Rules:
    """The rules, with these categories listed in those of one rank. A listing of splits must be in order."""
    if not listings:
        return rules
    keys, sides = _keys_and_sides(backend, rules, rank, listings)
    if rank or len(listings) > 1:
        order = keys.argsort(kind="stable")
        keys, sides = keys.take(order), sides.take(order)
    return replace(rules, category_keys=keys, category_left=sides)
