"""Keeps the values below a monotonic split on their own side of it."""

import numpy as np

from gputree.engine.level import Level
from gputree.engine.node_state import Bounds
from gputree.typing import Floats


def bound_values(level: Level, value: Floats) -> tuple[Floats, Bounds]:
    """The nodes' values, clipped to the range that is open to them, and that range.

    After a split on a constrained feature, the midpoint of the two children's values becomes the lower bound
    of one and the upper bound of the other. ``value`` has one line, or two for the shares of two classes, of
    which the second is the one constrained.
    """
    xp, inherited, direction = level.backend.xp, level.nodes.bounds, level.nodes.direction
    if inherited is None or direction is None:
        return value, Bounds(*(xp.full(level.segments.count, bound) for bound in (-np.inf, np.inf)))
    half = level.segments.count // 2  # left children come first
    middle = value[-1, :half] / 2 + value[-1, half:] / 2
    middle = xp.minimum(xp.maximum(xp.concatenate([middle, middle]), inherited.lower), inherited.upper)
    side = xp.concatenate([-direction[:half], direction[half:]])  # 1 for the child that must be higher
    bounds = Bounds(xp.where(side > 0, middle, inherited.lower), xp.where(side < 0, middle, inherited.upper))
    clipped = xp.minimum(xp.maximum(value[-1], bounds.lower), bounds.upper)
    if len(value) == 1:
        return clipped[None], bounds
    return xp.stack([xp.where(clipped == value[1], value[0], 1.0 - clipped), clipped]), bounds
