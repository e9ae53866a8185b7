"""Chooses each node's split among its features, ordered and categorical."""

from typing import NamedTuple

import numpy as np

from gputree.backends.routing import Rules
from gputree.backends.scores import NO_GAIN
from gputree.engine.frontier import Frontier
from gputree.engine.search.batch import Batch, Columns, OrderedSearch
from gputree.engine.search.categorical import Division, best_division, random_division
from gputree.engine.search.feature_order import FeatureOrder
from gputree.engine.search.groups import Groups, with_levels
from gputree.engine.search.guard import MAX_UNGUARDED_LEVELS, guarded_gains, has_rows_to_spare, row_variances
from gputree.engine.search.random_search import column_seeds
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.portable_math import uniform
from gputree.typing import Array

_SMALL_TABLE = 2**22
_MAX_PARTS = 8
"""Columns are searched in up to this many parts, once a search of all would hold more than a small table."""


class Splits(NamedTuple):
    rules: Rules
    gain: Array
    """In the scores' units; NO_GAIN where the node has no split."""
    neighbours: Array
    saw_missing: Array


def column_parts(table: Table, columns: Columns, entries_each: int) -> list[Columns]:
    """Parts that bound the memory in use, each within one of the table's groups of columns."""
    count = len(columns.chosen)
    n_parts = min(count * entries_each // _SMALL_TABLE + 1, _MAX_PARTS)
    edges = {count * part // n_parts for part in range(n_parts + 1)}
    if columns.span is not None:
        edges |= {table.n_few_valued, table.n_complete}
    ordered = sorted(edges)
    return [columns.part(table.backend.xp, slice(*ordered[i : i + 2])) for i in range(len(ordered) - 1)]


def is_guarded(table: Table, settings: Settings, column: int) -> bool:
    return settings.regularize_categories and table.n_levels[column] > MAX_UNGUARDED_LEVELS


class Splitter:
    def __init__(self, table: Table, frontier: Frontier, settings: Settings) -> None:
        self.table, self.frontier, self.settings = table, frontier, settings
        self.order = FeatureOrder(table)
        self.n_drawn = settings.max_features or table.n_columns

    def find(self, search: OrderedSearch, batch: Batch, is_open: Array) -> Splits:
        table, xp, n_nodes = self.table, batch.backend.xp, batch.segments.count
        divisions: list[tuple[int, Division]] = []
        draw = self.order.draw(batch.seeds)
        keys = self._best_keys(search, batch, draw, range(self.n_drawn), divisions)
        # A node whose drawn features cannot split it takes the next one that can.
        stuck, drawn = batch, self.n_drawn
        while drawn < table.n_columns:
            subset, _ = stuck.subset(((keys < 0) & is_open).take(stuck.nodes))
            if subset is None:
                break
            stuck, turns = subset, range(drawn, min(max(2 * drawn, 8), table.n_columns))
            keys[stuck.nodes] = self._best_keys(search, stuck, self.order.draw(stuck.seeds), turns, divisions)
            drawn = turns.stop

        found = (keys >= 0) & is_open
        column = self.order.column_of_key(draw, xp.where(found, keys, -1))
        rules = Rules.blank(xp, self.settings.n_ranks(table.n_columns), n_nodes)
        rules.feature[0] = table.feature_of.take(column)
        if table.n_ordered:
            gain, rules.threshold[0], neighbours, rules.missing_left[:], saw_missing = search.cuts(
                batch, column
            )
        else:
            neighbours = xp.zeros((2, n_nodes))
            gain, saw_missing = xp.full(n_nodes, NO_GAIN), xp.zeros(n_nodes, dtype=bool)
        for own_column, division in divisions:
            groups = division.groups
            nodes, last = groups.batch.nodes, groups.by_node.ends - 1
            won = (found & (column == own_column)).take(nodes)
            rules = with_levels(
                table, rules, 0, own_column, groups, division.goes_left, groups.by_node.spread(won)
            )
            for array, own in (
                (gain, division.gain),
                (rules.threshold[0], np.nan),
                (rules.missing_left, division.goes_left.take(last)),
                (saw_missing, groups.is_missing.take(last)),
            ):
                array[nodes] = xp.where(won, own, array.take(nodes))
        return Splits(rules, xp.where(found, gain, NO_GAIN), neighbours, saw_missing)

    def _best_keys(
        self,
        search: OrderedSearch,
        batch: Batch,
        draw: tuple[Array, Array],
        turns: range,
        divisions: list[tuple[int, Division]],
    ) -> Array:
        """Each node's best key among the features at these turns; past the draw, its first."""
        table, backend, xp = self.table, batch.backend, batch.backend.xp
        loss = None if turns.start else batch.scores.loss
        sampled = self.n_drawn < table.n_columns
        keys = xp.full(batch.segments.count, -1, dtype=np.int64)
        if sampled:
            columns = Columns(self.order.columns_at(draw, xp.arange(turns.start, turns.stop)[:, None]))
        else:
            columns = Columns.of_span(xp, 0, table.n_ordered)
        entries_each = batch.segments.length if sampled or table.is_binned else len(keys)  # cells or gains
        for part in column_parts(table, columns, entries_each) if table.n_ordered else ():
            gains = search.gains(batch, part)
            if sampled and table.n_ordered < table.n_columns:
                gains = xp.where(part.chosen < table.n_ordered, gains, NO_GAIN)
            xp.maximum(keys, self.order.keys(draw, part.chosen, gains, loss).max(axis=0), out=keys)

        categorical = range(table.n_ordered, table.n_columns)
        guarded = [column for column in categorical if is_guarded(table, self.settings, column)]
        variances = dict.fromkeys(guarded, row_variances(batch) if guarded else None)

        def divide(column: int) -> tuple[Division, Array, Array] | None:
            turn = self.order.turns_of(draw, column) % table.n_columns
            return self._divide(
                batch, column, (turn >= turns.start) & (turn < turns.stop), variances.get(column)
            )

        for column, result in zip(categorical, backend.map(divide, categorical), strict=True):
            if result is not None:
                division, nodes, gains = result
                own_draw = draw[0].take(nodes), draw[1].take(nodes)
                own_keys = self.order.keys(
                    own_draw, column, gains, None if loss is None else loss.take(nodes)
                )
                keys[nodes] = xp.maximum(keys.take(nodes), own_keys)
                divisions.append((column, division))
        return keys

    def _divide(
        self, batch: Batch, column: int, chosen: Array, variances: Array | None
    ) -> tuple[Division, Array, Array] | None:
        """A categorical column's division of the chosen nodes, their numbers, and the gains that compete.

        The rows' ``variances`` are given for a guarded column.
        """
        xp, counts_missing = batch.backend.xp, self.settings.missing != "surrogate"
        columns = Columns.of_span(xp, column, column + 1)
        own, nodes = batch.subset(chosen)
        if own is None:
            return None
        cells = self.frontier.cells(own, columns)[0]
        if variances is not None:
            hopeful, kept = own.subset(has_rows_to_spare(own, cells))
            if hopeful is None:
                return None
            if hopeful is not own:
                own, nodes, cells = hopeful, nodes.take(kept), self.frontier.cells(hopeful, columns)[0]
        groups = Groups.of_column(own, cells, counts_missing)
        if self.settings.random_cuts:
            division = random_division(groups, uniform(column_seeds(self.table, own, columns.chosen[0])))
        else:
            division = best_division(groups)
        if variances is None:
            return division, nodes, division.gain
        return division, nodes, guarded_gains(groups, division.gain, variances.take(nodes))
