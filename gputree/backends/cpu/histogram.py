"""Integer histograms on the CPU, as products of a sparse one-hot matrix with the rows' channels.

SciPy's product is exact for int64, releases the GIL, and is about twice as fast as ``np.add.at``.
"""

from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from gputree.backends.channels import Channels
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.segments import Segments
from gputree.typing import Array, Integers


@lru_cache(maxsize=1)
def _ones(length: int) -> Integers:
    return np.ones(length, dtype=np.int64)


def _from_parts(kind: type, shape: tuple[int, int], data: Array, indices: Array, pointers: Array) -> Any:
    """A sparse matrix on these very arrays. SciPy's constructor would check them, and copy a short view."""
    matrix = kind(shape, dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, pointers.astype(indices.dtype, copy=False)
    return matrix


class OneHotCodes:
    """Each row's (column, bin) pairs, less those in a bin that holds most of its column's rows.

    Such a bin, as the zeros of a one-hot column, is filled in from the node's total.
    """

    def __init__(self, workers: Workers, codes: Array, n_bins: int) -> None:
        n_rows, n_columns = codes.shape
        sample = np.sort(codes[:: n_rows // 256 + 1], axis=0)
        median = sample[len(sample) // 2]
        is_dominated = (sample == median).mean(axis=0) > 0.5
        self.columns, self.bins = is_dominated.nonzero()[0], median[is_dominated]
        index_type = np.int32 if max(codes.size, n_columns * n_bins) < 2**31 else np.int64
        starts = np.arange(0, n_columns * n_bins, n_bins, dtype=index_type)

        def entries(rows: slice) -> tuple[Array, Array]:
            block = codes[rows]
            if not self.columns.size:
                return (block + starts).reshape(-1), np.full(len(block), n_columns)
            kept = ((block != median) | ~is_dominated).reshape(-1).nonzero()[0]
            counts = np.diff(kept.searchsorted(np.arange(0, block.size + 1, n_columns)))
            return starts.take(kept % n_columns) + block.take(kept), counts

        indices, counts = map(
            np.concatenate, zip(*workers.map(entries, workers.chunks(*codes.shape)), strict=True)
        )
        pointers = np.concatenate([[0], counts.cumsum()])
        self.matrix = _from_parts(
            csr_array, (n_rows, n_columns * n_bins), np.ones(len(indices), bool), indices, pointers
        )

    def of_rows(self, rows: Integers) -> tuple[Array, Array]:
        """The rows' entries, and where each row's begin."""
        if self.columns.size:
            entries = self.matrix[rows]
            return entries.indices, entries.indptr
        entries = self.matrix.indices.reshape(self.matrix.shape[0], -1).take(rows, axis=0, mode="wrap")
        return entries.reshape(-1), np.arange(0, entries.size + 1, entries.shape[1], dtype=entries.dtype)


def fill(
    workers: Workers,
    codes: OneHotCodes,
    rows: Integers,
    segments: Segments,
    channels: Channels,
    places: Integers,
    out: Integers,
) -> None:
    nodes = (places >= 0).nonzero()[0]
    if not nodes.size:
        return
    sizes, places = segments.sizes.take(nodes), places.take(nodes)
    ends = sizes.cumsum()
    slots = np.arange(ends[-1]) + (segments.ends.take(nodes) - ends).repeat(sizes)
    n_columns, n_bins = out.shape[2:]
    per_node, adding = n_columns * n_bins, Lock()

    def add(part: slice) -> None:
        own = slice(ends.searchsorted(part.start, side="right"), ends.searchsorted(part.stop) + 1)
        own_slots, size = slots[part], (own.stop - own.start) * per_node
        index, pointers = codes.of_rows(rows.take(own_slots))
        if size * max(channels.n_classes, 1) >= 2**31:
            index = index.astype(np.int64)
        if size > per_node:
            stops = pointers.take(np.minimum(ends[own], part.stop) - part.start)
            index += np.arange(0, size, per_node, dtype=index.dtype).repeat(np.diff(stops, prepend=0))
        ones = _ones(max(len(index), len(own_slots), 4 * BLOCK_CELLS))

        def one_hot(index: Array, height: int) -> csc_array:
            return _from_parts(csc_array, (height, len(own_slots)), ones[: len(index)], index, pointers)

        summands = [ones[: len(own_slots)], *(values.take(own_slots) for values in channels.summands)]
        matrix, weights = one_hot(index, size), channels.named(summands).weight
        sums = [matrix @ values for values in summands]
        for labels in () if channels.labels is None else channels.labels:
            by_class = index + (labels.take(own_slots) * index.dtype.type(size)).repeat(np.diff(pointers))
            sums.append(one_hot(by_class, channels.n_classes * size) @ weights)
        histograms = np.concatenate(sums).reshape(len(out), -1, n_columns, n_bins)
        with adding:
            out[:, places[own]] += histograms

    per_row = codes.matrix.nnz // codes.matrix.shape[0] + 4
    workers.map(add, workers.chunks(len(slots), per_row))
    if codes.columns.size:
        where = slice(None), places[:, None], codes.columns
        out[(*where, codes.bins)] = channels.totals.take(nodes, axis=1)[..., None] - out[where].sum(axis=-1)
