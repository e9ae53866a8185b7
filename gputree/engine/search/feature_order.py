"""Each node's pseudo-random order of the features, which breaks ties and draws ``max_features``.

A node's seed picks one of a fixed set of permutations and a place to start in it. That costs a lookup, where
shuffling afresh would cost a pass over all features for every node.
"""

from functools import lru_cache

import numpy as np

from gputree.engine.table import Table
from gputree.portable_math import mix
from gputree.typing import Array

_GAIN_BITS_DROPPED = 16


@lru_cache(maxsize=4)
def _permutations(n_features: int) -> tuple[Array, Array]:
    """The feature at each (place, permutation), and the place of each (feature, permutation)."""
    count = min(max(2**18 // n_features, 8), 256)
    hashes = mix(np.zeros(1, dtype=np.uint64), np.arange(n_features * count)).reshape(count, n_features)
    features = hashes.argsort(axis=1).astype(np.int32)
    return features.T.copy(), features.argsort(axis=1).astype(np.int32).T.copy()


class FeatureOrder:
    def __init__(self, table: Table) -> None:
        features, places = _permutations(table.n_columns)
        self.n_columns, self._count = features.shape
        self._columns = table.column_of.take(table.backend.put(features))
        self._places = table.backend.put(places[table.features])
        self._mask = 2 ** max(_GAIN_BITS_DROPPED, self.n_columns.bit_length()) - 1

    def draw(self, seeds: Array) -> tuple[Array, Array]:
        """Each node's permutation and starting place."""
        halves = seeds >> np.uint64(32), seeds & np.uint64(2**32 - 1)
        return halves[0].astype(np.int64) % self._count, halves[1].astype(np.int64) % self.n_columns

    def columns_at(self, draw: tuple[Array, Array], turns: Array) -> Array:
        permutation, start = draw
        return self._columns.take((start + turns) % self.n_columns * self._count + permutation)

    def turns_of(self, draw: tuple[Array, Array], columns: Array | int) -> Array:
        """When each node comes to the columns, modulo their number."""
        permutation, start = draw
        return self._places.take(columns * self._count + permutation) - start

    def keys(
        self, draw: tuple[Array, Array], columns: Array | int, gains: Array, loss: Array | None
    ) -> Array:
        """Integers that order candidates by rounded gain and then by turn; negative for NO_GAIN.

        Adding the loss makes the rounding relative to it. With no loss, the turn alone decides.
        """
        turns = self.turns_of(draw, columns)
        turns &= self._mask  # turns that wrapped round become large and stay in order
        if loss is None:
            keys = self._mask - turns
        else:
            keys = (gains + loss).view(np.int64)
            keys += self._mask // 2
            keys |= self._mask
            keys -= turns
        keys |= gains.view(np.int64) >> 63
        return keys

    def column_of_key(self, draw: tuple[Array, Array], keys: Array) -> Array:
        permutation, start = draw
        place = (start + ~keys) & self._mask
        return self._columns.take(place * self._count + permutation)
