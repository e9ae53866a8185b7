"""Surrogate splits: the same scans as for the split, with the split's side as the target."""

from dataclasses import replace

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK
from gputree.backends.gains import real
from gputree.backends.routing import UNDEFINED, Rules
from gputree.backends.scores import NO_GAIN, Formula, Scores
from gputree.engine.frontier import Frontier
from gputree.engine.search.batch import Batch, Columns
from gputree.engine.search.groups import Groups, with_levels
from gputree.engine.search.medians import running_sums
from gputree.engine.search.sorted_search import SortedSearch
from gputree.engine.search.splitter import column_parts, is_guarded
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.typing import Array

_MIN_SIDE = 2
"""As in rpart, a numeric surrogate must send this many rows each way."""


def agreement_batch(batch: Batch, goes_left: Array, decided: Array | None, real_weights: bool) -> Batch:
    """The batch with scores whose gain is twice the weight on which a cut agrees with the split."""
    xp, segments, weights = batch.backend.xp, batch.segments, batch.scores.weights
    least = xp.full(segments.count, _MIN_SIDE, dtype=np.int64)
    if real_weights and weights is not None:
        least *= segments.min(weights)
    if decided is not None:
        weights = decided.astype(np.int64) if weights is None else weights * decided
    signs = goes_left * 2 - 1
    sums = (signs if weights is None else signs * weights)[None]
    channels = [
        segments.sizes[None],
        *([] if weights is None else [segments.sum(weights[None])]),
        segments.sum(sums),
    ]
    # Sums of whole weights are exact, so they need no allowance for ties.
    loss = real(channels[-2][0]) * real_weights
    return replace(
        batch,
        scores=Scores(Formula.AGREEMENT, xp.concatenate(channels), loss, weights, sums, min_weight=least),
    )


class Surrogates:
    def __init__(self, table: Table, frontier: Frontier, settings: Settings, monotonic: Array | None) -> None:
        self.table, self.frontier, self.settings, self.monotonic = table, frontier, settings, monotonic
        self.search = SortedSearch(table, frontier, learn_missing=False, monotonic=None)

    def add(self, batch: Batch, rules: Rules, wanted: Array) -> Rules:
        """Fill in the surrogates of the wanted nodes, given the batch from ``agreement_batch``."""
        table, xp = self.table, batch.backend.xp
        weight, lead = batch.scores.totals[-2], batch.scores.totals[-1]
        gains, divisions = self._gains(batch)
        nodes = xp.arange(batch.segments.count)
        gains[nodes, rules.feature[0]] = NO_GAIN
        if self.monotonic is not None:  # through a surrogate, a constrained feature could push the wrong way
            gains[:, table.feature_of[self.monotonic != 0]] = NO_GAIN
        for rank in range(1, len(rules.feature)):
            feature = gains.argmax(axis=1)
            gain, column = gains[nodes, feature], table.column_of.take(feature)
            wanted = wanted & (gain > real(weight + abs(lead)))  # better than always taking the heavier side
            if not bool(wanted.any()):
                break
            gains[nodes, feature] = NO_GAIN
            rules.feature[rank] = xp.where(wanted, feature, UNDEFINED)
            rules.threshold[rank] = xp.where(wanted, np.nan, UNDEFINED)
            rules.agreement[rank] = xp.where(wanted, gain / (2 * weight), 0.0)
            ordered, chosen = batch.subset(wanted & (column < table.n_ordered))
            if ordered is not None:
                rules.threshold[rank][chosen], rules.flipped[rank][chosen] = self._cuts(
                    ordered, column.take(chosen)
                )
            for own_column, groups, goes_left in divisions:
                listed = groups.by_node.spread(wanted & (column == own_column)) & (groups.channels[-2] > 0)
                rules = with_levels(table, rules, rank, own_column, groups, goes_left, listed)
        return rules

    def _gains(self, batch: Batch) -> tuple[Array, list[tuple[int, Groups, Array]]]:
        """The gain of each (node, feature), and the sides of the categorical features' groups."""
        table, backend, xp = self.table, batch.backend, batch.backend.xp
        gains = xp.empty((table.n_columns, batch.segments.count))
        if table.n_ordered:
            for part in column_parts(table, Columns.of_span(xp, 0, table.n_ordered), batch.segments.length):
                gains[part.span] = self.search.gains(batch, part)

        def divide(column: int) -> tuple[int, Groups, Array]:
            cells = self.frontier.cells(batch, Columns.of_span(xp, column, column + 1))[0]
            groups = Groups.of_column(batch, cells, count_missing=False)
            rows, weight, lead = groups.channels[0], groups.channels[-2], groups.channels[-1]
            doubled = weight + abs(lead)
            if is_guarded(table, self.settings, column):  # less the lead that a level has by chance
                doubled -= (weight / xp.sqrt(real(xp.maximum(rows, 1)))).astype(np.int64)
            gains[column] = real(groups.by_node.sum(doubled))
            return (
                column,
                groups,
                (lead > 0) | ((lead == 0) & groups.by_node.spread(groups.by_node.sum(lead) > 0)),
            )

        divisions = backend.map(divide, range(table.n_ordered, table.n_columns))
        return xp.ascontiguousarray(gains.take(table.column_of, axis=0).T), divisions

    def _cuts(self, batch: Batch, column: Array) -> tuple[Array, Array]:
        """Each node's threshold, and whether the values up to it go right."""
        segments = batch.segments
        cuts, cells, position = self.search.locate(batch, column)
        leads = batch.scores.sums[0].take(cells & SLOT_MASK)
        if self.table.has_missing:
            leads *= cells < np.int64(MISSING_RANK << 32)
        running = running_sums(segments.xp, leads)
        middle = running.take(position + 1)
        return cuts.threshold, middle - running.take(segments.starts) < running.take(segments.ends) - middle
