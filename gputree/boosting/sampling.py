"""Which rows a round sees, and which are held out. Draws are hashes, so they are alike on every device."""

import numpy as np

from gputree.backends.base import Backend
from gputree.portable_math import mix
from gputree.typing import Array


def _keys(backend: Backend, seed: int, n_rows: int) -> Array:
    """Distinct pseudo-random integers."""
    return mix(backend.put(np.array([seed], dtype=np.uint64)), backend.xp.arange(n_rows))


def _divide(backend: Backend, chosen: Array, count: int) -> tuple[Array, Array]:
    return backend.select(chosen, count), backend.select(~chosen, len(chosen) - count)


def draw_bag(backend: Backend, seed: int, n_rows: int, share: float) -> tuple[Array, Array]:
    """A share of the rows, without replacement, and the others. Both ascend."""
    keys, count = _keys(backend, seed, n_rows), max(1, int(share * n_rows))
    return _divide(backend, keys <= backend.xp.sort(keys)[count - 1], count)


def hold_out(backend: Backend, seed: int, strata: Array, share: float) -> tuple[Array, Array]:
    """A share of each stratum's rows, but never its last one, and the others. Both ascend."""
    xp, n_rows = backend.xp, len(strata)
    sizes = backend.get(xp.bincount(strata))
    counts = np.minimum(np.ceil(share * sizes).astype(np.int64), np.maximum(sizes - 1, 0))
    if not counts.any():
        raise ValueError(
            f"n_iter_no_change needs rows to hold out, and none of the {n_rows} samples can be spared."
        )
    order = _keys(backend, seed, n_rows).argsort()
    order = order.take(strata.take(order).argsort(kind="stable"))
    limits = backend.put(sizes.cumsum() - sizes + counts)
    chosen = xp.empty(n_rows, dtype=bool)
    chosen[order] = xp.arange(n_rows) < limits.take(strata.take(order))
    return _divide(backend, chosen, int(counts.sum()))
