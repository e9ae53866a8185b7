"""Launches the pass that gives Shapley values."""

from collections.abc import Callable

import numpy as np

from gputree.backends.cuda.kernels import THREADS, blocks, c_type, launch, matrix
from gputree.backends.cuda.structs import Struct
from gputree.backends.cuda.traverse import CudaPredictPasses
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Array, Integers

_MOST_THREADS = 2**18
"""About as many as the largest cards hold at a time. Each takes one job after another."""
_MOST_STACK_BYTES = 2**30
_N_NOTED = 4
"""As in shapley.cu."""


class CudaShapleyPass(CudaPredictPasses):
    def _uploaded_game(self, router: Router, game: Game) -> Struct:
        if (key := (self.xp, self.index, game)) not in router.prepared:
            arrays = game.nodes._asdict() | {"points": game.points, "weights": game.weights}
            del arrays["n_splits"]
            on_device = {name: self.put(array) for name, array in arrays.items()}
            router.prepared[key] = Struct("Game", **on_device, n_points=len(game.points), width=game.width)
        return router.prepared[key]

    def _stacks(self, n_jobs: int, depth: int, n_points: int) -> tuple[Struct, int]:
        """The stacks of as many threads as there is work and room for, and their number."""
        n_numbers = depth * n_points * _N_NOTED
        room = min(_MOST_STACK_BYTES, self.free_memory() // 2)
        n_threads = max(1, min(n_jobs, _MOST_THREADS, room // (8 * n_numbers + depth)))
        if n_jobs > n_threads > THREADS:
            n_threads -= n_threads % THREADS
        sides, numbers = self.xp.empty((depth, n_threads), np.int8), self.xp.empty((n_numbers, n_threads))
        return Struct("Stacks", sides=sides, numbers=numbers, n_threads=n_threads), n_threads

    def shapley_sums(self, router: Router, game: Game, X: Array, report: Callable[[float], None]) -> Integers:
        sums = self.xp.zeros((game.n_lines, game.width, len(X)), dtype=np.int64)
        if sums.size:
            inputs = matrix(X), self._uploaded(router), self._uploaded_game(router, game)
            n_jobs = len(X) * game.width * len(router.roots)
            stacks, n_threads = self._stacks(n_jobs, int(router.depths.max()), len(game.points))
            launch(self.xp, f"shapley<{c_type(X)}>", blocks(n_threads, THREADS), *inputs, stacks, sums)
        return sums
