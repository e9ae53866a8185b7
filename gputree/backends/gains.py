"""What the passes need of an objective, and the steps from a candidate's sums to its gain.

A *candidate* is one way to divide a node's rows in two. Candidates come in arrays of any shape, along with a
function ``at`` that takes an array over the nodes to one that broadcasts against them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from gputree.backends.channels import Channels
from gputree.typing import Array, ArrayModule, Floats, Int8s, Integers, Mask

NO_GAIN = -1.0
"""Stands for "no candidate". A candidate's gain is never negative."""

At = Callable[[Array], Array]
ClassTerms = Sequence[Integers]


class Missing(IntEnum):
    """Where a scan puts the rows that lack the column's feature."""

    RIGHT = 0
    LEFT = 1
    IGNORED = 2


def real(integers: Integers) -> Floats:
    return integers.astype(np.float64)


class Sides(NamedTuple):
    """One channel of some candidates: its sum over the left rows, and over all the rows that are divided."""

    left: Integers
    whole: Integers

    @property
    def right(self) -> Integers:
        return self.whole - self.left

    def as_floats(self) -> tuple[Floats, Floats, Floats]:
        """Left, right and whole."""
        return real(self.left), real(self.right), real(self.whole)

    def both_reach(self, least: Integers | int) -> Mask:
        return (self.left >= least) & (self.left <= self.whole - least)


class Candidates(NamedTuple):
    """What a gain is computed from."""

    xp: ArrayModule
    at: At
    weight: Sides
    sums: list[Sides]
    """One for each line of ``Channels.amounts``."""
    terms: Sequence[tuple[ClassTerms, ClassTerms]]
    """For each output of a ``ClassGain``: the terms of the candidate, and of leaving the rows undivided."""


class Gain(ABC):
    """An objective's formula, as a dataclass of its parameters. Arrays among them end in an axis of nodes.

    kernels/objectives.cuh has a struct with the same name and members, which makes the same operations in
    the same order.
    """

    @abstractmethod
    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        """Each candidate's gain, and ``allowed`` less any that the objective refuses."""

    def take(self, nodes: Integers) -> Self:
        """The formula for some of the nodes."""
        arrays = {
            name: own.take(nodes, axis=-1) for name, own in vars(self).items() if getattr(own, "ndim", 0)
        }
        return type(self)(**vars(self) | arrays)


class ClassGain(Gain):
    """A formula over sums of *terms*, to which each class adds independently of the others.

    Terms are integers. So they sum alike in any order, and a scan can update them one row at a time.
    """

    def class_parameters(self, at: At, output: int, labels: Array) -> tuple[Array, ...]:
        """What ``class_terms`` needs to know of these classes."""
        return ()

    @abstractmethod
    def class_terms(self, left: Integers, right: Integers, *parameters: Array) -> ClassTerms:
        """The terms of a class that has these weights on the two sides."""

    @abstractmethod
    def of_output(self, at: At, output: int, weight: Sides, terms: ClassTerms, whole: ClassTerms) -> Floats:
        """One output's gain, from the summed terms of the candidates and of the undivided rows."""

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        at, weight = candidates.at, candidates.weight
        gain, *others = (self.of_output(at, i, weight, *terms) for i, terms in enumerate(candidates.terms))
        for other in others:
            gain += other
        return candidates.xp.maximum(gain, 0.0, out=gain), allowed

    def largest_term(self, weight: int) -> int | None:
        """A bound on the summed terms of a node of this weight, if they are two and never negative."""
        return None


class Limits(NamedTuple):
    """What both sides of a candidate must satisfy."""

    min_rows: int = 1
    min_weight: Integers | None = None
    """(nodes,)."""
    value_range: Floats | None = None
    """(2, nodes): the least and the greatest first sum over the weight, for a monotonic split."""

    def take(self, nodes: Integers) -> Limits:
        arrays: list[Array | None] = [self.min_weight, self.value_range]
        return Limits(self.min_rows, *(None if own is None else own.take(nodes, axis=-1) for own in arrays))

    def allow_sizes(self, at: At, n_rows: Sides, weight: Sides) -> Mask:
        allowed = n_rows.both_reach(self.min_rows)
        return allowed if self.min_weight is None else allowed & weight.both_reach(at(self.min_weight))

    def allow_values(self, at: At, left: Floats, right: Floats, directions: Int8s) -> Mask:
        """Whether the values of the two sides respect a monotonic constraint."""
        assert self.value_range is not None
        lower, upper = at(self.value_range[0]), at(self.value_range[1])
        inside = (left >= lower) & (left <= upper) & (right >= lower) & (right <= upper)
        return (directions == 0) | (inside & ((right - left) * directions >= 0))


class GainInputs(NamedTuple):
    """All that decides the gains of a level's candidates."""

    channels: Channels
    formula: Gain
    limits: Limits = Limits()
    directions: Int8s | None = None
    """For a scan, the monotonic constraint of each (column, node)."""

    def score(
        self,
        xp: ArrayModule,
        at: At,
        left: Integers | Sequence[Integers],
        whole: Integers | Sequence[Integers],
        directions: Int8s | None,
        terms: Sequence[tuple[ClassTerms, ClassTerms]] = (),
    ) -> tuple[Floats, Mask]:
        """Each candidate's gain, and whether it is allowed; the gain of one that is not is meaningless.

        ``left`` and ``whole`` are stacked channels. A caller that has summed the class ``terms`` itself
        leaves the classes out of them.
        """
        own, divided = self.channels.named(left), self.channels.named(whole)
        weight, sums = Sides(own.weight, divided.weight), list(map(Sides, own.sums, divided.sums))
        terms = terms or [
            self.summed_terms(xp, at, output, classes)
            for output, classes in enumerate(map(Sides, own.classes, divided.classes))
        ]
        allowed = self.limits.allow_sizes(at, Sides(own.n_rows, divided.n_rows), weight)
        gains, allowed = self.formula.score(Candidates(xp, at, weight, sums, terms), allowed)
        if directions is not None:
            values = sums[0].left / weight.left, sums[0].right / weight.right
            allowed = allowed & self.limits.allow_values(at, *values, directions)
        return gains, allowed

    def summed_terms(
        self, xp: ArrayModule, at: At, output: int, classes: Sides
    ) -> tuple[ClassTerms, ClassTerms]:
        formula = self.formula
        assert isinstance(formula, ClassGain)
        labels = xp.arange(len(classes.left)).reshape((-1,) + (1,) * (classes.left.ndim - 1))
        parameters = formula.class_parameters(at, output, labels)

        def summed(left: Integers) -> ClassTerms:
            return [term.sum(axis=0) for term in formula.class_terms(left, classes.whole - left, *parameters)]

        return summed(classes.left), summed(classes.whole)
