"""The scan for splits in NumPy: prefix sums over tiles of sorted columns, and the best gain in each node."""

import numpy as np

from gputree.backends.base import MISSING_CELL, SLOT_MASK, even_slices
from gputree.backends.cpu.class_terms import RunningTerms
from gputree.backends.cpu.segments import HostSegments, running_sums
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.gains import NO_GAIN, GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.typing import Array, Floats, Int8s, Integers, Mask

_TILE_COLUMNS = 16
"""What depends on the position alone is computed once for this many columns."""
_SPARE_CELL_BYTES, _SPARE_ROW_BYTES = 4, 64
_SPARSE_TIES = 0.6
"""When more of a tile's cells than this equal the next, only the others are scored."""
_ONE_ROW = np.ones((), dtype=np.int64)


class Tile:
    """Some columns over a range of slots, with a candidate after every cell.

    The range overlaps the level's ``nodes``, and ``parts`` has one segment for each overlap. ``is_tie``
    (columns, slots) marks the cells whose value equals the next, after which there can be no cut.
    """

    def __init__(self, nodes: slice, parts: HostSegments, is_tie: Mask) -> None:
        self.nodes, self.parts, self.is_tie = nodes, parts, is_tie

    def positions(self) -> Integers:
        """Each candidate's place among the tile's slots."""
        return np.arange(self.parts.length)

    def of_cells(self, values: Array) -> Array:
        """Candidates' values from an array over the tile's slots, or over its columns and slots."""
        return values

    def of_nodes(self, values: Array) -> Array:
        """Candidates' values from an array over the tile's nodes, or over its columns and nodes."""
        return values if self.parts.count == 1 else self.parts.spread(values)

    def at(self, per_node: Array) -> Array:
        return self.of_nodes(per_node[..., self.nodes])

    def cut_gains(self, gains: Floats, allowed: Mask) -> Floats:
        if allowed.ndim == 1:
            gains[:, (~allowed).nonzero()[0]] = NO_GAIN
        elif allowed.ndim:
            self.is_tie |= ~allowed
        gains.reshape(-1)[self.is_tie.reshape(-1).nonzero()[0]] = NO_GAIN
        return gains

    def best_gains(self, gains: Floats, allowed: Mask) -> Floats:
        # Gains order as their bits do, and the integer reduction is the faster one.
        bits = self.cut_gains(gains, allowed).view(np.int64)
        return self.parts.max(bits).view(np.float64)


class SparseTile(Tile):
    """A tile with candidates only where the value changes."""

    def __init__(self, nodes: slice, parts: HostSegments, is_tie: Mask) -> None:
        super().__init__(nodes, parts, is_tie)
        self.cells = (~is_tie).reshape(-1).nonzero()[0]
        self.slots = self.cells
        if len(is_tie) > 1:
            column = self.cells // parts.length
            self.slots = self.cells - column * parts.length
        self.node = self.column_node = parts.segment_of.take(self.slots)
        if len(is_tie) > 1:
            self.column_node = column * parts.count + self.node

    def positions(self) -> Integers:
        return self.slots

    def of_cells(self, values: Array) -> Array:
        return values.take(self.slots if values.ndim == 1 else self.cells)

    def of_nodes(self, values: Array) -> Array:
        return values.take(self.node if values.ndim == 1 else self.column_node)

    def cut_gains(self, gains: Floats, allowed: Mask) -> Floats:
        result = np.full(self.is_tie.shape, NO_GAIN)
        np.copyto(gains, NO_GAIN, where=~allowed)
        result.reshape(-1)[self.cells] = gains
        return result

    def best_gains(self, gains: Floats, allowed: Mask) -> Floats:
        best = np.full((len(self.is_tie), self.parts.count), NO_GAIN)
        np.copyto(gains, NO_GAIN, where=~allowed)
        np.maximum.at(best.reshape(-1), self.column_node, gains)
        return best


class Scan:
    """One call of ``Backend.scan``. Each thread takes some columns of some whole nodes, a tile at a time."""

    def __init__(
        self, cells: Integers, segments: Segments, inputs: GainInputs, missing: Missing, per_cut: bool
    ) -> None:
        self.cells, self.segments, self.inputs, self.channels = cells, segments, inputs, inputs.channels
        self.missing, self.directions, self.per_cut = missing, inputs.directions, per_cut
        self.summands = self.channels.summands
        # Every cut within a node leaves a row on each side, which is often all that the counts would tell.
        self.counts_rows = (
            self.channels.weights is None or inputs.limits.min_rows > 1 or missing != Missing.RIGHT
        )
        self.result = np.empty(cells.shape) if per_cut else np.full((len(cells), segments.count), NO_GAIN)

    def run(self, workers: Workers) -> Floats:
        n_columns, n_slots = self.cells.shape
        width = min(n_columns, max(_TILE_COLUMNS, BLOCK_CELLS // n_slots))
        jobs_per_thread = 1
        if self.channels.labels is not None:
            jobs_per_thread = 4 if self.channels.weights is None else 8
        jobs = []
        for nodes, slots in self.segments.ranges(BLOCK_CELLS // width // 2):
            length = slots.stop - slots.start
            widest = max(width, BLOCK_CELLS // length)
            if length * n_columns > BLOCK_CELLS:
                # Share a large node among the threads, and bound the class terms, which span whole nodes.
                shares = workers.count * jobs_per_thread * length / n_slots
                widest = min(widest, max(int(np.ceil(n_columns / shares)), BLOCK_CELLS // length))
            jobs += [(columns, nodes, slots) for columns in even_slices(n_columns, widest)]
        jobs.sort(key=lambda job: job[2].start - job[2].stop)
        most_threads, largest = None, jobs[0][2].stop - jobs[0][2].start
        if self.channels.labels is not None and largest > BLOCK_CELLS:
            # Each thread's class terms take memory by the node's size; a fit has about this much spare.
            spare = n_slots * (_SPARE_CELL_BYTES * n_columns + _SPARE_ROW_BYTES)
            most_threads = max(spare // (largest * RunningTerms.slot_bytes(self.channels, self.missing)), 2)
        workers.map(self._scan_nodes, jobs, most_threads)
        return self.result

    def _missing_sums(self, columns: slice, nodes: slice, slots: slice) -> list[Integers]:
        """The channels, short of the classes, of each (column, node)'s missing rows."""
        cells, ends = self.cells[columns, slots], self.segments.ends[nodes] - slots.start
        shape = len(cells), len(ends)
        sums = [np.zeros(shape, dtype=np.int64) for _ in range(1 + len(self.summands))]
        for part in even_slices(len(cells), BLOCK_CELLS // cells.shape[1]):
            is_missing = cells[part] >= MISSING_CELL
            found = is_missing.reshape(-1).nonzero()[0]
            all_ends = ends + np.arange(0, is_missing.size, cells.shape[1])[:, None]
            edges = found.searchsorted(all_ends.reshape(-1))
            missing_slots = cells[part][is_missing] & SLOT_MASK
            sums[0][part] = np.diff(edges, prepend=0).reshape(-1, len(ends))
            for values, total in zip(self.summands, sums[1:], strict=True):
                running = np.zeros(len(found) + 1, dtype=np.int64)
                values.take(missing_slots).cumsum(out=running[1:])
                total[part] = np.diff(running.take(edges), prepend=0).reshape(-1, len(ends))
        return sums

    def _scan_nodes(self, job: tuple[slice, slice, slice]) -> None:
        columns, nodes, slots = job
        segments, channels = self.segments, self.channels
        cells = self.cells[columns]
        missing = None if self.missing == Missing.RIGHT else self._missing_sums(columns, nodes, slots)
        if missing is not None and not missing[0].any():
            missing = None
        classes = []
        if channels.labels is not None:
            mode = Missing.RIGHT if missing is None else self.missing
            sizes = HostSegments(np, segments.sizes[nodes], slots.stop - slots.start)
            classes = [
                RunningTerms(cells[:, slots], sizes, self.inputs, output, nodes, slots, mode)
                for output in range(len(channels.labels))
            ]
        carries: list[Integers | int] = [0] * len(self.summands)

        for part in even_slices(slots.stop - slots.start, BLOCK_CELLS // len(cells)):
            first, stop = slots.start + part.start, slots.start + part.stop
            tile = self._tile(cells, first, stop)
            own = slice(tile.nodes.start - nodes.start, tile.nodes.stop - nodes.start)
            origins = segments.starts[tile.nodes]
            left, whole = [_ONE_ROW], [2 * _ONE_ROW]
            if self.counts_rows:
                left = [tile.positions() + tile.of_nodes(first + 1 - origins)]
                whole = [tile.at(channels.totals[0])]
            tile_slots = cells[:, first:stop] & SLOT_MASK if self.summands else cells
            for index, values in enumerate(self.summands):
                gathered = values.take(tile_slots, mode="wrap")
                if origins[0] < first:
                    gathered[:, 0] += carries[index]
                if len(origins) > 1:  # restart the running sum at each node
                    gathered[:, tile.parts.starts[1:]] -= channels.totals[index + 1, tile.nodes][:-1]
                running = running_sums(gathered)
                carries[index] = running[:, -1].copy()
                left.append(tile.of_cells(running))
                # Freed now, so that the next temporaries reuse this memory while it is cached.
                del gathered, running
            del tile_slots

            whole += [tile.at(channels.totals[channel]) for channel in range(1, len(left))]
            if missing is not None:
                absent = [tile.of_nodes(sums[:, own]) for sums in missing]
                if self.missing == Missing.LEFT:
                    left = [a + b for a, b in zip(left, absent, strict=True)]
                else:
                    whole = [a - b for a, b in zip(whole, absent, strict=True)]
            terms = [
                (each.of_cuts(part, tile.of_cells), [tile.of_nodes(term[..., own]) for term in each.wholes])
                for each in classes
            ]
            directions = None
            if self.directions is not None and isinstance(tile, SparseTile):
                directions = tile.at(self.directions[columns])
            elif self.directions is not None:
                self._forbid_wrong_directions(tile, self.directions[columns], left, whole)
            gains, allowed = self.inputs.score(np, tile.at, left, whole, directions, terms)
            if self.per_cut:
                self.result[columns, first:stop] = tile.cut_gains(gains, allowed)
            else:
                best = self.result[columns, tile.nodes]
                np.maximum(best, tile.best_gains(gains, allowed), out=best)

    def _forbid_wrong_directions(
        self, tile: Tile, directions: Int8s, left: list[Integers], whole: list[Integers]
    ) -> None:
        """Mark the cuts that break a monotonic constraint as ties. Free columns cost nothing this way."""
        lines = np.flatnonzero(directions[:, tile.nodes].any(axis=1))
        if not len(lines):
            return
        chosen = slice(None) if len(lines) == len(directions) else lines
        own, divided = (
            self.channels.named([sums[chosen] if sums.ndim == 2 else sums for sums in side])
            for side in (left, whole)
        )
        values = own.sums[0] / own.weight, (divided.sums[0] - own.sums[0]) / (divided.weight - own.weight)
        tile.is_tie[chosen] |= ~self.inputs.limits.allow_values(tile.at, *values, tile.at(directions[chosen]))

    def _tile(self, cells: Integers, first: int, stop: int) -> Tile:
        segments = self.segments
        if stop - first == segments.length:
            assert isinstance(segments, HostSegments)
            nodes, parts = slice(0, segments.count), segments
        else:
            nodes = slice(
                int(segments.ends.searchsorted(first, "right")), int(segments.starts.searchsorted(stop))
            )
            sizes = np.minimum(segments.ends[nodes], stop) - np.maximum(segments.starts[nodes], first)
            parts = HostSegments(np, sizes, stop - first)
        # It is faster to compare both halves of the cells than to pick out the ordinals. Slots all differ.
        halves = cells[:, first : stop + 1].view(np.int32)
        is_tie = np.empty((len(cells), stop - first), dtype=bool)
        equal = (halves[:, 2:] == halves[:, :-2]).view(np.uint16)
        np.not_equal(equal, 0, out=is_tie[:, : equal.shape[1]])
        if stop == segments.length:
            is_tie[:, -1] = True
        if not self.counts_rows:  # then nothing else forbids a cut after a node's last cell
            is_tie[:, parts.ends[segments.ends[nodes] <= stop] - 1] = True
        sparse = is_tie.size > 2**12 and np.count_nonzero(is_tie) > _SPARSE_TIES * is_tie.size
        return (SparseTile if sparse else Tile)(nodes, parts, is_tie)
