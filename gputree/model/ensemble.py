"""How the leaves of one or more trees make a prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from gputree.caching import PicklesFieldsOnly
from gputree.model.router import Router, router_of
from gputree.model.tree import Tree, as_shares
from gputree.portable_math import exp, softmax
from gputree.typing import ArrayModule, Floats, Integers

Link = Literal["identity", "exp", "logistic", "softmax"]


class Walker(Protocol):
    """The part of a backend that prediction takes: it walks rows down trees, on whatever device."""

    xp: ArrayModule
    name: str

    def put(self, array: np.ndarray) -> np.ndarray: ...

    def leaves(self, router: Router, X: np.ndarray) -> Integers: ...

    def accumulate(self, router: Router, values: Floats, X: np.ndarray, start: Floats) -> Floats: ...


def apply_link(xp: ArrayModule, link: Link, raw: Floats) -> Floats:
    """From raw scores (rows, scores) to predictions. The logistic link gives both classes' probabilities."""
    if link == "identity":
        return raw
    if link == "exp":
        return exp(xp, raw)
    if link == "logistic":
        odds = exp(xp, raw)
        return xp.concatenate([1.0 / (1.0 + odds), odds / (1.0 + odds)], axis=1)
    return softmax(xp, raw.T).T


@dataclass(frozen=True, eq=False)
class Ensemble(PicklesFieldsOnly):
    """A tree, a forest or a boosted model.

    Without ``start``, the raw score is the mean of the trees' flattened ``value``. With it, tree ``i`` adds
    ``learning_rate`` times its value to score ``i % len(start)``.
    """

    trees: tuple[Tree, ...]
    start: Floats | None = None
    learning_rate: float = 1.0
    link: Link = "identity"

    def is_like(self, other: Ensemble) -> bool:
        """Whether both add up the very same trees at the same rate."""
        return self.trees == other.trees and self.learning_rate == other.learning_rate

    @cached_property
    def router(self) -> Router:
        return router_of(self.trees)

    @cached_property
    def values(self) -> Floats:
        """What each node of the router adds to the raw score, in shape (nodes, width)."""
        values = [tree.value.reshape(tree.node_count, -1) for tree in self.trees]
        joined = values[0] if len(values) == 1 else np.concatenate(values)
        return joined if self.start is None else joined * self.learning_rate

    def feature_importances(self) -> Floats:
        """Each feature's share of the gains. A forest's trees count alike, and boosted ones as they gain."""
        is_boosted = self.start is not None
        gains = np.array([tree.compute_feature_importances(normalize=not is_boosted) for tree in self.trees])
        if is_boosted:
            # A tree's gains are divided by its root's weight. That is a sum of Hessians, which differs from
            # tree to tree, so it is multiplied back in before the trees are added up.
            weights = np.array([tree.weighted_n_node_samples[0] for tree in self.trees])
            gains *= (weights / weights.max())[:, None]
        return as_shares(gains.sum(axis=0)) if is_boosted or len(gains) > 1 else gains[0]

    def kept_on(self, backend: Walker, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """An array derived from the trees, made and copied to each device once."""
        key = backend.xp, backend.name, name
        if key not in self.router.prepared:
            self.router.prepared[key] = backend.put(make())
        return self.router.prepared[key]

    def raw(self, backend: Walker, X: np.ndarray) -> Floats:
        values = self.kept_on(backend, "means" if self.start is None else "steps", lambda: self.values)
        if self.start is not None:
            return backend.accumulate(self.router, values, X, backend.put(self.start))
        if len(self.trees) == 1:
            return values.take(backend.leaves(self.router, X)[:, 0], axis=0)
        sums = backend.accumulate(self.router, values, X, backend.xp.zeros(values.shape[1]))
        sums /= len(self.trees)
        return sums

    def predict(self, backend: Walker, X: np.ndarray) -> Floats:
        """Values or class probabilities, in shape (rows, outputs * classes)."""
        return apply_link(backend.xp, self.link, self.raw(backend, X))

    def leaves(self, backend: Walker, X: np.ndarray) -> Integers:
        """Each row's leaf in each tree, in that tree's own numbering."""
        leaves = backend.leaves(self.router, X)
        if len(self.trees) > 1:
            leaves -= self.kept_on(backend, "roots", lambda: self.router.roots)
        return leaves
