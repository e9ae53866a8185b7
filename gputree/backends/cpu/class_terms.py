"""Running class terms along sorted columns, at a cost per cell that does not grow with the number of classes.

A cell changes the terms of its own class only, by an amount that depends on the weight of that class before
it in the node. A stable sort by label lines those cells up; the changes go back to the cells' positions, and
their prefix sum is the sum of the terms over all classes.
"""

from collections.abc import Callable

import numpy as np

from gputree.backends.base import MISSING_CELL, SLOT_MASK, even_slices
from gputree.backends.channels import Channels
from gputree.backends.cpu.segments import HostSegments, running_sums
from gputree.backends.cpu.threads import BLOCK_CELLS
from gputree.backends.gains import ClassGain, ClassTerms, GainInputs, Missing
from gputree.typing import Array, Integers, Mask

_HALF_BITS = 31


class RunningTerms:
    """One output's terms for the cut after each cell of some whole nodes, and for each node's whole."""

    def __init__(
        self,
        cells: Integers,
        own: HostSegments,
        inputs: GainInputs,
        output: int,
        nodes: slice,
        slots: slice,
        missing: Missing,
    ) -> None:
        channels, formula = inputs.channels, inputs.formula
        assert channels.labels is not None and isinstance(formula, ClassGain)
        # NumPy sorts 8-bit and 16-bit keys by radix.
        labels = channels.labels[output, slots].astype(np.min_scalar_type(channels.n_classes - 1))
        classes = _ClassRuns(channels, formula, output, labels, own, nodes)
        parts = even_slices(len(cells), BLOCK_CELLS // own.length)
        same_for_all_columns = channels.weights is None and missing == Missing.RIGHT
        # Two terms share one word where they fit, which saves a scatter and a sum.
        largest = formula.largest_term(int(channels.of_nodes.weight[nodes].max()))
        self._packed = largest is not None and largest < 2**_HALF_BITS
        if same_for_all_columns:
            steps, initial, whole = classes.steps(np.ones((1, own.length), dtype=np.int64), None, missing)
            steps = [np.tile(step, -(-len(cells) // len(parts))) for step in self._pack(steps)]

        self._running: list[Integers] = []
        wholes = []
        for part in parts:
            own_slots = cells[part] & SLOT_MASK
            own_slots -= slots.start
            order = labels.take(own_slots, mode="wrap").argsort(axis=1, kind="stable")
            order += np.arange(0, order.size, own.length)[:, None]
            if not same_for_all_columns:
                steps, is_missing = [], None  # the last column's go before the next are made
                if channels.weights is None:
                    weights = np.ones_like(order)
                else:
                    weights = channels.weights[slots].take(own_slots.take(order))
                if missing != Missing.RIGHT:
                    is_missing = (cells[part] >= MISSING_CELL).take(order)
                steps, initial, whole = classes.steps(weights, is_missing, missing)
                steps = self._pack(steps)
            self._running = self._running or [np.empty(cells.shape, dtype=np.int64) for _ in steps]
            changes = own_slots  # no longer needed, and of the right shape
            for step, start, out in zip(steps, self._pack(initial), self._running, strict=True):
                changes.reshape(-1)[order.reshape(-1)] = step.reshape(-1)[: order.size]
                if own.count > 1:
                    changes[:, own.starts[1:]] -= (start + own.sum(changes))[:, :-1]
                changes[:, own.starts] += start
                running_sums(changes, out[part])
            wholes.append(whole)
        self.wholes = [term[0] for term in whole]
        if missing == Missing.IGNORED:
            self.wholes = [np.concatenate(term) for term in zip(*wholes, strict=True)]

    @staticmethod
    def slot_bytes(channels: Channels, missing: Missing) -> int:
        """About the most memory that the terms of one column take for each slot, as they are made."""
        return len(channels.of_nodes.classes) * 24 + (
            40 if channels.weights is None and missing == Missing.RIGHT else 88
        )

    def _pack(self, terms: ClassTerms) -> ClassTerms:
        return [(terms[0] << _HALF_BITS) + terms[1]] if self._packed else terms

    def of_cuts(self, positions: slice, pick: Callable[[Array], Array]) -> ClassTerms:
        """The terms of the cuts that ``pick`` chooses among these positions of each column."""
        terms = [pick(running[:, positions]) for running in self._running]
        return [terms[0] >> _HALF_BITS, terms[0] & (2**_HALF_BITS - 1)] if self._packed else terms


class _ClassRuns:
    """The runs of one class in one node: at the same places in every column, once sorted by label."""

    def __init__(
        self,
        channels: Channels,
        formula: ClassGain,
        output: int,
        labels: Array,
        own: HostSegments,
        nodes: slice,
    ) -> None:
        order = labels.argsort(kind="stable")
        labels, node = labels.take(order), own.segment_of.take(order)
        is_last = np.ones(own.length, dtype=bool)
        is_last[:-1] = (labels[1:] != labels[:-1]) | (node[1:] != node[:-1])
        last = is_last.nonzero()[0]
        self.runs = HostSegments(np, last - np.concatenate([[-1], last[:-1]]), own.length)
        self.node, self.n_nodes, self.formula = node.take(last), own.count, formula
        label, node = labels.take(last), self.node + nodes.start
        self.total = channels.of_nodes.classes[output][label, node][None]
        self.parameters = formula.class_parameters(lambda per_node: per_node.take(node), output, label)

    def steps(
        self, weights: Integers, is_missing: Mask | None, missing: Missing
    ) -> tuple[ClassTerms, ClassTerms, ClassTerms]:
        """Each cell's change to the terms, the terms of each node before its first cell, and of its whole."""
        runs, total = self.runs, self.total
        before, scanned = np.zeros_like(total), total
        if is_missing is not None:
            absent = runs.sum(weights * is_missing)
            weights, scanned = weights * ~is_missing, total - absent
            before, total = (absent, total) if missing == Missing.LEFT else (np.zeros_like(absent), scanned)
        left = running_sums(weights)
        left += runs.spread(before + scanned - scanned.cumsum(axis=1))
        terms_of = self.formula.class_terms
        after = terms_of(left, runs.spread(total) - left, *map(runs.spread, self.parameters))
        initial = terms_of(before, total - before, *self.parameters)
        whole = terms_of(total, np.zeros_like(total), *self.parameters)
        for term, start in zip(after, initial, strict=True):
            first = term[:, runs.starts] - start
            term[:, 1:] = term[:, 1:] - term[:, :-1]
            term[:, runs.starts] = first
        return after, [self._per_node(term) for term in initial], [self._per_node(term) for term in whole]

    def _per_node(self, per_run: Integers) -> Integers:
        sums = np.zeros((len(per_run), self.n_nodes), dtype=np.int64)
        index = self.node + np.arange(0, sums.size, self.n_nodes)[:, None]
        np.add.at(sums.reshape(-1), index.reshape(-1), per_run.reshape(-1))
        return sums
