"""Segmented reductions in NumPy."""

from functools import cached_property

import numpy as np

from gputree.backends.segments import Segments
from gputree.typing import Array, ArrayModule, Floats, Int32s, Integers, Mask

_FEW_CELLS = 2**14
_FEW_CLASSES = 12
"""Up to this many classes are counted faster one at a time, as masks."""


def running_sums(values: Integers, out: Integers | None = None) -> Integers:
    """``cumsum`` along the lines of a block, which it overwrites.

    NumPy holds the GIL over a few long lines, so the block is summed as one vector.
    """
    if values.size < _FEW_CELLS:
        return values.cumsum(axis=1, out=out)
    values[1:, 0] -= values[:-1].sum(axis=1)
    return values.reshape(-1).cumsum(out=None if out is None else out.reshape(-1)).reshape(values.shape)


def _reduce_runs(operation: np.ufunc, values: Array, starts: Integers, dtype: type | None = None) -> Array:
    """``reduceat`` along the last axis. A block is reduced as one vector, so NumPy releases the GIL."""
    if values.ndim != 2 or values.size < _FEW_CELLS or not values.flags.c_contiguous:
        return operation.reduceat(values, starts, axis=-1, dtype=dtype)
    if len(values) > 1:
        starts = (np.arange(0, values.size, values.shape[1])[:, None] + starts).reshape(-1)
    return operation.reduceat(values.reshape(-1), starts, dtype=dtype).reshape(len(values), -1)


def _running_counts(mask: Mask, ends: Integers) -> Integers:
    """How often the vector ``mask`` holds before each of ``ends``. Its bits are counted 64 at a time."""
    words = np.zeros(len(mask) // 64 + 1, dtype="<u8")
    words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
    word = ends >> 6
    counts = np.bitwise_count(words).cumsum(dtype=np.int64).take(word)
    counts -= np.bitwise_count(words.take(word) >> (ends & 63).view(np.uint64))
    return counts


def _steps(running: Integers) -> Integers:
    """The differences between successive entries, through all the lines."""
    steps = running.copy()
    steps.reshape(-1)[1:] -= running.reshape(-1)[:-1]
    return steps


class HostSegments(Segments):
    def __init__(self, xp: ArrayModule, sizes: Integers, length: int) -> None:
        super().__init__(xp, sizes, length)
        # ``repeat`` and ``reduceat`` pay for a segment what a gather or a running sum pays for 16 positions.
        self._are_tiny = 16 * self.count > max(length, 2**12)

    @cached_property
    def segment_of(self) -> Integers:
        return np.arange(self.count).repeat(self.sizes)

    def spread(self, per_segment: Array) -> Array:
        if self._are_tiny:
            return per_segment.take(self.segment_of, axis=-1, mode="wrap")
        return per_segment.repeat(self.sizes, axis=-1)

    def sum(self, values: Integers | Mask) -> Integers:
        if values.dtype == bool and values.size >= 2 * _FEW_CELLS:
            ends = np.arange(0, values.size, self.length).reshape(*values.shape[:-1], 1) + self.ends
            return _steps(_running_counts(values.reshape(-1).view(bool), ends))
        if self._are_tiny:
            running = values.astype(np.int64, copy=False).reshape(-1).cumsum().reshape(values.shape)
            return _steps(running.take(self.ends - 1, axis=-1))
        return _reduce_runs(np.add, values, self.starts, np.int64)

    def at_most(self, values: Array, limits: Floats) -> Mask:
        if values.dtype != np.float32 or values.size < _FEW_CELLS:
            return super().at_most(values, limits)
        # Limits that are rounded down to float32 decide alike. Less one in the bits is a step toward zero.
        narrow = limits.astype(np.float32)
        bits = narrow.view(np.int32)
        bits -= (narrow > limits) * (bits >> 31 | 1)
        return values <= self.spread(narrow)

    def sum_where(self, masks: Mask, values: Integers) -> Integers:
        if values[0] in (0, 1) and values.view(np.uint64).max() <= 1:  # as for the second of two classes
            return self.sum(masks & values.astype(bool))
        return super().sum_where(masks, values)

    def sum_by_class_where(
        self, masks: Mask, labels: Int32s, weights: Integers | None, n_classes: int
    ) -> Integers:
        if weights is None and self.copies is None and n_classes <= _FEW_CLASSES:
            return np.stack([self.sum(masks & (labels == label)) for label in range(n_classes)])
        return super().sum_by_class_where(masks, labels, weights, n_classes)

    def min(self, values: Array) -> Array:
        return _reduce_runs(np.minimum, values, self.starts)

    def max(self, values: Array) -> Array:
        return _reduce_runs(np.maximum, values, self.starts)

    def first(self, mask: Mask) -> Integers:
        mask = mask.copy()
        mask[self.ends - 1] = True
        hits = mask.nonzero()[0]
        return hits.take(hits.searchsorted(self.starts))

    def sum_by_class(self, labels: Int32s, weights: Integers | None, n_classes: int) -> Integers:
        index = self.spread(np.arange(0, self.count * n_classes, n_classes))
        index += labels
        if weights is None:
            totals = np.bincount(index, minlength=self.count * n_classes)
        else:
            totals = np.zeros(self.count * n_classes, dtype=np.int64)
            np.add.at(totals, index, weights)
        return np.ascontiguousarray(totals.reshape(self.count, n_classes).T)

    def with_copies(self, copies: Integers) -> Segments:
        return _MergedSegments(self, copies)


class _MergedSegments(HostSegments):
    """Segments whose positions stand for several equal rows each."""

    copies: Integers

    def __init__(self, plain: Segments, copies: Integers) -> None:
        super().__init__(np, plain.sizes, plain.length)
        self._plain, self.copies, self.n_rows = plain, copies, plain.sum(copies)

    @property
    def without_copies(self) -> Segments:
        return self._plain

    def sum(self, values: Integers | Mask) -> Integers:
        return self._plain.sum(values * self.copies)

    def sum_by_class(self, labels: Int32s, weights: Integers | None, n_classes: int) -> Integers:
        return self._plain.sum_by_class(
            labels, self.copies if weights is None else weights * self.copies, n_classes
        )

    def pack(self, chosen: Integers, length: int) -> tuple[Segments, Integers]:
        packed, positions = self._plain.pack(chosen, length)
        return packed.with_copies(self.copies.take(positions)), positions
