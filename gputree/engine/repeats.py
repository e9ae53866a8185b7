"""Finds rows that repeat, as those of a survey do, so that a tree can grow on one copy of each.

This is for the host only. It changes no tree, since each copy adds the same integers to every sum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputree.engine.level import Root
from gputree.typing import Array, Integers

_FEWEST_ROWS, _SAMPLE_ROWS = 2**15, 2**13
_FEWEST_COPIES = 4
"""Merging pays if a row has this many copies on average."""
_HASH_BITS = 18
_BLOCK_ROWS = 2**15
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Repeats(NamedTuple):
    originals: Integers
    """One row of each kind."""
    kind_of: Integers
    """(rows,): the place in ``originals`` of the row that each row equals."""


def _hashes(columns: Sequence[Array], rows: slice) -> Integers:
    hashes = columns[0][rows] * _MULTIPLIER
    for column in columns[1:]:
        hashes ^= hashes >> np.uint64(32)
        hashes += column[rows]
        hashes *= _MULTIPLIER
    hashes ^= hashes >> np.uint64(32)
    hashes *= _MULTIPLIER
    return (hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64)


def find_repeats(columns: Sequence[Array]) -> Repeats | None:
    """None unless most rows of these columns are copies of others, bit for bit.

    Each row is compared with one row of the same hash. If the two differ, it counts as a kind of its own.
    That wastes a little time, and can never merge rows that are unequal.
    """
    n_rows = len(columns[0])
    if n_rows < _FEWEST_ROWS:
        return None
    bits = [column.view(f"u{column.itemsize}") for column in columns]
    sample = _hashes(bits, slice(None, None, n_rows // _SAMPLE_ROWS + 1))
    if len(np.unique(sample)) > 0.75 * len(sample):
        return None
    original_of, row_of_hash = np.empty(n_rows, dtype=np.int64), np.full(2**_HASH_BITS, -1)
    for first in range(0, n_rows, _BLOCK_ROWS):
        block = slice(first, min(first + _BLOCK_ROWS, n_rows))
        hashes = _hashes(bits, block)
        originals = row_of_hash.take(hashes)
        if (new := (originals < 0).nonzero()[0]).size:
            row_of_hash[hashes.take(new)] = first + new
            originals = row_of_hash.take(hashes)
        differs = np.logical_or.reduce(
            [column.take(originals) != column[block] for column in bits]
        ).nonzero()[0]
        originals[differs] = first + differs
        original_of[block] = originals
    is_original = np.zeros(n_rows, dtype=bool)
    is_original[original_of] = True
    originals = is_original.nonzero()[0]
    if _FEWEST_COPIES * len(originals) > n_rows:
        return None
    place = np.empty(n_rows, dtype=np.int64)
    place[originals] = np.arange(len(originals))
    return Repeats(originals, place.take(original_of))


def on_distinct_rows(root: Root, table: Repeats, may_merge: bool) -> Root:
    """The root for the table's distinct rows. Rows that also share their targets and weight become one."""
    rows = table.kind_of if len(root.rows) == len(table.kind_of) else table.kind_of.take(root.rows)
    weights = [] if root.weights is None else [root.weights]
    repeats = find_repeats([rows, *root.targets, *weights]) if may_merge else None
    if repeats is None:
        return replace(root, rows=rows)
    kept = repeats.originals
    return replace(
        root,
        rows=rows.take(kept),
        targets=root.targets.take(kept, axis=1),
        weights=None if root.weights is None else root.weights.take(kept),
        copies=np.bincount(repeats.kind_of),
    )
