"""The search for the best division of each pair's groups into two subsets.

For one sum, or two classes, the best is a cut of the groups in the order of their means. Otherwise a few
groups are divided in every way, and many are tried alone and in some promising orders.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputree.backends.base import SLOT_MASK
from gputree.backends.fused import fused
from gputree.backends.gains import NO_GAIN
from gputree.engine.groups import Groups
from gputree.engine.scorers.base import Scorer
from gputree.engine.ties import TIE, first_best, least_tied
from gputree.portable_math import scale_below
from gputree.typing import Array, Floats, Int32s, Integers, Mask

MAX_ENUMERATED = 12
"""Up to this many categories in a node, every division is tried."""
_SUBSET_WIDTHS = (2, 3, 4, 6, 8, 10, MAX_ENUMERATED + 1)
"""Pairs are enumerated together up to these numbers of groups; the missing rows may be one more group."""
_LEAST_TRUST = 2.0**-30
"""Above 0, so that NO_GAIN times a trust is still negative."""
_N_ORDERINGS = 3
"""Groups are ordered by this many of the outputs, and by this many of each one's commonest classes."""


_Tried = tuple[Floats, Floats | None, Mask]
"""A division's gain, trust and ``goes_left``."""


class _Shrinking(NamedTuple):
    """Each group's deviation from its pair's mean, the doubted part of that, and its share of the weight."""

    deviations: Floats
    doubted: Floats
    shares: Floats


class Division:
    """Each pair's best division so far: its ``gain`` and ``trust`` (pairs,), and ``goes_left`` (groups,).

    The trust is the share of the difference between the two sides that is left once the guard's ``doubts``
    (groups,) are taken off. The best division has the greatest ``gain * trust**2``, which is about the gain
    that the groups would give if their means were shrunk so. Without doubts the trust is None.
    """

    gain: Floats
    goes_left: Mask

    def __init__(self, scorer: Scorer, groups: Groups, doubts: Floats | None) -> None:
        self.scorer, self.groups, self.doubts, self.xp = scorer, groups, doubts, scorer.backend.xp
        self.backend = scorer.backend
        self.trust: Floats | None = None
        self._is_blank = True

    @property
    def loss(self) -> Floats:
        return self.scorer.loss.take(self.groups.pairs.node)

    def _improve(self, tried: _Tried) -> None:
        self.gain, self.trust, self.goes_left = tried if self._is_blank else self._or_better(*tried)
        self._is_blank = False

    @fused
    def _or_better(self, gain: Floats, trust: Floats | None, goes_left: Mask) -> _Tried:
        """The new division where it is better. A tie keeps the earlier one."""
        xp, best = self.xp, _merit(self.gain, self.trust)
        better = (gain >= 0) & ((best < 0) | (_merit(gain, trust) > best + (best + self.loss) * TIE))
        return (
            xp.where(better, gain, self.gain),
            None if trust is None else xp.where(better, trust, self.trust),
            xp.where(self.groups.by_pair.spread(better), goes_left, self.goes_left),
        )

    def _trust(self, doubted_share: Floats) -> Floats:
        """A share of 0 / 0 leaves the trust whole."""
        return self.xp.maximum(self.xp.fmin(1.0 - doubted_share, 1.0), _LEAST_TRUST)

    def _deviations(self, sums: Integers) -> tuple[Floats, Floats]:
        """Each group's sum less its share of its pair's, and that share."""
        by_pair, weight = self.groups.by_pair, self.scorer.channels.named(self.groups.totals).weight
        shares = weight / by_pair.spread(by_pair.sum(weight))
        return sums - shares * by_pair.spread(by_pair.sum(sums)), shares

    def _trust_of_cuts(self, shrinking: _Shrinking, order: Integers) -> Floats:
        """(groups,): the trust of a cut after each group, once the groups are in this order."""
        by_pair, (deviations, doubted, shares) = self.groups.by_pair, shrinking
        scale = by_pair.spread(scale_below(self.xp, by_pair.max(abs(deviations)) * by_pair.sizes, 58))
        whole, part = (deviations * scale).astype(np.int64), (doubted * scale).astype(np.int64)
        # Shrinking moves the pair's mean, from which both sides are measured.
        part -= (shares * by_pair.spread(by_pair.sum(part))).astype(np.int64)
        return self._trust(by_pair.running(part.take(order)) / by_pair.running(whole.take(order)))

    def try_none(self) -> None:
        """Leave every pair with no gain, for ``take_over`` to fill in some."""
        xp, by_pair = self.xp, self.groups.by_pair
        trust = None if self.doubts is None else xp.ones(by_pair.count)
        self._improve((xp.full(by_pair.count, NO_GAIN), trust, xp.zeros(by_pair.length, dtype=bool)))

    def try_order(self, sums: Integers, share: Floats | None = None) -> None:
        """Try each cut of the groups in the order of these sums' means, or only the cut at a ``share``.

        The means are first shrunk by the doubts. They are compared to 30 bits, and equal ones keep the order
        of the codes.
        """
        means, shrinking = self._means(sums)
        cells = self.backend.sort_segments(self.groups.by_pair, means[None])
        self._improve(self._cut_in_order(cells[0], means, shrinking, share))

    @fused
    def _means(self, sums: Integers) -> tuple[Int32s, _Shrinking | None]:
        xp, by_pair, shrinking = self.xp, self.groups.by_pair, None
        shrunk: Array = sums
        if self.doubts is not None:
            deviations, shares = self._deviations(sums)
            shrinking = _Shrinking(deviations, deviations * self.doubts, shares)
            shrunk = sums - shrinking.doubted
        means = shrunk / self.scorer.channels.named(self.groups.totals).weight
        means *= by_pair.spread(scale_below(xp, by_pair.max(abs(means)), 30))
        return xp.rint(means).astype(np.int32), shrinking

    @fused
    def _cut_in_order(
        self, cells: Integers, means: Int32s, shrinking: _Shrinking | None, share: Floats | None
    ) -> _Tried:
        xp, by_pair, order = self.xp, self.groups.by_pair, cells & SLOT_MASK
        gains = self.scorer.prefixes(self.groups, order)
        trust = None if shrinking is None else self._trust_of_cuts(shrinking, order)
        if share is None:
            last = first_best(by_pair, self.backend.stored(_merit(gains, trust)), self.loss)
        else:
            last = by_pair.starts + self._random_places(means, share)
        goes_left = xp.empty(order.size, dtype=bool)
        goes_left[order] = xp.arange(order.size) <= by_pair.spread(last)
        return gains.take(last), None if trust is None else trust.take(last), goes_left

    def _random_places(self, means: Int32s, share: Floats) -> Integers:
        """The place in each pair's order to cut after: at this share of its groups.

        Doubted groups crowd together, and a cut among them says nothing. So where there are any, the cut is
        at this share of the range of the means.
        """
        by_pair = self.groups.by_pair
        places = (share * (by_pair.sizes - 1)).astype(np.int64)
        if self.doubts is None:
            return places
        wide = means.astype(np.float64)
        low, high = by_pair.min(wide), by_pair.max(wide)
        n_below = by_pair.sum(wide <= by_pair.spread(low + share * (high - low)))
        return self.xp.where((by_pair.max(self.doubts) > 0) & (n_below < by_pair.sizes), n_below - 1, places)

    def try_each_alone(self) -> None:
        self._improve(self._best_alone())

    @fused
    def _best_alone(self) -> _Tried:
        by_pair, gains = self.groups.by_pair, self.scorer.each_alone(self.groups)
        trust = None if self.doubts is None else self._trust(self.doubts)
        best = first_best(by_pair, _merit(gains, trust), self.loss)
        goes_left = self.xp.arange(gains.size) == by_pair.spread(best)
        return gains.take(best), None if trust is None else trust.take(best), goes_left

    def try_subsets(self, chosen: Mask) -> None:
        """Try every division of the chosen pairs. They are compared by their gains alone."""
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
                number[pairs] = (
                    gains >= least_tied(xp, best, self.scorer.loss.take(groups.pairs.node.take(pairs)))
                ).argmax(axis=0)
        place = xp.minimum(xp.arange(by_pair.length) - by_pair.spread(by_pair.starts), 63)
        self._improve((gain, self._trust_of_pairs(), (by_pair.spread(2 * number) >> place) & 1 == 0))

    @fused
    def _trust_of_pairs(self) -> Floats | None:
        """The trust of each pair's mean row, which stands in for that of any division."""
        if self.doubts is None:
            return None
        by_pair, n_rows = self.groups.by_pair, self.groups.totals[0]
        doubted = by_pair.sum((self.doubts * n_rows * 2.0**20).astype(np.int64)) * 2.0**-20
        return self._trust(doubted / by_pair.sum(n_rows))

    def take_over(self, part: Division, pairs: Integers, groups: Integers) -> None:
        """Use the divisions that ``part`` has found for these pairs, which have these groups."""
        self.gain[pairs], self.goes_left[groups] = part.gain, part.goes_left
        if self.trust is not None:
            self.trust[pairs] = part.trust


def _merit(gain: Floats, trust: Floats | None) -> Floats:
    return gain if trust is None else gain * trust * trust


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


def best_division(scorer: Scorer, groups: Groups, doubts: Floats | None, n_categories: Integers) -> Division:
    """``n_categories`` is each pair's number of groups, without that of the missing rows."""
    division = Division(scorer, groups, doubts)
    if scorer.means_give_best_order:
        division.try_order(_ordering_sums(scorer, groups)[0])
        return division
    division.try_subsets(n_categories <= MAX_ENUMERATED)
    wide, pairs, own_groups = groups.where(n_categories > MAX_ENUMERATED)
    if wide is not None:
        part = Division(scorer, wide, None if doubts is None else doubts.take(own_groups))
        part.try_each_alone()
        for sums in _ordering_sums(scorer, wide):
            part.try_order(sums)
        division.take_over(part, pairs, own_groups)
    return division


def random_division(scorer: Scorer, groups: Groups, doubts: Floats | None, share: Floats) -> Division:
    """One cut of the categories in the order of their means, at a random ``share`` of them in each pair.

    Categories in a random order would seldom gain as much as a random cut of a number does.
    """
    division = Division(scorer, groups, doubts)
    division.try_order(_ordering_sums(scorer, groups)[0], share)
    return division
