"""What every criterion reports about a level."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from gputree.backends.scores import Scores
from gputree.engine.level import Level
from gputree.typing import Array


@dataclass
class Summary:
    """Arrays over a level's nodes. Weights are in the units of the root's weights."""

    scores: Scores
    value: Array
    """(outputs * classes, nodes)."""
    impurity: Array | None
    """None for a criterion that knows only gains."""
    is_pure: Array
    weight_unit: Array | float
    gain_unit: Array | float
    """A gain in the scores' units times this and the weight unit is the decrease in weighted impurity."""
    origin: Array | float = 0.0
    slope: Array | float = 1.0
    """The last row of ``value`` is ``origin + slope * sum / weight``, for the scores' first sum."""
    stale: Array | None = None
    """The nodes that did not keep their parent's units."""


class Criterion(ABC):
    n_classes: tuple[int, ...] | None = None
    """The number of classes of each output, for classification."""

    @abstractmethod
    def describe(self, level: Level, inherit_units: bool) -> Summary: ...


def sum_outputs(values: Array) -> Array:
    """Sum floats over the first axis, in a fixed order."""
    total = values[0]
    for output in range(1, len(values)):
        total = total + values[output]
    return total
