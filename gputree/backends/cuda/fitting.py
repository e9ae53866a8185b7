"""Launches the passes of a fit."""

from typing import NamedTuple

import numpy as np

from gputree.backends.base import MISSING_ORDINAL, FitPasses, Scheduler, even_slices
from gputree.backends.channels import Channels
from gputree.backends.cuda.kernels import (
    HISTOGRAM_ROWS,
    SHARED_COUNTERS,
    THREADS,
    blocks,
    c_type,
    launch,
    matrix,
)
from gputree.backends.cuda.memory import CudaMemory
from gputree.backends.cuda.segments import DeviceSegments
from gputree.backends.cuda.structs import Struct
from gputree.backends.gains import NO_GAIN, GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.typing import Array, Floats, Int32s, Integers, Mask

_UNSHARED_STRIP = 8
"""The columns of a strip that is added up in global memory."""


def _n_outputs(channels: Channels) -> int:
    return 0 if channels.labels is None else len(channels.labels)


def _rows(channels: Channels) -> Struct:
    return Struct(
        "Channels",
        weights=channels.weights,
        amounts=channels.amounts,
        labels=channels.labels,
        n_slots=channels.amounts.shape[1],
        n_sums=len(channels.amounts),
        n_outputs=_n_outputs(channels),
        n_classes=channels.n_classes,
    )


def _scan_options(inputs: GainInputs, missing: Missing) -> str:
    """The leanest variant of the scan kernel that will do."""
    channels = inputs.channels
    if inputs.directions is not None or len(channels.amounts) + _n_outputs(channels) > 1:
        return "any"
    if missing != Missing.RIGHT:
        return "missing"
    return "none" if channels.weights is None else "weights"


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
        edges.append(stop if stop > first else min(first + _UNSHARED_STRIP, n_columns))
    return np.array(edges)


class CudaFitPasses(CudaMemory, Scheduler, FitPasses):
    def _chains(self, n_words: int) -> Struct:
        words = self.xp.zeros(1 + n_words, dtype=np.uint64)
        return Struct("Chains", ticket=words[:1], words=words[1:])

    def segments(self, sizes: Integers, length: int) -> Segments:
        return DeviceSegments(self.xp, sizes, length)

    def select(self, mask: Mask, count: int) -> Integers:
        out, n_tiles = self.xp.empty(count, dtype=np.int64), blocks(len(mask)) if count else 0
        launch(self.xp, "select_positions", n_tiles, mask, len(mask), out, self._chains(n_tiles))
        return out

    def values(self, X: Array, rows: Integers, features: Integers) -> Floats:
        xp = self.xp
        out = xp.empty((*features.shape[:-1], len(rows)))
        arguments = rows, len(rows), xp.ascontiguousarray(features), features.size == out.size, out.size, out
        launch(xp, f"gather_values<{c_type(X)}>", blocks(out.size, THREADS), matrix(X), *arguments)
        return out

    def presort(self, X: Array, features: Integers) -> Integers:
        xp, n_rows, is_single = self.xp, len(X), X.dtype == np.float32
        cells, features = xp.empty((len(features), n_rows), dtype=np.int64), self.put(features)
        whole = self.segments(xp.full(1, n_rows, dtype=np.int64), n_rows)
        variant = "sort_keys<float, int>" if is_single else "sort_keys<double, i64>"
        # A sort takes several times its keys' memory, so it gets at most an eighth of the columns.
        most = min(self.tuning.chunk_cells // n_rows, max(len(features) // 8, 2**14 // n_rows))
        for part in even_slices(len(features), most):
            keys = xp.empty(cells[part].shape, dtype=np.int32 if is_single else np.int64)
            launch(
                xp, variant, len(keys) * blocks(n_rows, THREADS), matrix(X), features[part], len(keys), keys
            )
            cells[part] = self.sort_segments(whole, keys) if is_single else self._sort_wide_keys(keys)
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
        assert isinstance(segments, DeviceSegments)
        xp, n_slots = self.xp, segments.length
        cells = ordinals.astype(np.int64, order="C")
        for part in self.chunks(len(ordinals), n_slots):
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

    def partition(self, cells: Integers, target: Int32s, out: Integers, first: int, middle: int) -> None:
        n_tiles = len(cells) * blocks(cells.shape[1])
        to = Struct("Destination", target=target, cells=out, n_slots=out.shape[1], first=first, middle=middle)
        launch(self.xp, "partition", n_tiles, cells, *cells.shape, to, self._chains(n_tiles))

    def scan(
        self, cells: Integers, segments: Segments, inputs: GainInputs, missing: Missing, per_cut: bool
    ) -> Floats:
        assert isinstance(segments, DeviceSegments)
        xp, channels, name = self.xp, inputs.channels, type(inputs.formula).__name__
        rows, formula = _rows(channels), Struct(name, **vars(inputs.formula))
        variant = f"scan<{name}, Options::{_scan_options(inputs, missing)}>"
        n_nodes, n_tiles, n_channels = segments.count, blocks(segments.length), len(channels.totals)
        result = xp.empty(cells.shape) if per_cut else xp.full((len(cells), n_nodes), NO_GAIN)
        # CuPy's cumsum along an axis launches hundreds of idle blocks, so sum all channels as one line.
        bases = channels.totals.reshape(-1).cumsum().reshape(n_channels, n_nodes) - channels.totals
        bases = bases - bases[:, :1]
        scratch_each = n_channels * (n_tiles + (n_nodes if missing != Missing.RIGHT else 0))
        for part in even_slices(len(cells), max(self.tuning.chunk_cells, cells.size // 8) // scratch_each):
            width, absent = part.stop - part.start, None
            columns = Struct(
                "SortedColumns", cells=cells[part], node_of=segments.node_of, n_columns=width, n_nodes=n_nodes
            )
            if missing != Missing.RIGHT:
                absent = xp.zeros((width, n_channels, n_nodes), dtype=np.int64)
                launch(xp, "sum_missing", width * n_tiles, columns, rows, absent)
            nodes = Struct(
                "NodeSums",
                totals=channels.totals,
                bases=bases,
                missing=absent,
                missing_left=missing == Missing.LEFT,
            )
            directions = None if inputs.directions is None else inputs.directions[part]
            limits = Struct("Limits", **inputs.limits._asdict(), directions=directions)
            chains = self._chains(width * n_channels * n_tiles)
            out = Struct("ScanResult", gains=result[part], per_cut=per_cut)
            launch(xp, variant, width * n_tiles, columns, rows, nodes, formula, limits, chains, out)
        return result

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
            strips = _strips(codes.first_bins, SHARED_COUNTERS // n_channels)
            codes.layouts[n_channels] = self.put(codes.first_bins), self.put(strips)
        first_bins, strips = codes.layouts[n_channels]
        launch(
            self.xp,
            f"histogram<{c_type(codes.matrix)}>",
            (len(strips) - 1) * blocks(segments.length, HISTOGRAM_ROWS),
            Struct(
                "CodedTable",
                codes=codes.matrix,
                first_bins=first_bins,
                strips=strips,
                n_columns=len(first_bins) - 1,
                n_strips=len(strips) - 1,
            ),
            Struct("Slots", row_of=rows, node_of=segments.node_of, node_ends=segments.ends),
            _rows(channels),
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
