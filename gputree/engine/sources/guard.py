"""Keeps columns of many categories from winning splits by chance.

It is an analysis of variance, the same for every objective. Take each category's sum of its rows' deviations
from the node's mean, square it, and divide by its number of rows. If the column says nothing, these add up to
about one row's variance for each category but one. The column's gain is scaled by the share of their total,
the *spread*, that is beyond that. A row id spreads exactly as much as chance does, and so never splits.
"""

from __future__ import annotations

import numpy as np

from gputree.backends.gains import NO_GAIN, real
from gputree.engine.batch import Batch
from gputree.engine.columns import CategoricalColumns
from gputree.engine.scorers.base import Scorer
from gputree.engine.sources.divisions import Division
from gputree.portable_math import scale_below, sum_outputs
from gputree.typing import Floats, Mask

MAX_UNGUARDED = 32
"""A column of up to this many categories is not guarded."""
_CHANCE_MARGIN = 1.5
"""Above 1, so that luck does not carry a useless column; much more would lose useful rare categories."""
_SHARE_UNITS = 2.0**40


def row_variances(scorer: Scorer) -> Floats:
    """The variance of the rows' weighted deviations in each node, summed over outputs and classes."""
    xp, segments, channels = scorer.backend.xp, scorer.segments, scorer.deviations
    weights, nodes = 1.0 if channels.weights is None else real(channels.weights), channels.of_nodes
    if channels.labels is None:
        deviations = channels.amounts - weights * segments.spread(nodes.sums / nodes.weight)
        squares = sum_outputs(deviations * deviations)
    else:
        squares, node = xp.zeros(1), segments.spread(xp.arange(segments.count))
        for labels, classes in zip(channels.labels, nodes.classes, strict=True):
            # The squared distance from a row's one-hot class to the node's shares of the classes.
            shares = classes / nodes.weight
            purity = (shares * shares * 2.0**60).astype(np.int64).sum(axis=0) * 2.0**-60
            distance = segments.spread(1.0 + purity) - 2 * shares[labels, node]
            squares = squares + weights * weights * xp.maximum(distance, 0.0)
    scale = scale_below(xp, segments.max(squares) * segments.n_rows)
    return segments.sum((squares * segments.spread(scale)).astype(np.int64)) / scale / (segments.n_rows - 1)


class Guard:
    """Guards the wide columns of one set, in the nodes of one batch."""

    def __init__(self, scorer: Scorer, is_guarded: Mask) -> None:
        self.scorer, self.is_guarded, self.variances = scorer, is_guarded, row_variances(scorer)

    @classmethod
    def of(cls, batch: Batch, columns: CategoricalColumns) -> Guard | None:
        if columns.most_categories <= MAX_UNGUARDED:
            return None
        return cls(batch.scorer, columns.codes.missing_code > MAX_UNGUARDED)

    def competing_gains(self, division: Division) -> Floats:
        """Each pair's gain times the share of the categories' spread that is beyond chance, or NO_GAIN."""
        scorer, groups, gains = self.scorer, division.groups, division.gain
        xp, by_pair, channels = scorer.backend.xp, groups.by_pair, scorer.deviations
        sizes, variances = (
            scorer.segments.n_rows.take(groups.pairs.node),
            self.variances.take(groups.pairs.node),
        )
        of_groups = groups.totals if channels is scorer.channels else groups.totals_of(channels)
        of_pairs, outcomes = by_pair.sum(of_groups), channels.outcomes
        group, pair = channels.named(of_groups), channels.named(of_pairs)
        spreads = of_groups[outcomes] - group.weight * by_pair.spread(of_pairs[outcomes] / pair.weight)
        spreads *= spreads
        # As shares of the node's whole variance they are at most about 1, so they can be summed as integers.
        spreads /= group.n_rows * by_pair.spread(variances * sizes)
        shares = by_pair.sum(
            (xp.where(spreads < 2.0, spreads, 0.0) * _SHARE_UNITS).astype(np.int64).sum(axis=0)
        )
        spread = xp.minimum(shares / _SHARE_UNITS * sizes, pair.n_rows - 1)  # in rows' variances
        beyond_chance = 1.0 - _CHANCE_MARGIN * (by_pair.sizes - 1) / spread
        guarded = xp.where((beyond_chance > 0) & (gains > 0), gains * beyond_chance, NO_GAIN)
        return xp.where(self.is_guarded.take(groups.pairs.column), guarded, gains)
