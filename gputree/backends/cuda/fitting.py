"""Launches the passes of a fit."""

import math
from typing import NamedTuple

import numpy as np

from gputree.backends.base import MISSING_ORDINAL, FitPasses, PickedCells, Scheduler, even_slices
from gputree.backends.channels import Channels
from gputree.backends.cuda.fusion.plan import run_fused
from gputree.backends.cuda.kernels import SIZES, THREADS, blocks, c_type, launch, matrix
from gputree.backends.cuda.memory import CudaMemory
from gputree.backends.cuda.scan import ScanLaunch, channels_struct
from gputree.backends.cuda.segments import DeviceSegments
from gputree.backends.cuda.structs import Struct
from gputree.backends.cuda.traverse import router_struct
from gputree.backends.gains import GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.model.rules import Rules
from gputree.typing import Array, Floats, Int32s, Integers, Mask

_UNSHARED_STRIP = 8
"""The columns of a strip that is added up in global memory."""


class _CodedTable(NamedTuple):
    matrix: Array
    first_bins: Integers
    """On the host: where each column's bins begin, and where the last one's end."""
    layouts: dict[int, tuple[Integers, Integers]]
    """``first_bins`` and the strips on the device, for each number of channels that has been summed."""


def _strips(first_bins: Integers, most_bins: int) -> Integers:
    """Where each strip of columns begins, and where the last ends. A strip's bins fit in shared memory,
    unless its first column alone has too many.
    """
    edges, n_columns = [0], len(first_bins) - 1
    while (first := edges[-1]) < n_columns:
        stop = int(first_bins.searchsorted(first_bins[first] + most_bins, side="right")) - 1
        stop = min(stop, first + SIZES["STRIP_COLUMNS"])
        edges.append(stop if stop > first else min(first + _UNSHARED_STRIP, n_columns))
    return np.array(edges)


class CudaFitPasses(CudaMemory, Scheduler, FitPasses):
    run_fused = run_fused

    def segments(self, sizes: Integers, length: int) -> Segments:
        return DeviceSegments(self.prefilled, sizes, length)

    def select(self, mask: Mask, count: int) -> Integers:
        out, n_tiles = self.xp.empty(count, dtype=np.int64), blocks(len(mask)) if count else 0
        launch(self.xp, "select_positions", n_tiles, mask, len(mask), out, self.prefilled.chains(n_tiles))
        return out

    def non_finite_columns(self, X: Array) -> tuple[Mask, Mask]:
        found = self.prefilled.full((2, X.shape[1]), 0)
        launch(self.xp, f"find_non_finite<{c_type(X)}>", blocks(X.size), matrix(X), X.shape[1], found)
        has_nan, has_infinity = self.get(found) > 0
        return has_nan, has_infinity

    def values(self, X: Array, rows: Integers, features: Integers) -> Floats:
        xp, lines = self.xp, features.shape[:-1]
        out, n_lines = xp.empty((*lines, len(rows))), math.prod(lines)
        arguments = rows, len(rows), xp.ascontiguousarray(features), features.size == out.size, n_lines, out
        launch(xp, f"gather_values<{c_type(X)}>", n_lines * blocks(len(rows), THREADS), matrix(X), *arguments)
        return out

    def sides(self, X: Array, rules: Rules, segments: Segments, rows: Integers, has_gaps: bool) -> Mask:
        assert isinstance(segments, DeviceSegments)
        out = self.xp.empty(len(rows), dtype=bool)
        arguments = matrix(X), router_struct(rules), segments.struct, self.xp.ascontiguousarray(rows), out
        launch(self.xp, f"find_sides<{c_type(X)}>", blocks(len(rows), THREADS), *arguments)
        return out

    def presort(self, X: Array, features: Integers) -> Integers:
        xp, n_rows, n_columns = self.xp, len(X), len(features)
        cells = xp.empty((n_columns, n_rows), dtype=np.int64)
        n_blocks = blocks(n_columns, SIZES["KEY_COLUMNS"]) * blocks(n_rows, THREADS)
        launch(xp, f"sort_keys<{c_type(X)}>", n_blocks, matrix(X), self.put(features), n_columns, cells)
        whole = self.segments(self.put(np.array([n_rows])), n_rows)
        # A sort takes several times its keys' memory, so it gets at most an eighth of the columns.
        most = min(self.tuning.chunk_cells // n_rows, max(n_columns // 8, 2**14 // n_rows))
        for part in even_slices(n_columns, most):
            keys = cells[part]
            if X.dtype != np.float32:
                keys[...] = self._sort_wide_keys(keys)
            elif len(keys) == 1:
                keys[0].sort()
            else:
                self._sort_lines(whole, keys.view(np.int32)[:, 1::2].copy(), keys)
        return cells

    def _sort_wide_keys(self, keys: Integers) -> Integers:
        """Sorted columns from 64-bit keys. CuPy has a radix sort for one dimension only."""
        xp, n_rows = self.xp, keys.shape[1]
        order = keys.reshape(-1).argsort()
        if len(keys) > 1:
            order = order.take((order // n_rows).argsort())
        ascending, ordinals = keys.take(order), xp.zeros(keys.size, dtype=np.int64)
        ordinals[1:] = ascending[1:] != ascending[:-1]
        ordinals = xp.where(ascending == np.iinfo(np.int64).max, MISSING_ORDINAL, ordinals.cumsum())
        return (ordinals << 32 | order % n_rows).reshape(keys.shape)

    def sort_segments(self, segments: Segments, ordinals: Int32s) -> Integers:
        cells = self.xp.empty(ordinals.shape, dtype=np.int64)
        for part in self.chunks(*ordinals.shape):
            self._sort_lines(segments, self.xp.ascontiguousarray(ordinals[part], np.int32), cells[part])
        return cells

    def _sort_lines(self, segments: Segments, ordinals: Int32s, cells: Integers) -> None:
        """Fills ``cells`` with one sort of a vector, for which alone CuPy has a radix sort."""
        assert isinstance(segments, DeviceSegments)
        xp, n_blocks, order = self.xp, len(cells) * blocks(segments.length, THREADS), None
        if len(cells) * segments.count > 1:
            launch(xp, "segment_keys", n_blocks, segments.struct, ordinals, len(cells), cells)
            order = cells.reshape(-1).argsort()
        launch(xp, "make_cells", n_blocks, ordinals, order, *cells.shape, cells)
        if order is None:
            cells[0].sort()

    def partition(self, cells: Integers, target: Int32s, out: Integers, first: int, middle: int) -> None:
        n_tiles = len(cells) * blocks(cells.shape[1]) * math.prod(target.shape[:-1])
        to = Struct("Destination", target=target, cells=out, n_slots=out.shape[1], first=first, middle=middle)
        launch(self.xp, "partition", n_tiles, cells, *cells.shape, to, self.prefilled.chains(n_tiles))

    def scan(
        self,
        cells: Integers | PickedCells,
        segments: Segments,
        inputs: GainInputs,
        missing: Missing,
        per_cut: bool,
    ) -> Floats:
        assert isinstance(segments, DeviceSegments)
        return ScanLaunch(self.prefilled, segments, inputs, missing).run(cells, per_cut)

    def index_codes(self, codes: Array, n_bins: Integers) -> _CodedTable:
        return _CodedTable(codes, np.concatenate([[0], n_bins.cumsum()]), {})

    def histogram(
        self,
        codes: _CodedTable,
        rows: Integers,
        segments: Segments,
        channels: Channels,
        nodes: slice,
        places: Integers,
        out: Integers,
    ) -> None:
        assert isinstance(segments, DeviceSegments)
        n_channels, n_places, n_bins = out.shape
        if n_channels not in codes.layouts:
            strips = _strips(codes.first_bins, SIZES["SHARED_COUNTERS"] // n_channels)
            codes.layouts[n_channels] = self.put(codes.first_bins), self.put(strips)
        first_bins, strips = codes.layouts[n_channels]
        launch(
            self.xp,
            f"histogram<{c_type(codes.matrix)}>",
            (len(strips) - 1) * blocks(segments.length, SIZES["HISTOGRAM_ROWS"]),
            Struct(
                "CodedTable",
                codes=codes.matrix,
                first_bins=first_bins,
                strips=strips,
                n_columns=len(first_bins) - 1,
                n_strips=len(strips) - 1,
            ),
            segments.struct,
            self.xp.ascontiguousarray(rows),
            channels_struct(channels),
            Struct(
                "Histograms",
                sums=out,
                places=places,
                first_node=nodes.start,
                n_nodes=len(places),
                n_places=n_places,
                n_bins=n_bins,
            ),
        )
