"""Segmented reductions in NumPy."""

import numpy as np

from gputree.backends.base import Segments
from gputree.typing import Array


class HostSegments(Segments):
    def spread(self, per_segment: Array) -> Array:
        return per_segment.repeat(self.sizes, axis=-1)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1, dtype=np.int64)

    def min(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.starts, axis=-1)

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def first(self, mask: Array) -> Array:
        mask = mask.copy()
        mask[self.ends - 1] = True
        hits = mask.nonzero()[0]
        return hits.take(hits.searchsorted(self.starts))

    def sum_by_class(self, labels: Array, weights: Array | None, n_classes: int) -> Array:
        index = np.multiply(labels, self.count, dtype=np.int64)
        index += self.spread(np.arange(self.count))
        totals = np.zeros(n_classes * self.count, dtype=np.int64)
        np.add.at(totals, index, 1 if weights is None else weights)
        return totals.reshape(n_classes, self.count)


def node_ranges(segments: Segments, size: int) -> list[tuple[slice, slice]]:
    """Cut a level into (nodes, slots) ranges, each a single node or under ``2 * size`` slots."""
    if segments.length < 2 * size:
        return [(slice(0, segments.count), slice(0, segments.length))]
    after_marks = segments.starts.searchsorted(np.arange(0, segments.length, size))
    large = (segments.sizes >= size).nonzero()[0]
    nodes = np.unique(np.concatenate([after_marks, large, large + 1, [segments.count]])).tolist()
    slots = [*segments.starts.take(nodes[:-1]).tolist(), segments.length]
    return [(slice(*nodes[i : i + 2]), slice(*slots[i : i + 2])) for i in range(len(nodes) - 1)]
