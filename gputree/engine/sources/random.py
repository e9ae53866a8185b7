"""One random cut of each feature, as in extremely randomised trees. It needs no sorting."""

import numpy as np

from gputree.backends.base import even_slices
from gputree.backends.gains import Missing
from gputree.engine.batch import Batch
from gputree.engine.columns import Picks
from gputree.engine.sources.base import Cuts
from gputree.engine.sources.locating import LocatingSource
from gputree.portable_math import mix, uniform
from gputree.typing import ArrayModule, Floats, Hashes, Integers, Mask

_FIRST_SALT = 2
"""Salts 0 and 1 make the children's seeds."""
_PART_CELLS = 2**20
"""Random cuts make narrow temporaries and share work among picks, so they gain from large parts."""


def feature_seeds(node_seeds: Hashes, features: Integers) -> Hashes:
    return mix(node_seeds, features + _FIRST_SALT)


def draw_cuts(
    xp: ArrayModule, seeds: Hashes, low: Floats, high: Floats, n_missing: Integers | None, n_rows: Integers
) -> tuple[Floats, Mask]:
    """A threshold between each ``low`` and ``high``, and whether the missing rows go left.

    ``n_missing`` is None if there are no missing rows to place.
    """
    share = uniform(seeds)
    threshold = low * (1 - share) + high * share
    threshold = xp.where((low <= threshold) & (threshold < high), threshold, low) + 0.0
    if n_missing is None:
        return threshold, xp.zeros(threshold.shape, dtype=bool)
    # The missing rows are set apart from all others half as often as a random row is one of them.
    by_chance = uniform(mix(seeds, 0)) * n_rows * 2 < n_missing
    apart = (n_missing > 0) & (by_chance | (low == high))
    return xp.where(apart, np.inf, threshold), ((seeds & np.uint64(1)) > 0) & ~apart


def _in_parts(batch: Batch, picks: Picks) -> list[Picks]:
    most = max(batch.backend.tuning.chunk_cells, _PART_CELLS) // batch.segments.length
    return list(map(picks.part, even_slices(len(picks.columns), most)))


class RandomSource(LocatingSource):
    """A cut follows from the node's seed and the feature, so drawing it again gives the same one."""

    most_located = 12

    def best_gains(self, batch: Batch, picks: Picks) -> Floats:
        gains = batch.backend.map(lambda part: self._try(batch, part).gain, _in_parts(batch, picks))
        return batch.backend.xp.concatenate(gains).reshape(len(picks.columns), -1)

    def best_cuts(self, batch: Batch, picks: Picks) -> Cuts:
        if len(parts := _in_parts(batch, picks)) == 1:
            return self._try(batch, picks)
        cuts = batch.backend.map(lambda part: self._try(batch, part)[:-1], parts)
        return Cuts(*(batch.backend.xp.concatenate(arrays, axis=-1) for arrays in zip(*cuts, strict=True)))

    def _try(self, batch: Batch, picks: Picks) -> Cuts:
        """The cuts of all the picks, laid end to end."""
        xp, segments, sides = batch.backend.xp, batch.segments, batch.missing_sides(picks)
        positions = self.columns.share.positions(picks.features)
        x = batch.backend.node_values(self.columns.X, segments, batch.rows, positions)
        is_missing = xp.isnan(x) if picks.may_be_missing else None
        low = segments.min(x if is_missing is None else xp.fmin(x, np.inf))
        high = segments.max(x if is_missing is None else xp.fmax(x, -np.inf))
        neighbours = xp.stack([low, high]).astype(np.float64, copy=False)
        n_missing = None if is_missing is None else segments.sum(is_missing)
        seeds = feature_seeds(batch.seeds, picks.features)
        n_placed = n_missing if Missing.LEFT in sides else None
        threshold, missing_left = draw_cuts(
            xp, seeds, neighbours[0], neighbours[1], n_placed, segments.n_rows
        )
        saw_missing = xp.zeros(low.shape, dtype=bool) if n_missing is None else n_missing > 0
        goes_left = segments.at_most(x, threshold)
        if is_missing is not None and Missing.LEFT in sides:
            goes_left |= is_missing & segments.spread(missing_left)
        ignored = is_missing if Missing.IGNORED in sides else None
        gain = batch.scorer.masks(goes_left, ignored, batch.directions(picks))
        neighbours = neighbours.reshape(2, -1)
        return Cuts(gain.ravel(), threshold.ravel(), neighbours, missing_left.ravel(), saw_missing.ravel())
