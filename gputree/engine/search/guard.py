"""Keeps categorical columns of many levels from winning splits by chance.

An analysis of variance, the same for every criterion: if a column says nothing, its levels' sums of the rows'
deviations spread by one row's variance a level. The column's gain is scaled by the share of its spread that
is beyond that. A row id spreads exactly as much as chance does, and so never splits.
"""

from dataclasses import replace

import numpy as np

from gputree.backends.gains import real
from gputree.backends.scores import NO_GAIN, Formula, Scores
from gputree.backends.segments import Segments
from gputree.engine.criteria.base import sum_outputs
from gputree.engine.search.batch import Batch, ends_a_group
from gputree.engine.search.groups import Groups
from gputree.portable_math import scale_below
from gputree.typing import Array

MAX_UNGUARDED_LEVELS = 32
_CHANCE_MARGIN = 1.5
"""Above 1, so that luck does not carry a useless column; much more would lose useful rare levels."""
_SHARE_UNITS = 2.0**40


def _additive(scores: Scores, segments: Segments) -> Scores:
    """Under absolute error a row's deviation is its side of the median, so outliers do not swamp the rest."""
    if scores.formula != Formula.ABSOLUTE:
        return scores
    xp = segments.xp
    sides = scores.weighted_signs(xp, slice(None))
    totals = xp.concatenate([scores.totals[: scores.sum_channels.start], segments.sum(sides)])
    return replace(scores, sums=sides, totals=totals)


def row_variances(batch: Batch) -> Array:
    """The variance of the rows' weighted deviations in each node, summed over outputs and classes."""
    xp, segments = batch.backend.xp, batch.segments
    scores = _additive(batch.scores, segments)
    weights = 1.0 if scores.weights is None else real(scores.weights)
    means = scores.totals / scores.totals[scores.weight_channel]
    if scores.labels is None:
        deviations = scores.sums - weights * segments.spread(means[scores.sum_channels.start :])
        squares = sum_outputs(deviations * deviations)
    else:
        squares, node = 0.0, segments.spread(xp.arange(segments.count))
        for labels, classes in zip(scores.labels, scores.class_channels, strict=True):
            purity = (means[classes] * means[classes] * 2.0**60).astype(np.int64).sum(axis=0) * 2.0**-60
            distance = segments.spread(1.0 + purity) - 2 * means[classes][labels, node]
            squares = squares + weights * weights * xp.maximum(distance, 0.0)
    scale = scale_below(xp, segments.max(squares) * segments.sizes)
    return segments.sum((squares * segments.spread(scale)).astype(np.int64)) / scale / (segments.sizes - 1)


def has_rows_to_spare(batch: Batch, cells: Array) -> Array:
    """False where a node's levels are so many that even a perfect column could not beat chance."""
    n_levels = batch.segments.sum(ends_a_group(batch.segments, cells)) - 1  # one may be the missing rows
    return _CHANCE_MARGIN * (n_levels - 1) < batch.segments.sizes - 1


def guarded_gains(groups: Groups, gains: Array, variances: Array) -> Array:
    """Each node's gain times the share of the levels' spread that is beyond chance, or NO_GAIN."""
    xp, by_node, channels = groups.by_node.xp, groups.by_node, groups.channels
    scores = _additive(groups.batch.scores, groups.batch.segments)
    if scores is not groups.batch.scores:
        channels = scores.channels_of_runs(groups.runs, groups.slots) * groups.counted
    totals, weight = by_node.sum(channels), scores.weight_channel
    first = scores.sum_channels.start if scores.labels is None else scores.sum_channels.stop
    spreads = channels[first:] - channels[weight] * by_node.spread(totals[first:] / totals[weight])
    spreads *= spreads
    spreads /= xp.maximum(channels[0], 1) * by_node.spread(variances * groups.batch.segments.sizes)
    shares = by_node.sum((xp.where(spreads < 2.0, spreads, 0.0) * _SHARE_UNITS).astype(np.int64).sum(axis=0))
    spread = xp.minimum(shares / _SHARE_UNITS * groups.batch.segments.sizes, totals[0] - 1)
    beyond_chance = 1.0 - _CHANCE_MARGIN * (by_node.sum(groups.counted) - 1) / spread
    return xp.where((beyond_chance > 0) & (gains > 0), gains * beyond_chance, NO_GAIN)
