"""Shapley values in NumPy: batches of trees and blocks of rows, shared among threads."""

from collections.abc import Callable
from itertools import pairwise
from threading import Lock

import numpy as np

from gputree.backends.base import Backend, even_slices
from gputree.backends.cpu.shapley.batch import TreeBatch
from gputree.backends.cpu.shapley.sides import RowSides
from gputree.backends.cpu.shapley.tables import best_bits
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Array, Integers

_BLOCK_STEPS = 2**19
_LEAST_BATCH_NODES = 2**9
_LEAST_ROWS = 8


def _batches(router: Router, game: Game, n_rows: int) -> list[slice]:
    """Runs of nodes that hold whole trees. Few rows take many trees at a time."""
    size = max(_LEAST_BATCH_NODES, 2 * _BLOCK_STEPS // (n_rows * game.width * len(game.points)))
    firsts = router.roots[np.unique(router.roots // size, return_index=True)[1]]
    return [slice(*ends) for ends in pairwise([*firsts.tolist(), len(router.children)])]


def shapley_sums(
    backend: Backend, router: Router, game: Game, X: Array, report: Callable[[float], None]
) -> Integers:
    sums, lock, done = np.zeros((game.n_lines, game.width, len(X)), dtype=np.int64), Lock(), 0
    sides, batches = RowSides(backend, router, game.features, X), _batches(router, game, len(X))
    shares_batches = len(batches) > 1 and len(batches) >= 4 * backend.n_threads

    def add_batch(nodes: slice) -> None:
        splits = nodes.start + np.flatnonzero(router.rules.feature[0, nodes] >= 0)
        if not splits.size:
            return
        batch = TreeBatch(router, game, splits, best_bits(game, splits, len(X)))

        def add_block(rows: slice) -> None:
            nonlocal done
            own = batch.sums(sides.at(splits, rows))
            with lock:
                sums[batch.lines, :, rows] += own
                done += (nodes.stop - nodes.start) * (rows.stop - rows.start)
                report(done / (len(router.children) * len(X)))

        n_rows = _BLOCK_STEPS // batch.n_steps
        blocks = even_slices(len(X), n_rows if min(n_rows, len(X)) >= _LEAST_ROWS else 1)
        list((map if shares_batches else backend.map)(add_block, blocks))

    list((backend.map if shares_batches else map)(add_batch, batches))
    return sums
