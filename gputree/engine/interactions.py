"""Which features a node may split on, given those that were split on above it.

What a node must remember of those features is its *branch*: a few integers, in shape (any number, nodes).
"""

from typing import Protocol

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.settings import Interactions
from gputree.typing import Integers, Mask

_NO_FEATURE = -1


class InteractionLimit(Protocol):
    def of_roots(self, n_roots: int) -> Integers:
        """The branches of nodes with no split above them."""

    def allows(self, branches: Integers, features: Integers) -> Mask:
        """Whether each node may split on its ``features``, of shape (picks, nodes) or (picks, 1)."""

    def extended(self, branches: Integers, feature: Integers) -> Integers:
        """The branches of the children, if each node is split on its ``feature``."""


class FewFeatures:
    """A branch may use any features, up to some number. It lists them, latest first."""

    def __init__(self, backend: Backend, most: int) -> None:
        self.xp, self.most = backend.xp, most

    def of_roots(self, n_roots: int) -> Integers:
        return self.xp.full((self.most, n_roots), _NO_FEATURE, dtype=np.int64)

    def allows(self, branches: Integers, features: Integers) -> Mask:
        return (branches[-1] == _NO_FEATURE) | (branches[:, None] == features).any(axis=0)

    def extended(self, branches: Integers, feature: Integers) -> Integers:
        is_listed = (branches == feature).any(axis=0)
        return self.xp.where(is_listed, branches, self.xp.concatenate([feature[None], branches[:-1]]))


class FeatureSets:
    """A branch's features must all lie in one of some sets. It has a bit for each set that holds them all."""

    def __init__(self, backend: Backend, sets: tuple[tuple[int, ...], ...], n_features: int) -> None:
        sets_of = np.zeros((-(-len(sets) // 63), n_features), dtype=np.int64)
        for number, features in enumerate(sets):
            sets_of[number // 63, list(features)] |= 1 << number % 63
        self.xp, self.sets_of = backend.xp, backend.put(sets_of)

    def of_roots(self, n_roots: int) -> Integers:
        return self.xp.full((len(self.sets_of), n_roots), 2**63 - 1, dtype=np.int64)

    def allows(self, branches: Integers, features: Integers) -> Mask:
        return (self.sets_of.take(features, axis=1) & branches[:, None]).max(axis=0) > 0

    def extended(self, branches: Integers, feature: Integers) -> Integers:
        return branches & self.sets_of.take(feature, axis=1)


def interaction_limit(backend: Backend, given: Interactions, n_features: int) -> InteractionLimit | None:
    if given is None:
        return None
    if isinstance(given, int):
        return FewFeatures(backend, given)
    return FeatureSets(backend, given, n_features)
