"""Gains under absolute error, which need the weighted median of each side of each candidate.

A side is a union of ranges of a column. One pass for each bit of the targets' ranks, highest first, sorts the
column stably by that bit and follows every side into the half that holds its median: a wavelet matrix, built
and queried a layer at a time.
"""

from typing import NamedTuple

import numpy as np

from gputree.backends.base import MISSING_RANK, SLOT_MASK
from gputree.backends.gains import order_allowed, real, sizes_allowed
from gputree.backends.scores import NO_GAIN, Missing
from gputree.engine.search.batch import Batch, ends_a_group
from gputree.typing import Array, ArrayModule


class Ranges(NamedTuple):
    """Sets of positions, each a union of ranges: both arrays are (ranges, sets)."""

    start: Array
    stop: Array

    def total(self, running: Array) -> Array:
        parts = running.take(self.stop)
        parts -= running.take(self.start)
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)


def running_sums(xp: ArrayModule, values: Array) -> Array:
    """The sum before each position, and after the last."""
    sums = xp.zeros(len(values) + 1, dtype=np.int64)
    xp.cumsum(values, out=sums[1:])
    return sums


def _descend(
    xp: ArrayModule, ranks: Array, sums: Array, weights: Array | None, sets: list[Ranges], needs: list[Array]
) -> list[tuple[Array, Array, Array]]:
    """For each set, the least rank at which its weight meets its need, and the weight and sum below it."""
    size = len(ranks) + 1
    positions = xp.arange(size)
    sets = list(sets)
    found = [tuple(xp.zeros_like(need) for _ in range(3)) for need in needs]
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_one = ((ranks >> bit) & 1).astype(np.int64)
        is_zero = 1 - is_one
        zeros, zero_sums = running_sums(xp, is_zero), running_sums(xp, sums * is_zero)
        zero_weights = zeros if weights is None else running_sums(xp, weights * is_zero)
        moved = xp.concatenate([zeros, positions - zeros + zeros[-1:]])
        for index, (ranges, need, (rank, weight_below, sum_below)) in enumerate(
            zip(sets, needs, found, strict=True)
        ):
            weight = ranges.total(zero_weights)
            in_ones = (weight_below + weight < need).astype(np.int64)
            weight *= in_ones
            weight_below += weight
            sum_below += ranges.total(zero_sums) * in_ones
            rank += rank
            rank += in_ones
            if bit:
                in_ones *= size
                sets[index] = Ranges(moved.take(ranges.start + in_ones), moved.take(ranges.stop + in_ones))
        if bit:
            source = xp.empty(size - 1, dtype=np.int64)
            source[moved.take(positions[:-1] + is_one * size)] = positions[:-1]
            ranks, sums = ranks.take(source), sums.take(source)
            weights = None if weights is None else weights.take(source)
    return found  # type: ignore[return-value]


def absolute_gains(
    batch: Batch,
    slots: Array,
    wholes: Ranges,
    whole_nodes: Array,
    owner: Array,
    left: Ranges,
    right: Ranges,
    directions: Array | None = None,
) -> Array:
    """The gain, or NO_GAIN, of dividing ``wholes[owner]`` into two sides, all ranges of ``slots``."""
    xp, scores = batch.backend.xp, batch.scores
    assert scores.ranks is not None and scores.sorted_values is not None
    node = whole_nodes.take(owner)

    def at(per_node: Array) -> Array:
        return per_node.take(node)

    sets = [wholes, left, right]
    origins = [batch.segments.starts.take(nodes) for nodes in (whole_nodes, node, node)]
    weights = None if scores.weights is None else scores.weights.take(slots)
    counts = set_weights = [(ranges.stop - ranges.start).sum(axis=0) for ranges in sets]
    if weights is not None:
        running = running_sums(xp, weights)
        set_weights = [ranges.total(running) for ranges in sets]
    allowed = sizes_allowed(
        scores, at, [counts[1], set_weights[1]], [counts[0].take(owner), set_weights[0].take(owner)]
    )

    def medians(output: int, needs: list[Array]) -> list[tuple[Array, Array]]:
        assert scores.ranks is not None and scores.sorted_values is not None
        sums, results = scores.sums[output].take(slots), []
        running = running_sums(xp, sums)
        found = _descend(xp, scores.ranks[output].take(slots), sums, weights, sets, needs)
        for ranges, origin, weight, (rank, weight_below, sum_below) in zip(
            sets, origins, set_weights, found, strict=True
        ):
            median = scores.sorted_values[output].take(origin + rank * (weight > 0))
            loss = real(ranges.total(running) - 2 * sum_below) + median * (2 * weight_below - weight)
            results.append((median, loss))
        return results

    gain = 0.0
    for output in range(len(scores.sums)):
        lower = medians(output, [(weight + 1) // 2 for weight in set_weights])
        part = lower[0][1].take(owner) - (lower[1][1] + lower[2][1])
        gain = gain + (part if scores.factors is None else part * at(scores.factors[output]))
    if directions is not None:
        upper = medians(0, [weight // 2 + 1 for weight in set_weights])
        left_value, right_value = ((lower[side][0] + upper[side][0]) / 2 for side in (1, 2))
        allowed &= order_allowed(scores.bounds, at, left_value, right_value, directions)
    return xp.where(allowed, xp.maximum(gain, 0.0), NO_GAIN)


def scan(batch: Batch, cells: Array, missing: Missing, directions: Array | None, per_cut: bool) -> Array:
    """``Backend.scan`` for absolute error."""
    backend, xp, segments = batch.backend, batch.backend.xp, batch.segments
    result = xp.full(cells.shape if per_cut else (len(cells), segments.count), NO_GAIN)

    def scan_block(job: tuple[slice, slice, slice]) -> None:
        columns, nodes, slots = job
        block, width = cells[columns, slots].reshape(-1), columns.stop - columns.start
        runs = backend.segments(xp.tile(segments.sizes[nodes], width), len(block))
        ranks = block >> 32
        is_cut = ends_a_group(runs, block)
        is_cut[runs.ends - 1] = False
        cut = xp.flatnonzero(is_cut) + 1
        if not len(cut):
            return
        present = runs.ends if missing == Missing.RIGHT else runs.ends - runs.sum(ranks == MISSING_RANK)
        owner = runs.spread(xp.arange(runs.count)).take(cut)
        start, middle = runs.starts.take(owner), present.take(owner)
        left = Ranges(start[None], cut[None])
        if missing == Missing.LEFT:
            left = Ranges(xp.stack([start, middle]), xp.stack([cut, runs.ends.take(owner)]))
        gains = xp.full(len(block), NO_GAIN)
        gains[cut - 1] = absolute_gains(
            batch,
            block & SLOT_MASK,
            Ranges(runs.starts[None], (present if missing == Missing.IGNORED else runs.ends)[None]),
            xp.tile(xp.arange(nodes.start, nodes.stop), width),
            owner,
            left,
            Ranges(cut[None], middle[None]),
            None if directions is None else directions[columns, nodes].reshape(-1).take(owner),
        )
        result[columns, slots if per_cut else nodes] = (gains if per_cut else runs.max(gains)).reshape(
            width, -1
        )

    jobs = [
        (columns, nodes, slots)
        for nodes, slots in segments.ranges(backend.tuning.range_slots)
        for columns in backend.chunks(len(cells), 4 * (slots.stop - slots.start))
    ]
    backend.map(scan_block, jobs)
    return result
