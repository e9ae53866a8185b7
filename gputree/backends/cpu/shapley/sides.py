"""The side that every row takes at every split, whether or not the row gets there."""

import math

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.cpu.sides import SideTable, rounded_down
from gputree.model.router import Router
from gputree.typing import Array, Integers, Mask

_MANY_ROWS = 2**16
_LONG_ROWS = 2**12
"""So many rows are worth calls for each split, which need no copy of its column."""
_NO_CODE = 2**32


class RowSides:
    """Decides for the rows of one X, at splits on the given ``features``."""

    def __init__(self, backend: Backend, router: Router, features: Integers, X: Array) -> None:
        self.backend, self.rules, self.X = backend, router.rules, X
        self.columns = np.ascontiguousarray(X[:, features].T)
        self.has_gaps = np.isnan(self.columns).any(axis=1)
        if (key := (RowSides, X.dtype)) not in router.prepared:
            router.prepared[key] = (
                features.searchsorted(self.rules.feature[0]),
                rounded_down(self.rules.threshold[0], X.dtype),
                SideTable.of(self.rules, _MANY_ROWS),
            )
        self.column_of, self.thresholds, self.table = router.prepared[key]
        self.codes: dict[int, Integers] = {}

    def at(self, splits: Integers, rows: slice | Integers) -> Mask:
        """Whether each row goes left, in shape (splits, rows)."""
        if self.table is not None and isinstance(rows, slice) and len(self.columns.T[rows]) >= _LONG_ROWS:
            return self._split_by_split(splits, rows)
        rules, columns, thresholds = self.rules, self.column_of[splits], self.thresholds[splits]
        x = self.columns[columns if isinstance(rows, slice) else columns[:, None], rows]
        goes_left, is_categorical = x <= thresholds[:, None], np.isnan(thresholds)
        if self.table is None:
            places, own_rows = (np.isnan(x) | is_categorical[:, None]).nonzero()
            where = self.backend, self.X, np.r_[rows][own_rows], splits[places]
            goes_left[places, own_rows] = rules.fall_back(*where, *rules.decide(*where, 0))
            return goes_left
        if (own := np.flatnonzero(self.has_gaps[columns] & rules.missing_left[splits])).size:
            goes_left[own] |= np.isnan(x[own])
        if (own := np.flatnonzero(is_categorical)).size:
            goes_left[own] = self.table.look_up(splits[own, None], x[own])
        return goes_left

    def _split_by_split(self, splits: Integers, rows: slice) -> Mask:
        goes_left = np.empty((len(splits), len(self.columns.T[rows])), dtype=bool)
        for split, own in zip(splits.tolist(), goes_left, strict=True):
            column, threshold = self.column_of.item(split), self.thresholds[split]
            if math.isnan(threshold):
                if column not in self.codes:
                    self.codes[column] = np.fmin(self.columns[column], _NO_CODE).astype(np.int64)
                self.table.of_node(split).take(self.codes[column][rows], out=own, mode="clip")
            elif self.has_gaps[column] and self.rules.missing_left[split]:
                np.invert(self.columns[column, rows] > threshold, out=own)
            else:
                np.less_equal(self.columns[column, rows], threshold, out=own)
        return goes_left
