"""Sorting and partitioning columns of cells in NumPy."""

import sys

import numpy as np

from gputree.backends.base import MISSING_ORDINAL, SLOT_MASK, even_slices
from gputree.backends.cpu.sparse import flat_view
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.segments import Segments
from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, Int32s, Integers

_SORT_BITS = 15
SORT_SLOTS = 2 ** (_SORT_BITS - 1)
_LONG_LINE = 2**13
"""A line of this many values is worth calls of its own, whose index stays in cache."""
_LOW_HALF = int(sys.byteorder == "big")


def ordinals_of(cells: Integers) -> Int32s:
    """A view of the cells' ordinals."""
    return cells.view(np.int32)[..., 1 - _LOW_HALF :: 2]


def flattened(X: Array) -> tuple[Array, int, int]:
    """A contiguous matrix as a vector, with the steps between its rows and between its columns."""
    if isinstance(X, SparseMatrix):
        return flat_view(X), X.shape[1], 1
    return (X.reshape(-1), X.shape[1], 1) if X.flags.c_contiguous else (X.T.reshape(-1), 1, len(X))


def node_values(X: Array, segments: Segments, rows: Integers, features: Integers) -> Array:
    """For X in column order."""
    flat, offsets = X.T.reshape(-1), features * len(X)
    if len(rows) < _LONG_LINE:
        return flat.take(rows + (offsets if offsets.shape[1] == 1 else segments.spread(offsets)))
    result = np.empty((len(features), len(rows)), dtype=X.dtype)
    for line, own in zip(result, offsets, strict=True):
        if len(own) == 1:
            flat[own[0] :].take(rows, out=line, mode="wrap")
        else:
            index = segments.spread(own)
            index += rows
            flat.take(index, out=line, mode="wrap")
    return result


def _ordered_keys(values: Array) -> Array:
    """Integers that order as the floats do, with both zeros alike and every NaN last."""
    keys = (values + values.dtype.type(0)).view(f"i{values.itemsize}")
    top = np.iinfo(keys.dtype).max
    keys ^= (keys >> (8 * values.itemsize - 1)) & top
    keys.reshape(-1)[np.flatnonzero(np.isnan(values))] = top
    return keys


def _sort_doubles(keys: Integers, out: Integers) -> None:
    """Sort 64-bit keys into cells. Sorting their high bits, with the row in the rest, beats ``argsort``."""
    n_columns, n_rows = keys.shape
    row_mask = (1 << n_rows.bit_length()) - 1
    np.bitwise_and(keys, ~row_mask, out=out)
    out |= np.arange(n_rows)
    out.sort()
    out &= row_mask
    keys = keys.take(out + np.arange(0, keys.size, n_rows)[:, None])
    for column in np.flatnonzero((keys[:, 1:] < keys[:, :-1]).any(axis=1)):
        order = keys[column].argsort(kind="stable")  # nearly linear on nearly sorted keys
        keys[column], out[column] = keys[column].take(order), out[column].take(order)
    steps = np.zeros((n_columns, n_rows), dtype=np.int32)
    np.not_equal(keys[:, 1:], keys[:, :-1], out=steps[:, 1:])
    ordinals = steps.cumsum(axis=1, dtype=np.int32)
    ordinals[keys == np.iinfo(np.int64).max] = MISSING_ORDINAL
    ordinals_of(out)[:] = ordinals


def by_column(workers: Workers, X: Array) -> Array:
    """X in column order. Copying in blocks is several times faster than ``np.asfortranarray``."""
    if isinstance(X, SparseMatrix) or X.flags.f_contiguous:
        return X
    result = np.empty(X.shape, dtype=X.dtype, order="F")
    blocks = even_slices(len(X), max(BLOCK_CELLS // X.shape[1], 64))
    workers.map(lambda rows: np.copyto(result[rows], X[rows]), blocks)
    return result


def presort(workers: Workers, X: Array, features: Integers) -> Integers:
    n_rows, transposed = len(X), by_column(workers, X).T
    cells = np.empty((len(features), n_rows), dtype=np.int64)

    def sort(columns: slice) -> None:
        keys, out = _ordered_keys(transposed.take(features[columns], axis=0)), cells[columns]
        if X.dtype == np.float64:
            _sort_doubles(keys, out)
        else:
            np.left_shift(keys, 32, out=out, dtype=np.int64)
            out |= np.arange(n_rows)
            out.sort()

    workers.map(sort, workers.chunks(len(features), n_rows))
    return cells


def sort_segments(workers: Workers, segments: Segments, ordinals: Int32s) -> Integers:
    cells = np.empty(ordinals.shape, dtype=np.int64)

    def sort(job: tuple[slice, slice, slice]) -> None:
        columns, nodes, slots = job
        out, sizes = cells[columns, slots], segments.sizes[nodes]
        if len(sizes) == 1:
            out[:] = np.arange(slots.start, slots.stop)
            ordinals_of(out)[:] = ordinals[columns, slots]
            out.sort()
            return
        # Many small nodes sort in one call, by the key (node, ordinal, slot within the range).
        node_part = (np.arange(len(sizes)) << (32 + _SORT_BITS)).repeat(sizes)
        keys = np.left_shift(ordinals[columns, slots], _SORT_BITS, dtype=np.int64)
        keys += node_part + np.arange(len(node_part))
        keys.sort()
        np.bitwise_and(keys, 2**_SORT_BITS - 1, out=out)
        out += slots.start
        keys >>= _SORT_BITS
        ordinals_of(out)[:] = keys  # the cast drops the node

    jobs = [
        (columns, nodes, slots)
        for nodes, slots in segments.ranges(SORT_SLOTS)
        for columns in workers.chunks(len(ordinals), slots.stop - slots.start)
    ]
    workers.map(sort, jobs)
    return cells


def partition(
    workers: Workers, cells: Integers, target: Int32s, out: Integers, first: int, middle: int
) -> None:
    """``out`` may be the front of ``cells``."""
    n_columns, n_slots = cells.shape
    n_right = np.count_nonzero(target >= middle)
    in_place = np.may_share_memory(cells, out)
    drops_cells = middle - first + n_right < n_slots

    def move(columns: slice) -> None:
        # Left cells never overtake the block being read, but right cells would, so they wait.
        width, position, waiting = columns.stop - columns.start, first, []
        for slots in even_slices(n_slots, BLOCK_CELLS):
            block = cells[columns, slots]
            new_slots = target.take(block & SLOT_MASK, mode="wrap")
            if not in_place:
                block = block.copy()
            block.view(np.int32)[:, _LOW_HALF::2] = new_slots
            block, new_slots = block.reshape(-1), new_slots.reshape(-1)
            goes_right = new_slots >= middle
            goes_left = new_slots.view(np.uint32) < middle if drops_cells else ~goes_right
            waiting.append(block.take(goes_right.nonzero()[0]).reshape(width, -1))
            left = block.take(goes_left.nonzero()[0]).reshape(width, -1)
            out[columns, position : position + left.shape[1]] = left
            position += left.shape[1]
        np.concatenate(waiting, axis=1, out=out[columns, middle : middle + n_right])

    workers.map(move, workers.chunks(n_columns, n_slots))
