"""The training data of one fit, and its move to a device."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.data import Schema, to_host
from gputree.data.arrays import array_module
from gputree.data.floats import infinity_error
from gputree.data.partial_matrix import stored_values
from gputree.data.shard import share_of
from gputree.data.sparse import refuse_infinite_entries
from gputree.data.sparse_matrix import SparseMatrix
from gputree.engine import Settings, Table
from gputree.engine.footprint import fit_bytes
from gputree.typing import Array, Floats, Mask, Reals


@dataclass(frozen=True)
class Problem:
    """Encoded training data, on the host or on a GPU. Only the check of X for infinities is still to come."""

    X: Reals
    """(rows, features), with NaN for missing values and codes for categories."""
    schema: Schema
    targets: np.ndarray
    """(outputs, rows): float64 values, or int32 indices into ``classes``."""
    classes: list[np.ndarray] | None
    """The sorted labels of each output; None in a regression."""
    weights: Floats | None
    """(rows,): the sample weights times the class weights."""

    @property
    def most_classes(self) -> int:
        """The number of values that a node holds for each output."""
        return max(map(len, self.classes)) if self.classes else 1

    @property
    def has_weight(self) -> Mask:
        """(rows,), on the host."""
        return np.ones(len(self.X), bool) if self.weights is None else to_host(self.weights) > 0

    @property
    def weighted_targets(self) -> np.ndarray:
        """The targets of the rows that have weight. The caller makes their device the current one."""
        if self.weights is None:
            return self.targets
        return self.targets[:, array_module(self.targets).asarray(self.has_weight)]

    def checked_on(self, backend: Backend) -> Problem:
        """This problem with X on the backend's device, which scans it for infinities faster than the host."""
        X: Array = backend.put(self.X)
        if isinstance(X, SparseMatrix):
            refuse_infinite_entries(X, self.schema.label)
        elif (has_infinity := backend.non_finite_columns(stored_values(X))[1]).any():
            raise infinity_error(self.schema.label(int(share_of(X).features[has_infinity.argmax()])))
        return replace(self, X=X)

    def on(self, backend: Backend, settings: Settings, reused: bool = False) -> tuple[Table, Problem]:
        """The table, and this problem with its arrays on the backend's device."""
        n_rows, n_columns = self.X.shape
        if n_rows > MAX_SLOTS:
            raise ValueError(f"X has {n_rows} rows, and at most {MAX_SLOTS} are supported.")
        needed = fit_bytes(backend, self.X, self.schema.n_categories, len(self.targets), settings, reused)
        is_moved = not backend.holds(self.X)
        backend.require_memory(
            needed + is_moved * self.X.nbytes, f"Fitting {n_rows} rows of {n_columns} columns"
        )
        weights = None if self.weights is None else backend.put(self.weights)
        table = Table(
            backend, self.checked_on(backend).X, self.schema.n_categories, settings, weights, reused
        )
        return table, replace(self, X=table.X, targets=backend.put(self.targets), weights=weights)
