"""Launches prediction."""

from dataclasses import replace

import numpy as np

from gputree.backends.base import PredictPasses
from gputree.backends.cuda.kernels import THREADS, blocks, c_type, launch, matrix
from gputree.backends.cuda.memory import CudaMemory
from gputree.backends.cuda.structs import Struct
from gputree.model.router import Router
from gputree.model.rules import Rules
from gputree.typing import Array, Floats, Integers


def router_struct(rules: Rules, children: Integers | None = None, roots: Integers | None = None) -> Struct:
    """From arrays on the device. The rules alone tell a row's side in a given node."""
    of_rules = "feature", "threshold", "flipped", "missing_left", "category_keys", "category_left"
    return Struct(
        "Router",
        **{name: getattr(rules, name) for name in of_rules},
        children=children,
        roots=roots,
        n_nodes=len(rules.missing_left),
        n_rules=len(rules.feature),
        n_keys=len(rules.category_keys),
        n_roots=0 if roots is None else len(roots),
    )


class CudaPredictPasses(CudaMemory, PredictPasses):
    def _uploaded(self, router: Router) -> Struct:
        if (key := (self.xp, self.index)) not in router.prepared:
            rules = replace(router.rules, agreement=router.rules.agreement[:0]).convert(self.put)
            router.prepared[key] = router_struct(rules, self.put(router.children), self.put(router.roots))
        return router.prepared[key]

    def _traverse(self, router: Router, X: Array, n_parts: int, out: Struct) -> None:
        n_blocks = blocks(len(X) * n_parts, THREADS)
        launch(self.xp, f"traverse<{c_type(X)}>", n_blocks, matrix(X), self._uploaded(router), n_parts, out)

    def leaves(self, router: Router, X: Array) -> Integers:
        leaves = self.xp.empty((len(X), len(router.roots)), dtype=np.int64)
        out = Struct("WalkResult", leaves=leaves, values=None, width=0, sums=None)
        self._traverse(router, X, len(router.roots), out)
        return leaves

    def accumulate(self, router: Router, values: Floats, X: Array, start: Floats) -> Floats:
        sums, width = self.xp.empty((len(X), len(start))), values.shape[1]
        sums[...] = start
        out = Struct("WalkResult", leaves=None, values=values, width=width, sums=sums)
        self._traverse(router, X, len(start) // width, out)
        return sums
