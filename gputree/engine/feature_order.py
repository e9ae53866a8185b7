"""Each node's pseudo-random order of the features, which breaks ties and draws ``max_features``.

A node's seed picks one of a fixed set of permutations and a place to start in it. That costs a lookup, where
shuffling afresh would cost a pass over all features for every node.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend, even_slices
from gputree.backends.fused import fused
from gputree.engine.columns import Picks
from gputree.portable_math import mix
from gputree.typing import Array, Floats, Hashes, Int32s, Integers

_GAIN_BITS_DROPPED = 16
"""Of 52, which leaves the same precision as ``ties.TIE``."""


@lru_cache(maxsize=4)
def _permutations(n_features: int) -> tuple[Array, Int32s]:
    """The feature at each (place, permutation), and the place of each (feature, permutation)."""
    count = min(max(2**18 // n_features, 8), 256)
    # A sparse matrix may have millions of features. Only then is the memory worth a cast at each lookup.
    features = np.empty((n_features, count), dtype=np.int64 if n_features < 2**16 else np.int32)
    places = np.empty(features.shape, dtype=np.int32)
    for part in even_slices(count, 2**18 // n_features):
        salts = np.arange(part.start * n_features, part.stop * n_features).reshape(-1, n_features)
        features[:, part] = mix(np.zeros(1, dtype=np.uint64), salts).argsort(axis=1).T
        np.put_along_axis(places[:, part], features[:, part], np.arange(n_features)[:, None], axis=0)
    return features, places


class Draw(NamedTuple):
    """Each node's permutation, and its starting place in it."""

    permutation: Integers
    start: Integers


class FeatureOrder:
    """A node comes to one feature at each *turn*, from 0 on, and has come to all after ``n_features``."""

    def __init__(self, backend: Backend, n_features: int) -> None:
        features, places = _permutations(n_features)
        self.n_features, self._count = features.shape
        self._features, self._places = backend.put(features), backend.put(places)
        self._mask = 2 ** max(_GAIN_BITS_DROPPED, n_features.bit_length()) - 1

    @fused
    def draw(self, backend: Backend, seeds: Hashes) -> Draw:
        halves = seeds >> np.uint64(32), seeds & np.uint64(2**32 - 1)
        return Draw(halves[0].astype(np.int64) % self._count, halves[1].astype(np.int64) % self.n_features)

    @fused
    def draw_features(self, backend: Backend, seeds: Hashes, first: int, stop: int) -> tuple[Draw, Integers]:
        """The draw, and the features (turns, nodes) that each node comes to at a run of turns."""
        draw = self.draw(backend, seeds)
        return draw, self.features_at(draw, backend.xp.arange(first, stop)[:, None])

    def features_at(self, draw: Draw, turns: Integers) -> Integers:
        return self._feature_in(draw, (draw.start + turns) % self.n_features)

    def _feature_in(self, draw: Draw, places: Integers) -> Integers:
        return self._features.take(places * self._count + draw.permutation).astype(np.int64, copy=False)

    def turns(self, draw: Draw, features: Integers | Int32s) -> Integers:
        """The inverse of ``features_at``."""
        turns = self._places.take(features * np.int64(self._count) + draw.permutation) - draw.start
        turns += (turns >> 63) & self.n_features
        return turns

    def keys(self, draw: Draw, features: Integers, gains: Floats, loss: Floats | float | None) -> Integers:
        """One integer for each (pick, node), the greatest of which marks the node's winner; -1 for NO_GAIN.

        The high bits are those of the float ``gain + loss``, so gains that differ by a tiny share of the loss
        round alike. The low bits then favour the earliest turn. With no loss, the turn alone decides.
        """
        turns = self._places.take(features * self._count + draw.permutation) - draw.start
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

    @fused
    def best_keys(
        self,
        backend: Backend,
        draw: Draw,
        picks: Picks,
        gains: Floats,
        loss: Floats | float | None,
        so_far: Integers | None,
    ) -> Integers:
        """Each node's greatest key, among those of the picks and any that it has so far."""
        best = self.keys(draw, picks.features[:, :1] if picks.span else picks.features, gains, loss).max(
            axis=0
        )
        return best if so_far is None else backend.xp.maximum(best, so_far)

    def feature_of_key(self, draw: Draw, keys: Integers) -> Integers:
        """The key -1 gives the node's first feature."""
        return self._feature_in(draw, (draw.start + ~keys) & self._mask)
