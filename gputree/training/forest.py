"""Grows the trees of a forest on one device."""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.cpu import CpuBackend
from gputree.data import class_weights
from gputree.data.shard import Shard, of_all_shards
from gputree.engine import Root, Settings, grow
from gputree.engine.objectives import Objective
from gputree.memory import available_host_memory, require_host_memory
from gputree.model.pruning import prune
from gputree.model.tree import Tree
from gputree.training.bags import DRAW_BYTES, Bag
from gputree.training.batches import TreeSize, plan_batches
from gputree.training.jobs import Report
from gputree.training.problem import Problem


@dataclass(frozen=True)
class ForestPlan:
    """Everything that decides a tree of a forest, apart from the data and the tree's seed."""

    settings: Settings
    objective: Objective
    bag: Bag
    balances_draws: bool
    """Whether the classes are reweighted within each tree's draw, for ``"balanced_subsample"``."""
    ccp_alpha: float


def require_room_for_trees(example: Tree, n_trees: int, working_bytes: int = 0) -> int:
    """The host memory that ``n_trees`` more trees like this one take. Refuses if it is not available."""
    n_bytes = n_trees * sys.getsizeof(example)
    require_host_memory(
        n_bytes + working_bytes, f"Growing {n_trees} more trees of about {example.node_count} nodes"
    )
    return n_bytes


class Grower:
    """A forest's training data on one device, sorted once, from which any of its trees can be grown.

    Each call takes a backend on that device, since a cluster's worker opens a new one for each task.
    """

    def __init__(self, backend: Backend, problem: Problem, plan: ForestPlan) -> None:
        self.plan, self.bag = plan, plan.bag.on(backend)
        self.table, self.data = problem.on(backend, plan.settings, reused=True)
        backend.require_memory(
            DRAW_BYTES * (self.bag.n_draws or 0), "Drawing a bootstrap of max_samples rows"
        )

    def grow(self, backend: Backend, seeds: Sequence[int], report: Report) -> list[Tree]:
        """One tree for each seed."""
        data, on_host = self.data, backend.tuning.uses_host_memory
        size = TreeSize.of(
            self.table, self.plan.settings, self.bag.rows_each, len(data.targets), data.most_classes
        )
        first, kept_bytes = [], len(seeds) * size.node_bytes
        if len(seeds) > 1 and any(of_all_shards(self.table.X, kept_bytes > available_host_memory() // 2)):
            # The finished trees might not fit. Most are far under the bound, so grow one and measure it.
            first, seeds = self._batch(backend, seeds[:1], report), seeds[1:]
            kept_bytes = require_room_for_trees(first[0], len(seeds), on_host * size.working_bytes)
        return first + self._in_batches(
            backend, seeds, size, on_host * kept_bytes, lambda done: report(len(first) + done)
        )

    def _in_batches(
        self, backend: Backend, seeds: Sequence[int], size: TreeSize, reserved_bytes: int, report: Report
    ) -> list[Tree]:
        n_threads = backend.n_threads
        plan = plan_batches(backend, len(seeds), size, reserved_bytes=reserved_bytes, most_lanes=n_threads)
        batches = [seeds[batch] for batch in plan.batches]
        grown = self._on_lanes(batches, plan.n_lanes, n_threads, report) if plan.n_lanes > 1 else {}
        trees: list[Tree] = []
        for index, batch in enumerate(batches):
            trees.extend(grown.get(index) or self._halving(backend, batch, lambda n: report(len(trees) + n)))
        return trees

    def _on_lanes(
        self, batches: list[Sequence[int]], n_lanes: int, n_threads: int, report: Report
    ) -> dict[int, list[Tree]]:
        """The trees of each batch, by its index. If memory runs out, only the batches that were finished.

        Each thread takes whole batches, because much of a level's work cannot be shared among threads.
        """
        grown: dict[int, list[Tree]] = {}
        done, lock, has_ended = [0] * len(batches), threading.Lock(), threading.Event()

        def run(index: int) -> None:
            def advance(own: int) -> None:
                if has_ended.is_set():
                    raise CancelledError
                with lock:
                    done[index] = own
                    report(sum(done))

            with CpuBackend(n_threads // n_lanes) as backend:
                grown[index] = self._batch(backend, batches[index], advance)

        with suppress(MemoryError), CpuBackend(n_lanes) as lanes:
            try:
                lanes.map(run, range(len(batches)))
            finally:
                has_ended.set()  # after an error or Ctrl-C, the other threads stop at their next level
        return grown

    def _halving(self, backend: Backend, seeds: Sequence[int], report: Report) -> list[Tree]:
        """One batch, or its two halves if memory runs out: another process may have taken some."""
        try:
            return self._batch(backend, seeds, report)
        except MemoryError:
            if len(seeds) == 1 or isinstance(self.table.X, Shard):  # the other shards would not follow
                raise
        half = len(seeds) // 2
        first = self._halving(backend, seeds[:half], report)
        return first + self._halving(backend, seeds[half:], lambda done: report(half + done))

    def _batch(self, backend: Backend, seeds: Sequence[int], report: Report) -> list[Tree]:
        plan, table = self.plan, copy.copy(self.table)
        table.backend = backend
        roots = self._roots(backend, seeds)
        n_slots = sum(len(root.rows) for root in roots)

        def progress(n_open: int) -> None:
            report(len(seeds) * (n_slots - n_open) // n_slots)

        trees = grow(table, plan.objective, roots, plan.settings, progress)
        return [prune(tree, plan.ccp_alpha) for tree in trees]

    def _roots(self, backend: Backend, seeds: Sequence[int]) -> list[Root]:
        data, bag = self.data, self.bag
        if bag.n_draws is None:
            root = Root.of(backend, data.targets, data.weights, seeds[0])
            return [replace(root, seed=seed) for seed in seeds]
        if self.plan.balances_draws and data.classes is not None:
            return [self._balanced_root(backend, seed, data.classes) for seed in seeds]
        roots = []
        for part in backend.chunks(len(seeds), max(bag.n_rows, bag.n_draws)):
            roots += Root.of_counts(
                backend, data.targets, bag.counts_of_trees(backend, seeds[part]), seeds[part]
            )
        return roots

    def _balanced_root(self, backend: Backend, seed: int, classes: list[np.ndarray]) -> Root:
        targets, drawn = self.data.targets, self.bag.draw(backend.xp, seed)
        weights = self.bag.counts(drawn).astype(np.float64)
        factors = class_weights("balanced", targets.take(drawn, axis=1), classes, None)
        assert factors is not None
        weights[drawn] = weights.take(drawn) * factors
        return Root.of(backend, targets, weights, seed)
