"""How far the rows of a group stray from their node's mean by chance alone.

A row's *deviation* is its weight times its distance from the node's mean, over all outputs or classes. A
group's deviation is the sum of its rows'.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import real
from gputree.backends.segments import Segments
from gputree.engine.scorers.base import Scorer
from gputree.portable_math import scale_below, sum_outputs
from gputree.typing import Floats, Integers

_LUCKY_SHIFT = 10.0
"""In squared standard errors: how far weights that are unrelated to the target may move a node's mean."""


class Chance(NamedTuple):
    """The variance of a random group's deviation, as a sum of up to three parts. Arrays have shape (nodes,).

    Which parts matter depends on what the weights mean, and that is estimated in each node.
    """

    reach: Floats
    """About the deviation of the rows in the tails, if those are heavier than normal; otherwise 0."""
    row_variance: Floats
    """That of the target of a row of average weight."""
    by_weight: Floats
    """The factor of a group's weight. It is all, if weights say how precise rows are, as Hessians do."""
    by_squared_weight: Floats | None = None
    """The factor of its rows' squared weights. It is all, if weights say how much rows matter."""
    by_row: Floats | None = None
    """The factor of its number of rows. It is all, if weights follow from the target, as class weights do."""
    heavy_weight: Floats | None = None
    """As ``heavy_weights`` gives it."""
    evenness: Floats | None = None
    """The square root of the mean weight over that: 1 for equal weights, and near 0 for very skewed ones."""

    @classmethod
    def of(cls, scorer: Scorer) -> Chance:
        channels, class_rows = scorer.channels, []
        if channels.labels is not None and channels.weights is not None:
            class_rows = [
                scorer.segments.sum_by_class(own, None, channels.n_classes) for own in channels.labels
            ]
        return cls._of(scorer, class_rows)

    @classmethod
    @fused
    def _of(cls, scorer: Scorer, class_rows: list[Integers]) -> Chance:
        """``class_rows`` counts the rows of each output's classes, if they are weighted."""
        xp, segments, channels = scorer.backend.xp, scorer.segments, scorer.deviations
        n_rows, weight = real(segments.n_rows), real(channels.of_nodes.weight)
        squares = _squared_deviations(scorer, channels)
        integers, scale = _as_integers(segments, squares, segments.max(squares))
        total = segments.sum(integers) / scale
        integers >>= 29  # so that their squares can be summed too
        integers *= integers
        fourth_powers = segments.sum(integers) * (2.0**29 / scale) * (2.0**29 / scale)
        reach = xp.sqrt(xp.fmax(fourth_powers / total - 3.0 * total / n_rows, 0.0))
        by_weight = total / (weight - weight / n_rows)
        plain = cls(reach, by_weight * (n_rows / weight), by_weight)
        if channels.weights is None or scorer.weights_are_hessians:
            return plain

        heavy = heavy_weights(segments, channels.weights, weight)
        squares /= channels.weights
        loss = _sum(segments, squares, segments.max(squares))
        # The blend of the first two meanings is the one that gives both the loss and the total.
        precise = xp.fmin(xp.fmax((heavy - total / loss) / (heavy - weight / n_rows), 0.0), 1.0)
        by_weight = precise * loss / (n_rows - 1.0)
        by_squared_weight = (1.0 - precise) * xp.fmax(loss / (weight - heavy), total / (weight * heavy))
        # Weights that follow from the target move its mean, and by more than chance would.
        shift = _squared_shift(scorer, channels, class_rows) / (loss / weight) - _LUCKY_SHIFT * heavy / weight
        shift = xp.fmin(xp.fmax(2.0 * shift, 0.0), 1.0)
        blend = (
            by_weight * (n_rows / weight) + by_squared_weight,
            (1.0 - shift) * by_weight,
            (1.0 - shift) * by_squared_weight,
            shift * total / (n_rows - 1.0),
        )
        # A tree whose weights are all 1 may share a level with weighted trees, and must not change for that.
        are_ones, unweighted = weight == n_rows, (plain.row_variance, plain.by_weight, 0.0, 0.0)
        parts = [xp.where(are_ones, *both) for both in zip(unweighted, blend, strict=True)]
        return cls(reach, *parts)._replace(heavy_weight=heavy, evenness=xp.sqrt(weight / n_rows / heavy))

    def variances(self, by_pair: Segments, n_rows: Integers, weight: Floats) -> Floats:
        """Those of groups of these sizes, if the arrays here have been taken for their pairs."""
        variances = by_pair.spread(self.by_weight) * weight
        if self.heavy_weight is None:
            return variances
        xp = by_pair.xp
        by_squared_weight, by_row, heavy, evenness = by_pair.spread(xp.stack(self[3:]))
        # A small group seldom holds one of the node's few heavy rows, so its own rows are more alike.
        fewest = xp.minimum(xp.sqrt(real(n_rows)), 1.0 + (n_rows - 1.0) * evenness)
        variances += (
            by_squared_weight * weight * weight / xp.maximum(effective_rows(n_rows, weight, heavy), fewest)
        )
        variances += by_row * n_rows
        return variances


def heavy_weights(segments: Segments, weights: Integers, total: Floats) -> Floats:
    """Each node's mean row weight, itself weighted: ``sum(w**2) / sum(w)``."""
    squares = real(weights)
    squares *= squares
    return _sum(segments, squares, segments.max(squares)) / total


def effective_rows(n_rows: Integers, weight: Floats, heavy_weight: Floats | float) -> Floats:
    """An estimate of each group's ``sum(w)**2 / sum(w**2)``, since histograms do not sum squared weights.

    It is exact for one row and for equal weights, and right for many rows.
    """
    return 1.0 + (weight - weight / n_rows) / heavy_weight


def _as_integers(segments: Segments, values: Floats, largest: Floats) -> tuple[Integers, Floats]:
    """The values in fixed point, whose sums do not depend on the order of the rows, and each node's scale."""
    scale = scale_below(segments.xp, largest * segments.n_rows)
    scaled = segments.spread(scale)
    scaled *= values
    return scaled.astype(np.int64), scale


def _sum(segments: Segments, values: Floats, largest: Floats) -> Floats:
    integers, scale = _as_integers(segments, values, largest)
    return segments.sum(integers) / scale


def _squared_deviations(scorer: Scorer, channels: Channels) -> Floats:
    """(slots,)."""
    xp, segments = scorer.backend.xp, scorer.segments
    nodes, weights = channels.of_nodes, None if scorer.weights_are_hessians else channels.weights
    if channels.labels is None:
        deviations = segments.spread(nodes.sums / (nodes.n_rows if weights is None else nodes.weight))
        if weights is not None:
            deviations *= weights
        deviations -= channels.amounts
        deviations *= deviations
        return sum_outputs(deviations)
    distances, node = [], segments.spread(xp.arange(segments.count))
    for labels, classes in zip(channels.labels, nodes.classes, strict=True):
        # The squared distance from a row's one-hot class to the node's shares of the classes.
        shares = classes / nodes.weight
        purity = (shares * shares * 2.0**60).astype(np.int64).sum(axis=0) * 2.0**-60
        distances.append(xp.maximum(1.0 + purity - 2 * shares, 0.0)[labels, node])
    squares = sum_outputs(xp.stack(distances))
    return squares if weights is None else squares * weights * weights


def _squared_shift(scorer: Scorer, channels: Channels, class_rows: list[Integers]) -> Floats:
    """The squared distance from each node's weighted mean to its plain one."""
    xp, segments, nodes = scorer.backend.xp, scorer.segments, channels.of_nodes
    if channels.labels is None:
        targets = channels.amounts / channels.summands[0]
        sums = _sum(segments, targets, segments.max(abs(targets)))
    else:
        sums = xp.concatenate(class_rows)
    shifts = sums / nodes.n_rows - channels.totals[channels.outcomes] / nodes.weight
    shifts *= shifts
    scale = scale_below(xp, shifts.max(axis=0) * len(shifts))
    return (shifts * scale).astype(np.int64).sum(axis=0) / scale
