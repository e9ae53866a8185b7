"""Walks training rows down finished trees, whether X is whole or in shards."""

import numpy as np

from gputree.backends.base import Backend
from gputree.data.shard import Shard
from gputree.engine.team import Team
from gputree.model.router import Router
from gputree.typing import Array, Integers


def find_leaves(backend: Backend, router: Router, X: Array) -> Integers:
    """``Backend.leaves``. The shards of a table take each step together, for all rows and trees at once."""
    if not isinstance(X, Shard):
        return backend.leaves(router, X)
    xp, n_rows = backend.xp, len(X)
    rules, children = router.rules.convert(backend.put), backend.put(router.children)
    is_split = rules.feature[0] >= 0
    decide = Team(backend, X).decider(rules, is_split)
    reached = xp.broadcast_to(backend.put(router.roots)[:, None], (len(router.roots), n_rows)).flatten()
    walkers = xp.flatnonzero(is_split.take(reached))
    rows, nodes = walkers % n_rows, reached.take(walkers)
    while len(walkers):
        goes_left = rules.fall_back(backend, X, rows, nodes, *decide(rows, nodes, 0), decide)
        reached[walkers] = nodes = children.take(2 * nodes + (~goes_left).astype(np.int64))
        if not bool((goes_on := is_split.take(nodes)).all()):
            kept = xp.flatnonzero(goes_on)
            walkers, rows, nodes = walkers.take(kept), rows.take(kept), nodes.take(kept)
    return reached.reshape(-1, n_rows).T
