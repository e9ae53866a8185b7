"""The search for the best division of each pair's groups into two subsets.

For one sum, or two classes, the best is a cut of the groups in the order of their means. Otherwise a few
groups are divided in every way, and many are tried alone and in some promising orders.
"""

from __future__ import annotations

import numpy as np

from gputree.backends.base import SLOT_MASK
from gputree.backends.gains import NO_GAIN
from gputree.engine.groups import Groups
from gputree.engine.scorers.base import Scorer
from gputree.engine.ties import TIE, first_best, least_tied
from gputree.portable_math import scale_below
from gputree.typing import Floats, Integers, Mask

MAX_ENUMERATED = 12
"""Up to this many categories in a node, every division is tried."""
_SUBSET_WIDTHS = (2, 3, 4, 6, 8, 10, MAX_ENUMERATED + 1)
"""Pairs are enumerated together up to these numbers of groups; the missing rows may be one more group."""
_N_ORDERINGS = 3
"""Groups are ordered by this many of the outputs, and by this many of each one's commonest classes."""


class Division:
    """The best division so far of each pair: its ``gain`` (pairs,), and ``goes_left`` (groups,)."""

    def __init__(self, scorer: Scorer, groups: Groups) -> None:
        self.scorer, self.groups, self.xp = scorer, groups, scorer.backend.xp
        self.loss = scorer.loss.take(groups.pairs.node)
        self.gain: Floats = self.xp.full(groups.by_pair.count, NO_GAIN)
        self.goes_left: Mask = self.xp.zeros(groups.by_pair.length, dtype=bool)
        self._is_blank = True

    def _improve(self, gain: Floats, goes_left: Mask) -> None:
        """Take the new division where it is better. A tie keeps the earlier one."""
        if not self._is_blank:
            xp = self.xp
            better = gain > self.gain + xp.where(self.gain < 0, 0.0, (self.gain + self.loss) * TIE)
            gain = xp.where(better, gain, self.gain)
            goes_left = xp.where(self.groups.by_pair.spread(better), goes_left, self.goes_left)
        self.gain, self.goes_left, self._is_blank = gain, goes_left, False

    def try_order(self, sums: Integers, share: Floats | None = None) -> None:
        """Try each cut of the groups in the order of these sums' means, or only the cut at a ``share``.

        Means are compared to 30 bits, and equal ones keep the order of the codes.
        """
        xp, groups, by_pair = self.xp, self.groups, self.groups.by_pair
        means = sums / self.scorer.channels.named(groups.totals).weight
        means *= by_pair.spread(scale_below(xp, by_pair.max(abs(means)), 30))
        order = (
            self.scorer.backend.sort_segments(by_pair, xp.rint(means).astype(np.int32)[None])[0] & SLOT_MASK
        )
        gains = self.scorer.prefixes(groups, order)
        if share is None:
            last = first_best(by_pair, gains, self.loss)
        else:
            last = by_pair.starts + (share * (by_pair.sizes - 1)).astype(np.int64)
        goes_left = xp.empty(len(order), dtype=bool)
        goes_left[order] = xp.arange(len(order)) <= by_pair.spread(last)
        self._improve(gains.take(last), goes_left)

    def try_each_alone(self) -> None:
        by_pair, gains = self.groups.by_pair, self.scorer.each_alone(self.groups)
        best = first_best(by_pair, gains, self.loss)
        self._improve(gains.take(best), self.xp.arange(len(gains)) == by_pair.spread(best))

    def try_subsets(self, chosen: Mask) -> None:
        """Try every division of the chosen pairs."""
        backend, xp, groups, by_pair = self.scorer.backend, self.xp, self.groups, self.groups.by_pair
        gain, number = xp.full(by_pair.count, NO_GAIN), xp.zeros(by_pair.count, dtype=np.int64)
        sizes, widths = by_pair.sizes * chosen, _SUBSET_WIDTHS
        is_alike = [(sizes > low) & (sizes <= high) for low, high in zip((1, *widths), widths, strict=False)]
        for width, mask, count in zip(widths, is_alike, backend.counts(*is_alike), strict=True):
            alike = backend.select(mask, count)
            for part in backend.chunks(count, len(groups.totals) << (width - 1)):
                pairs, places = alike[part], xp.arange(width)[:, None]
                exists = places < sizes.take(pairs)
                gains = self.scorer.subsets(
                    groups, pairs, by_pair.starts.take(pairs) + places * exists, exists
                )
                gain[pairs] = best = gains.max(axis=0)
                number[pairs] = (gains >= least_tied(xp, best, self.loss.take(pairs))).argmax(axis=0)
        place = xp.minimum(xp.arange(by_pair.length) - by_pair.spread(by_pair.starts), 63)
        self._improve(gain, (by_pair.spread(2 * number) >> place) & 1 == 0)

    def take_over(self, part: Division, pairs: Integers, groups: Integers) -> None:
        """Use the divisions that ``part`` has found for these pairs, which have these groups."""
        self.gain[pairs], self.goes_left[groups] = part.gain, part.goes_left


def _ordering_sums(scorer: Scorer, groups: Groups) -> list[Integers]:
    """Sums over each group whose means make promising orders."""
    xp, channels, by_pair = scorer.backend.xp, scorer.channels, groups.by_pair
    if scorer.means_give_best_order:
        return [groups.totals[channels.outcomes][-1]]
    totals = channels.named(groups.totals)
    sums = [totals.sums[output] for output in range(min(len(totals.sums), _N_ORDERINGS))]
    if (deviations := scorer.deviations) is not channels:
        sums.append(deviations.named(groups.totals_of(deviations)).sums[0])
    for of_groups, of_nodes in zip(totals.classes[:_N_ORDERINGS], channels.of_nodes.classes, strict=False):
        remaining, pairs = of_nodes.take(groups.pairs.node, axis=1), xp.arange(by_pair.count)
        for _ in range(min(_N_ORDERINGS, channels.n_classes)):
            commonest = remaining.argmax(axis=0)
            remaining[commonest, pairs] = -1
            sums.append(of_groups[by_pair.spread(commonest), xp.arange(by_pair.length)])
    return sums


def best_division(scorer: Scorer, groups: Groups, n_categories: Integers) -> Division:
    """``n_categories`` is each pair's number of groups, without that of the missing rows."""
    division = Division(scorer, groups)
    if scorer.means_give_best_order:
        division.try_order(_ordering_sums(scorer, groups)[0])
        return division
    division.try_subsets(n_categories <= MAX_ENUMERATED)
    wide, pairs, own_groups = groups.where(n_categories > MAX_ENUMERATED)
    if wide is not None:
        part = Division(scorer, wide)
        part.try_each_alone()
        for sums in _ordering_sums(scorer, wide):
            part.try_order(sums)
        division.take_over(part, pairs, own_groups)
    return division


def random_division(scorer: Scorer, groups: Groups, share: Floats) -> Division:
    """One cut of the categories in the order of their means, at a random ``share`` of them in each pair.

    Categories in a random order would seldom gain as much as a random cut of a number does.
    """
    division = Division(scorer, groups)
    division.try_order(_ordering_sums(scorer, groups)[0], share)
    return division
