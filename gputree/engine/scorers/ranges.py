"""The weighted medians of many overlapping sets of positions at once.

One pass for each bit of the ordinals, highest first, sorts the positions stably by that bit, and follows
every set into the half that holds its median. A range stays a range under such a sort, so a set costs a few
lookups a bit. This is a wavelet matrix, built and queried a layer at a time.
"""

from typing import NamedTuple

import numpy as np

from gputree.typing import ArrayModule, Int32s, Integers


class Ranges(NamedTuple):
    """Sets of positions, each a union of ranges: both arrays are (ranges, sets)."""

    start: Integers
    stop: Integers

    def total(self, running: Integers) -> Integers:
        """Each set's sum, from ``running_sums``."""
        parts = running.take(self.stop)
        parts -= running.take(self.start)
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)


def running_sums(xp: ArrayModule, values: Integers) -> Integers:
    """The sum before each position, and after the last."""
    sums = xp.zeros(len(values) + 1, dtype=np.int64)
    xp.cumsum(values, out=sums[1:])
    return sums


class Reached(NamedTuple):
    """For each set, an ordinal, and the weight and the sum of the set's positions of lower ordinal."""

    ordinal: Integers
    weight_below: Integers
    sum_below: Integers


def reach_weights(
    xp: ArrayModule,
    ordinals: Int32s,
    sums: Integers,
    weights: Integers | None,
    sets: list[Ranges],
    needs: list[Integers],
) -> list[Reached]:
    """For each set, the least ordinal at which its running weight meets its need."""
    size = len(ordinals) + 1
    positions = xp.arange(size)
    sets = list(sets)
    found = [Reached(*(xp.zeros_like(need) for _ in range(3))) for need in needs]
    for bit in reversed(range(int(ordinals.max()).bit_length())):
        is_one = ((ordinals >> bit) & 1).astype(np.int64)
        is_zero = 1 - is_one
        zeros, zero_sums = running_sums(xp, is_zero), running_sums(xp, sums * is_zero)
        zero_weights = zeros if weights is None else running_sums(xp, weights * is_zero)
        # Where each position goes in the sort: among the zeros, and among the ones.
        moved = xp.concatenate([zeros, positions - zeros + zeros[-1:]])
        for index, (ranges, need, (ordinal, weight_below, sum_below)) in enumerate(
            zip(sets, needs, found, strict=True)
        ):
            weight = ranges.total(zero_weights)
            in_ones = (weight_below + weight < need).astype(np.int64)
            weight *= in_ones
            weight_below += weight
            sum_below += ranges.total(zero_sums) * in_ones
            ordinal += ordinal
            ordinal += in_ones
            if bit:
                in_ones *= size
                sets[index] = Ranges(moved.take(ranges.start + in_ones), moved.take(ranges.stop + in_ones))
        if bit:
            source = xp.empty(size - 1, dtype=np.int64)
            source[moved.take(positions[:-1] + is_one * size)] = positions[:-1]
            ordinals, sums = ordinals.take(source), sums.take(source)
            weights = None if weights is None else weights.take(source)
    return found
