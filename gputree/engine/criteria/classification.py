"""Gini impurity and entropy."""

from collections.abc import Sequence

import numpy as np

from gputree.backends.gains import ENTROPY_UNITS, entropy_term, real
from gputree.backends.scores import Formula, Scores
from gputree.engine.criteria.base import Criterion, Summary, sum_outputs
from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.portable_math import LN2, scale_below
from gputree.typing import Array


class _Classification(Criterion):
    def __init__(self, n_classes: Sequence[int], monotonic: bool = False) -> None:
        self.n_classes, self.width, self.monotonic = tuple(n_classes), max(n_classes), monotonic

    def _second_class(self, level: Level, fixed: FixedPoint) -> Array:
        """The weight that each row gives to class 1 of two."""
        return level.targets.astype(np.int64) if fixed.weights is None else level.targets * fixed.weights

    def _class_totals(self, level: Level, fixed: FixedPoint) -> Array:
        """(outputs, classes, nodes)."""
        n_entries = len(level.targets) * self.width * level.segments.count
        level.backend.require_entries(
            4 * n_entries, f"A level of {level.segments.count} nodes and {self.width} classes"
        )
        totals = [level.segments.sum_by_class(labels, fixed.weights, self.width) for labels in level.targets]
        return totals[0][None] if len(totals) == 1 else level.backend.xp.stack(totals)

    def _summary(
        self, fixed: FixedPoint, classes: Array, scores: Scores, impurity: Array, gain_unit: float
    ) -> Summary:
        return Summary(
            scores,
            value=(classes[:, : self.width] / fixed.real_total).reshape(-1, fixed.segments.count),
            impurity=impurity / len(classes),
            is_pure=(classes.max(axis=1) == fixed.total).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=gain_unit / len(classes),
            stale=fixed.stale,
        )


class Gini(_Classification):
    def describe(self, level: Level, inherit_units: bool) -> Summary:
        xp, fixed = level.backend.xp, FixedPoint(level, inherit_units)
        weight = fixed.real_total
        if self.width <= 2:
            # Twice the squared error of one class's indicator, which takes a single prefix sum.
            sums = self._second_class(level, fixed)
            second = level.segments.sum(sums)
            first = fixed.total - second
            variance = sum_outputs((first / weight) * (second / weight))
            scores = Scores(Formula.QUADRATIC, fixed.totals(second), variance * weight, fixed.weights, sums)
            return self._summary(fixed, xp.stack([first, second], axis=1), scores, 2 * variance, 2.0)

        classes = self._class_totals(level, fixed)
        majority = scale = None
        if fixed.is_real:
            majority, minority = classes.argmax(axis=1), real(fixed.total - classes.max(axis=1)) + 1.0
            scale, pair_scale = scale_below(xp, minority, 30), scale_below(xp, minority * weight)
            pairs = real(classes) * real(fixed.total - classes) * pair_scale[:, None]
            losses = pairs.astype(np.int64).sum(axis=1) / pair_scale / weight
        else:
            losses = (fixed.total * fixed.total - (classes * classes).sum(axis=1)) / weight
        loss = sum_outputs(losses)
        scores = Scores(
            Formula.GINI,
            fixed.totals(classes.reshape(-1, len(weight))),
            loss,
            fixed.weights,
            xp.empty((0, level.segments.length), dtype=np.int64),
            level.targets,
            self.width,
            factors=scale,
            majority=majority,
        )
        return self._summary(fixed, classes, scores, loss / weight, 1.0)


class Entropy(_Classification):
    def describe(self, level: Level, inherit_units: bool) -> Summary:
        xp, fixed = level.backend.xp, FixedPoint(level, inherit_units)
        classes = self._class_totals(level, fixed)
        scale = 1.0 / fixed.real_total
        losses = entropy_term(fixed.total, scale) - entropy_term(classes, scale).sum(axis=1)
        loss = sum_outputs(real(xp.maximum(losses, 0)))
        sums = xp.empty((0, level.segments.length), dtype=np.int64)
        if self.monotonic:
            sums = self._second_class(level, fixed)
        scores = Scores(
            Formula.ENTROPY,
            fixed.totals(level.segments.sum(sums), classes.reshape(-1, len(scale))),
            loss,
            fixed.weights,
            sums,
            level.targets,
            self.width,
            factors=xp.stack([scale] * len(classes)),
        )
        bits = 1.0 / (ENTROPY_UNITS * LN2)
        return self._summary(fixed, classes, scores, loss * bits, fixed.real_total * bits)
