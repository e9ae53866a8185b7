"""When two gains count as equal. Rounding differs with the units of y, and must not choose a split."""

import numpy as np

from gputree.backends.segments import Segments
from gputree.typing import ArrayModule, Floats, Integers

TIE = 2.0**-36
"""Gains closer than this share of the node's loss are tied."""


def least_tied(xp: ArrayModule, best: Floats, loss: Floats) -> Floats:
    """The least gain that ties with the best."""
    return xp.maximum(best - (best + loss) * TIE, 0.0)


def first_best(segments: Segments, gains: Floats, loss: Floats) -> Integers:
    """The first position in each segment whose gain ties with the segment's best."""
    best = segments.max(gains.view(np.int64)).view(np.float64)  # gains order as their bits do
    return segments.first(gains >= segments.spread(least_tied(segments.xp, best, loss)))
