"""Quantile bins of the ordered features."""

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK, Backend
from gputree.typing import Array

_FEWEST_ROWS, _FEWEST_COLUMNS = 5000, 6
"""Below these, a second kind of search costs an exact fit more than it saves."""


class Bins:
    """``codes[row, column]`` is the row's bin; missing values take the last of ``count`` bins."""

    def __init__(
        self,
        backend: Backend,
        X: Array,
        features: Array,
        max_bins: int,
        has_missing: bool,
        rows: Array | None,
    ) -> None:
        xp = self.xp = backend.xp
        n_rows = len(X)
        if rows is not None:
            X = X.take(rows, axis=0)
        max_bins = min(max_bins, len(X))
        code_type = np.uint8 if max_bins + has_missing <= 256 else np.uint16
        cells, feature_of = backend.presort(X, features), backend.put(features)
        by_column = xp.empty(cells.shape, dtype=code_type)
        edges = xp.full((2, len(features), max_bins + 1), np.nan)

        def bin_column(column: int) -> tuple[int, bool]:
            ranks, slots = cells[column] >> 32, cells[column] & SLOT_MASK
            ranks = ranks[: backend.counts(ranks < MISSING_RANK)[0]]
            if not len(ranks):
                return 0, True
            is_last = ranks[1:] != ranks[:-1]
            lossless = backend.counts(is_last)[0] < max_bins
            if lossless:
                ends = xp.concatenate([xp.flatnonzero(is_last) + 1, xp.full(1, len(ranks), dtype=np.int64)])
            else:
                quantiles = ranks.take((xp.arange(1, max_bins + 1) * len(ranks) - 1) // max_bins)
                # A value that fills a quantile of its own also ends the bin before it.
                repeated = quantiles[1:] == quantiles[:-1]
                ends = xp.searchsorted(ranks, quantiles, side="right")
                ends[1:] = xp.where(repeated, xp.searchsorted(ranks, quantiles[1:]), ends[1:])
                ends = xp.unique(ends[ends > 0])
            bins = backend.segments(xp.diff(ends, prepend=0), len(ranks))
            by_column[column][slots[: len(ranks)]] = bins.spread(xp.arange(len(ends)).astype(code_type))
            for side, position in enumerate((bins.starts, ends - 1)):
                edges[side, column, : len(ends)] = backend.values(
                    X, slots.take(position), feature_of[column : column + 1]
                )
            return len(ends), lossless

        if has_missing:
            by_column.fill(max_bins)
        used, lossless = zip(*backend.map(bin_column, range(len(features))), strict=True)
        cells = None
        self.missing_code = max(*used, 1)
        self.n_columns, self.has_missing = len(features), has_missing
        self.count = self.missing_code + has_missing
        self.lowest, self.highest = edges[0], edges[1]
        self.lossless = backend.put(np.array(lossless))
        self.codes = xp.zeros((n_rows, len(features)), dtype=code_type)

        def transpose(part: slice) -> None:
            block = by_column[:, part].T
            self.codes[part if rows is None else rows[part]] = xp.minimum(block, self.count - 1)

        backend.map(transpose, backend.chunks(len(X), len(features)))
        self.indexed_codes = backend.index_codes(self.codes, self.count)

    def neighbours(self, columns: Array, low: Array, high: Array) -> Array:
        """The values beside a cut between a node's bins; with lossy bins, beside a bin's edge."""
        xp, missing = self.xp, self.missing_code
        columns = xp.minimum(columns, self.n_columns - 1)
        low, high = xp.clip(low, 0, missing - 1), xp.clip(high, 0, missing)
        high = xp.where(self.lossless.take(columns) | (high == missing), high, low + 1)
        return xp.stack([self.highest[columns, low], self.lowest[columns, high]])


def few_valued(backend: Backend, X: Array, features: Array) -> tuple[Array, Bins | None]:
    """Those of these complete features that have very few values, and their bins, which lose nothing."""
    if not backend.few_values or len(X) < _FEWEST_ROWS:
        return features[:0], None
    sample = np.sort(backend.get(X[:: len(X) // 256 + 1])[:, features], axis=0)
    features = features[(sample[1:] != sample[:-1]).sum(axis=0) < backend.few_values]
    while len(features) >= _FEWEST_COLUMNS:
        bins = Bins(backend, X, features, backend.few_values, False, None)
        lossless = backend.get(bins.lossless)
        if lossless.all():
            return features, bins
        features = features[lossless]
    return features[:0], None
