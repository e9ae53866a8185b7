"""The level loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from gputree.backends.gains import real
from gputree.backends.routing import Rules
from gputree.backends.scores import Scores
from gputree.engine.constraints import LeafBudget, bound_values
from gputree.engine.criteria import Criterion, Summary
from gputree.engine.frontier import open_frontier
from gputree.engine.level import Level, Root
from gputree.engine.record import Record, with_impurity_from_gains
from gputree.engine.search.batch import Batch
from gputree.engine.search.choice import Searches
from gputree.engine.search.splitter import Splits, Splitter
from gputree.engine.search.surrogates import Surrogates, agreement_batch
from gputree.engine.settings import Settings
from gputree.engine.table import Table
from gputree.tree.structure import Tree
from gputree.typing import Array

Progress = Callable[[int], object]
"""Told after each level how many rows are still in open nodes."""


def grow(
    table: Table,
    criterion: Criterion,
    roots: Sequence[Root],
    settings: Settings,
    progress: Progress | None = None,
) -> list[Tree]:
    """Grow one tree from each root, all in one frontier. A tree does not depend on the others."""
    trees: dict[int, Tree] = {}
    # Closed nodes and forbidden cuts are scored with the rest, and masked afterwards.
    with np.errstate(all="ignore"):
        for real_weights in (False, True):
            alike = {index: root for index, root in enumerate(roots) if root.has_real_weights == real_weights}
            if alike:
                grown = _Growth(table, criterion, list(alike.values()), settings).run(progress)
                trees.update(zip(alike, grown, strict=True))
    return [trees[index] for index in range(len(roots))]


class _Growth:
    def __init__(self, table: Table, criterion: Criterion, roots: Sequence[Root], settings: Settings) -> None:
        self.table, self.criterion, self.roots, self.settings = table, criterion, roots, settings
        self.backend, self.xp = table.backend, table.backend.xp
        self.monotonic = None
        if settings.monotonic is not None:
            self.monotonic = self.backend.put(np.array(settings.monotonic, dtype=np.int8)[table.features])
        self.frontier = open_frontier(table, roots, settings)
        self.splitter = Splitter(table, self.frontier, settings)
        self.surrogates = Surrogates(table, self.frontier, settings, self.monotonic)
        self.record = Record(self.backend, settings.n_ranks(table.n_columns))
        self.search = Searches(table, self.frontier, settings, self.monotonic)

    def run(self, progress: Progress | None) -> list[Tree]:
        settings = self.settings
        level: Level | None = Level.of_roots(self.backend, self.roots)
        assert level is not None
        self.budget = None if settings.max_leaf_nodes is None else LeafBudget(level, settings.max_leaf_nodes)
        last_depth = min(settings.max_depth or np.inf, (settings.max_leaf_nodes or np.inf) - 1)
        for depth in count():
            scores, is_open, stale = self._describe(level)
            level = None if depth == last_depth else self._split(level, scores, is_open, stale)
            if progress is not None:
                progress(0 if level is None else level.segments.length)
            if level is None:
                break
        del self.frontier, self.splitter, self.surrogates, self.search
        kept = None if self.budget is None else self.budget.kept_nodes()
        trees = self.record.trees(self.roots, self.table.n_columns, self.criterion.n_classes, kept)
        return trees if self.record.has_impurity else [with_impurity_from_gains(tree) for tree in trees]

    def _describe(self, level: Level) -> tuple[Scores, Array, Array | None]:
        """Record the level's nodes. Returns their scores, which are open, and which changed units."""
        settings, nodes, sizes = self.settings, level.nodes, level.segments.sizes
        summary = self.criterion.describe(level, self.table.is_binned)
        bounds = None if self.monotonic is None else bound_values(level, summary)
        units = summary.scores.totals[summary.scores.weight_channel]
        weight = real(units) * summary.weight_unit
        root_weight: Array = nodes.setdefault("root_weight", weight)
        nodes["number"] = self.record.add_nodes(sizes, weight, summary.value, summary.impurity)
        nodes["gain_unit"] = summary.weight_unit / root_weight * summary.gain_unit

        is_open = ~summary.is_pure & (sizes >= max(settings.min_samples_split, 2 * settings.min_samples_leaf))
        min_weight = self._min_weight(summary, root_weight)
        if min_weight is not None:
            is_open &= units - min_weight >= min_weight
        if self.budget is not None:
            loss = None if summary.impurity is None else summary.impurity * (weight / root_weight)
            is_open &= self.budget.could_split(level, loss)
        scores = replace(
            summary.scores, min_rows=settings.min_samples_leaf, min_weight=min_weight, bounds=bounds
        )
        return scores, is_open, summary.stale

    def _min_weight(self, summary: Summary, root_weight: Array) -> Array | None:
        """The least weight of a leaf, in each node's units."""
        if not self.settings.min_weight_fraction_leaf:
            return None
        least = self.settings.min_weight_fraction_leaf * root_weight / summary.weight_unit
        # The allowance keeps a leaf of exactly that weight from being refused over rounding.
        return self.xp.ceil(self.xp.minimum(least * (1 - 2.0**-44), 2.0**61)).astype(np.int64)

    def _split(self, level: Level, scores: Scores, is_open: Array, stale: Array | None) -> Level | None:
        backend, xp = self.backend, self.xp
        if backend.tuning.waits_are_free and not is_open.any():
            return None
        has_histograms = self.search.prepare(level, scores, is_open, stale)
        if (
            not has_histograms
            and backend.tuning.waits_are_free
            and _worth_dropping(level, is_open, self.table.n_columns)
        ):
            # A GPU carries closed nodes through one more level, rather than wait to count them.
            nodes, n_slots = xp.flatnonzero(is_open), int(level.segments.sizes[is_open].sum())
            _, slots = level.segments.pack(nodes, n_slots)
            level, scores, is_open = level.take(nodes, slots), scores.take(nodes, slots), is_open.take(nodes)
        self.frontier.follow(level)
        batch = Batch(
            backend, level.segments, level.rows, scores, level.nodes["seed"], xp.arange(len(is_open))
        )
        splits = self.splitter.find(self.search, batch, is_open)

        gain = splits.gain * level.nodes["gain_unit"]
        is_split = (splits.gain >= 0) & (gain * (1 + 1e-9) >= self.settings.min_impurity_decrease)
        if self.budget is not None:
            is_split = self.budget.admit(level, gain, is_split)
        if self.monotonic is not None:
            level.nodes["direction"] = self.monotonic.take(self.table.column_of.take(splits.rules.feature[0]))
        rules, goes_left, has_default = self._route(batch, splits, is_split)
        children = level.children(is_split, goes_left)
        if children is not None:
            parents = children.parents
            self.record.add_splits(
                level.nodes["number"].take(parents),
                rules.take(xp, parents),
                gain.take(parents),
                splits.neighbours.take(parents, axis=1),
                has_default.take(parents),
            )
        return children

    def _route(self, batch: Batch, splits: Splits, is_split: Array) -> tuple[Rules, Array, Array]:
        """The rules with their surrogates, each slot's side, and which nodes have their own default side."""
        backend, table, segments, missing = self.backend, self.table, batch.segments, self.settings.missing
        rules, has_default = splits.rules, splits.saw_missing
        where, decided = None, None
        if table.has_missing or table.n_ordered < table.n_columns:
            where = table.X, batch.rows, segments.spread(batch.nodes)
            goes_left, decided = rules.decide(backend, *where, 0)
        else:
            x = backend.values(table.X, batch.rows, segments.spread(rules.feature[0]))
            goes_left = x <= segments.spread(rules.threshold[0])
        if missing != "learn":
            partial = decided if missing == "surrogate" and table.has_missing else None
            agreement = agreement_batch(batch, goes_left, partial, self.roots[0].has_real_weights)
            if missing == "surrogate":
                rules.missing_left[:], has_default = agreement.scores.totals[-1] > 0, is_split
            rules = self.surrogates.add(
                agreement, rules, is_split if missing == "surrogate" else is_split & ~has_default
            )
        if where is not None and table.has_missing:
            goes_left = rules.fall_back(backend, *where, goes_left, decided)
        return rules, goes_left, has_default


def _worth_dropping(level: Level, is_open: Array, n_columns: int) -> bool:
    """Whether scanning the closed nodes would cost more than packing the open ones together."""
    closed = ~is_open
    n_nodes, n_slots = level.backend.counts(closed, level.segments.sizes * closed)
    return (n_slots + 3 * n_nodes) * n_columns > level.segments.length + 4000
