"""What every criterion reports about a level."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gputree.backends.base import Segments
from gputree.backends.gains import real
from gputree.backends.scores import Scores
from gputree.engine.level import Level
from gputree.portable_math import scale_below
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

    def chance_gain(self, segments: Segments, scores: Scores) -> Array:
        """The gain that each node can expect from setting one more group of rows apart at random."""
        return scores.loss / segments.xp.maximum(segments.sizes - 1, 1)


def sum_outputs(values: Array) -> Array:
    """Sum floats over the first axis, in a fixed order."""
    total = values[0]
    for output in range(1, len(values)):
        total = total + values[output]
    return total


def second_moments(segments: Segments, scores: Scores) -> Array:
    """For each sum, the rows' squared deviations from their share, summed and divided by the weight."""
    weight, channels = real(scores.totals[scores.weight_channel]), scores.sum_channels
    shares = segments.spread(scores.totals[channels.start : channels.stop] / weight)
    squares = scores.sums - (shares if scores.weights is None else shares * scores.weights)
    squares *= squares
    scale = scale_below(segments.xp, segments.max(squares) * segments.sizes)
    return segments.sum((squares * segments.spread(scale)).astype(np.int64)) / scale / weight
