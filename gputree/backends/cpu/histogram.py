"""Integer histograms on the CPU, as products of a sparse one-hot matrix with the rows' channels.

SciPy's product is exact for int64, releases the GIL, and is about twice as fast as ``np.add.at``.
"""

from functools import lru_cache
from threading import Lock

import numpy as np
from scipy.sparse import csc_array

from gputree.backends.base import Segments, even_slices
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.scores import Scores
from gputree.typing import Array


@lru_cache(maxsize=1)
def _constants(n_rows: int, n_columns: int, n_bins: int, index_type: type) -> tuple[Array, Array, Array]:
    """For a one-hot matrix of up to this many rows: its entries, each one's first bin, and its pointers."""
    return (
        np.ones(n_rows * n_columns, dtype=np.int64),
        np.tile(np.arange(0, n_columns * n_bins, n_bins, dtype=index_type), n_rows),
        np.arange(0, n_rows * n_columns + 1, n_columns, dtype=index_type),
    )


def add_rows(
    workers: Workers, codes: Array, rows: Array, segments: Segments, scores: Scores, places: Array, out: Array
) -> None:
    nodes = (places >= 0).nonzero()[0]
    if not nodes.size:
        return
    sizes = segments.sizes.take(nodes)
    node_of = np.arange(len(nodes)).repeat(sizes)
    slots = np.arange(len(node_of)) + (segments.ends.take(nodes) - sizes.cumsum()).repeat(sizes)
    n_columns, n_bins = out.shape[2:]
    per_node = n_columns * n_bins
    longest = max(2 * BLOCK_CELLS // n_columns, 2 * n_bins)
    parts = even_slices(len(slots), longest)
    widest = max(scores.n_classes, 1) * len(nodes) * per_node
    index_type = np.int32 if max(widest, longest * n_columns) < 2**31 else np.int64
    ones, column_starts, pointers = _constants(longest, n_columns, n_bins, index_type)
    adding = Lock()

    def add(part: slice) -> None:
        own_slots, node = slots[part], node_of[part] - node_of[part.start]
        own_places = places.take(nodes[node_of[part.start] : node_of[part.stop - 1] + 1])
        size = len(own_places) * per_node
        index = codes.take(rows.take(own_slots), axis=0).reshape(-1).astype(index_type)
        index += column_starts[: len(index)]
        if len(own_places) > 1:
            index += np.arange(0, size, per_node, dtype=index_type).repeat(np.bincount(node) * n_columns)

        def one_hot(index: Array, height: int) -> csc_array:
            matrix = csc_array((height, len(node)), dtype=np.int64)
            # The constructor would copy these, as it does any small view of a large array.
            matrix.data, matrix.indices, matrix.indptr = ones[: len(index)], index, pointers[: len(node) + 1]
            return matrix

        summands = [ones[: len(node)], *(values.take(own_slots) for values in scores.summands)]
        matrix = one_hot(index, size)
        sums = [matrix @ values for values in summands]
        for labels in () if scores.labels is None else scores.labels:
            by_class = index + (labels.take(own_slots) * index_type(size)).repeat(n_columns)
            sums.append(one_hot(by_class, scores.n_classes * size) @ summands[scores.weight_channel])
        histograms = np.concatenate(sums).reshape(len(out), -1, n_columns, n_bins)
        with adding:
            out[:, own_places] += histograms

    workers.map(add, parts)
