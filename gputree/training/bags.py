"""Which rows each tree of a forest sees."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.data import to_host
from gputree.data.arrays import count_each
from gputree.portable_math import mix, uniform
from gputree.typing import Array, ArrayModule

DRAW_BYTES = 32
"""The memory that each draw of a bootstrap takes while it is made."""
_DRAW_SALT = 1
"""Salt 0 of a tree's seed belongs to its root node."""
_FEW_DRAWS = 10


def tree_seeds(forest_seed: int, first: int, stop: int) -> list[int]:
    """A tree's seed depends on its place alone, so a warm start continues the same forest."""
    return (mix(np.array([forest_seed], dtype=np.uint64), np.arange(first, stop)) >> np.uint64(32)).tolist()


@dataclass(frozen=True)
class Bag:
    """The rows that trees draw from."""

    n_rows: int
    n_draws: int | None = None
    """None if each tree takes every row once."""
    edges: Array | None = None
    """The running total of the rows' integer chances; None if they are equal."""

    @classmethod
    def for_bootstrap(cls, n_rows: int, weights: Array | None, max_samples: float | None) -> Bag:
        if weights is None:
            return cls(n_rows, _count_draws(n_rows, n_rows, max_samples))
        weights, edges = to_host(weights), None
        if weights.min() < weights.max():
            # Scaling by a power of two keeps whole weights equal to repeated rows.
            exponent = 53 - n_rows.bit_length() - math.frexp(weights.max())[1]
            edges = np.ceil(np.ldexp(weights, exponent)).astype(np.int64).cumsum()
        with np.errstate(over="ignore"):
            return cls(n_rows, _count_draws(n_rows, float(weights.sum()), max_samples), edges)

    def on(self, backend: Backend) -> Bag:
        return self if self.edges is None else replace(self, edges=backend.put(self.edges))

    @property
    def rows_each(self) -> int:
        """About how many distinct rows a tree gets; fewer, if the chances differ."""
        share = 1.0 if self.n_draws is None else -math.expm1(-self.n_draws / self.n_rows)
        return math.ceil(share * self.n_rows)

    def draw(self, xp: ArrayModule, seed: int) -> Array:
        """The rows of the tree with this seed, with repeats."""
        if self.n_draws is None:
            return xp.arange(self.n_rows)
        stream = mix(xp.full(1, seed, dtype=np.uint64), _DRAW_SALT)
        shares = uniform(mix(stream, xp.arange(self.n_draws)))
        if self.edges is None:
            return (shares * self.n_rows).astype(np.int64)
        return xp.searchsorted(self.edges, (shares * self.edges[-1:]).astype(np.int64), side="right")

    def counts(self, drawn: Array) -> Array:
        """How often each row was drawn."""
        return count_each(drawn, self.n_rows)


def _count_draws(n_rows: int, total_weight: float, max_samples: float | None) -> int:
    if max_samples is None:
        return n_rows
    wanted = max_samples if isinstance(max_samples, Integral) else float(max_samples) * total_weight
    asked = f"max_samples={max_samples}, on a total weight of {total_weight:g}, asks for {wanted:g} draws"
    if wanted > MAX_SLOTS:
        raise ValueError(f"{asked}, and at most {MAX_SLOTS} are supported.")
    if wanted < max(_FEW_DRAWS, n_rows ** (1 / 3)) and not isinstance(max_samples, Integral):
        warnings.warn(f"{asked} for each tree. Give it as an integer to set their number.", stacklevel=5)
    return max(int(wanted), 1)


def with_balanced_classes(codes: Array, weights: Array) -> np.ndarray:
    """The weights, times the factors that give the classes of each output the same total weight."""
    weights = to_host(weights)
    balanced, relative = weights.copy(), weights / weights.max()
    for output in to_host(codes):
        totals = np.bincount(output, relative)
        balanced *= totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0).take(output)
    return balanced
