"""Reductions over the runs of an array, such as each node's rows."""

from abc import ABC, abstractmethod
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gputree.typing import Array, ArrayModule, Floats, Int32s, Integers, Mask

Value = TypeVar("Value", bound=np.generic)


class Segments(ABC):
    """``count`` non-empty runs that follow each other and cover ``length`` positions.

    ``sizes``, ``starts`` and ``ends`` have shape (count,). Reductions turn (..., length) into (..., count).
    """

    copies: Integers | None = None
    """(length,): the number of equal rows that each position stands for in sums. None stands for one each."""

    def __init__(self, xp: ArrayModule, sizes: Integers, length: int) -> None:
        self.xp = xp
        self.sizes = sizes
        self.count = len(sizes)
        self.length = length
        self.starts, self.ends = self._place()
        self.n_rows = sizes
        """``sizes``, with all the copies."""

    def _place(self) -> tuple[Integers, Integers]:
        ends = self.sizes.cumsum()
        return ends - self.sizes, ends

    def _alike(self, sizes: Integers, length: int) -> "Segments":
        """Other segments on the same device."""
        return type(self)(self.xp, sizes, length)

    def with_copies(self, copies: Integers) -> "Segments":
        raise NotImplementedError("Only the CPU merges repeated rows.")

    @property
    def without_copies(self) -> "Segments":
        """The same runs, in which each position counts once."""
        return self

    @abstractmethod
    def spread(self, per_segment: NDArray[Value]) -> NDArray[Value]:
        """Repeat each segment's value over its positions."""

    @abstractmethod
    def sum(self, values: Integers | Mask) -> Integers:
        """There is no sum of floats, whose bits would depend on the order."""

    @abstractmethod
    def min(self, values: NDArray[Value]) -> NDArray[Value]: ...

    @abstractmethod
    def max(self, values: NDArray[Value]) -> NDArray[Value]: ...

    @abstractmethod
    def first(self, mask: Mask) -> Integers:
        """The first position where ``mask`` holds, or else the segment's last."""

    @abstractmethod
    def sum_by_class(self, labels: Int32s, weights: Integers | None, n_classes: int) -> Integers:
        """Sum the weights, or count the positions, into shape (classes, count)."""

    def at_most(self, values: Array, limits: Floats) -> Mask:
        """Whether each of the floats (..., length) is at most its segment's limit (..., count)."""
        return values <= self.spread(limits)

    def sum_where(self, masks: Mask, values: Integers) -> Integers:
        """Sum the values (length,) at the positions of each of ``masks``."""
        return self.sum(masks * values)

    def sum_by_class_where(
        self, masks: Mask, labels: Int32s, weights: Integers | None, n_classes: int
    ) -> Integers:
        """``sum_by_class`` of the positions of each of ``masks``, into shape (classes, masks, count)."""
        masked = masks.astype(np.int64) if weights is None else masks * weights
        return self.xp.stack([self.sum_by_class(labels, line, n_classes) for line in masked], axis=1)

    def running(self, values: Integers) -> Integers:
        """The sum up to and including each position, within its segment. It must stay under 2**61."""
        # All lines are summed as one, which both libraries do faster. An overflow wraps, and cancels below.
        sums = values.reshape(-1).cumsum().reshape(values.shape)
        sums -= self.spread(sums.take(self.starts, axis=-1) - values.take(self.starts, axis=-1))
        return sums

    def tiled(self, times: int) -> "Segments":
        """These segments, laid end to end so many times."""
        return self._alike(self.xp.tile(self.sizes, times), times * self.length)

    def pack(self, chosen: Integers, length: int) -> tuple["Segments", Integers]:
        """The chosen segments, of this total length, laid end to end; and where each position came from."""
        packed = self._alike(self.sizes.take(chosen), length)
        return packed, self.xp.arange(length) + packed.spread(self.starts.take(chosen) - packed.starts)

    def ranges(self, size: int) -> list[tuple[slice, slice]]:
        """Cut into (segments, positions) ranges, each a single segment or under ``2 * size`` positions."""
        if self.length < 2 * size:
            return [(slice(0, self.count), slice(0, self.length))]
        after_marks = self.starts.searchsorted(self.xp.arange(0, self.length, size))
        large = (self.sizes >= size).nonzero()[0]
        firsts = sorted({*after_marks.tolist(), *large.tolist(), *(large + 1).tolist(), self.count})
        starts = [*self.starts[firsts[:-1]].tolist(), self.length]
        return [(slice(*firsts[i : i + 2]), slice(*starts[i : i + 2])) for i in range(len(firsts) - 1)]
