"""Entropy. With ``t(w) = p * log(p)`` for a weight's share p of the node, a set of weight W with
class weights w has the loss ``t(W) - sum(t(w))``.
"""

from dataclasses import dataclass

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import At, ClassGain, ClassTerms, Sides, real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Summary
from gputree.engine.objectives.classification import Classification
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import LN2, log, sum_outputs
from gputree.typing import Array, Floats, Integers

_UNITS = 2.0**55


def _term(weight: Integers, scale: Floats) -> Integers:
    """``t(weight)`` in fixed point."""
    share = weight * scale
    term = log(share)
    term *= share
    term *= _UNITS
    return term.astype(np.int64)


@dataclass
class EntropyGain(ClassGain):
    scale: Floats
    """(nodes,): one over the node's weight."""

    def class_parameters(self, at: At, output: int, labels: Array) -> tuple[Array, ...]:
        return (at(self.scale),)

    def class_terms(self, left: Integers, right: Integers, *parameters: Array) -> ClassTerms:
        (scale,) = parameters
        return (_term(left, scale) + _term(right, scale),)

    def of_output(self, at: At, output: int, weight: Sides, terms: ClassTerms, whole: ClassTerms) -> Floats:
        scale = at(self.scale)
        sides = _term(weight.left, scale) + _term(weight.right, scale)
        return real(terms[0] - (sides + (whole[0] - _term(weight.whole, scale))))


class Entropy(Classification):
    def describe(self, level: Level) -> Summary:
        fixed = FixedPoint.of_weights(level)
        return self._from_classes(level, fixed, self._class_weights(level, fixed))

    @fused
    def _from_classes(self, level: Level, fixed: FixedPoint, classes: Integers) -> Summary:
        xp, segments, scale = level.backend.xp, level.segments, 1.0 / fixed.real_total
        losses = _term(fixed.total, scale) - _term(classes, scale).sum(axis=1)
        loss = sum_outputs(real(xp.maximum(losses, 0)))
        amounts = xp.empty((0, segments.length), dtype=np.int64)
        if self.monotonic:  # the constraint reads each side's value from a sum
            amounts = self._second_class(level, fixed)
        totals = fixed.totals(segments.sum(amounts), classes.reshape(-1, segments.count))
        channels = Channels(totals, fixed.weights, amounts, level.targets, self.width)
        scorer = SumScorer(level.backend, segments, channels, loss, EntropyGain(scale))
        bits = 1.0 / (_UNITS * LN2)
        return self._summary(scorer, fixed, classes, loss * bits, fixed.real_total * bits)
