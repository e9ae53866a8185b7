"""The CUDA backend: launch code for the kernels in kernels/."""

from __future__ import annotations

import numpy as np

from gputree.backends.base import MAX_SLOTS, MISSING_RANK, Backend, even_slices
from gputree.backends.cuda.kernels import HISTOGRAM_ROWS, SHARED_COUNTERS, THREADS, blocks, c_type, launch
from gputree.backends.cuda.segments import DeviceSegments
from gputree.backends.routing import Router
from gputree.backends.scores import NO_GAIN, Missing, Scores
from gputree.backends.segments import Segments
from gputree.backends.tuning import Tuning
from gputree.data.arrays import on_current_gpu
from gputree.memory import format_bytes
from gputree.typing import Array

CHUNK_CELLS = 2**22
"""Enough to fill a card, and few enough that the temporaries of array operations stay small."""


def _matrix(X: Array) -> tuple[Array, int, int]:
    return (X, X.shape[1], 1) if X.flags.c_contiguous else (X.T, 1, len(X))


def _sort_parts(n_columns: int, n_rows: int) -> list[slice]:
    """A sort takes several times its keys' memory, so it gets at most an eighth of the columns."""
    return even_slices(n_columns, min(CHUNK_CELLS // n_rows, max(n_columns // 8, 2**14 // n_rows)))


def _scan_variant(scores: Scores, missing: Missing, directions: Array | None) -> str:
    if directions is not None or len(scores.sums) + len(scores.class_channels) > 1:
        options = "any"
    elif missing != Missing.RIGHT:
        options = "missing"
    else:
        options = "none" if scores.weights is None else "weights"
    return f"scan<Formula::{scores.formula.name.lower()}, Options::{options}>"


class CudaBackend(Backend):
    tuning = Tuning(
        waits_are_free=False,
        partitions_in_place=False,
        copy_bytes=0,
        few_values=0,
        resort_cost=10,
        chunk_cells=CHUNK_CELLS,
        range_slots=MAX_SLOTS,
        batch_rows=2**31,
        batch_bytes=2**63,
    )

    def __init__(self, index: int) -> None:
        import cupy

        self.xp, self.index, self.name = cupy, index, f"cuda:{index}"
        self._device = cupy.cuda.Device(index)

    def __enter__(self) -> CudaBackend:
        self._device.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._device.__exit__(*exception)

    def wait(self) -> None:
        """Return once this device has done all the work given to its current stream."""
        self.xp.cuda.get_current_stream().synchronize()

    def put(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray) or array.size < CHUNK_CELLS:
            return on_current_gpu(array)
        # asarray would first pin and fill a host buffer of the same size, which takes longer than the copy.
        copy = self.xp.empty(array.shape, array.dtype, order="F" if array.flags.f_contiguous else "C")
        copy.set(array)
        return copy

    def get(self, array: Array) -> Array:
        return array.get()

    def counts(self, *arrays: Array) -> list[int]:
        return self.xp.stack([array.sum(dtype=np.int64) for array in arrays]).get().tolist()

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def require_memory(self, n_bytes: int, what: str) -> None:
        if n_bytes > (free := self.free_memory()):
            raise MemoryError(
                f"{what} needs {format_bytes(n_bytes)} on {self.name}, and {format_bytes(free)} is free"
            )

    def release_memory(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def segments(self, sizes: Array, length: int) -> Segments:
        return DeviceSegments(self.xp, sizes, length)

    def _chains(self, n_words: int) -> tuple[Array, Array]:
        """A ticket counter and look-back words, zeroed."""
        words = self.xp.zeros(1 + n_words, dtype=np.uint64)
        return words[:1], words[1:]

    def select(self, mask: Array, count: int) -> Array:
        out, n_tiles = self.xp.empty(count, dtype=np.int64), blocks(len(mask)) if count else 0
        launch(self.xp, "select_positions", n_tiles, mask, len(mask), out, *self._chains(n_tiles))
        return out

    def values(self, X: Array, rows: Array, features: Array) -> Array:
        xp = self.xp
        out = xp.empty((*features.shape[:-1], len(rows)))
        arguments = rows, len(rows), xp.ascontiguousarray(features), features.size == out.size, out.size, out
        launch(xp, f"gather_values<{c_type(X)}>", blocks(out.size, THREADS), *_matrix(X), *arguments)
        return out

    def presort(self, X: Array, features: Array) -> Array:
        xp, n_rows, is_single = self.xp, len(X), X.dtype == np.float32
        cells, features = xp.empty((len(features), n_rows), dtype=np.int64), self.put(features)
        whole = self.segments(xp.full(1, n_rows, dtype=np.int64), n_rows)
        for part in _sort_parts(len(features), n_rows):
            keys = xp.empty(cells[part].shape, dtype=np.int32 if is_single else np.int64)
            variant, n_blocks = (
                f"sort_keys<{'float, int' if is_single else 'double, i64'}>",
                len(keys) * blocks(n_rows, THREADS),
            )
            launch(xp, variant, n_blocks, *_matrix(X), n_rows, features[part], len(keys), keys)
            cells[part] = self.sort_segments(whole, keys) if is_single else self._sort_wide_keys(keys)
        return cells

    def _sort_wide_keys(self, keys: Array) -> Array:
        """Sorted columns from 64-bit keys. CuPy has a radix sort for one dimension only."""
        xp, n_rows = self.xp, keys.shape[1]
        order = keys.reshape(-1).argsort()
        if len(keys) > 1:
            order = order.take((order // n_rows).argsort())
        ascending, ranks = keys.take(order), xp.zeros(keys.size, dtype=np.int64)
        ranks[1:] = ascending[1:] != ascending[:-1]
        ranks = xp.where(ascending == np.iinfo(np.int64).max, MISSING_RANK, ranks.cumsum())
        return (ranks << 32 | order % n_rows).reshape(keys.shape)

    def sort_segments(self, segments: Segments, ranks: Array) -> Array:
        assert isinstance(segments, DeviceSegments)
        xp, n_slots = self.xp, segments.length
        cells = ranks.astype(np.int64, order="C")
        for part in self.chunks(len(ranks), n_slots):
            own = cells[part]
            if len(own) == segments.count == 1:
                own <<= 32
                own |= xp.arange(n_slots)
                own[0].sort()
            else:
                segment = xp.arange(len(own))[:, None] * segments.count + segments.node_of
                order = ((segment << 32) + own).reshape(-1).argsort()
                own[...] = (own.take(order) << 32 | order % n_slots).reshape(own.shape)
        return cells

    def partition(self, cells: Array, target: Array, out: Array, first: int, middle: int) -> None:
        n_tiles = len(cells) * blocks(cells.shape[1])
        arguments = cells, *cells.shape, target, out, out.shape[1], first, middle
        launch(self.xp, "partition", n_tiles, *arguments, *self._chains(n_tiles))

    def _channels(self, scores: Scores, n_slots: int) -> tuple[object, ...]:
        """The members of Channels in channels.cuh."""
        counts = len(scores.sums), len(scores.class_channels), scores.n_classes
        return (
            *map(self._packed, (scores.weights, scores.sums, scores.labels)),
            n_slots,
            *map(np.int32, counts),
        )

    def _packed(self, array: Array | None) -> Array | None:
        return None if array is None or not array.size else self.xp.ascontiguousarray(array)

    def scan(
        self,
        cells: Array,
        segments: Segments,
        scores: Scores,
        missing: Missing,
        directions: Array | None,
        *,
        per_cut: bool = False,
    ) -> Array:
        assert isinstance(segments, DeviceSegments)
        xp, n_nodes, n_tiles, n_channels = (
            self.xp,
            segments.count,
            blocks(segments.length),
            len(scores.totals),
        )
        result = xp.empty(cells.shape) if per_cut else xp.full((len(cells), n_nodes), NO_GAIN)
        totals = xp.ascontiguousarray(scores.totals)
        # CuPy's cumsum along an axis launches hundreds of idle blocks, so sum all channels as one line.
        bases = totals.reshape(-1).cumsum().reshape(totals.shape) - totals
        bases = bases - bases[:, :1]
        scratch_each = n_channels * (n_tiles + (n_nodes if missing != Missing.RIGHT else 0))
        for part in even_slices(len(cells), max(CHUNK_CELLS, cells.size // 8) // scratch_each):
            width = part.stop - part.start
            rows = (
                self._packed(cells[part]),
                width,
                segments.node_of,
                n_nodes,
                *self._channels(scores, segments.length),
            )
            absent = None
            if missing != Missing.RIGHT:
                absent = xp.zeros((width, n_channels, n_nodes), dtype=np.int64)
                launch(xp, "sum_missing", width * n_tiles, *rows, absent)
            launch(
                xp,
                _scan_variant(scores, missing, directions),
                width * n_tiles,
                *rows,
                *(totals, bases, absent, missing == Missing.LEFT),
                *(self._packed(scores.factors), self._packed(scores.majority), float(scores.l2)),
                *(scores.min_rows, self._packed(scores.min_weight), self._packed(scores.bounds)),
                None if directions is None else self._packed(directions[part]),
                *self._chains(width * n_channels * n_tiles),
                *((None, result[part]) if per_cut else (result[part], None)),
            )
        return result

    def histogram(
        self, codes: Array, rows: Array, segments: Segments, scores: Scores, places: Array, out: Array
    ) -> None:
        assert isinstance(segments, DeviceSegments)
        n_channels, n_places, n_columns, n_bins = out.shape
        n_groups = blocks(n_columns, SHARED_COUNTERS // (n_channels * n_bins) or 32)
        width = blocks(n_columns, n_groups)
        launch(
            self.xp,
            f"histogram<{c_type(codes)}>",
            blocks(n_columns, width) * blocks(segments.length, HISTOGRAM_ROWS),
            *(codes, *map(np.int32, (n_columns, n_bins, width)), rows),
            *(segments.node_of, segments.ends, places, n_places),
            *self._channels(scores, segments.length),
            out,
        )

    def _traverse(self, router: Router, X: Array, n_parts: int, *results: object) -> None:
        if (self.xp, self.index) not in router.prepared:
            rules = router.rules
            arrays = router.children, rules.feature, rules.threshold, rules.flipped, rules.missing_left
            router.prepared[self.xp, self.index] = (
                *(self._packed(self.put(array)) for array in (*arrays, rules.level_keys, rules.level_left)),
                *(len(router.children), len(rules.feature), len(rules.level_keys)),
                *(self.put(router.roots), len(router.roots)),
            )
        arguments = *_matrix(X), len(X), *router.prepared[self.xp, self.index], n_parts, *results
        launch(self.xp, f"traverse<{c_type(X)}>", blocks(len(X) * n_parts, THREADS), *arguments)

    def leaves(self, router: Router, X: Array) -> Array:
        result = self.xp.empty((len(X), len(router.roots)), dtype=np.int64)
        self._traverse(router, X, len(router.roots), result, None, 0, None)
        return result

    def accumulate(self, router: Router, values: Array, X: Array, start: Array) -> Array:
        result, width = self.xp.empty((len(X), len(start))), values.shape[1]
        result[...] = start
        self._traverse(router, X, len(start) // width, None, self._packed(values), width, result)
        return result
