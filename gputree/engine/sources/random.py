"""One random cut of each feature, as in extremely randomised trees. It needs no sorting."""

import numpy as np

from gputree.backends.gains import Missing
from gputree.engine.batch import Batch
from gputree.engine.columns import Picks
from gputree.engine.sources.base import Cuts
from gputree.engine.sources.locating import LocatingSource
from gputree.portable_math import mix, uniform
from gputree.typing import Floats, Hashes, Integers

_FIRST_SALT = 2
"""Salts 0 and 1 make the children's seeds."""


def feature_seeds(node_seeds: Hashes, features: Integers) -> Hashes:
    return mix(node_seeds, features + _FIRST_SALT)


class RandomSource(LocatingSource):
    """A cut follows from the node's seed and the feature, so drawing it again gives the same one."""

    most_located = 12

    def best_gains(self, batch: Batch, picks: Picks) -> Floats:
        parts = batch.backend.chunks(len(picks.columns), batch.segments.length)
        gains = batch.backend.map(lambda part: self._try(batch, picks.part(part)).gain, parts)
        return batch.backend.xp.concatenate(gains).reshape(len(picks.columns), -1)

    def best_cuts(self, batch: Batch, picks: Picks) -> Cuts:
        parts = batch.backend.chunks(len(picks.columns), batch.segments.length)
        if len(parts) == 1:
            return self._try(batch, picks)
        cuts = batch.backend.map(lambda part: self._try(batch, picks.part(part))[:-1], parts)
        return Cuts(*(batch.backend.xp.concatenate(arrays, axis=-1) for arrays in zip(*cuts, strict=True)))

    def _try(self, batch: Batch, picks: Picks) -> Cuts:
        """The cuts of all the picks, laid end to end."""
        xp, segments, sides = batch.backend.xp, batch.segments, batch.missing_sides(picks)
        x = batch.backend.values(self.table.X, batch.rows, batch.over_slots(picks, picks.features))
        is_missing = xp.isnan(x) if picks.may_be_missing else None
        low = segments.min(x if is_missing is None else xp.fmin(x, np.inf))
        high = segments.max(x if is_missing is None else xp.fmax(x, -np.inf))
        seeds = feature_seeds(batch.seeds, picks.features)
        share = uniform(seeds)
        threshold = low * (1 - share) + high * share
        threshold = xp.where((low <= threshold) & (threshold < high), threshold + 0.0, low + 0.0)
        missing_left = saw_missing = xp.zeros(threshold.shape, dtype=bool)
        if is_missing is not None:
            n_missing = segments.sum(is_missing)
            saw_missing = n_missing > 0
        if Missing.LEFT in sides:
            # The missing rows are set apart from all others half as often as a random row is one of them.
            by_chance = uniform(mix(seeds, 0)) * segments.n_rows * 2 < n_missing
            apart = saw_missing & (by_chance | (low == high))
            threshold = xp.where(apart, np.inf, threshold)
            missing_left = ((seeds & np.uint64(1)) > 0) & ~apart
        goes_left = x <= segments.spread(threshold)
        if Missing.LEFT in sides:
            goes_left |= is_missing & segments.spread(missing_left)
        ignored = is_missing if Missing.IGNORED in sides else None
        gain = batch.scorer.masks(goes_left, ignored, batch.directions(picks))
        neighbours = xp.stack([low, high]).reshape(2, -1)
        return Cuts(gain.ravel(), threshold.ravel(), neighbours, missing_left.ravel(), saw_missing.ravel())
