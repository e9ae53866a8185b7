"""Integer histograms on the CPU, as products of a sparse one-hot matrix with the rows' channels.

SciPy's product is exact for int64, releases the GIL, and is about twice as fast as ``np.add.at``.
"""

from threading import Lock

import numpy as np
from scipy.sparse import csc_array

from gputree.backends.base import Segments, even_slices
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.scores import Scores
from gputree.typing import Array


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
    parts = even_slices(len(slots), max(4 * BLOCK_CELLS // n_columns, 4 * n_bins))
    ones = np.ones(-(-len(slots) // len(parts)) * n_columns, dtype=np.int64)
    adding = Lock()

    def add(part: slice) -> None:
        own_slots, node = slots[part], node_of[part] - node_of[part.start]
        own_places = places.take(nodes[node_of[part.start] : node_of[part.stop - 1] + 1])
        size = len(own_places) * per_node
        index_type = np.int32 if size * max(scores.n_classes, 1) < 2**31 else np.int64
        index = codes.take(rows.take(own_slots), axis=0).astype(index_type)
        index += np.arange(0, per_node, n_bins, dtype=index_type)
        if len(own_places) > 1:
            index += (node * per_node).astype(index_type)[:, None]
        pointers = np.arange(0, index.size + 1, n_columns, dtype=index_type)

        def one_hot(index: Array, height: int) -> csc_array:
            return csc_array((ones[: index.size], index.reshape(-1), pointers), shape=(height, len(index)))

        summands = [ones[: len(index)], *(values.take(own_slots) for values in scores.summands)]
        matrix = one_hot(index, size)
        sums = [matrix @ values for values in summands]
        for labels in () if scores.labels is None else scores.labels:
            by_class = index + labels.take(own_slots).astype(index_type)[:, None] * index_type(size)
            sums.append(one_hot(by_class, scores.n_classes * size) @ summands[scores.weight_channel])
        histograms = np.concatenate(sums).reshape(len(out), -1, n_columns, n_bins)
        with adding:
            out[:, own_places] += histograms

    workers.map(add, parts)
