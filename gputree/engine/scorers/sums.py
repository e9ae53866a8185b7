"""Gains that follow from the sums of each side's channels, as all do but those of absolute error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.gains import NO_GAIN, At, Gain, GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.engine.groups import Groups
from gputree.engine.scorers.base import Scorer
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

    @property
    def _inputs(self) -> GainInputs:
        return GainInputs(self.channels, self.formula, self.limits)

    def of_sums(self, at: At, left: Integers, whole: Integers, directions: Int8s | None = None) -> Floats:
        """The gains of candidates from stacked channels: of the left rows, and of all that they divide."""
        xp = self.backend.xp
        gains, allowed = self._inputs.score(xp, at, left, whole, directions)
        return xp.where(allowed, gains, NO_GAIN)

    def scan(self, cells: Integers, missing: Missing, directions: Int8s | None, per_cut: bool) -> Floats:
        return self.backend.scan(cells, self.segments, self._inputs, missing, directions, per_cut=per_cut)

    def masks(self, goes_left: Mask, ignored: Mask | None, directions: Int8s | None) -> Floats:
        channels, segments = self.channels, self.segments
        whole = channels.totals[:, None] if ignored is None else channels.where(segments, ~ignored)
        return self.of_sums(lambda per_node: per_node, channels.where(segments, goes_left), whole, directions)

    def prefixes(self, groups: Groups, order: Integers) -> Floats:
        by_node, totals = groups.by_node, groups.totals.take(order, axis=1)
        left = totals.cumsum(axis=1)
        left -= by_node.spread((left - totals).take(by_node.starts, axis=1))
        return self.of_sums(by_node.spread, left, by_node.spread(by_node.sum(totals)))

    def each_alone(self, groups: Groups) -> Floats:
        by_node = groups.by_node
        return self.of_sums(by_node.spread, groups.totals, by_node.spread(by_node.sum(groups.totals)))

    def subsets(self, groups: Groups, nodes: Integers, members: Integers, exists: Mask) -> Floats:
        totals, n_bits = groups.totals.take(members, axis=1) * exists, len(members) - 1
        left = self.backend.xp.empty((len(totals), len(nodes), 2**n_bits), dtype=np.int64)
        left[..., 0] = totals.sum(axis=1)
        for bit in range(n_bits):  # each bit doubles the divisions, by moving one more member right
            left[..., 2**bit : 2 ** (bit + 1)] = left[..., : 2**bit] - totals[:, bit + 1, :, None]
        return self.of_sums(lambda per_node: per_node.take(nodes, axis=-1)[..., None], left, left[..., :1])
