"""Gains that follow from the sums of each side's channels, as all do but those of absolute error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.gains import NO_GAIN, At, ClassTerms, Gain, GainInputs, Missing, Sides
from gputree.backends.segments import Segments
from gputree.engine.groups import Groups
from gputree.engine.scorers.base import Scorer
from gputree.engine.scorers.entries import EntryCuts, EntryPairs, EntrySums
from gputree.typing import Floats, Int8s, Integers, Mask


@dataclass
class SumScorer(Scorer):
    formula: Gain

    def take(self, segments: Segments, nodes: Integers, slots: Integers) -> Self:
        taken = super().take(segments, nodes, slots)
        taken.formula = self.formula.take(nodes)
        return taken

    @property
    def deviations(self) -> Channels:
        return self.channels

    @property
    def means_give_best_order(self) -> bool:
        channels = self.channels
        if channels.labels is None:
            return len(channels.amounts) == 1
        return len(channels.labels) == 1 and channels.n_classes <= 2

    def of_sums(self, at: At, left: Integers, whole: Integers, directions: Int8s | None = None) -> Floats:
        """The gains of candidates from stacked channels: of the left rows, and of all that they divide."""
        xp = self.backend.xp
        gains, allowed = GainInputs(self.channels, self.formula, self.limits).score(
            xp, at, left, whole, directions
        )
        return xp.where(allowed, gains, NO_GAIN)

    def scan(self, cells: Integers, missing: Missing, directions: Int8s | None, per_cut: bool) -> Floats:
        inputs = GainInputs(self.channels, self.formula, self.limits, directions)
        return self.backend.scan(cells, self.segments, inputs, missing, per_cut)

    def masks(self, goes_left: Mask, ignored: Mask | None, directions: Int8s | None) -> Floats:
        channels, segments = self.channels, self.segments
        whole = channels.totals[:, None] if ignored is None else channels.where(segments, ~ignored)
        return self.of_sums(lambda per_node: per_node, channels.where(segments, goes_left), whole, directions)

    def entry_cuts(
        self, pairs: EntryPairs, cuts: EntryCuts, missing: Missing, directions: Int8s | None
    ) -> Floats:
        inputs = GainInputs(self.channels, self.formula, self.limits)
        return EntrySums(self.backend, inputs, pairs, cuts, missing).gains(self._node_terms, directions)

    @cached_property
    def _node_terms(self) -> list[tuple[ClassTerms, ClassTerms]]:
        """Each output's class terms of each node, with all its rows on the right and with all on the left."""
        inputs, xp = GainInputs(self.channels, self.formula), self.backend.xp
        return [
            inputs.summed_terms(xp, lambda per_node: per_node, output, Sides(xp.zeros_like(classes), classes))
            for output, classes in enumerate(self.channels.of_nodes.classes)
        ]

    def of_groups(self, groups: Groups, left: Integers, directions: Int8s | None = None) -> Floats:
        """(groups,): the gain of one candidate for each group, from its ``left`` sums (channels, groups)."""
        if groups.has_all_rows:
            whole = groups.at(self.channels.totals)
        else:
            whole = groups.shaped(groups.by_pair.spread(groups.by_pair.sum(groups.totals)))
        directions = None if directions is None else groups.shaped(directions)
        return self.of_sums(groups.at, groups.shaped(left), whole, directions).reshape(-1)

    def prefixes(self, groups: Groups, order: Integers) -> Floats:
        return self.of_groups(groups, groups.by_pair.running(groups.totals.take(order, axis=1)))

    def each_alone(self, groups: Groups) -> Floats:
        return self.of_groups(groups, groups.totals)

    def subsets(self, groups: Groups, pairs: Integers, members: Integers, exists: Mask) -> Floats:
        totals, n_bits = groups.totals.take(members, axis=1) * exists, len(members) - 1
        left = self.backend.xp.empty((len(totals), 2**n_bits, len(pairs)), dtype=np.int64)
        left[:, 0] = totals.sum(axis=1)
        for bit in range(n_bits):  # each bit doubles the divisions, by moving one more member right
            left[:, 2**bit : 2 ** (bit + 1)] = left[:, : 2**bit] - totals[:, bit + 1, None]
        nodes = groups.pairs.node.take(pairs)[None]
        return self.of_sums(lambda per_node: per_node.take(nodes, axis=-1), left, left[:, :1])
