"""Which side of a split each row takes, in NumPy, for rules without surrogates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputree.backends.cpu.columns import flattened
from gputree.backends.cpu.threads import Workers
from gputree.backends.segments import Segments
from gputree.model.rules import CODE_MASK, Rules
from gputree.typing import Array, Floats, Integers, Mask

_LARGE_NODE = 2**12
"""A node of this many rows is worth calls of its own, which need no copy of its rule for each row."""
_THREAD_SLOTS = 2**16
"""Fewer rows than this are not worth sharing among threads."""


def rounded_down(thresholds: Floats, dtype: np.dtype) -> Array:
    """Thresholds of this type that keep ``x <= threshold`` for every x of this type."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
    return np.where(nearest > thresholds, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


class SideTable(NamedTuple):
    """The sides that a threshold cannot decide. From its ``start``, a node has an entry for each code under
    its ``width``, and then one for all other codes and missing values. A numeric node's width is 0.
    """

    start: Integers
    width: Floats
    goes_left: Mask

    @classmethod
    def of(cls, rules: Rules, n_rows: int) -> SideTable | None:
        """None if there are surrogates, or if the table would cost more than a search for each row."""
        node, code = rules.category_keys >> 32, rules.category_keys & CODE_MASK
        if len(rules.feature) > 1:
            return None
        width = np.zeros(len(rules.missing_left), dtype=np.int64)
        np.maximum.at(width, node, code + 1)
        ends = (width + 1).cumsum()
        if ends[-1] > 32 * (n_rows + len(code) + len(ends)):
            return None
        start, goes_left = ends - width - 1, rules.missing_left.repeat(width + 1)
        goes_left[start.take(node) + code] = rules.category_left
        return cls(start, width.astype(np.float64), goes_left)

    def of_node(self, node: int) -> Mask:
        """One node's entries."""
        return self.goes_left[self.start[node] :][: int(self.width[node]) + 1]

    def look_up(self, nodes: Integers | slice, x: Array) -> Mask:
        """Whether these values go left, each in its node, or all in a slice of one node."""
        index = np.fmin(x, self.width[nodes]).astype(np.int64)
        index += self.start[nodes]
        return self.goes_left.take(index, mode="clip")  # a node with no split may hold any numbers


def sides(
    workers: Workers, X: Array, rules: Rules, table: SideTable | None, segments: Segments, rows: Integers
) -> Mask:
    """Whether each slot's row goes left. With no ``table``, thresholds decide everything."""
    flat, row_step, column_step = flattened(X)
    offsets, thresholds = np.maximum(rules.feature[0], 0) * column_step, rules.threshold[0]
    goes_left, is_dense = np.empty(segments.length, dtype=bool), isinstance(flat, np.ndarray)

    def decide(nodes: slice, slots: slice) -> None:
        own_rows, left = rows[slots] if row_step == 1 else rows[slots] * row_step, goes_left[slots]
        is_one_node, sizes = is_dense and nodes.stop - nodes.start == 1, segments.sizes[nodes]
        if is_one_node:
            x, threshold = flat[offsets[nodes.start] :].take(own_rows), thresholds[nodes]
            if table is not None and np.isnan(threshold[0]):
                left[:] = table.look_up(nodes, x)
                return
        else:
            x, threshold = flat.take(own_rows + offsets[nodes].repeat(sizes)), thresholds[nodes].repeat(sizes)
        np.less_equal(x, threshold, out=left)
        if table is not None:
            undecided = (np.isnan(x) if is_one_node else np.isnan(x) | np.isnan(threshold)).nonzero()[0]
            if undecided.size:
                own = (
                    nodes if is_one_node else np.arange(nodes.start, nodes.stop).repeat(sizes).take(undecided)
                )
                left[undecided] = table.look_up(own, x.take(undecided))

    size = _LARGE_NODE if segments.count < 2**8 else _THREAD_SLOTS // 2
    workers.map(
        lambda job: decide(*job), segments.ranges(size), 1 if segments.length < _THREAD_SLOTS else None
    )
    return goes_left
