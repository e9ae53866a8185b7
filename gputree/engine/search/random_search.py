"""One random cut of each feature, as in extremely randomised trees. It needs no sorting."""

import numpy as np

from gputree.backends.base import MISSING_RANK
from gputree.backends.gains import allowed_gains
from gputree.backends.scores import Formula, Missing
from gputree.engine.search.batch import Batch, Columns, Cuts, OrderedSearch
from gputree.engine.search.sorted_search import missing_sides, scan
from gputree.engine.table import Table
from gputree.portable_math import mix, uniform
from gputree.typing import Array

_FIRST_SALT = 2
"""Salts 0 and 1 make the children's seeds."""


def column_seeds(table: Table, batch: Batch, columns: Array) -> Array:
    return mix(batch.seeds, table.feature_of.take(columns) + _FIRST_SALT)


class RandomSearch(OrderedSearch):
    def __init__(self, table: Table, learn_missing: bool, monotonic: Array | None) -> None:
        self.table, self.learn_missing, self.monotonic = table, learn_missing, monotonic

    def gains(self, batch: Batch, columns: Columns) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        parts = backend.chunks(len(columns.chosen), batch.segments.length)
        return xp.concatenate(backend.map(lambda part: self._try(batch, columns.part(xp, part)).gain, parts))

    def cuts(self, batch: Batch, column: Array) -> Cuts:
        return Cuts(*(array[0] for array in self._try(batch, Columns(column[None]))))

    def _try(self, batch: Batch, columns: Columns) -> Cuts:
        table, xp, segments = self.table, batch.backend.xp, batch.segments
        features = Columns(table.feature_of.take(columns.chosen), columns.span).over_slots(batch)
        x = batch.backend.values(table.X, batch.rows, features)
        sides = missing_sides(table, columns, self.learn_missing)
        is_missing = None if sides == (Missing.RIGHT,) else xp.isnan(x)
        low = segments.min(x if is_missing is None else xp.where(is_missing, np.inf, x))
        high = segments.max(x if is_missing is None else xp.where(is_missing, -np.inf, x))
        seeds = column_seeds(table, batch, columns.chosen)
        share = uniform(seeds)
        threshold = low * (1 - share) + high * share
        threshold = xp.where((low <= threshold) & (threshold < high), threshold + 0.0, low + 0.0)
        missing_left = saw_missing = xp.zeros(threshold.shape, dtype=bool)
        if is_missing is not None:
            n_missing = segments.sum(is_missing)
            saw_missing = n_missing > 0
            if self.learn_missing:
                # The missing rows are set apart about as often as a random row is one of them.
                apart = saw_missing & (
                    (uniform(mix(seeds, 0)) * segments.sizes * 2 < n_missing) | (low == high)
                )
                threshold = xp.where(apart, np.inf, threshold)
                missing_left = ((seeds & np.uint64(1)) > 0) & ~apart
        goes_left = x <= segments.spread(threshold)
        if Missing.LEFT in sides:
            goes_left |= is_missing & segments.spread(missing_left)
        ignored = is_missing if Missing.IGNORED in sides else None
        gain = mask_gains(batch, goes_left, ignored, columns.directions(batch, self.monotonic))
        return Cuts(gain, threshold, xp.stack([low, high], axis=1), missing_left, saw_missing)


def mask_gains(batch: Batch, goes_left: Array, ignored: Array | None, directions: Array | None) -> Array:
    """The gain of one given division of each node for each row of ``goes_left`` (divisions, slots)."""
    xp, segments, scores = batch.backend.xp, batch.segments, batch.scores
    if scores.formula == Formula.ABSOLUTE:
        ranks = (~goes_left).astype(np.int32)
        if ignored is not None:
            xp.copyto(ranks, MISSING_RANK, where=ignored)
        return scan(batch, batch.backend.sort_segments(segments, ranks), Missing.IGNORED, directions)
    whole = scores.totals[:, None] if ignored is None else scores.channels_where(segments, ~ignored)
    return allowed_gains(
        xp, scores, lambda a: a, scores.channels_where(segments, goes_left), whole, directions
    )
