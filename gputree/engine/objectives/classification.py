"""What Gini impurity and entropy share."""

from collections.abc import Sequence

import numpy as np

from gputree.engine.fixed_point import FixedPoint
from gputree.engine.level import Level
from gputree.engine.objectives.base import Objective, Summary
from gputree.engine.scorers.base import Scorer
from gputree.typing import Floats, Integers


class Classification(Objective):
    """Every output is given as many classes as the one with most, which is the ``width``."""

    def __init__(self, n_classes: Sequence[int], monotonic: bool = False) -> None:
        self.n_classes, self.width, self.monotonic = tuple(n_classes), max(n_classes), monotonic

    def _second_class(self, level: Level, fixed: FixedPoint) -> Integers:
        """(outputs, slots): the weight that each row gives to class 1 of two."""
        return level.targets.astype(np.int64) if fixed.weights is None else level.targets * fixed.weights

    def _class_weights(self, level: Level, fixed: FixedPoint) -> Integers:
        """(outputs, classes, nodes)."""
        n_nodes = level.segments.count
        what = f"A level of {n_nodes} nodes and {self.width} classes"
        level.backend.require_entries(4 * len(level.targets) * self.width * n_nodes, what)
        totals = [level.segments.sum_by_class(labels, fixed.weights, self.width) for labels in level.targets]
        return totals[0][None] if len(totals) == 1 else level.backend.xp.stack(totals)

    def _summary(
        self,
        scorer: Scorer,
        fixed: FixedPoint,
        classes: Integers,
        impurity: Floats,
        gain_unit: Floats | float,
    ) -> Summary:
        """``impurity`` and the gains are sums over the outputs, and the summary has their means."""
        return Summary(
            scorer,
            value=(classes / fixed.real_total).reshape(-1, fixed.segments.count),
            impurity=impurity / len(classes),
            is_pure=(classes.max(axis=1) == fixed.total).all(axis=0),
            weight_unit=fixed.weight_unit,
            gain_unit=gain_unit / len(classes),
            units=fixed.units,
            has_new_units=fixed.has_new_units,
        )
