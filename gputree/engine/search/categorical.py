"""The search for the best division of a categorical feature's levels into two subsets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK
from gputree.backends.scores import NO_GAIN, Formula
from gputree.engine.search.batch import TIE, Batch, first_best, least_tied
from gputree.engine.search.groups import Groups
from gputree.portable_math import scale_below
from gputree.typing import Array

MAX_ENUMERATED_LEVELS = 12
_SUBSET_WIDTHS = (4, 7, 9, 11, MAX_ENUMERATED_LEVELS + 1)
"""Nodes are enumerated together up to these numbers of groups; the missing rows may add one to the levels."""
_N_ORDERINGS = 3


@dataclass
class Division:
    """Each node's best division of its groups so far."""

    groups: Groups
    gain: Array
    goes_left: Array

    def improve(self, gain: Array, goes_left: Array) -> None:
        xp, by_node = self.groups.by_node.xp, self.groups.by_node
        margin = xp.where(self.gain < 0, 0.0, (self.gain + self.groups.batch.scores.loss) * TIE)
        better = gain > self.gain + margin
        self.gain = xp.where(better, gain, self.gain)
        self.goes_left = xp.where(by_node.spread(better), goes_left, self.goes_left)

    def try_order(self, keys: Array, share: Array | None = None) -> None:
        """Try each prefix of the groups in the order of float keys, or only the one at a ``share``.

        Equal keys keep the order of the codes.
        """
        groups, backend = self.groups, self.groups.batch.backend
        xp, by_node = backend.xp, groups.by_node
        keys = xp.where(groups.counted, keys, 0.0)
        ranks = xp.rint(keys * by_node.spread(scale_below(xp, by_node.max(abs(keys)), 30)))
        ranks = xp.where(groups.counted, ranks.astype(np.int32), np.int32(MISSING_RANK))
        order = backend.sort_segments(by_node, ranks[None])[0] & SLOT_MASK
        gains = groups.reordered(order).run_gains(alone=False)
        if share is None:
            last = first_best(by_node, gains, groups.batch.scores.loss)
        else:
            last = by_node.starts + (share * xp.maximum(by_node.sum(groups.counted) - 1, 0)).astype(np.int64)
        goes_left = xp.empty(len(order), dtype=bool)
        goes_left[order] = xp.arange(len(order)) <= by_node.spread(last)
        self.improve(gains.take(last), goes_left)

    def try_each_alone(self) -> None:
        groups, by_node = self.groups, self.groups.by_node
        gains = groups.run_gains(alone=True)
        best = first_best(by_node, gains, groups.batch.scores.loss)
        self.improve(gains.take(best), by_node.xp.arange(len(gains)) == by_node.spread(best))

    def try_subsets(self, chosen: Array) -> None:
        """Try every division in the chosen nodes."""
        groups, by_node, backend = self.groups, self.groups.by_node, self.groups.batch.backend
        xp, narrower = backend.xp, 1
        gain, number = xp.full(by_node.count, NO_GAIN), xp.zeros(by_node.count, dtype=np.int64)
        for width in _SUBSET_WIDTHS:
            alike = xp.flatnonzero(chosen & (by_node.sizes > narrower) & (by_node.sizes <= width))
            for part in backend.chunks(len(alike), len(groups.channels) << (width - 1)):
                nodes = alike[part]
                gains = groups.subset_gains(nodes, width)
                gain[nodes] = best = gains.max(axis=1)
                number[nodes] = (
                    gains >= least_tied(xp, best, groups.batch.scores.loss.take(nodes))[:, None]
                ).argmax(axis=1)
            narrower = width
        place = xp.minimum(xp.arange(by_node.length) - by_node.spread(by_node.starts), 63)
        self.improve(gain, (by_node.spread(2 * number) >> place) & 1 == 0)


def _ordering_is_optimal(batch: Batch) -> bool:
    scores = batch.scores
    if scores.labels is not None:
        return len(scores.labels) == 1 and scores.n_classes <= 2
    return len(scores.sums) == 1 and scores.formula != Formula.ABSOLUTE


def _ordering_sums(groups: Groups) -> list[Array]:
    """Sums over each group whose means make promising orders."""
    xp, scores, channels = groups.by_node.xp, groups.batch.scores, groups.channels
    if _ordering_is_optimal(groups.batch):
        return [channels[-1]]
    sums = [channels[channel] for channel in scores.sum_channels[:_N_ORDERINGS]]
    if scores.ranks is not None:
        # The share of a level's weight above the node's median is to medians what the mean is to means.
        above = scores.weighted_signs(xp, 0)
        sums.append(groups.runs.sum(above.take(groups.slots)) * groups.counted)
    for classes in scores.class_channels[:_N_ORDERINGS]:
        remaining, nodes = scores.totals[classes].copy(), xp.arange(groups.by_node.count)
        for _ in range(min(_N_ORDERINGS, scores.n_classes)):
            commonest = remaining.argmax(axis=0)
            remaining[commonest, nodes] = -1
            sums.append(channels[classes][groups.by_node.spread(commonest), xp.arange(channels.shape[1])])
    return sums


def best_division(groups: Groups) -> Division:
    by_node, scores = groups.by_node, groups.batch.scores
    division = _no_division(groups)
    if not _ordering_is_optimal(groups.batch):
        few_levels = by_node.sum(~groups.is_missing) <= MAX_ENUMERATED_LEVELS
        division.try_subsets(few_levels)
        if bool(few_levels.all()):
            return division
        division.try_each_alone()
    weights = groups.channels[scores.weight_channel]
    for sums in _ordering_sums(groups):
        division.try_order(sums / weights)
    return division


def random_division(groups: Groups, share: Array) -> Division:
    """One cut of the levels in the order of their means, at a random ``share`` of them in each node.

    Levels in a random order would seldom gain as much as a random cut of a number does.
    """
    division = _no_division(groups)
    division.try_order(_ordering_sums(groups)[0] / groups.channels[groups.batch.scores.weight_channel], share)
    return division


def _no_division(groups: Groups) -> Division:
    xp = groups.by_node.xp
    return Division(
        groups, xp.full(groups.by_node.count, NO_GAIN), xp.zeros(groups.by_node.length, dtype=bool)
    )
