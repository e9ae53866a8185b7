"""The level loop."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.data.shard import Shard
from gputree.engine.batch import Batch, Frontier
from gputree.engine.interactions import interaction_limit
from gputree.engine.leaf_budget import LeafBudget
from gputree.engine.leaf_rows import LeafRows
from gputree.engine.level import Level, Root
from gputree.engine.node_state import NodeState, Units
from gputree.engine.objectives.agreement import agreement_scorer
from gputree.engine.objectives.base import Objective
from gputree.engine.record import Record, SplitRecord
from gputree.engine.repeats import on_distinct_rows
from gputree.engine.settings import Settings
from gputree.engine.shard_splitter import ShardSplitter
from gputree.engine.sources import open_sources
from gputree.engine.sources.base import Cuts, with_categories
from gputree.engine.sparse.splitter import SparseSplitter
from gputree.engine.splitter import Splitter
from gputree.engine.stopping import frontier_of
from gputree.engine.surrogates import add_surrogates
from gputree.engine.table import Table
from gputree.engine.team import Team
from gputree.model.rules import Decide, Rules
from gputree.model.tree import Tree
from gputree.typing import Floats, Integers, Mask

Progress = Callable[[int], object]
"""Told after each level how many rows are still in open nodes."""


def grow(
    table: Table,
    objective: Objective,
    roots: Sequence[Root],
    settings: Settings,
    progress: Progress | None = None,
    leaf_rows: LeafRows | None = None,
) -> list[Tree]:
    """Grow one tree from each root, all in one frontier. A tree does not depend on the others.

    ``leaf_rows``, if given, is told the rows of each leaf; the roots must then have one kind of weights.
    """
    if not isinstance(table.X, Shard):
        return _grow(table, objective, roots, settings, progress, leaf_rows)
    recalled = table.X.peers.recall(len(roots))
    grown = _grow(table, objective, roots[len(recalled) :], settings, progress, leaf_rows)
    table.X.peers.remember(grown)
    return recalled + grown


def _grow(
    table: Table,
    objective: Objective,
    roots: Sequence[Root],
    settings: Settings,
    progress: Progress | None,
    leaf_rows: LeafRows | None,
) -> list[Tree]:
    if table.repeats is not None:
        roots = [on_distinct_rows(root, table.repeats, objective.needs_only_sums) for root in roots]
        table = table.of_distinct_rows
    trees: dict[int, Tree] = {}
    # Closed nodes and forbidden cuts are scored with the rest, and masked afterwards.
    with np.errstate(all="ignore"):
        for real_weights in (False, True):  # a level holds only one kind of weights
            alike = {index: root for index, root in enumerate(roots) if root.has_real_weights == real_weights}
            if alike:
                grown = _Growth(table, objective, list(alike.values()), settings, leaf_rows).run(progress)
                trees.update(zip(alike, grown, strict=True))
    return [trees[index] for index in range(len(roots))]


@fused
def _splits(
    backend: Backend, feature: Integers, cuts: Cuts, found: Mask, gain_unit: Floats, settings: Settings
) -> tuple[Floats, Mask, Rules]:
    """Each node's gain as the tree records it, whether it is enough for a split, and the split's rule."""
    gain = cuts.gain * gain_unit
    is_split = found & (cuts.gain >= 0) & (gain * (1 + 1e-9) >= settings.min_impurity_decrease)
    return gain, is_split, Rules.of_splits(backend.xp, feature, cuts.threshold, cuts.missing_left)


@fused
def _count_children(
    level: Level, is_split: Mask, goes_left: Mask, rules: Rules
) -> tuple[list[Integers], list[int]]:
    """The slots on each side of each node. Then the numbers of splits, of left and right slots, and of listed
    categories if those may be padded. Only for these does a plain fit wait for the device.
    """
    backend, segments = level.backend, level.segments
    left_sizes = segments.without_copies.sum(goes_left) * is_split
    sizes = [left_sizes, segments.sizes * is_split - left_sizes]
    if backend.tuning.waits_are_free or not rules.category_keys.size:
        return sizes, backend.counts(is_split, *sizes)
    return sizes, backend.counts(is_split, *sizes, rules.category_keys < rules.feature.size << 32)


class _Growth:
    """Takes one frontier from its roots to its leaves. Each level is described, and then split."""

    def __init__(
        self,
        table: Table,
        objective: Objective,
        roots: Sequence[Root],
        settings: Settings,
        leaf_rows: LeafRows | None,
    ) -> None:
        self.leaf_rows = leaf_rows
        self.table, self.objective, self.roots, self.settings = table, objective, roots, settings
        self.backend, self.xp = table.backend, table.backend.xp
        self.monotonic = None
        if settings.monotonic is not None:
            self.monotonic = self.backend.put(np.array(settings.monotonic, dtype=np.int8))
        self.interactions = interaction_limit(self.backend, settings.interactions, table.n_features)
        self.sources = open_sources(table, roots, settings)
        self.team = Team(self.backend, table.X) if isinstance(table.X, Shard) else None
        self.splitter: Splitter
        if self.team is not None:
            self.splitter = ShardSplitter(table, self.sources, settings, self.team)
        elif table.sparse_columns is None:
            self.splitter = Splitter(table, self.sources, settings)
        else:
            self.splitter = SparseSplitter(table, self.sources, settings, len(roots))
        self.record = Record(self.backend, settings.n_rules(table.n_features))
        self.budget: LeafBudget | None = None

    def run(self, progress: Progress | None) -> list[Tree]:
        settings, level = self.settings, self._roots()
        last_depth = min(settings.max_depth or np.inf, (settings.max_leaf_nodes or np.inf) - 1)
        for depth in count():
            frontier = self._describe(level)
            children = self._split(frontier) if depth < last_depth else self._close_all(frontier.level)
            if progress is not None:
                progress(0 if children is None else children.segments.length)
            if children is None:
                break
            level = children
            del frontier  # frees the old level's rows before the new one is described
        del self.sources, self.splitter  # and the sorted columns before the trees are assembled
        kept = None if self.budget is None else self.budget.kept_nodes()
        return self.record.trees(self.roots, self.table.n_features, self.objective.n_classes, kept)

    def _roots(self) -> Level:
        level, queue = Level.of_roots(self.backend, self.roots), None
        if self.settings.max_leaf_nodes is not None:
            self.budget = LeafBudget(level, self.settings.max_leaf_nodes)
            queue = self.budget.root_queue
        needs_trees = self.leaf_rows is not None or self.table.sparse_columns is not None
        tree = self.xp.arange(len(self.roots)) if needs_trees else None
        units = Units() if self.table.is_binned else None
        branch = None if self.interactions is None else self.interactions.of_roots(len(self.roots))
        nodes = NodeState(level.nodes.seed, units=units, queue=queue, tree=tree, branch=branch)
        return level._replace(nodes=nodes)

    def _describe(self, level: Level) -> Frontier:
        """Record the level's nodes, and apply the stopping rules that need no search."""
        summary = self.objective.describe(level)
        frontier, limits, nodes = frontier_of(level, summary, self.settings, self.record.n_nodes)
        summary.scorer.limits = limits
        self.record.add_nodes(nodes)
        if self.budget is None:
            return frontier
        return frontier._replace(is_open=self.budget.could_split(frontier, nodes.impurity, nodes.weight))

    def _split(self, frontier: Frontier) -> Level | None:
        """Search the frontier and record its splits. Returns the next level, if there is one."""
        # Where waiting is dear, closed nodes are carried through one more level rather than counted.
        if self.backend.tuning.waits_are_free:
            if not frontier.is_open.any():
                return self._close_all(frontier.level)
            if self._worth_dropping(frontier):
                self._close(frontier.level, frontier.is_open)
                frontier = frontier.without_closed_nodes()
        self.splitter.advance(frontier)
        level, nodes, settings = frontier.level, frontier.level.nodes, self.settings
        ignores_missing = settings.missing == "surrogate"
        batch = Batch(
            frontier.scorer, level.rows, nodes.seed, frontier.nodes, None, ignores_missing, self.monotonic
        )
        if self.interactions:
            batch = batch._replace(interactions=self.interactions, branches=nodes.branch)
        feature, cuts, found = self.splitter.find(batch, frontier.is_open)
        if self.interactions and nodes.branch is not None:
            nodes = nodes._replace(branch=self.interactions.extended(nodes.branch, feature))

        gain, is_split, rules = _splits(
            self.backend, feature, cuts._replace(categories=()), found, frontier.gain_unit, settings
        )
        if self.budget and nodes.queue:
            competing = self.splitter.competing(gain)
            is_split, queue = self.budget.admit(nodes.queue, frontier.numbers, competing, is_split)
            nodes = nodes._replace(queue=queue)
        if self.monotonic is not None:
            nodes = nodes._replace(direction=self.monotonic.take(feature))
        rules, goes_left, has_default = self._route(batch, self._with_all_ranks(rules, cuts), cuts, is_split)
        self._close(level, is_split)
        sizes, (n_split, n_left, n_right, *n_keys) = _count_children(level, is_split, goes_left, rules)
        if not n_split:
            return None
        level = level if nodes is level.nodes else level._replace(nodes=nodes)
        children = level.children(is_split, goes_left, sizes, n_split, n_left, n_right)
        assert children.parents is not None
        splits = SplitRecord(frontier.numbers, gain, cuts.neighbours, has_default)
        self.record.add_splits(splits, rules.first_categories(*n_keys) if n_keys else rules, children.parents)
        return children

    def _close(self, level: Level, goes_on: Mask) -> None:
        """Make leaves of the nodes that do not go on."""
        if self.leaf_rows is not None:
            self.leaf_rows.add(level, ~goes_on)

    def _close_all(self, level: Level) -> Level | None:
        """Make every node a leaf, so that there is no next level."""
        if self.leaf_rows is not None:
            self.leaf_rows.add(level, level.segments.sizes > 0)
        return None

    def _worth_dropping(self, frontier: Frontier) -> bool:
        """Whether searching the closed nodes would cost more than packing the open ones together."""
        if any(source.needs_closed_nodes(frontier) for source in self.sources):
            return False
        closed, segments = ~frontier.is_open, frontier.level.segments
        n_nodes, n_slots = self.backend.counts(closed, segments.sizes * closed)
        return (n_slots + 3 * n_nodes) * self.table.n_dense_features > segments.length + 4000

    def _with_all_ranks(self, splits: Rules, cuts: Cuts) -> Rules:
        """The splits with their categories, and with room for any surrogates."""
        rules = splits
        if self.settings.missing != "learn":
            rules = Rules.blank(self.xp, self.record.n_rules, len(cuts.gain))
            rules.feature[:1], rules.threshold[:1] = splits.feature, splits.threshold
            rules.missing_left[:] = splits.missing_left
        return with_categories(self.backend, rules, 0, cuts.categories)

    def _route(self, batch: Batch, rules: Rules, cuts: Cuts, is_split: Mask) -> tuple[Rules, Mask, Mask]:
        """The rules with their surrogates, each slot's side, and which nodes have their own default side."""
        backend, table, segments, missing = self.backend, self.table, batch.segments, self.settings.missing
        has_default, team = cuts.saw_missing, self.team
        if missing == "learn" and team is not None:
            return rules, team.sides(rules, is_split, segments, batch.rows, table.has_missing), has_default
        if missing == "learn":
            return rules, backend.sides(table.X, rules, segments, batch.rows, table.has_missing), has_default
        where = batch.rows, segments.spread(batch.nodes)
        goes_left, decided = self._decider(rules, is_split)(*where, 0)
        known = decided if missing == "surrogate" and table.has_missing else None
        scorer = agreement_scorer(batch.scorer, goes_left, known, self.roots[0].has_real_weights)
        wanted = is_split & ~has_default  # a side learnt for missing rows needs no surrogate
        if missing == "surrogate":
            rules.missing_left[:] = scorer.channels.of_nodes.sums[0] > 0
            wanted = has_default = is_split
        mimicking = batch._replace(scorer=scorer, ignores_missing=True, monotonic=None)
        rules = add_surrogates(self.splitter, mimicking, rules, wanted, self.monotonic, team)
        if table.has_missing:
            decide = self._decider(rules, is_split)
            goes_left = rules.fall_back(backend, table.X, *where, goes_left, decided, decide)
        return rules, goes_left, has_default

    def _decider(self, rules: Rules, is_split: Mask) -> Decide:
        if self.team is None:
            return partial(rules.decide, self.backend, self.table.X)
        return self.team.decider(rules, is_split)
