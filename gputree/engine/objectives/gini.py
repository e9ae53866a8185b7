"""Gini impurity. A set of weight W, with class weights w, has the loss ``(W**2 - sum(w**2)) / W``."""

from dataclasses import dataclass

import numpy as np

from gputree.backends.channels import Channels
from gputree.backends.fused import fused
from gputree.backends.gains import At, ClassGain, ClassTerms, Sides, real
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Summary
from gputree.engine.objectives.classification import Classification
from gputree.engine.objectives.squared_error import QuadraticGain
from gputree.engine.scorers.sums import SumScorer
from gputree.portable_math import scale_below, sum_outputs
from gputree.typing import Array, Floats, Integers


class GiniGain(ClassGain):
    """For whole weights, whose squares are exact."""

    def class_terms(self, left: Integers, right: Integers, *parameters: Array) -> ClassTerms:
        return left * left, right * right

    def largest_term(self, weight: int) -> int:
        return weight**2

    def of_output(self, at: At, output: int, weight: Sides, terms: ClassTerms, whole: ClassTerms) -> Floats:
        def loss(weight: Integers, squares: Integers) -> Floats:
            result = real(weight * weight - squares)
            result /= real(weight)
            return result

        children = loss(weight.left, terms[0])
        children += loss(weight.right, terms[1])
        return loss(weight.whole, whole[0]) - children


@dataclass
class RoundedGiniGain(ClassGain):
    """For real weights, whose squares must be scaled down and rounded to fit in 64 bits.

    Rounded squares are precise only relative to the largest. So the node's majority class is left out of
    them, and its exact weight is a third term.
    """

    scale: Floats
    """(outputs, nodes)."""
    majority: Integers
    """(outputs, nodes)."""

    def class_parameters(self, at: At, output: int, labels: Array) -> tuple[Array, ...]:
        is_majority = labels == at(self.majority[output])
        return at(self.scale[output]) * ~is_majority, is_majority

    def class_terms(self, left: Integers, right: Integers, *parameters: Array) -> ClassTerms:
        scale, is_majority = parameters
        small_left, small_right = left * scale, right * scale
        small_left *= small_left
        small_right *= small_right
        return small_left.astype(np.int64), small_right.astype(np.int64), left * is_majority

    def of_output(self, at: At, output: int, weight: Sides, terms: ClassTerms, whole: ClassTerms) -> Floats:
        scale, majority = at(self.scale[output]), Sides(terms[2], whole[2])
        unit = 1.0 / (scale * scale)

        def loss(weight: Integers, squares: Integers, kept_apart: Integers) -> Floats:
            result = real(weight - kept_apart) * real(weight + kept_apart) - squares * unit
            result /= real(weight)
            return result

        children = loss(weight.left, terms[0], majority.left)
        children += loss(weight.right, terms[1], majority.right)
        return loss(weight.whole, whole[0], majority.whole) - children


class Gini(Classification):
    def describe(self, level: Level) -> Summary:
        if self.width <= 2:
            return self._two_classes(level)
        fixed = FixedPoint.of_weights(level)
        return self._many_classes(level, fixed, self._class_weights(level, fixed))

    @fused
    def _many_classes(self, level: Level, fixed: FixedPoint, classes: Integers) -> Summary:
        xp, weight = level.backend.xp, fixed.real_total
        formula: ClassGain = GiniGain()
        if fixed.is_real:
            minority = real(fixed.total - classes.max(axis=1)) + 1.0
            formula = RoundedGiniGain(scale_below(xp, minority, 30), classes.argmax(axis=1))
            pair_scale = scale_below(xp, minority * weight)
            pairs = real(classes) * real(fixed.total - classes) * pair_scale[:, None]
            loss = sum_outputs(pairs.astype(np.int64).sum(axis=1) / pair_scale / weight)
        else:
            loss = sum_outputs((fixed.total * fixed.total - (classes * classes).sum(axis=1)) / weight)
        totals = fixed.totals(classes.reshape(-1, weight.size))
        no_amounts = xp.empty((0, level.segments.length), dtype=np.int64)
        channels = Channels(totals, fixed.weights, no_amounts, level.targets, self.width)
        scorer = SumScorer(level.backend, level.segments, channels, loss, formula)
        return self._summary(scorer, fixed, classes, loss / weight, 1.0)

    @fused
    def _two_classes(self, level: Level) -> Summary:
        """The loss is twice the squared error of one class's indicator, which takes a single prefix sum."""
        fixed = FixedPoint(level)
        amounts, weight = self._second_class(level, fixed), fixed.real_total
        second = level.segments.sum(amounts)
        first = fixed.total - second
        variance = sum_outputs((first / weight) * (second / weight))
        channels = Channels(fixed.totals(second), fixed.weights, amounts)
        scorer = SumScorer(level.backend, level.segments, channels, variance * weight, QuadraticGain())
        classes = level.backend.xp.concatenate([first[:, None], second[:, None]][: self.width], axis=1)
        return self._summary(scorer, fixed, classes, 2 * variance, 2.0)
