"""What every objective reports about a level, and how several outputs are combined."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from gputree.backends.gains import At, Gain
from gputree.engine.level import Level
from gputree.engine.node_state import Units
from gputree.engine.scorers.base import Scorer
from gputree.typing import Floats, Mask


class Summary(NamedTuple):
    """A level's nodes as an objective sees them. Arrays have shape (nodes,) unless they say otherwise."""

    scorer: Scorer
    value: Floats
    """(outputs * classes, nodes)."""
    impurity: Floats | None
    """None for an objective that knows only gains."""
    is_pure: Mask
    weight_unit: Floats | float
    """What one unit of the scorer's weights is, in the units of the root's weights."""
    gain_unit: Floats | float
    """A scorer's gain times this and the weight unit is the decrease in weighted impurity."""
    origin: Floats | float = 0.0
    slope: Floats | float = 1.0
    """The last line of ``value`` is ``origin + slope * sum / weight``, for the channels' first sum."""
    units: Units | None = None
    """What the children need to keep these nodes' units; None if they always choose their own."""
    has_new_units: Mask | None = None
    """The nodes whose histograms cannot be derived from their parent's; None if there are none."""


class Objective(ABC):
    """What a tree minimises. It holds only parameters, so threads and batches of trees can share one."""

    n_classes: tuple[int, ...] | None = None
    """The number of classes of each output, for classification."""
    needs_only_sums = True
    """Whether all its gains follow from sums over rows."""

    @abstractmethod
    def describe(self, level: Level) -> Summary:
        """This must not change the level."""


class Regression(Objective):
    """An objective of regression trees, which users choose by name."""

    @staticmethod
    def check_targets(y: Floats) -> None:
        """Raise ValueError for finite targets (outputs, rows) that the objective cannot fit."""

    @staticmethod
    @abstractmethod
    def held_out_losses(y: Floats, predicted: Floats) -> Floats:
        """Each row's loss, on the host, for pruning by cross-validation."""


def common_units(scale: Floats, power: int) -> tuple[Floats, Floats | None]:
    """The coarsest of the outputs' scales, and the factors that bring gains of this power to it."""
    if len(scale) == 1:
        return scale[0], None
    common = scale.min(axis=0)
    ratio = common / scale
    return common, ratio * ratio if power == 2 else ratio


@dataclass
class SumGain(Gain):
    """A formula over one sum for each output."""

    output_factors: Floats | None = None
    """(outputs, nodes), from ``common_units``."""

    def total(self, at: At, parts: list[Floats]) -> Floats:
        """The sum of the outputs' gains, which it overwrites."""
        if self.output_factors is not None:
            for output, part in enumerate(parts):
                part *= at(self.output_factors[output])
        for part in parts[1:]:
            parts[0] += part
        return parts[0]
