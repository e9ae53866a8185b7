"""Running class terms along sorted columns, at a cost per cell that does not grow with the number of classes.

A cell changes the terms of its own class only, by an amount that depends on the weight of that class before
it in the node. A stable sort by label lines those cells up; the changes go back to the cells' positions, and
their prefix sum is the sum of the terms over all classes.
"""

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK, Segments, even_slices
from gputree.backends.cpu.segments import HostSegments
from gputree.backends.cpu.threads import BLOCK_CELLS
from gputree.backends.gains import Terms, class_terms
from gputree.backends.scores import Missing, Scores
from gputree.typing import Array


class ClassTerms:
    """For each output, the terms of the cut after each cell, and those of each node's whole."""

    def __init__(
        self, cells: Array, segments: Segments, scores: Scores, nodes: slice, slots: slice, missing: Missing
    ) -> None:
        self.cells, self.scores, self.slots, self.missing = cells, scores, slots, missing
        self.nodes = nodes
        self.own = HostSegments(np, segments.sizes[nodes], cells.shape[1])
        self.weights = None if scores.weights is None else scores.weights[slots]
        self.outputs = [self._output(output) for output in range(len(scores.class_channels))]

    def _output(self, output: int) -> tuple[list[Array], list[Array]]:
        scores, own = self.scores, self.own
        assert scores.labels is not None
        labels = scores.labels[output, self.slots].astype(
            np.min_scalar_type(scores.n_classes - 1)
        )  # radix sort
        groups = _Groups(scores, output, labels, own, self.nodes)
        same_for_all_columns = self.weights is None and self.missing == Missing.RIGHT
        if same_for_all_columns:
            steps, initial, whole = groups.steps(np.ones((1, own.length), dtype=np.int64), None, self.missing)

        running: list[Array] = []
        wholes = []
        for part in even_slices(len(self.cells), BLOCK_CELLS // own.length):
            cells = self.cells[part]
            slots = cells & SLOT_MASK
            slots -= self.slots.start
            order = labels.take(slots, mode="wrap").argsort(axis=1, kind="stable")
            order += np.arange(0, order.size, own.length)[:, None]
            if not same_for_all_columns:
                weights = (
                    np.ones_like(slots) if self.weights is None else self.weights.take(slots.take(order))
                )
                is_missing = (
                    None if self.missing == Missing.RIGHT else (cells >= MISSING_RANK << 32).take(order)
                )
                steps, initial, whole = groups.steps(weights, is_missing, self.missing)
            running = running or [np.empty(self.cells.shape, dtype=np.int64) for _ in steps]
            changes = slots  # no longer needed, and of the right shape
            for step, start, out in zip(steps, initial, running, strict=True):
                changes.reshape(-1)[order] = step
                if own.count > 1:
                    changes[:, own.starts[1:]] -= (start + own.sum(changes))[:, :-1]
                changes[:, own.starts] += start
                changes.cumsum(axis=1, out=out[part])
            wholes.append(whole)
        if self.missing == Missing.IGNORED:
            return running, [np.concatenate(parts) for parts in zip(*wholes, strict=True)]
        return running, [term[0] for term in whole]


class _Groups:
    """The runs of one class in one node: at the same places in every column, once sorted by label."""

    def __init__(self, scores: Scores, output: int, labels: Array, own: Segments, nodes: slice) -> None:
        order = labels.argsort(kind="stable")
        labels, node = labels.take(order), own.spread(np.arange(own.count)).take(order)
        is_last = np.ones(own.length, dtype=bool)
        is_last[:-1] = (labels[1:] != labels[:-1]) | (node[1:] != node[:-1])
        last = is_last.nonzero()[0]
        self.runs = HostSegments(np, np.diff(last, prepend=-1), own.length)
        self.node, self.n_nodes, self.formula = node.take(last), own.count, scores.formula
        label, node = labels.take(last), self.node + nodes.start
        self.total = scores.totals[scores.class_channels[output]][label, node][None]
        self.scale = None if scores.factors is None else scores.factors[output].take(node)
        self.is_majority = None if scores.majority is None else scores.majority[output].take(node) == label

    def steps(self, weights: Array, is_missing: Array | None, missing: Missing) -> tuple[Terms, Terms, Terms]:
        """Each cell's change to the terms, the terms of each node before its first cell, and of its whole."""
        runs, total = self.runs, self.total
        before, scanned = np.zeros_like(total), total
        if is_missing is not None:
            absent = runs.sum(weights * is_missing)
            weights, scanned = weights * ~is_missing, total - absent
            before, total = (absent, total) if missing == Missing.LEFT else (np.zeros_like(absent), scanned)
        left = weights.cumsum(axis=1)
        left += runs.spread(before + scanned - scanned.cumsum(axis=1))
        scale, is_majority = (None if a is None else runs.spread(a) for a in (self.scale, self.is_majority))
        after = class_terms(self.formula, left, runs.spread(total) - left, scale, is_majority)
        initial = class_terms(self.formula, before, total - before, self.scale, self.is_majority)
        whole = class_terms(self.formula, total, np.zeros_like(total), self.scale, self.is_majority)
        steps = []
        for term, start in zip(after, initial, strict=True):
            step = np.empty_like(term)
            np.subtract(term[:, 1:], term[:, :-1], out=step[:, 1:])
            step[:, runs.starts] = term[:, runs.starts] - start
            steps.append(step)
        return steps, [self._per_node(term) for term in initial], [self._per_node(term) for term in whole]

    def _per_node(self, per_group: Array) -> Array:
        sums = np.zeros((len(per_group), self.n_nodes), dtype=np.int64)
        index = self.node + np.arange(0, sums.size, self.n_nodes)[:, None]
        np.add.at(sums.reshape(-1), index.reshape(-1), per_group.reshape(-1))
        return sums
