"""The search for the best division of each node's groups into two subsets.

For one sum, or two classes, the best is a cut of the groups in the order of their means. Otherwise a few
groups are divided in every way, and many are tried alone and in some promising orders.
"""

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK
from gputree.backends.gains import NO_GAIN
from gputree.engine.groups import Groups
from gputree.engine.scorers.base import Scorer
from gputree.engine.ties import TIE, first_best, least_tied
from gputree.portable_math import scale_below
from gputree.typing import Floats, Integers, Mask

MAX_ENUMERATED = 12
"""Up to this many categories in a node, every division is tried."""
_SUBSET_WIDTHS = (4, 7, 9, 11, MAX_ENUMERATED + 1)
"""Nodes are enumerated together up to these numbers of groups; the missing rows may be one more group."""
_N_ORDERINGS = 3
"""Groups are ordered by this many of the outputs, and by this many of each one's commonest classes."""


class Division:
    """The best division so far of each node: its ``gain`` (nodes,), and ``goes_left`` (groups,)."""

    def __init__(self, scorer: Scorer, groups: Groups) -> None:
        self.scorer, self.groups, self.xp = scorer, groups, scorer.backend.xp
        self.gain: Floats = self.xp.full(groups.by_node.count, NO_GAIN)
        self.goes_left: Mask = self.xp.zeros(groups.by_node.length, dtype=bool)

    def _improve(self, gain: Floats, goes_left: Mask) -> None:
        """Take the new division where it is better. A tie keeps the earlier one."""
        xp = self.xp
        better = gain > self.gain + xp.where(self.gain < 0, 0.0, (self.gain + self.scorer.loss) * TIE)
        self.gain = xp.where(better, gain, self.gain)
        self.goes_left = xp.where(self.groups.by_node.spread(better), goes_left, self.goes_left)

    def try_order(self, sums: Integers, share: Floats | None = None) -> None:
        """Try each cut of the groups in the order of these sums' means, or only the cut at a ``share``.

        Means are compared to 30 bits, and equal ones keep the order of the codes.
        """
        xp, groups, by_node = self.xp, self.groups, self.groups.by_node
        means = xp.where(groups.counted, sums / self.scorer.channels.named(groups.totals).weight, 0.0)
        ranks = xp.rint(means * by_node.spread(scale_below(xp, by_node.max(abs(means)), 30)))
        ranks = xp.where(groups.counted, ranks.astype(np.int32), np.int32(MISSING_RANK))
        order = self.scorer.backend.sort_segments(by_node, ranks[None])[0] & SLOT_MASK
        gains = self.scorer.prefixes(groups, order)
        if share is None:
            last = first_best(by_node, gains, self.scorer.loss)
        else:
            last = by_node.starts + (share * xp.maximum(by_node.sum(groups.counted) - 1, 0)).astype(np.int64)
        goes_left = xp.empty(len(order), dtype=bool)
        goes_left[order] = xp.arange(len(order)) <= by_node.spread(last)
        self._improve(gains.take(last), goes_left)

    def try_each_alone(self) -> None:
        by_node, gains = self.groups.by_node, self.scorer.each_alone(self.groups)
        best = first_best(by_node, gains, self.scorer.loss)
        self._improve(gains.take(best), self.xp.arange(len(gains)) == by_node.spread(best))

    def try_subsets(self, chosen: Mask) -> None:
        """Try every division in the chosen nodes."""
        xp, groups, by_node, narrower = self.xp, self.groups, self.groups.by_node, 1
        gain, number = xp.full(by_node.count, NO_GAIN), xp.zeros(by_node.count, dtype=np.int64)
        for width in _SUBSET_WIDTHS:
            alike = xp.flatnonzero(chosen & (by_node.sizes > narrower) & (by_node.sizes <= width))
            for part in self.scorer.backend.chunks(len(alike), len(groups.totals) << (width - 1)):
                nodes, places = alike[part], xp.arange(width)[:, None]
                exists = places < by_node.sizes.take(nodes)
                gains = self.scorer.subsets(
                    groups, nodes, by_node.starts.take(nodes) + places * exists, exists
                )
                gain[nodes] = best = gains.max(axis=1)
                least = least_tied(xp, best, self.scorer.loss.take(nodes))
                number[nodes] = (gains >= least[:, None]).argmax(axis=1)
            narrower = width
        place = xp.minimum(xp.arange(by_node.length) - by_node.spread(by_node.starts), 63)
        self._improve(gain, (by_node.spread(2 * number) >> place) & 1 == 0)


def _ordering_sums(scorer: Scorer, groups: Groups) -> list[Integers]:
    """Sums over each group whose means make promising orders."""
    xp, channels, by_node = scorer.backend.xp, scorer.channels, groups.by_node
    if scorer.means_give_best_order:
        return [groups.totals[channels.outcomes][-1]]
    totals = channels.named(groups.totals)
    sums = [totals.sums[output] for output in range(min(len(totals.sums), _N_ORDERINGS))]
    if (deviations := scorer.deviations) is not channels:
        sums.append(deviations.named(groups.totals_of(deviations)).sums[0])
    for of_groups, of_nodes in zip(totals.classes[:_N_ORDERINGS], channels.of_nodes.classes, strict=False):
        remaining, nodes = of_nodes.copy(), xp.arange(by_node.count)
        for _ in range(min(_N_ORDERINGS, channels.n_classes)):
            commonest = remaining.argmax(axis=0)
            remaining[commonest, nodes] = -1
            sums.append(of_groups[by_node.spread(commonest), xp.arange(by_node.length)])
    return sums


def best_division(scorer: Scorer, groups: Groups) -> Division:
    division = Division(scorer, groups)
    if not scorer.means_give_best_order:
        has_few = groups.by_node.sum(~groups.is_missing) <= MAX_ENUMERATED
        division.try_subsets(has_few)
        if bool(has_few.all()):
            return division
        division.try_each_alone()
    for sums in _ordering_sums(scorer, groups):
        division.try_order(sums)
    return division


def random_division(scorer: Scorer, groups: Groups, share: Floats) -> Division:
    """One cut of the categories in the order of their means, at a random ``share`` of them in each node.

    Categories in a random order would seldom gain as much as a random cut of a number does.
    """
    division = Division(scorer, groups)
    division.try_order(_ordering_sums(scorer, groups)[0], share)
    return division
