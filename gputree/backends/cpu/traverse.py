"""Prediction in NumPy: blocks of rows step down the trees together."""

from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend, even_slices
from gputree.backends.cpu.columns import flattened
from gputree.backends.routing import Router
from gputree.typing import Array

_WALKERS = 2**15
"""How many (row, tree) pairs step together."""
_STEPS_BETWEEN_DROPS = 4


class _Steps(NamedTuple):
    """A router's arrays with two entries a node, so that ``2 * node + goes_right`` finds the child."""

    feature: Array
    threshold: Array
    child: Array
    is_inner: Array


def _steps(router: Router, dtype: np.dtype) -> _Steps:
    if dtype not in router.prepared:
        is_inner = router.rules.feature[0] >= 0
        exact = np.where(is_inner, router.rules.threshold[0], np.inf)
        with np.errstate(over="ignore"):
            threshold = exact.astype(dtype)
        # Rounding down keeps ``x <= threshold`` for every x of this type.
        threshold = np.where(threshold > exact, np.nextafter(threshold, dtype.type(-np.inf)), threshold)
        router.prepared[dtype] = _Steps(
            np.maximum(router.rules.feature[0], 0).repeat(2),
            threshold.repeat(2),
            2 * router.children.reshape(-1),
            is_inner.repeat(2),
        )
    return router.prepared[dtype]


def _walk(backend: Backend, router: Router, X: Array, rows: slice, trees: slice) -> Array:
    """The leaves of some rows in some trees, in shape (trees, rows)."""
    steps = _steps(router, X.dtype)
    flat, row_step, column_step = flattened(X)
    roots, n_rows = router.roots[trees], rows.stop - rows.start
    state = (2 * roots).repeat(n_rows)
    offset = np.tile(np.arange(rows.start * row_step, rows.stop * row_step, row_step), len(roots))
    reached, walkers = state, None
    for depth in range(1, router.depths[trees].max() + 1):
        index = steps.feature.take(state)
        if column_step != 1:
            index *= column_step
        index += offset
        x, threshold = flat.take(index), steps.threshold.take(state)
        goes_right = x > threshold
        plain = goes_right | (x <= threshold)
        if not plain.all():
            special = (~plain & steps.is_inner.take(state)).nonzero()[0]
            where = X, offset.take(special) // row_step, state.take(special) >> 1
            decision = router.rules.decide(backend, *where, 0)
            goes_right[special] = ~router.rules.fall_back(backend, *where, *decision)
        state += goes_right
        state = steps.child.take(state)
        if depth % _STEPS_BETWEEN_DROPS == 0:
            walking = steps.is_inner.take(state)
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
    return (reached >> 1).reshape(len(roots), n_rows)


def _tree_groups(router: Router, rows: slice) -> list[slice]:
    return even_slices(len(router.roots), _WALKERS // (rows.stop - rows.start))


def leaves(backend: Backend, router: Router, X: Array) -> Array:
    result = np.empty((len(X), len(router.roots)), dtype=np.int64)

    def fill(rows: slice) -> None:
        for trees in _tree_groups(router, rows):
            result[rows, trees] = _walk(backend, router, X, rows, trees).T

    _steps(router, X.dtype)
    backend.map(fill, even_slices(len(X), _WALKERS))
    return result


def accumulate(backend: Backend, router: Router, values: Array, X: Array, start: Array) -> Array:
    result = np.empty((len(X), len(start)))
    result[:] = start
    parts = result.reshape(len(X), -1, values.shape[1])

    def fill(rows: slice) -> None:
        for trees in _tree_groups(router, rows):
            for tree, reached in enumerate(_walk(backend, router, X, rows, trees), trees.start):
                parts[rows, tree % parts.shape[1]] += values.take(reached, axis=0)

    _steps(router, X.dtype)
    backend.map(fill, even_slices(len(X), max(_WALKERS // len(router.roots), min(len(X) // 2, _WALKERS))))
    return result
