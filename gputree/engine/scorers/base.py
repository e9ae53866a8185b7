"""The forms of candidates that every objective can score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

from gputree.backends.base import Backend
from gputree.backends.channels import Channels
from gputree.backends.gains import Limits, Missing
from gputree.backends.segments import Segments
from gputree.engine.groups import Groups
from gputree.engine.scorers.entries import EntryCuts, EntryPairs
from gputree.typing import Floats, Int8s, Integers, Mask


@dataclass
class Scorer(ABC):
    """Scores candidates in some nodes of a level. A candidate that is not allowed gets NO_GAIN.

    ``directions`` are the monotonic constraints, in the shape (columns or masks, nodes).
    """

    backend: Backend
    segments: Segments
    channels: Channels
    loss: Floats
    """Each node's loss in the units of its gains, which sets how close two gains must be to tie."""
    limits: Limits = field(default=Limits(), kw_only=True)
    weights_are_hessians: bool = field(default=False, kw_only=True)
    """True if no sample weights are mixed in, so that a row's variance is in proportion to its weight."""

    def take(self, segments: Segments, nodes: Integers, slots: Integers) -> Self:
        """The scorer of some whole nodes, which then have these ``segments``."""
        channels, limits = self.channels.take(nodes, slots), self.limits.take(nodes)
        return replace(self, segments=segments, channels=channels, loss=self.loss.take(nodes), limits=limits)

    @property
    @abstractmethod
    def deviations(self) -> Channels:
        """Channels whose means tell how a set of rows differs from the rest of its node."""

    @property
    @abstractmethod
    def means_give_best_order(self) -> bool:
        """Whether the best division of groups is sure to be a cut of them in the order of their means."""

    @abstractmethod
    def scan(self, cells: Integers, missing: Missing, directions: Int8s | None, per_cut: bool) -> Floats:
        """The cuts of sorted columns, as ``Backend.scan`` scores them."""

    @abstractmethod
    def masks(self, goes_left: Mask, ignored: Mask | None, directions: Int8s | None) -> Floats:
        """(masks, nodes): the gain of each line of ``goes_left`` (masks, slots), less the ignored rows."""

    @abstractmethod
    def entry_cuts(
        self, pairs: EntryPairs, cuts: EntryCuts, missing: Missing, directions: Int8s | None
    ) -> Floats:
        """(cuts,): the gains of cuts of sparse columns. There is one of the ``directions`` for each cut."""

    @abstractmethod
    def prefixes(self, groups: Groups, order: Integers) -> Floats:
        """(groups,): the gain of a cut after each group, once each pair's groups are in this order."""

    @abstractmethod
    def each_alone(self, groups: Groups) -> Floats:
        """(groups,): the gain of sending one group left."""

    @abstractmethod
    def subsets(self, groups: Groups, pairs: Integers, members: Integers, exists: Mask) -> Floats:
        """(2**(width - 1), pairs): the gains of all divisions of each pair's ``members`` (width, pairs).

        Member 0 goes left, and bit ``i`` of a division's number sends member ``i + 1`` right. ``exists`` is
        False for the members that pad a pair of fewer groups.
        """
