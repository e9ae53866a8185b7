"""Rows that take the same side at every split of a tree are of one *kind*, and share all their terms.

A real table has far fewer kinds than rows: its columns have few values, or move together.
"""

from typing import NamedTuple

import numpy as np

from gputree.backends.base import even_slices
from gputree.backends.cpu.shapley.sides import RowSides
from gputree.typing import Integers, Mask

LEAST_ROWS = 2**13
"""Fewer rows do not pay for the calls that each tree then needs by itself."""
_LEAST_SPLITS = 10
"""A smaller tree is looked up whole, which is quicker."""
_SAMPLE_STEP = 16
_MOST_KINDS = 0.8
"""The share of a sample's rows. The share of all the rows is lower."""


class Kinds(NamedTuple):
    examples: Integers
    """(kinds,): one row of each."""
    of_rows: Integers
    """(rows,)."""


def few_kinds(sides: RowSides, splits: Integers, n_rows: int) -> Kinds | None:
    """The kinds for one tree's splits, unless a sample shows that most rows differ."""
    if len(splits) < _LEAST_SPLITS:
        return None
    sample = slice(0, n_rows, _SAMPLE_STEP)
    return _kinds(sides, splits, sample, _MOST_KINDS) and _kinds(sides, splits, slice(0, n_rows, 1), 1.0)


def _kinds(sides: RowSides, splits: Integers, rows: slice, most_share: float) -> Kinds | None:
    """Each round tells the kinds so far apart by some more splits, with one sort of ``kind, sides, row``."""
    n_rows = len(range(rows.start, rows.stop, rows.step))
    row_bits, kinds = (n_rows - 1).bit_length(), np.zeros(n_rows, dtype=np.uint64)
    for part in even_slices(len(splits), (64 - 2 * row_bits) // 8 * 8):
        keys = _appended(kinds, sides.at(splits[part], rows)) << row_bits
        keys |= np.arange(n_rows, dtype=np.uint64)
        keys.sort()
        order = (keys & (2**row_bits - 1)).view(np.int64)
        keys >>= row_bits
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        if len(firsts) > most_share * n_rows:
            return None
        kinds[order] = np.arange(len(firsts), dtype=np.uint64).repeat(np.diff(firsts, append=n_rows))
    return Kinds(order[firsts], kinds.view(np.int64))


def _appended(keys: np.ndarray, goes_left: Mask) -> np.ndarray:
    """The keys, each followed by the bits of its row's sides. Bytes are far quicker to put together."""
    for first in range(0, len(goes_left), 8):
        bits = goes_left[first : first + 8].view(np.uint8)
        keys <<= 8
        keys |= np.einsum("br,b->r", bits, 1 << np.arange(len(bits), dtype=np.uint8))
    return keys
