"""Cuts of sparse columns, and their gains under the objectives whose gains follow from sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.gains import NO_GAIN, ClassGain, ClassTerms, GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.engine.scorers.ranges import running_sums
from gputree.typing import Array, Floats, Int8s, Integers, Mask


class EntryPairs(NamedTuple):
    """The entries of some pairs of a node and a sparse column. Those of a pair ascend by value: the negative
    ones, the positive ones, and the missing ones. The node's other rows are zeros.
    """

    by_pair: Segments
    node: Integers
    """(pairs,)."""
    slots: Integers
    """(entries,)."""
    is_negative: Mask | None
    is_missing: Mask | None
    """(entries,), or None if there are no such entries."""


class EntryCuts(NamedTuple):
    """Each cut sends left the entries of its ``pair`` before its ``position``, and maybe the zeros."""

    pair: Integers
    position: Integers
    zeros_go_right: Mask | None
    """None if they go left at every cut."""


def runs_from(backend: Backend, is_first: Mask) -> Segments:
    """The runs that start at the marked positions, of which position 0 is one."""
    starts = backend.xp.flatnonzero(is_first)
    sizes = -starts
    sizes[:-1] += starts[1:]
    sizes[-1:] += len(is_first)
    return backend.segments(sizes, len(is_first))


def starts_a_run(backend: Backend, first: Array, second: Array) -> Mask:
    """Where either array differs from its value before."""
    is_first = backend.xp.ones(len(first), dtype=bool)
    is_first[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    return is_first


class EntrySums:
    """The left sums of some cuts, from the entries alone.

    As a cut moves up a column, each entry that it passes makes a *step* in the left sum. The zeros make an
    unknown step. So a cut below them counts forward from the sum *before* all values, and a cut above them
    counts back from the sum *after* all values. That holds as well for the class terms of a ``ClassGain``,
    in which an entry changes only its own class, so the cost does not grow with the number of classes.
    """

    def __init__(
        self, backend: Backend, inputs: GainInputs, pairs: EntryPairs, cuts: EntryCuts, missing: Missing
    ) -> None:
        self.backend, self.xp, self.inputs = backend, backend.xp, inputs
        self.pairs, self.cuts, self.missing = pairs, cuts, missing
        self.is_absent = None if missing == Missing.RIGHT else pairs.is_missing
        """Missing values that go right need no care, since they sort last. The others make no step."""
        is_one_node = backend.tuning.waits_are_free and pairs.node[0] == pairs.node[-1]
        self.node = pairs.node[:1] if is_one_node else pairs.node.take(cuts.pair)

    def gains(self, node_terms: Sequence[tuple[ClassTerms, ClassTerms]], directions: Int8s | None) -> Floats:
        """``node_terms`` has each output's terms of each node: with all rows right, and with all left."""
        xp, pairs, channels = self.xp, self.pairs, self.inputs.channels
        summands = [None, *(values.take(pairs.slots) for values in channels.summands)]
        left, whole = zip(*map(self._sums, summands, channels.totals[: len(summands)]), strict=True)
        weights = None if channels.weights is None else summands[1]
        terms = [self._terms(output, weights, *own) for output, own in enumerate(node_terms)]
        gains, allowed = self.inputs.score(xp, self._at, left, whole, directions, terms)
        return xp.where(allowed, gains, NO_GAIN)

    def _at(self, per_node: Array) -> Array:
        return per_node.take(self.node, axis=-1)

    def _left(
        self, runs: Segments, cuts: EntryCuts, steps: Integers | None, before: Integers | int, after: Integers
    ) -> Integers:
        """The left sum at each cut. No ``steps`` means that each is 1."""
        at_cuts, at_starts, at_ends = cuts.position, runs.starts, runs.ends
        if steps is not None:
            at_cuts, at_starts, at_ends = map(
                running_sums(self.xp, steps).take, (at_cuts, at_starts, at_ends)
            )
        offsets = (after - at_ends).take(cuts.pair)
        if cuts.zeros_go_right is not None:
            offsets = self.xp.where(cuts.zeros_go_right, (before - at_starts).take(cuts.pair), offsets)
        offsets += at_cuts
        return offsets

    def _steps(
        self, runs: Segments, values: Integers | None, is_absent: Mask | None, total: Integers
    ) -> tuple[Integers | None, Integers | int, Integers]:
        """The steps of a plain sum of the values, and the left sum before and after each run."""
        if is_absent is None:
            return values, 0, total
        values = self.xp.ones(runs.length, dtype=np.int64) if values is None else values
        steps, absent = values * ~is_absent, runs.sum(values * is_absent)
        return (steps, absent, total) if self.missing == Missing.LEFT else (steps, 0, total - absent)

    def _sums(self, values: Integers | None, of_nodes: Integers) -> tuple[Integers, Integers]:
        """One channel of the left rows of each cut, and of all the rows that it divides."""
        by_pair, total = self.pairs.by_pair, of_nodes.take(self.pairs.node)
        steps, before, after = self._steps(by_pair, values, self.is_absent, total)
        whole = self._at(of_nodes) if after is total else after.take(self.cuts.pair)
        return self._left(by_pair, self.cuts, steps, before, after), whole

    def _terms(
        self, output: int, weights: Integers | None, all_right: ClassTerms, all_left: ClassTerms
    ) -> tuple[ClassTerms, ClassTerms]:
        """One output's terms at each cut, and those of the undivided rows."""
        xp, pairs, channels, formula = self.xp, self.pairs, self.inputs.channels, self.inputs.formula
        assert channels.labels is not None and isinstance(formula, ClassGain)
        # A stable sort by label makes a run of each class in each pair. NumPy sorts small keys by radix.
        labels = channels.labels[output].take(pairs.slots).astype(np.min_scalar_type(channels.n_classes - 1))
        order = labels.argsort(kind="stable")
        weights, is_negative, is_absent = (
            None if own is None else own.take(order) for own in (weights, pairs.is_negative, self.is_absent)
        )
        labels, pair = labels.take(order), pairs.by_pair.spread(xp.arange(pairs.by_pair.count)).take(order)
        runs = runs_from(self.backend, starts_a_run(self.backend, labels, pair))
        label, pair = labels.take(runs.starts).astype(np.int64), pair.take(runs.starts)
        node, classes = pairs.node.take(pair), channels.of_nodes.classes[output]
        total = classes.take(label * classes.shape[1] + node)
        parameters = formula.class_parameters(lambda per_node: per_node.take(node), output, label)

        # The weight of each entry's class on the two sides, just before the entry moves left.
        weights, before, after = self._steps(runs, weights, is_absent, total)
        run = runs.spread(xp.arange(runs.count))
        left = self._left(runs, EntryCuts(run, xp.arange(runs.length), is_negative), weights, before, after)
        right, moved = after.take(run) - left, 1 if weights is None else weights
        own = [parameter.take(run) for parameter in parameters]
        changes = zip(
            formula.class_terms(left + moved, right - moved, *own),
            formula.class_terms(left, right, *own),
            strict=True,
        )

        first, last = ([term.take(pairs.node) for term in terms] for terms in (all_right, all_left))
        whole = list(map(self._at, all_left))
        if is_absent is not None:  # the missing rows change a pair's first and last terms from its node's
            none = xp.zeros_like(total)
            for terms, sides, of_node in [
                (first, (before + none, after - before), (none, total)),
                (last, (after, none), (total, none)),
            ]:
                new, old = (formula.class_terms(*own, *parameters) for own in (sides, of_node))
                for term, added, removed in zip(terms, new, old, strict=True):
                    xp.add.at(term, pair, added - removed)
            whole = [term.take(self.cuts.pair) for term in last]
        at_cuts, steps = [], xp.empty(runs.length, dtype=np.int64)
        for (new_term, old_term), *ends in zip(changes, first, last, strict=True):
            steps[order] = new_term - old_term
            at_cuts.append(self._left(pairs.by_pair, self.cuts, steps, *ends))
        return at_cuts, whole
