"""Integer histograms on the CPU, as products of a sparse one-hot matrix with the rows' channels.

SciPy's product is exact for int64, releases the GIL, and is about twice as fast as ``np.add.at``.
"""

import copy
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from gputree.backends.channels import Channels
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.segments import Segments
from gputree.typing import Array, Integers

_WORTH_LEAVING_OUT = 0.6
"""Rows of unequal lengths are slower to gather, so the commonest bins must hold this share of the cells."""
_WORTH_PACKING = 2
"""Packing costs a few passes over the rows and the bins, so it needs this many entries for each."""


@lru_cache(maxsize=1)
def _ones(length: int) -> Integers:
    return np.ones(length, dtype=np.int64)


_EMPTY = {kind: kind((1, 1), dtype=np.int64) for kind in (csc_array, csr_array)}


def _from_parts(kind: type, shape: tuple[int, int], data: Array, indices: Array, pointers: Array) -> Any:
    """A sparse matrix on these very arrays. SciPy's constructor would check them, and copy a short view.
    Even for an empty matrix it takes as long as the product of 20,000 entries.
    """
    matrix = copy.copy(_EMPTY[kind])
    matrix.data, matrix.indices, matrix.indptr = data, indices, pointers.astype(indices.dtype, copy=False)
    matrix._shape = shape
    return matrix


def _products(matrix: csc_array, vectors: list[Integers]) -> list[Integers]:
    """The product with each vector. Vectors of small counts share one, each in bits of its own."""
    if matrix.indices.size < _WORTH_PACKING * max(matrix.shape):
        return [matrix @ vector for vector in vectors]
    products: list[Integers] = []
    fields: list[tuple[int, int]] = []  # the shift and the mask of each vector in ``packed``
    packed, n_bits = vectors[0], 0

    def unpack() -> None:
        product = matrix @ packed
        products.extend(product if len(fields) == 1 else product >> shift & mask for shift, mask in fields)

    for vector in vectors:
        # The sign bit shows in the union of all the bits.
        union = int(np.bitwise_or.reduce(vector))
        width = 64 if union < 0 else (union * len(vector)).bit_length()
        if fields and n_bits + width > 63:
            unpack()
            fields, n_bits = [], 0
        packed = packed + (vector << n_bits) if fields else vector
        fields.append((n_bits, 2**width - 1))
        n_bits += width
    unpack()
    return products


class OneHotCodes:
    """The bins of each row's codes. Where that saves much, a column's *commonest* bin is left out, as the
    zeros of a one-hot column are. It is filled in from the node's total.
    """

    def __init__(self, workers: Workers, codes: Array, n_bins: Integers) -> None:
        n_rows, n_columns = codes.shape
        index_type = np.int32 if max(codes.size, n_bins.sum()) < 2**31 else np.int64
        self.starts = starts = (n_bins.cumsum() - n_bins).astype(index_type)
        sample = np.sort(codes[:: n_rows // 256 + 1], axis=0)
        median = sample[len(sample) // 2]
        self.commonest: Integers | None = None
        if codes.size > BLOCK_CELLS and (sample == median).mean() > _WORTH_LEAVING_OUT:
            self.commonest = starts + median

        def entries(rows: slice) -> tuple[Array, Array]:
            block = codes[rows]
            if self.commonest is None:
                return (block + starts).reshape(-1), np.full(len(block), n_columns)
            kept = (block != median).reshape(-1).nonzero()[0]
            counts = np.diff(kept.searchsorted(np.arange(0, block.size + 1, n_columns)))
            return starts.take(kept % n_columns) + block.take(kept), counts

        indices, counts = map(
            np.concatenate, zip(*workers.map(entries, workers.chunks(*codes.shape)), strict=True)
        )
        pointers = np.concatenate([[0], counts.cumsum()])
        shape, self.per_row = (n_rows, int(n_bins.sum())), len(indices) // n_rows
        self.matrix = _from_parts(csr_array, shape, np.ones(len(indices), bool), indices, pointers)

    def of_rows(self, rows: Integers) -> tuple[Array, Array]:
        """The rows' entries, and where each row's begin."""
        if self.commonest is not None:
            entries = self.matrix[rows]
            return entries.indices, entries.indptr
        entries = self.matrix.indices.reshape(-1, self.per_row).take(rows, axis=0, mode="wrap")
        return entries.reshape(-1), np.arange(0, entries.size + 1, self.per_row, dtype=entries.dtype)


def fill(
    workers: Workers,
    codes: OneHotCodes,
    rows: Integers,
    segments: Segments,
    channels: Channels,
    nodes: slice,
    places: Integers,
    out: Integers,
) -> None:
    summed = (places >= 0).nonzero()[0]
    if not summed.size:
        return
    sizes, places = segments.sizes[nodes].take(summed), places.take(summed)
    ends, n_bins, adding = sizes.cumsum(), out.shape[2], Lock()
    shifts = segments.ends[nodes].take(summed) - ends  # from a position among the summed rows to its slot

    def add(part: slice) -> None:
        own = slice(ends.searchsorted(part.start, side="right"), ends.searchsorted(part.stop) + 1)
        stops = np.minimum(ends[own], part.stop) - part.start
        size, n_slots = len(stops) * n_bins, part.stop - part.start
        slots: slice | Integers = slice(part.start + shifts[own.start], part.stop + shifts[own.start])
        if shifts[own.start] != shifts[own.stop - 1]:
            slots = np.arange(part.start, part.stop) + shifts[own].repeat(_differences(stops))
        index, pointers = codes.of_rows(_at(rows, slots))
        if size * max(channels.n_classes, 1) >= 2**31:
            index = index.astype(np.int64)
        if size > n_bins:
            index += np.arange(0, size, n_bins, dtype=index.dtype).repeat(_differences(pointers.take(stops)))
        ones = _ones(max(len(index), n_slots, 4 * BLOCK_CELLS))

        def one_hot(index: Array, height: int) -> csc_array:
            return _from_parts(csc_array, (height, n_slots), ones[: len(index)], index, pointers)

        summands = [ones[:n_slots], *(_at(values, slots) for values in channels.summands)]
        if segments.copies is not None:
            summands = [values * _at(segments.copies, slots) for values in summands]
        matrix, weights = one_hot(index, size), channels.named(summands).weight
        sums = [product.reshape(-1, n_bins) for product in _products(matrix, summands)]
        for labels in () if channels.labels is None else channels.labels:
            by_class = index + (_at(labels, slots) * index.dtype.type(size)).repeat(np.diff(pointers))
            sums.extend(
                (one_hot(by_class, channels.n_classes * size) @ weights).reshape(-1, len(stops), n_bins)
            )
        own_places, shared = _as_slice(places[own]), places[[own.start, own.stop - 1]]
        with adding:
            for histograms, own_sums in zip(out, sums, strict=True):
                if len(parts) > 1:  # the first and the last node may have rows in other parts too
                    own_sums[[0, -1]] += histograms[shared]
                histograms[own_places] = own_sums

    parts = workers.chunks(int(ends[-1]), codes.per_row + 2)
    workers.map(add, parts)
    if codes.commonest is not None:
        others = np.add.reduceat(out.take(places, axis=1), codes.starts, axis=2)
        out[:, places[:, None], codes.commonest] = (
            channels.totals[:, nodes].take(summed, axis=1)[..., None] - others
        )


def _as_slice(places: Integers) -> slice | Integers:
    """Places that follow one another, as a slice, which indexes much faster."""
    return slice(places[0], places[-1] + 1) if (places[1:] - places[:-1] == 1).all() else places


def _at(values: Array, slots: slice | Integers) -> Array:
    return values[slots] if isinstance(slots, slice) else values.take(slots, mode="wrap")


def _differences(stops: Array) -> Array:
    """``np.diff(stops, prepend=0)``, which takes several times as long on a short array."""
    sizes = stops.copy()
    sizes[1:] -= stops[:-1]
    return sizes
