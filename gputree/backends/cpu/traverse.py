"""Prediction in NumPy: blocks of rows step down the trees together."""

import math
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend, even_slices
from gputree.backends.cpu.columns import flattened
from gputree.backends.cpu.sides import SideTable, rounded_down
from gputree.model.router import Router
from gputree.typing import Array, Floats, Integers, Mask

_WALKERS = 2**16
"""How many (row, tree) pairs step together."""
_STEPS_BETWEEN_DROPS = 4
_CHILD_SHIFT, _FEATURE_MASK = np.array(32), np.array(2**32 - 1)  # NumPy takes arrays faster than ints


class _Steps(NamedTuple):
    """A router's nodes, renumbered into *states*: the roots, then each pair of siblings."""

    node: Integers
    """The router's number for each state."""
    link: Integers
    """``left child << 32 | feature``. A leaf is its own left child, and never goes right."""
    threshold: Array
    is_inner: Mask
    table: SideTable | None


def _steps(router: Router, dtype: np.dtype) -> _Steps:
    if dtype not in router.prepared:
        feature = router.rules.feature[0]
        node = np.concatenate([router.roots, router.children[feature >= 0].reshape(-1)])
        state_of = np.empty_like(node)
        state_of[node] = np.arange(len(node))
        link = (state_of.take(router.children[:, 0]) << 32 | np.maximum(feature, 0)).take(node)
        exact = np.where(feature >= 0, router.rules.threshold[0], np.inf).take(node)
        threshold = rounded_down(exact, dtype)
        router.prepared[dtype] = _Steps(
            node, link, threshold, feature.take(node) >= 0, SideTable.of(router.rules, _WALKERS)
        )
    return router.prepared[dtype]


def _has_nan(values: Array) -> bool:
    return math.isnan(values[0] if len(values) == 1 else np.minimum.reduce(values))


def _walk(backend: Backend, router: Router, X: Array, rows: slice, trees: slice) -> Integers:
    """The leaves of some rows in some trees, in shape (trees, rows)."""
    steps, has_categories = _steps(router, X.dtype), bool(router.rules.category_keys.size)
    flat, row_step, column_step = flattened(X)
    n_trees, n_rows = trees.stop - trees.start, rows.stop - rows.start
    state = np.arange(trees.start, trees.stop).repeat(n_rows)
    offset = np.concatenate([np.arange(rows.start * row_step, rows.stop * row_step, row_step)] * n_trees)
    reached, walkers = state, None
    for depth in range(1, router.depths[trees].max() + 1):
        # Every index is in range; "wrap" only spares the bounds check.
        link = steps.link.take(state, mode="wrap")
        index = link & _FEATURE_MASK
        if column_step != 1:
            index *= column_step
        index += offset
        x, threshold = flat.take(index, mode="wrap"), steps.threshold.take(state, mode="wrap")
        goes_right = x > threshold
        if _has_nan(x) or (has_categories and _has_nan(threshold)):
            special = (~(goes_right | (x <= threshold)) & steps.is_inner.take(state)).nonzero()[0]
            nodes = steps.node.take(state.take(special))
            if steps.table is not None:
                goes_right[special] = ~steps.table.look_up(nodes, x.take(special))
            else:
                where = X, offset.take(special) // row_step, nodes
                goes_right[special] = ~router.rules.fall_back(
                    backend, *where, *router.rules.decide(backend, *where, 0)
                )
        link >>= _CHILD_SHIFT
        link += goes_right
        state = link
        if depth % _STEPS_BETWEEN_DROPS == 0:
            walking = steps.is_inner.take(state, mode="wrap")
            if np.count_nonzero(walking) < 0.7 * len(state):
                kept = walking.nonzero()[0]
                if walkers is None:
                    reached, walkers = state, kept
                else:
                    reached[walkers] = state
                    walkers = walkers.take(kept)
                state, offset = state.take(kept), offset.take(kept)
                if not kept.size:
                    break
    if walkers is None:
        reached = state
    else:
        reached[walkers] = state
    return steps.node.take(reached).reshape(n_trees, n_rows)


def _tree_batches(router: Router, rows: slice) -> list[slice]:
    return even_slices(len(router.roots), _WALKERS // (rows.stop - rows.start))


def leaves(backend: Backend, router: Router, X: Array) -> Integers:
    result = np.empty((len(X), len(router.roots)), dtype=np.int64)

    def fill(rows: slice) -> None:
        for trees in _tree_batches(router, rows):
            result[rows, trees] = _walk(backend, router, X, rows, trees).T

    _steps(router, X.dtype)
    backend.map(fill, even_slices(len(X), _WALKERS))
    return result


def accumulate(backend: Backend, router: Router, values: Floats, X: Array, start: Floats) -> Floats:
    result = np.empty((len(X), len(start)))
    result[:] = start
    parts = result.reshape(len(X), -1, values.shape[1])

    def fill(rows: slice) -> None:
        for trees in _tree_batches(router, rows):
            for tree, reached in enumerate(_walk(backend, router, X, rows, trees), trees.start):
                parts[rows, tree % parts.shape[1]] += values.take(reached, axis=0)

    _steps(router, X.dtype)
    backend.map(fill, even_slices(len(X), max(_WALKERS // len(router.roots), min(len(X) // 2, _WALKERS))))
    return result
