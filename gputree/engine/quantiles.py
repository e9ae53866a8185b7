"""Weighted medians and other quantiles of sorted values."""

from gputree.backends.segments import Segments
from gputree.typing import Floats, Integers


def values_reaching(
    segments: Segments, values: Floats, weights: Integers | None, *needs: Integers
) -> list[Floats]:
    """For each need (segments,), each segment's least value with that much weight at or below it.

    The values ascend within each segment. A need is between 1 and the segment's weight.
    """
    if weights is None:
        return [values.take(segments.starts + need - 1) for need in needs]
    running = weights.cumsum()  # may wrap round, which the subtraction undoes
    running -= segments.spread(running.take(segments.starts) - weights.take(segments.starts))
    return [values.take(segments.first(running >= segments.spread(need))) for need in needs]
