"""Which rows each tree of a forest sees."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.backends.fused import fused
from gputree.data import to_host
from gputree.data.arrays import count_each
from gputree.portable_math import mix, uniform
from gputree.typing import ArrayModule, Floats, Hashes, Int32s, Integers

DRAW_BYTES = 32
"""The memory that each draw of a bootstrap takes while it is made."""
_DRAW_SALT = 1
"""Hashed with a tree's seed to draw its rows. The engine hashes 0 with it, to draw the root's features."""
_FEW_DRAWS = 10


def tree_seeds(forest_seed: int, first: int, stop: int) -> list[int]:
    """The seeds of trees ``first`` to ``stop``. A warm start gets the seeds that one larger fit would."""
    return (mix(np.array([forest_seed], dtype=np.uint64), np.arange(first, stop)) >> np.uint64(32)).tolist()


@dataclass(frozen=True, eq=False)
class Bag:
    """How the trees of a forest draw their rows. A draw depends only on the tree's seed, on any device."""

    n_rows: int
    n_draws: int | None = None
    """None if each tree takes every row once."""
    edges: Integers | None = None
    """(rows,): the running total of the rows' weights, scaled to integers. None if they are all equal."""

    @classmethod
    def for_bootstrap(cls, n_rows: int, weights: Floats | None, max_samples: float | None) -> Bag:
        if weights is None:
            return cls(n_rows, _count_draws(n_rows, n_rows, max_samples))
        weights, edges = to_host(weights), None
        if weights.min() < weights.max():
            # Scaling by a power of two is exact, so a weight of 3 draws just as three copies of the row do.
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

    def chances_of_being_drawn(self) -> Floats:
        """For each row, the probability that one tree draws it at least once."""
        if self.n_draws is None:
            return np.ones(self.n_rows)
        weights = np.ones(self.n_rows) if self.edges is None else np.diff(self.edges, prepend=0)
        return 1 - (1 - weights / weights.sum()) ** self.n_draws

    def draw(self, xp: ArrayModule, seed: int) -> Integers:
        """The rows of the tree with this seed, with repeats."""
        if self.n_draws is None:
            return xp.arange(self.n_rows)
        return self._draws(xp, xp.full(1, seed, dtype=np.uint64))

    def _draws(self, xp: ArrayModule, seeds: Hashes) -> Integers:
        shares = uniform(mix(mix(seeds, _DRAW_SALT), xp.arange(self.n_draws)))
        if self.edges is None:
            return (shares * self.n_rows).astype(np.int64)
        return xp.searchsorted(self.edges, (shares * self.edges[-1:]).astype(np.int64), side="right")

    @fused
    def _entries(self, backend: Backend, seeds: Hashes) -> Integers:
        """(trees, draws): where each draw falls in a table of shape (trees, rows)."""
        entries = self._draws(backend.xp, seeds[:, None])
        entries += backend.xp.arange(seeds.size)[:, None] * self.n_rows
        return entries

    def counts_of_trees(self, backend: Backend, seeds: Sequence[int]) -> Integers:
        """(trees, rows): how often each of some trees draws each row."""
        entries = self._entries(backend, backend.put(np.array(seeds, dtype=np.uint64)))
        return count_each(entries.reshape(-1), len(seeds) * self.n_rows).reshape(len(seeds), -1)

    def counts(self, drawn: Integers) -> Integers:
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


def with_balanced_classes(codes: Int32s, weights: Floats) -> Floats:
    """The weights, times the factors that give the classes of each output the same total weight."""
    weights = to_host(weights)
    balanced, relative = weights.copy(), weights / weights.max()
    for output in to_host(codes):
        totals = np.bincount(output, relative)
        balanced *= totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0).take(output)
    return balanced
