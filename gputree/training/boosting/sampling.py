"""Which rows a round sees, and which are held out. Draws are hashes, so they are alike on every device."""

import numpy as np

from gputree.backends.base import Backend
from gputree.portable_math import mix
from gputree.typing import Hashes, Int32s, Integers, Mask


def _random_keys(backend: Backend, seed: int, n_rows: int) -> Hashes:
    """A pseudo-random integer for each row. No two are equal."""
    return mix(backend.put(np.array([seed], dtype=np.uint64)), backend.xp.arange(n_rows))


def _chosen_and_others(backend: Backend, is_chosen: Mask, count: int) -> tuple[Integers, Integers]:
    return backend.select(is_chosen, count), backend.select(~is_chosen, len(is_chosen) - count)


def draw_bag(backend: Backend, seed: int, n_rows: int, share: float) -> tuple[Integers, Integers]:
    """A share of the rows, drawn without replacement, and the rows that were not drawn."""
    keys, count = _random_keys(backend, seed, n_rows), max(1, int(share * n_rows))
    return _chosen_and_others(backend, keys <= backend.xp.sort(keys)[count - 1], count)


def hold_out(backend: Backend, seed: int, strata: Int32s, share: float) -> tuple[Integers, Integers]:
    """The rows to hold out, and the rows to train on.

    ``strata`` gives each row's group, such as its class. The same share of every group is held out, but
    at least one row of each stays in training.
    """
    xp, n_rows = backend.xp, len(strata)
    sizes = backend.get(xp.bincount(strata))
    counts = np.minimum(np.ceil(share * sizes).astype(np.int64), np.maximum(sizes - 1, 0))
    if not counts.any():
        raise ValueError(
            f"n_iter_no_change needs rows to hold out, and none of the {n_rows} samples can be spared."
        )
    # Shuffle the rows, bring each group together, and take the first rows of each group.
    order = _random_keys(backend, seed, n_rows).argsort()
    order = order.take(strata.take(order).argsort(kind="stable"))
    limits = backend.put(sizes.cumsum() - sizes + counts)
    is_held = xp.empty(n_rows, dtype=bool)
    is_held[order] = xp.arange(n_rows) < limits.take(strata.take(order))
    return _chosen_and_others(backend, is_held, int(counts.sum()))
