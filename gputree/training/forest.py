"""Grows many trees over one table, in batches that suit the device."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from gputree.backends.base import MAX_SLOTS, Backend, even_slices
from gputree.backends.cpu import CpuBackend
from gputree.data import class_weights
from gputree.engine import Root, Settings, grow
from gputree.engine.criteria import Criterion
from gputree.engine.footprint import tree_bytes
from gputree.engine.frontier import keeps_columns_sorted
from gputree.training.bags import DRAW_BYTES, Bag
from gputree.training.problem import Problem
from gputree.tree.pruning import prune
from gputree.tree.structure import Tree

CPU_BATCH_SLOTS = 2**18
"""Enough that deep levels outweigh the cost of calling NumPy, few enough to stay near the cache."""
CPU_BATCH_BYTES = 2**28
"""A wide table fills NumPy's calls with fewer slots, so larger batches would only take memory."""
THREAD_SLOTS = 2**13
"""With fewer slots each, threads only wait for the GIL."""
_MEMORY_SHARE = 0.6
"""Of the free memory; the rest is for the error of the estimate."""
_NODE_BYTES = 64

Report = Callable[[int], object]
"""Told how many trees' worth of work is done."""


@dataclass(frozen=True)
class ForestPlan:
    """All that decides a tree, but for the data and its seed."""

    settings: Settings
    criterion: Criterion
    bag: Bag
    balances_draws: bool
    ccp_alpha: float


class Grower:
    """One problem on one device, sorted once."""

    def __init__(self, backend: Backend, problem: Problem, plan: ForestPlan) -> None:
        self.plan, self.bag = plan, plan.bag.on(backend)
        self.table, self.data = problem.on(backend, plan.settings, reused=True)
        backend.require_memory(
            DRAW_BYTES * (self.bag.n_draws or 0), "Drawing a bootstrap of max_samples rows"
        )
        # The table derives these when first asked, which each thread's copy of it would do anew.
        table = self.table
        if keeps_columns_sorted(backend.tuning.resort_cost, table.n_columns, plan.settings):
            table.sorted_columns()
        elif not plan.settings.random_cuts or table.n_ordered < table.n_columns:
            _ = table.ranks

    def grow(self, backend: Backend, seeds: Sequence[int], report: Report) -> list[Tree]:
        """One tree for each seed."""
        bytes_each = self._bytes_each(backend)
        most = min(int(_MEMORY_SHARE * backend.free_memory()) // bytes_each, len(seeds))
        most = max(min(most, MAX_SLOTS // min(self.bag.n_rows, self.bag.n_draws or MAX_SLOTS)), 1)
        if isinstance(backend, CpuBackend):
            n_threads = backend.workers.count
            most = min(most, n_threads * max(CPU_BATCH_BYTES // bytes_each, 1))
            return self._on_threads(n_threads, seeds, most, report)
        return self._in_turn(backend, seeds, most, report)

    def _bytes_each(self, backend: Backend) -> int:
        settings, n_rows, n_outputs = self.plan.settings, self.bag.rows_each, len(self.data.targets)
        n_values = n_outputs * max(map(len, self.data.classes)) if self.data.classes else n_outputs
        n_leaves = min(n_rows // settings.min_samples_leaf + 1, 2 ** min(settings.max_depth or 31, 31))
        node_bytes = _NODE_BYTES * settings.n_ranks(self.table.n_columns) + 8 * n_values
        return (
            tree_bytes(backend, n_rows, self.table.n_columns, n_outputs, settings) + 2 * n_leaves * node_bytes
        )

    def _in_turn(self, backend: Backend, seeds: Sequence[int], most: int, report: Report) -> list[Tree]:
        trees: list[Tree] = []
        while waiting := seeds[len(trees) :]:
            batch = waiting[even_slices(len(waiting), most)[0]]
            try:
                trees.extend(self._batch(backend, batch, lambda done: report(len(trees) + done)))
            except MemoryError:  # another process may have taken some since it was counted
                if len(batch) == 1:
                    raise
                most = len(batch) // 2
        return trees

    def _on_threads(self, n_threads: int, seeds: Sequence[int], most: int, report: Report) -> list[Tree]:
        """Each thread takes whole batches, since much of a level's work cannot be shared."""
        n_trees, rows_each = len(seeds), self.bag.rows_each
        n_lanes = max(min(n_threads, most, n_trees * rows_each // THREAD_SLOTS), 1)
        size = max(min(CPU_BATCH_SLOTS // rows_each, -(-most // n_lanes)), 1)
        n_batches = min(-(-n_trees // (size * n_lanes)) * n_lanes, n_trees)  # the same number for each lane
        done, lock, has_ended = [0] * n_batches, threading.Lock(), threading.Event()

        def run(index: int) -> list[Tree]:
            def advance(own: int) -> None:
                if has_ended.is_set():
                    raise CancelledError
                with lock:
                    done[index] = own
                    report(sum(done))

            batch = seeds[n_trees * index // n_batches : n_trees * (index + 1) // n_batches]
            with CpuBackend(n_threads // n_lanes) as backend:
                return self._batch(backend, batch, advance)

        with CpuBackend(n_lanes) as lanes:
            try:
                return [tree for trees in lanes.map(run, range(n_batches)) for tree in trees]
            finally:
                has_ended.set()  # after Ctrl-C, the other threads stop at their next level

    def _batch(self, backend: Backend, seeds: Sequence[int], report: Report) -> list[Tree]:
        plan, table = self.plan, copy.copy(self.table)
        table.backend = backend
        roots = [self._root(backend, seed) for seed in seeds]
        n_slots = sum(len(root.rows) for root in roots)

        def progress(n_open: int) -> None:
            report(len(seeds) * (n_slots - n_open) // n_slots)

        trees = grow(table, plan.criterion, roots, plan.settings, progress)
        return [prune(tree, plan.ccp_alpha) for tree in trees]

    def _root(self, backend: Backend, seed: int) -> Root:
        xp, data = backend.xp, self.data
        if self.bag.n_draws is None:
            return Root.of(backend, data.targets, data.weights, seed)
        drawn = self.bag.draw(xp, seed)
        weights = self.bag.counts(drawn).astype(np.float64)
        if self.plan.balances_draws and data.classes is not None:
            factors = class_weights("balanced", data.targets.take(drawn, axis=1), data.classes, None)
            weights[drawn] = weights.take(drawn) * factors
        return Root.of(backend, data.targets, weights, seed)
