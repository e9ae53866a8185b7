"""The side that every row takes at every split, whether or not the row gets there."""

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.cpu.sides import SideTable
from gputree.model.router import Router
from gputree.typing import Array, Integers, Mask

_MANY_ROWS = 2**16


class RowSides:
    """Decides for the rows of one X, at splits on the given ``features``."""

    def __init__(self, backend: Backend, router: Router, features: Integers, X: Array) -> None:
        self.backend, self.rules, self.features, self.X = backend, router.rules, features, X
        self.columns = np.ascontiguousarray(X[:, features].T)
        self.has_gaps = np.isnan(self.columns).any(axis=1)
        if SideTable not in router.prepared:
            router.prepared[SideTable] = SideTable.of(router.rules, _MANY_ROWS)
        self.table: SideTable | None = router.prepared[SideTable]

    def at(self, splits: Integers, rows: slice) -> Mask:
        """Whether each row goes left, in shape (splits, rows)."""
        rules = self.rules
        lines, thresholds = self.features.searchsorted(rules.feature[0, splits]), rules.threshold[0, splits]
        x = self.columns[lines, rows]
        goes_left, is_categorical = x <= thresholds[:, None], np.isnan(thresholds)
        if self.table is None:
            places, own_rows = (np.isnan(x) | is_categorical[:, None]).nonzero()
            where = self.backend, self.X, own_rows + rows.start, splits[places]
            goes_left[places, own_rows] = rules.fall_back(*where, *rules.decide(*where, 0))
            return goes_left
        if (own := np.flatnonzero(self.has_gaps[lines] & rules.missing_left[splits])).size:
            goes_left[own] |= np.isnan(x[own])
        if (own := np.flatnonzero(is_categorical)).size:
            goes_left[own] = self.table.look_up(splits[own, None], x[own])
        return goes_left
