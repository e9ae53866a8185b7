"""Keeps columns of many categories from winning splits by chance.

Each group gets a *doubt*: the share of its deviation from the node's mean that is put down to luck. Divisions
are then sought, and compete, with that share taken off. The doubt is the lesser of two:

- That of a model of random effects. The more a pair's groups differ beyond chance, and the more rows a group
  has, the smaller it is. If they differ no more than chance, it is 1.
- That of the group alone, which is under 1 if it lies further out than the luckiest of so many groups would.

A pair in which every doubt is 1 is *baseless*. It splits only as a last resort, if at all.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.channels import Totals
from gputree.backends.gains import NO_GAIN, real
from gputree.backends.segments import Segments
from gputree.engine.batch import Batch
from gputree.engine.columns import CategoricalColumns
from gputree.engine.groups import Groups
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.base import Scorer
from gputree.engine.sources.base import last_resort
from gputree.engine.sources.chance import Chance, effective_rows
from gputree.portable_math import log
from gputree.typing import ArrayModule, Floats, Integers, Mask

MAX_UNGUARDED = 8
"""A column of up to this many categories has about the luck of an ordered one, and is not guarded."""
_FREE_GROUPS = 4.0
"""The luck of this many groups is not charged for, since the best cut of an ordered column has as much."""
_MOST_EVIDENCE = 2.0
"""In multiples of the bar for lying far out: the most that one group may say for the others of its pair."""
_LEAST_WITHIN = 0.05
"""A floor for the variance within groups, whose estimate may be negative, as a share of the whole."""
_UNITS = 2.0**22
"""Values are multiplied by this to be summed as integers. Squared standard scores are capped at as much."""


class Verdict(NamedTuple):
    doubts: Floats
    """(groups,): 0 in a pair that is not guarded, and in a baseless one, which is divided as it stands."""
    is_baseless: Mask
    """(pairs,)."""
    may_split: Mask
    """(pairs,): False for a baseless pair that is not even a last resort."""


def lean_of_doubts(by_pair: Segments, doubts: Floats, goes_left: Mask) -> Integers:
    """Positive if more of a pair's doubt is on the left, negative if on the right, and 0 if it has none.

    A category that the node never saw is most like those of which it knows least, and follows them.
    """
    return by_pair.sum((doubts * by_pair.xp.where(goes_left, _UNITS, -_UNITS)).astype(np.int64))


class Guard:
    """Guards the columns of one set. ``fits_every_row`` says that a baseless split is better than none."""

    def __init__(self, backend: Backend, columns: CategoricalColumns, fits_every_row: bool) -> None:
        self.xp, self.fits_every_row = backend.xp, fits_every_row
        self.n_categories = columns.codes.missing_code
        self.is_guarded: Mask = self.n_categories > MAX_UNGUARDED
        self._logs = backend.put(_logs_up_to(columns.most_categories + 1))

    def advance(self, scorer: Scorer) -> None:
        self._chance = Chance.of(scorer)

    def judge(self, batch: Batch, groups: Groups) -> Verdict:
        xp, by_pair, channels = self.xp, groups.by_pair, batch.scorer.deviations
        chance = take_nodes(self._chance, batch.nodes.take(groups.pairs.node))
        totals = groups.totals if channels is batch.scorer.channels else groups.totals_of(channels)
        of_pairs = by_pair.sum(totals)
        group, pair = channels.named(totals), channels.named(of_pairs)
        weight, means = real(group.weight), of_pairs[channels.outcomes] / pair.weight
        variances = chance.variances(by_pair, group.n_rows, weight)
        squares = by_pair.spread(means)
        squares *= weight
        squares -= totals[channels.outcomes]
        squares *= squares
        squares /= variances

        # Chance gives each group a score of about 1, and seldom takes any of them over the bar.
        scores, logs = _sum_outcomes(xp, squares), self._logs.take(by_pair.sizes)
        bar = by_pair.spread(2.0 * logs + 2.0)
        evidence = _sum(by_pair, xp.minimum(scores, _MOST_EVIDENCE * bar))
        if channels.labels is not None:  # a difference in a rare class is lost in the noise of common ones
            factors, freedom = _class_factors(xp, means, len(channels.labels))
            evenly = _sum_outcomes(xp, squares * by_pair.spread(factors))
            evidence = xp.maximum(evidence, _sum(by_pair, xp.minimum(evenly, _MOST_EVIDENCE * bar)))
            # Among many classes, rows that share a category seldom share a class by luck.
            logs *= xp.where(freedom > 1.0, _spare_rows(groups, pair.n_rows) / freedom, 1.0)
        charged = self._charged(groups, pair.n_rows)
        times_luck = xp.minimum(evidence, pair.n_rows - 1.0) / (charged + xp.sqrt(charged * logs))

        worth = by_pair.spread(chance.row_variance) * weight * weight / variances
        among_all = _doubts_among_all(by_pair, times_luck, worth, weight / by_pair.spread(real(pair.weight)))
        # As in Bernstein's bound, a deviation that a few extreme rows could make up is less of a surprise.
        alone = bar * (1.0 / scores + by_pair.spread(chance.reach / 3.0) / xp.sqrt(scores * variances))
        alone = xp.where(group.n_rows > 1, alone, 1.0)  # one row cannot tell its category from its own noise
        doubts, is_judged = xp.fmin(among_all, alone), charged > 0
        is_baseless = is_judged & (by_pair.min(doubts) == 1.0)
        doubts *= by_pair.spread(is_judged & ~is_baseless)
        # Two columns may tell of the target only together. So a baseless pair stays a last resort if it has
        # enough rows to show that for another column of as many categories.
        may_split = ~is_baseless | (pair.n_rows >= by_pair.sizes * by_pair.sizes) | self.fits_every_row
        return Verdict(doubts, is_baseless, may_split)

    def competing_gains(self, groups: Groups, verdict: Verdict, gains: Floats) -> Floats:
        """These gains, but for the baseless pairs. Among last resorts, the fewest categories win."""
        resort = last_resort(1.0 / self.n_categories.take(groups.pairs.column))
        gains = self.xp.where(verdict.may_split & (gains >= 0), gains, NO_GAIN)
        return self.xp.where(verdict.is_baseless & (gains >= 0), resort, gains)

    def lucky_leads(self, groups: Groups, totals: Totals, heavy_weight: Floats | None) -> Integers:
        """(groups,): about how much more of a group's weight a split sends one way than the other by chance.

        A surrogate gets no credit for that. ``heavy_weight`` (nodes,) is None if the rows are not weighted.
        """
        xp, by_pair, weight = self.xp, groups.by_pair, real(totals.weight)
        heavy = 1.0 if heavy_weight is None else groups.at(heavy_weight)
        share = self._charged(groups, by_pair.sum(totals.n_rows)) / (by_pair.sizes - 1.0)
        leads = weight / xp.sqrt(effective_rows(totals.n_rows, weight, heavy)) * by_pair.spread(share)
        return xp.fmax(leads, 0.0).astype(np.int64)

    def _charged(self, groups: Groups, n_rows: Integers) -> Floats:
        """How many of each pair's groups must pay for their luck. With one row in each, none is free."""
        n_charged = groups.by_pair.sizes - 1.0 - _FREE_GROUPS * _spare_rows(groups, n_rows)
        return self.xp.fmax(n_charged, 0.0) * self.is_guarded.take(groups.pairs.column)


def _spare_rows(groups: Groups, n_rows: Integers) -> Floats:
    """The share of each pair's rows that are not the first of their group."""
    return (n_rows - groups.by_pair.sizes) / (n_rows - 1.0)


def _doubts_among_all(by_pair: Segments, times_luck: Floats, worth: Floats, shares: Floats) -> Floats:
    """The doubts under random effects, if each pair's groups differ by so many times what luck would give.

    A group's ``worth`` is the number of ordinary rows whose mean would be as precise as its own, and its
    share is that of its pair's weight.
    """
    xp = by_pair.xp
    typical = _sum(by_pair, xp.fmin(worth * (1.0 - shares), 2.0**32)) / (by_pair.sizes - 1.0)
    between, within = times_luck - 1.0, xp.fmax(typical - times_luck, _LEAST_WITHIN * typical)
    return xp.fmin(1.0 / (1.0 + worth * by_pair.spread(xp.fmax(between / within, 0.0))), 1.0)


def _sum_outcomes(xp: ArrayModule, squares: Floats) -> Floats:
    """From (outcomes, groups) to (groups,)."""
    capped = xp.fmin(squares, _UNITS)
    return capped[0] if len(capped) == 1 else (capped * _UNITS).astype(np.int64).sum(axis=0) / _UNITS


def _class_factors(xp: ArrayModule, shares: Floats, n_outputs: int) -> tuple[Floats, Floats]:
    """From the ``shares`` (classes, pairs) of all outputs: the factors that give each class an equal say in a
    score, as in a chi-squared test, and about how many independent numbers a score sums up.
    """
    purity, is_present = _sum_outcomes(xp, shares * shares), shares > 0
    impurity = n_outputs - purity
    factors = impurity / (is_present.sum(axis=0) - n_outputs) / shares
    return xp.where(is_present, factors, 0.0), xp.fmax(impurity / purity, 1.0)


@lru_cache(maxsize=8)
def _logs_up_to(last: int) -> Floats:
    return log(np.arange(last + 1.0))


def _sum(by_pair: Segments, values: Floats) -> Floats:
    return by_pair.sum((values * _UNITS).astype(np.int64)) / _UNITS
