"""The bins of ``max_bins`` for sparse columns: the same as those of the dense ones."""

from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.bins import quantile_ends
from gputree.typing import ArrayModule, Floats, Int32s, Integers


class SparseBins(NamedTuple):
    """The bins of the *lossy* features, which have more than ``max_bins`` distinct values, end to end.

    The value of such a feature's entry is replaced by its *code*: the number of its bin, counted from the bin
    of zero. The rows in that bin then need no entries, like any other zeros.
    """

    zero_bin: Integers
    """(features,): 0 for a feature that is not lossy, which is a bin that means nothing."""
    lowest: Floats
    highest: Floats

    def neighbours(self, xp: ArrayModule, features: Integers, codes: Floats) -> Floats:
        """(2, cuts): the values beside the cuts between these codes, as ``Bins.neighbours`` gives them."""
        zero_bin = self.zero_bin.take(features)
        is_lossy = zero_bin > 0
        low = zero_bin + xp.where(is_lossy & xp.isfinite(codes[0]), codes[0], 0.0).astype(np.int64)
        high = xp.where(xp.isnan(codes[1]), np.nan, self.lowest.take(low + 1))
        return xp.where(is_lossy, xp.stack([self.highest.take(low), high]), codes)


def make_bins(
    backend: Backend, features: Int32s, values: Floats, n_rows: int, n_features: int, max_bins: int
) -> tuple[SparseBins, Floats]:
    """The bins of entries that are sorted as in ``SparseColumns``, and their new values.

    The work is done on the host, because it goes a lossy feature at a time.
    """
    features, codes = backend.get(features), backend.get(values).copy()
    edges, zero_bin = features.searchsorted(np.arange(n_features + 1)), np.zeros(n_features, dtype=np.int64)
    lowest, highest, n_bins = [np.zeros(1)], [np.zeros(1)], 1
    for feature in np.flatnonzero(np.diff(edges) >= max_bins).tolist():
        own = codes[edges[feature] : edges[feature + 1]]
        present = own[: own.searchsorted(np.inf)]
        distinct, counts = _distinct_values(present, n_zeros=n_rows - len(own))
        if len(distinct) > max_bins:
            value_ends = counts.cumsum()
            last = value_ends.searchsorted(quantile_ends(np, value_ends, max_bins))
            lowest.append(distinct[np.concatenate([[0], last[:-1] + 1])])
            highest.append(distinct[last])
            zero = min(int(highest[-1].searchsorted(0)), len(last) - 1)
            present[:] = highest[-1].searchsorted(present) - zero
            zero_bin[feature], n_bins = n_bins + zero, n_bins + len(last)
    arrays = zero_bin, np.concatenate([*lowest, [np.nan]]), np.concatenate(highest)
    return SparseBins._make(map(backend.put, arrays)), backend.put(codes)


def _distinct_values(entries: Floats, n_zeros: int) -> tuple[Floats, Integers]:
    """A column's distinct values, and how many rows have each."""
    distinct, counts = np.unique(entries, return_counts=True)
    if not n_zeros:
        return distinct, counts
    zero = distinct.searchsorted(0)
    return np.insert(distinct, zero, 0), np.insert(counts, zero, n_zeros)
