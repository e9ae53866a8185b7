"""Gains under absolute error, which need the weighted median of each side of each candidate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gputree.backends.base import MISSING_CELL, MISSING_ORDINAL, SLOT_MASK
from gputree.backends.channels import Channels, stack_totals
from gputree.backends.gains import NO_GAIN, Missing, Sides, real
from gputree.backends.segments import Segments
from gputree.engine.groups import Groups, ends_a_group
from gputree.engine.node_state import take_nodes
from gputree.engine.scorers.base import Scorer
from gputree.engine.scorers.entries import EntryCuts, EntryPairs
from gputree.engine.scorers.ranges import Ranges, reach_weights, running_sums
from gputree.typing import Floats, Int8s, Int32s, Integers, Mask


class _Candidates(NamedTuple):
    """Candidate ``i`` divides the set ``wholes[owner[i]]`` into ``left[i]`` and ``right[i]``.

    All the sets are ranges of positions in ``slots``, and ``nodes`` has the node of each whole.
    """

    slots: Integers
    wholes: Ranges
    nodes: Integers
    owner: Integers
    left: Ranges
    right: Ranges


class _GroupRanges(NamedTuple):
    """For groups whose rows lie in a sequence of slots: each group's pair, and where that pair's rows lie."""

    candidates: Callable[[Integers, Ranges, Ranges], _Candidates]
    """Takes each candidate's pair and its two sides."""
    pair: Integers
    first: Integers
    last: Integers


@dataclass
class MedianScorer(Scorer):
    """The channels' amounts are the targets less their node's median."""

    output_factors: Floats | None
    ordinals: Int32s
    """(outputs, slots): each target's place among the distinct targets of its node."""
    by_ordinal: Floats
    """(outputs, slots): the unweighted amount of ordinal ``r``, at the node's start plus ``r``."""

    def take(self, segments: Segments, nodes: Integers, slots: Integers) -> Self:
        taken = super().take(segments, nodes, slots)
        taken.output_factors = take_nodes(self.output_factors, nodes)
        taken.ordinals, taken.by_ordinal = (
            self.ordinals.take(slots, axis=1),
            self.by_ordinal.take(slots, axis=1),
        )
        return taken

    @property
    def deviations(self) -> Channels:
        """Each row counts by its side of the median, so that outliers do not swamp the rest."""
        weights = self.channels.weights
        sides = self.backend.xp.sign(self.channels.amounts) * (1 if weights is None else weights)
        weight = None if weights is None else self.channels.of_nodes.weight
        return Channels(stack_totals(self.segments, weight, self.segments.sum(sides)), weights, sides)

    @property
    def means_give_best_order(self) -> bool:
        return False

    def _gains(self, candidates: _Candidates, directions: Int8s | None = None) -> Floats:
        xp, slots, owner = self.backend.xp, candidates.slots, candidates.owner
        node = candidates.nodes.take(owner)

        def at(per_node: Floats) -> Floats:
            return per_node.take(node)

        # Lists of three follow: for the wholes, the left sides and the right sides.
        sets = [candidates.wholes, candidates.left, candidates.right]
        origins = [self.segments.starts.take(nodes) for nodes in (candidates.nodes, node, node)]
        weights = None if self.channels.weights is None else self.channels.weights.take(slots)
        counts = set_weights = [(ranges.stop - ranges.start).sum(axis=0) for ranges in sets]
        if weights is not None:
            running = running_sums(xp, weights)
            set_weights = [ranges.total(running) for ranges in sets]
        sizes = (Sides(left, whole.take(owner)) for whole, left, _ in (counts, set_weights))
        allowed = self.limits.allow_sizes(at, *sizes)

        def medians_and_losses(output: int, needs: list[Integers]) -> tuple[list[Floats], list[Floats]]:
            sums, medians, losses = self.channels.amounts[output].take(slots), [], []
            running = running_sums(xp, sums)
            reached = reach_weights(xp, self.ordinals[output].take(slots), sums, weights, sets, needs)
            for ranges, origin, weight, own in zip(sets, origins, set_weights, reached, strict=True):
                medians.append(self.by_ordinal[output].take(origin + own.ordinal * (weight > 0)))
                above_less_below = real(ranges.total(running) - 2 * own.sum_below)
                losses.append(above_less_below + medians[-1] * (2 * own.weight_below - weight))
            return medians, losses

        gain: Floats | float = 0.0
        for output in range(len(self.ordinals)):
            lower, (whole, left, right) = medians_and_losses(output, [(own + 1) // 2 for own in set_weights])
            part = whole.take(owner) - (left + right)
            gain = gain + (part if self.output_factors is None else part * at(self.output_factors[output]))
        if directions is not None:
            upper, _ = medians_and_losses(0, [own // 2 + 1 for own in set_weights])
            left, right = ((lower[side] + upper[side]) / 2 for side in (1, 2))
            allowed &= self.limits.allow_values(at, left, right, directions)
        return xp.where(allowed, xp.maximum(gain, 0.0), NO_GAIN)

    def scan(self, cells: Integers, missing: Missing, directions: Int8s | None, per_cut: bool) -> Floats:
        backend, xp, segments = self.backend, self.backend.xp, self.segments
        result = xp.full(cells.shape if per_cut else (len(cells), segments.count), NO_GAIN)

        def scan_block(job: tuple[slice, slice, slice]) -> None:
            """The block's columns are laid end to end, with a run for each (column, node)."""
            columns, nodes, slots = job
            block, width = cells[columns, slots].reshape(-1), columns.stop - columns.start
            runs = backend.segments(xp.tile(segments.sizes[nodes], width), len(block))
            is_cut = ends_a_group(runs, block)
            is_cut[runs.ends - 1] = False
            cut = xp.flatnonzero(is_cut) + 1
            if not len(cut):
                return
            present = runs.ends if missing == Missing.RIGHT else runs.ends - runs.sum(block >= MISSING_CELL)
            owner = runs.spread(xp.arange(runs.count)).take(cut)
            start, middle = runs.starts.take(owner), present.take(owner)
            left, right = Ranges(start[None], cut[None]), Ranges(cut[None], middle[None])
            if missing == Missing.LEFT:
                left = Ranges(xp.stack([start, middle]), xp.stack([cut, runs.ends.take(owner)]))
            wholes = Ranges(runs.starts[None], (present if missing == Missing.IGNORED else runs.ends)[None])
            run_nodes = xp.tile(xp.arange(nodes.start, nodes.stop), width)
            gains = xp.full(len(block), NO_GAIN)
            gains[cut - 1] = self._gains(
                _Candidates(block & SLOT_MASK, wholes, run_nodes, owner, left, right),
                None if directions is None else directions[columns, nodes].reshape(-1).take(owner),
            )
            gains = gains if per_cut else runs.max(gains)
            result[columns, slots if per_cut else nodes] = gains.reshape(width, -1)

        jobs = [
            (columns, nodes, slots)
            for nodes, slots in segments.ranges(backend.tuning.range_slots)
            for columns in backend.chunks(len(cells), 4 * (slots.stop - slots.start))
        ]
        backend.map(scan_block, jobs)
        return result

    def masks(self, goes_left: Mask, ignored: Mask | None, directions: Int8s | None) -> Floats:
        ordinals = (~goes_left).astype(np.int32)  # a column of two values, whose only cut is the mask
        if ignored is not None:
            self.backend.xp.copyto(ordinals, MISSING_ORDINAL, where=ignored)
        return self.scan(
            self.backend.sort_segments(self.segments, ordinals), Missing.IGNORED, directions, False
        )

    def entry_cuts(
        self, pairs: EntryPairs, cuts: EntryCuts, missing: Missing, directions: Int8s | None
    ) -> Floats:
        """The entries are followed by all the slots of their nodes. A range that runs backwards takes its
        rows away, so the side with the zeros is the node less some entries.
        """
        xp, by_pair, nodes = self.backend.xp, pairs.by_pair, self.segments
        first, stop = nodes.starts.take(pairs.node), nodes.ends.take(pairs.node)
        lowest = int(first.min())
        slots = xp.concatenate([pairs.slots, xp.arange(lowest, int(stop.max()))])
        first, stop = first + (by_pair.length - lowest), stop + (by_pair.length - lowest)
        present = by_pair.ends  # missing rows that go right are like any others
        if missing != Missing.RIGHT and pairs.is_missing is not None:
            present = present - by_pair.sum(pairs.is_missing)
        ignored_from = present if missing == Missing.IGNORED else by_pair.ends
        wholes = Ranges(xp.stack([first, by_pair.ends]), xp.stack([stop, ignored_from]))

        first, stop, start, present, end, ignored_from = (
            own.take(cuts.pair) for own in (first, stop, by_pair.starts, present, by_pair.ends, ignored_from)
        )
        zeros_go_right = (
            xp.zeros(len(first), dtype=bool) if cuts.zeros_go_right is None else cuts.zeros_go_right
        )
        cut, middle = cuts.position, xp.where(zeros_go_right, first, stop)
        left = Ranges(
            xp.stack([first, xp.where(zeros_go_right, start, end), present]),
            xp.stack([middle, cut, ignored_from]),
        )
        right = Ranges(
            xp.stack([middle, cut, end]), xp.stack([stop, xp.where(zeros_go_right, start, end), present])
        )
        return self._gains(_Candidates(slots, wholes, pairs.node, cuts.pair, left, right), directions)

    def _of_groups(self, groups: Groups, slots: Integers, starts: Integers, stops: Integers) -> _GroupRanges:
        by_pair = groups.by_pair
        wholes = Ranges(starts.take(by_pair.starts)[None], stops.take(by_pair.ends - 1)[None])
        pair = by_pair.spread(self.backend.xp.arange(by_pair.count))
        candidates = partial(_Candidates, slots, wholes, groups.pairs.node)
        return _GroupRanges(candidates, pair, wholes.start[0].take(pair), wholes.stop[0].take(pair))

    def prefixes(self, groups: Groups, order: Integers) -> Floats:
        runs, slots = groups.rows_in_order(order)
        candidates, pair, first, last = self._of_groups(groups, slots, runs.starts, runs.ends)
        cut = runs.ends[None]
        return self._gains(candidates(pair, Ranges(first[None], cut), Ranges(cut, last[None])))

    def each_alone(self, groups: Groups) -> Floats:
        xp, (slots, start, stop) = self.backend.xp, _members(groups)
        candidates, pair, first, last = self._of_groups(groups, slots, start, stop)
        others = Ranges(xp.stack([first, stop]), xp.stack([start, last]))
        return self._gains(candidates(pair, Ranges(start[None], stop[None]), others))

    def subsets(self, groups: Groups, pairs: Integers, members: Integers, exists: Mask) -> Floats:
        xp, width, n_divisions = self.backend.xp, len(members), 2 ** (len(members) - 1)
        slots, starts, stops = _members(groups)
        goes_right = ((2 * xp.arange(n_divisions)) >> xp.arange(width)[:, None] & 1)[..., None]
        start = starts.take(members)[:, None] + xp.zeros_like(goes_right)
        sizes = (groups.totals[0].take(members) * exists)[:, None]
        sides = (
            Ranges(start.reshape(width, -1), (start + sizes * side).reshape(width, -1))
            for side in (1 - goes_right, goes_right)
        )
        candidates = self._of_groups(groups, slots, starts, stops).candidates
        return self._gains(candidates(xp.tile(pairs, n_divisions), *sides)).reshape(n_divisions, -1)


def _members(groups: Groups) -> tuple[Integers, Integers, Integers]:
    """The slots of the groups, and where each group's start and stop."""
    assert groups.members is not None
    return *groups.members, groups.members.starts + groups.totals[0]
