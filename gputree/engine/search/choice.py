"""Picks the search of the ordered columns for each level."""

from gputree.backends.scores import Scores
from gputree.engine.frontier import Frontier, Resorted
from gputree.engine.level import Level
from gputree.engine.search.batch import Batch, Columns, Cuts, OrderedSearch
from gputree.engine.search.histogram_search import HistogramSearch
from gputree.engine.search.random_search import RandomSearch
from gputree.engine.search.sorted_search import SortedSearch
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.typing import Array


class Searches(OrderedSearch):
    """Binned columns go through histograms while those are cheap, and are sorted afresh after that."""

    def __init__(self, table: Table, frontier: Frontier, settings: Settings, monotonic: Array | None) -> None:
        learn_missing = settings.missing != "surrogate"
        self._n_binned, self._n_ordered = 0 if table.bins is None else table.bins.n_columns, table.n_ordered
        self._unbinned: OrderedSearch = SortedSearch(table, frontier, learn_missing, monotonic)
        if settings.random_cuts:
            self._unbinned = RandomSearch(table, learn_missing, monotonic)
        if self._n_binned:
            self._histograms = HistogramSearch(
                table, learn_missing, monotonic, settings.max_features or table.n_columns
            )
            self._resorted = SortedSearch(table, Resorted(table), learn_missing, monotonic)

    def prepare(self, level: Level, scores: Scores, is_open: Array, stale: Array | None) -> bool:
        """Returns whether the level now has histograms, which rely on its nodes staying as they are."""
        if not self._n_binned:
            return False
        self._resorted.frontier.follow(level)
        has_histograms = self._histograms.build(level, scores, is_open, stale)
        self._binned: OrderedSearch = self._histograms if has_histograms else self._resorted
        return has_histograms

    def gains(self, batch: Batch, columns: Columns) -> Array:
        is_binned = (columns.span.start if columns.span else 0) < self._n_binned
        return (self._binned if is_binned else self._unbinned).gains(batch, columns)

    def cuts(self, batch: Batch, column: Array) -> Cuts:
        xp, boundary = batch.backend.xp, self._n_binned
        if not boundary:
            return self._unbinned.cuts(batch, column)
        binned = self._binned.cuts(batch, xp.minimum(column, boundary - 1))
        if boundary == self._n_ordered:
            return binned
        unbinned = self._unbinned.cuts(batch, xp.maximum(column, boundary))
        return Cuts(*(xp.where(column < boundary, *pair) for pair in zip(binned, unbinned, strict=True)))
