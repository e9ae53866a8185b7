"""Which leaf each training row ends in, which boosting needs after every round."""

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.level import Level
from gputree.engine.walking import find_leaves
from gputree.model.router import Router
from gputree.typing import Array, Integers, Mask


class LeafRows:
    """Collects the rows of the nodes that close while trees grow, so that they need not walk the trees.

    A leaf budget or pruning may later merge such nodes. So one row of each walks the finished tree, and
    stands for the rest.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.first_tree = backend, 0
        """The number of the first root that is growing now."""
        self._closed: list[tuple[Integers, Integers, Integers]] = []

    def add(self, level: Level, is_closed: Mask) -> None:
        n_nodes, n_slots = self.backend.counts(is_closed, level.segments.sizes * is_closed)
        if n_nodes:
            assert level.nodes.tree is not None
            nodes = self.backend.select(is_closed, n_nodes)
            segments, slots = level.segments.pack(nodes, n_slots)
            self._closed.append(
                (level.nodes.tree.take(nodes) + self.first_tree, segments.sizes, level.rows.take(slots))
            )

    def leaves(self, router: Router, X: Array) -> Integers:
        """(trees, rows): the node of ``router`` that each row reaches. Each tree must have all rows."""
        backend, xp = self.backend, self.backend.xp
        if sum(len(rows) for *_, rows in self._closed) < len(router.roots) * len(X):
            return find_leaves(backend, router, X).T  # shards have recalled a tree, and not grown it
        tree, sizes, rows = map(xp.concatenate, zip(*self._closed, strict=True))
        segments = backend.segments(sizes, len(rows))
        reached = find_leaves(backend, router, X[rows.take(segments.starts)])[xp.arange(len(tree)), tree]
        leaves = xp.empty((len(router.roots), len(X)), dtype=np.int64)
        leaves.reshape(-1)[rows if len(leaves) == 1 else rows + segments.spread(tree * len(X))] = (
            segments.spread(reached)
        )
        return leaves
