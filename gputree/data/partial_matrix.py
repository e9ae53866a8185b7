"""What sparse matrices and shards have in common: they stand in for X, but store only some of its values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from gputree.typing import Array, Integers


class PartialMatrix(ABC):
    """The part of an array's interface that a fit uses on X. ``size`` counts the stored ``values``."""

    values: Array
    shape: tuple[int, int]
    size: int
    nbytes: int

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def device(self) -> Any:
        return self.values.device

    @abstractmethod
    def moved(self, move: Callable[[Array], Array]) -> Self:
        """The matrix on the device that ``move`` takes an array to."""

    @abstractmethod
    def take(self, rows: Integers, axis: int) -> Self:
        """The matrix of these rows."""


def stored_values(matrix: Any) -> Array:
    """A dense matrix itself, or else the values that it stores."""
    return matrix.values if isinstance(matrix, PartialMatrix) else matrix
