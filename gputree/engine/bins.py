"""Quantile bins of the ordered features."""

import numpy as np

from gputree.backends.base import MISSING_ORDINAL, SLOT_MASK, Backend
from gputree.data import to_host
from gputree.engine.codes import Codes, code_type
from gputree.typing import Array, ArrayModule, Floats, Integers, Mask

_SAMPLE_ROWS, _SAMPLE_CELLS = 2**12, 2**17


def quantile_ends(xp: ArrayModule, value_ends: Integers, n_bins: int) -> Integers:
    """Where each bin ends in a sorted column of more than ``n_bins`` distinct values, as a host array.

    ``value_ends`` has where the rows of each value end. Bins end at quantiles of the rows, after the last row
    of the quantile's value. A *heavy* value, such as the zero of a mostly-zero column, holds several
    quantiles but can end only one bin. So it gets a bin to itself, and the quantiles are taken again among
    the other rows, for the bins that are left.
    """
    edges, n_rows = xp.concatenate([xp.zeros(1, dtype=np.int64), value_ends]), int(value_ends[-1])
    heavy_starts = heavy_stops = np.zeros(0, dtype=np.int64)
    fixed_ends = np.array([n_rows])
    while True:
        n_parts = n_bins - len(fixed_ends) + 1
        # Take the quantiles among the light rows, then step over the heavy rows before each.
        skipped = np.concatenate([[0], (heavy_stops - heavy_starts).cumsum()])
        among_light = (np.arange(1, n_parts) * (n_rows - skipped[-1]) - 1) // n_parts
        positions = among_light + skipped[(heavy_starts - skipped[:-1]).searchsorted(among_light, "right")]
        stops = to_host(edges.take(xp.searchsorted(edges, xp.asarray(positions), side="right")))
        ends = np.sort(np.concatenate([fixed_ends, stops]))
        # A value that ends two bins is heavy.
        repeated = np.unique(ends[1:][ends[1:] == ends[:-1]])
        if not len(repeated):
            return ends
        starts = to_host(edges.take(xp.searchsorted(edges, xp.asarray(repeated)) - 1))
        heavy_starts, heavy_stops = np.union1d(heavy_starts, starts), np.union1d(heavy_stops, repeated)
        fixed_ends = np.union1d(fixed_ends, np.concatenate([starts[starts > 0], repeated]))


class Bins:
    """The bins of some features (a host array), shaped by the given ``rows`` or by all.

    A value's code is the number of its bin. ``lowest`` and ``highest`` (columns, bins) hold each bin's range
    of values, and NaN for the missing bin. A column is ``lossless`` if each value has a bin to itself.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        features: Integers,
        max_bins: int,
        has_gaps: Mask,
        rows: Integers | None,
    ) -> None:
        xp = self.xp = backend.xp
        n_rows = len(X)
        if rows is not None:
            X = X.take(rows, axis=0)
        max_bins = min(max_bins, len(X))
        has_missing = bool(has_gaps.any())
        own_type = code_type(max_bins - 1 + has_missing)
        cells, feature_of = backend.presort(X, features), backend.put(features)
        by_column = xp.empty(cells.shape, dtype=own_type)
        edges = xp.full((2, len(features), max_bins + 1), np.nan)

        def bin_column(column: int) -> tuple[int, bool]:
            ordinals, slots = cells[column] >> 32, cells[column] & SLOT_MASK
            ordinals = ordinals[: backend.counts(ordinals < MISSING_ORDINAL)[0]]
            if not len(ordinals):
                return 0, True
            is_last = xp.ones(len(ordinals), dtype=bool)
            is_last[:-1] = ordinals[1:] != ordinals[:-1]
            ends = xp.flatnonzero(is_last) + 1
            if not (lossless := len(ends) <= max_bins):
                ends = backend.put(quantile_ends(xp, ends, max_bins))
            bins = backend.segments(xp.diff(ends, prepend=0), len(ordinals))
            by_column[column][slots[: len(ordinals)]] = bins.spread(xp.arange(len(ends)).astype(own_type))
            for side, position in enumerate((bins.starts, ends - 1)):
                edges[side, column, : len(ends)] = backend.values(
                    X, slots.take(position), feature_of[column : column + 1]
                )
            return len(ends), lossless

        if has_missing:
            by_column.fill(max_bins)
        used, lossless = zip(*backend.map(bin_column, range(len(features))), strict=True)
        cells = xp.empty(0)  # frees them
        self.lowest, self.highest = edges[0], edges[1]
        self.lossless: Mask = backend.put(np.array(lossless))
        matrix = xp.zeros((n_rows, len(features)), dtype=own_type)
        missing_codes = backend.put(np.minimum(used, np.iinfo(own_type).max).astype(own_type))

        def transpose(part: slice) -> None:
            matrix[part if rows is None else rows[part]] = xp.minimum(by_column[:, part].T, missing_codes)

        backend.map(transpose, backend.chunks(len(X), len(features)))
        self.codes = Codes(backend, matrix, np.array(used), has_gaps)

    def neighbours(self, columns: Integers, low: Integers, high: Integers) -> Floats:
        """(2, nodes): the values beside a cut between bins ``low`` and ``high``, which a node has rows in.

        Lossy bins are always cut at the upper edge of ``low``, even if the node has no row in the next bin.
        """
        xp, missing = self.xp, self.codes.missing_code.take(columns)
        low, high = xp.maximum(xp.minimum(low, missing - 1), 0), xp.maximum(xp.minimum(high, missing), 0)
        high = xp.where(self.lossless.take(columns) | (high == missing), high, low + 1)
        return xp.stack([self.highest[columns, low], self.lowest[columns, high]])


def estimate_values(backend: Backend, X: Array, features: Integers) -> Floats:
    """About how many distinct values each of these features has, on the host, from a sample of the rows.

    This is Chao's estimate: the values seen, and more for those seen just once than for those seen twice.
    """
    step = len(X) // max(_SAMPLE_CELLS // len(features), 256) + 1
    sample = np.sort(backend.get(X[:: max(step, len(X) // _SAMPLE_ROWS)]).T[features])
    is_first = np.ones((len(features), sample.shape[1] + 2), dtype=bool)
    is_first[:, 1:-2] = sample[:, 1:] > sample[:, :-1]
    starts, ends_there = is_first[:, :-2], is_first[:, 1:-1]
    once, twice = (starts & ends_there).sum(axis=1), (starts & ~ends_there & is_first[:, 2:]).sum(axis=1)
    return starts.sum(axis=1) + once * (once - 1) / (2 * (twice + 1))
