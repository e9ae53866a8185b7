"""Shapley values in NumPy: batches of trees and blocks of rows, shared among threads."""

from collections.abc import Callable
from itertools import pairwise
from threading import Lock

import numpy as np
from scipy.sparse import csr_array

from gputree.backends.base import Backend, even_slices
from gputree.backends.cpu.shapley.sides import RowSides
from gputree.backends.cpu.shapley.sweep import Sweep
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Array, Integers

_BLOCK_STEPS = 2**20
_BATCH_NODES = 2**13


def shapley_sums(
    backend: Backend, router: Router, game: Game, X: Array, report: Callable[[float], None]
) -> Integers:
    width, n_points = len(game.units), len(game.points)
    sums, lock = np.zeros((game.n_lines, width, len(X)), dtype=np.int64), Lock()
    sides = RowSides(backend, router, game.features, X)
    firsts = router.roots[np.unique(router.roots // _BATCH_NODES, return_index=True)[1]]
    for first, stop in pairwise([*firsts, len(router.children)]):
        splits = first + np.flatnonzero(router.rules.feature[0, first:stop] >= 0)
        if not splits.size:
            continue
        sweep = Sweep(router, game, splits)
        chances, n_splits = sweep.chances(), len(splits)
        lines, places = np.unique(game.nodes.lines[sweep.splits], return_inverse=True)
        adder = csr_array((np.ones(n_splits, dtype=np.int64), (places, np.arange(n_splits))))

        def add(
            rows: slice, sweep=sweep, chances=chances, n_splits=n_splits, lines=lines, adder=adder
        ) -> None:  # type: ignore
            worths = np.empty((width, n_points, n_splits + len(sweep.tips), rows.stop - rows.start))
            worths[:, :, n_splits:] = game.nodes.values[:, None, sweep.tips, None]
            terms = sweep.run(chances, sides.at(sweep.splits, rows), worths)
            with lock:
                sums[lines, :, rows] += (adder @ terms.reshape(n_splits, -1)).reshape(len(lines), width, -1)

        backend.map(add, even_slices(len(X), _BLOCK_STEPS // (n_splits * width * n_points)))
        report(stop / len(router.children))
    return sums
