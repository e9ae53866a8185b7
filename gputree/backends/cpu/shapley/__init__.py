"""Shapley values in NumPy: batches of trees and blocks of rows, shared among threads."""

from collections.abc import Callable
from itertools import pairwise
from threading import Lock

import numpy as np

from gputree.backends.base import Backend, even_slices
from gputree.backends.cpu.shapley.batch import TreeBatch
from gputree.backends.cpu.shapley.kinds import LEAST_ROWS, Kinds, few_kinds
from gputree.backends.cpu.shapley.sides import RowSides
from gputree.backends.cpu.shapley.tables import best_bits
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Array, Integers

_BLOCK_STEPS = 2**19
"""The work of one block, if its temporaries are to stay near the cache."""
_MOST_BLOCK_STEPS = 2**21
"""A step holds about 20 bytes until its block is done."""
_WANTED_ROWS = 64
"""NumPy's inner loops run along a block's rows, so a large tree gets this many if there is room."""
_FEW_ROWS = 6
"""Fewer rows are quicker one by one, since the inner loops then run along the splits."""
_LEAST_BATCH_NODES = 2**8


def _batches(router: Router, game: Game, n_rows: int) -> list[slice]:
    """Runs of trees. Few rows take many trees at a time."""
    size = max(_LEAST_BATCH_NODES, 2 * _BLOCK_STEPS // (n_rows * game.width * len(game.points)))
    firsts = np.flatnonzero(np.diff(router.roots // size, prepend=-1))
    return [slice(*ends) for ends in pairwise([*firsts.tolist(), len(router.roots)])]


def _blocks(n_rows: int, n_steps: int) -> list[slice]:
    size = max(_BLOCK_STEPS // n_steps, min(_WANTED_ROWS, _MOST_BLOCK_STEPS // n_steps))
    return even_slices(n_rows, size if min(size, n_rows) >= _FEW_ROWS else 1)


class ShapleySums:
    """Adds up the terms of all trees for one X."""

    def __init__(
        self, backend: Backend, router: Router, game: Game, X: Array, report: Callable[[float], None]
    ) -> None:
        self.backend, self.router, self.game, self.report = backend, router, game, report
        self.sides, self.n_rows = RowSides(backend, router, game.features, X), len(X)
        self.sums = np.zeros((game.n_lines * game.width, len(X)), dtype=np.int64)
        self.batches = _batches(router, game, len(X))
        # Threads take whole batches if there are enough of them, and otherwise the blocks of one batch.
        self.shares_batches = len(self.batches) > 1 and len(self.batches) >= 4 * backend.n_threads
        self.lock, self.n_done = Lock(), 0

    def run(self) -> Integers:
        list((self.backend.map if self.shares_batches else map)(self._add_trees, self.batches))
        return self.sums.reshape(self.game.n_lines, self.game.width, self.n_rows)

    def _add_trees(self, trees: slice) -> None:
        roots, n_splits = self.router.roots[trees], self.game.nodes.n_splits
        splits = roots[0] + np.flatnonzero(n_splits[roots[0] : roots[-1] + 2 * n_splits[roots[-1]]])
        if self.n_rows >= LEAST_ROWS:
            by_tree = np.split(splits, splits.searchsorted(roots[1:]))
            splits = np.concatenate([self._add_if_few_kinds(own) for own in by_tree])
        if splits.size:
            self._add_rows(splits)

    def _add_if_few_kinds(self, splits: Integers) -> Integers:
        """Add one tree's terms if its rows are of few kinds. Returns the splits that are still to add."""
        if (kinds := few_kinds(self.sides, splits, self.n_rows)) is None:
            return splits
        self._add_kinds(splits, kinds)
        return splits[:0]

    def _add_rows(self, splits: Integers) -> None:
        batch = self._batch(splits, self.n_rows)
        self._each_block(
            batch, self.n_rows, lambda rows: self._add(batch, rows, batch.sums(self.sides.at(splits, rows)))
        )

    def _add_kinds(self, splits: Integers, kinds: Kinds) -> None:
        batch = self._batch(splits, len(kinds.examples))
        parts = self._each_block(
            batch, len(kinds.examples), lambda part: batch.sums(self.sides.at(splits, kinds.examples[part]))
        )
        sums = np.concatenate(parts, axis=1)
        for rows in even_slices(self.n_rows, _BLOCK_STEPS // max(len(sums), 1)):
            self._add(batch, rows, sums.take(kinds.of_rows[rows], axis=1, mode="wrap"))

    def _batch(self, splits: Integers, n_rows: int) -> TreeBatch:
        """One that holds the whole model is kept, since a few rows take less time than making it."""
        n_bits = best_bits(self.game, splits, n_rows)
        if n_bits or len(splits) < self.game.n_splits:
            return TreeBatch(self.router, self.game, splits, n_bits)
        if TreeBatch not in self.router.prepared:
            self.router.prepared[TreeBatch] = TreeBatch(self.router, self.game, splits, 0)
        return self.router.prepared[TreeBatch]

    def _each_block(self, batch: TreeBatch, n_rows: int, work: Callable[[slice], object]) -> list:
        return list((map if self.shares_batches else self.backend.map)(work, _blocks(n_rows, batch.n_steps)))

    def _add(self, batch: TreeBatch, rows: slice, sums: Integers) -> None:
        with self.lock:
            self.sums[batch.lines, rows] += sums
            self.n_done += len(batch.splits) * (rows.stop - rows.start)
            self.report(self.n_done / (self.game.n_splits * self.n_rows))
