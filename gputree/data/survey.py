"""What the training data's columns held, which pictures and rules need in order to speak of them plainly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from gputree.data.arrays import array_module, device_of, to_host
from gputree.data.inputs import Input
from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Integers, Mask, Reals

_FIRST_ROWS = 64
"""These settle most columns, which then need no scan."""
_MOST_BLOCKS, _BLOCK_CELLS = 64, 2**18
"""A scan goes by blocks of rows, so that its temporary arrays are small and its GPU calls are few."""


@dataclass(frozen=True)
class Survey:
    """Positions of columns. No prediction depends on them.

    Attributes
    ----------
    with_gaps : frozenset of int
        The columns that had a missing value.
    zero_one : frozenset of int
        The columns of numbers that held a 1, and otherwise only 0 or missing values.
    boolean : frozenset of int
        Those of ``zero_one`` that came as True and False.
    """

    with_gaps: frozenset[int]
    zero_one: frozenset[int]
    boolean: frozenset[int]

    def to_state(self) -> dict[str, list[int]]:
        return {item.name: sorted(getattr(self, item.name)) for item in fields(self)}


def survey(data: Input, matrix: Reals, not_numbers: list[int]) -> Survey:
    """``matrix`` is ``data`` encoded. ``not_numbers`` lists its columns of categories, dates or durations."""
    every = np.ones(matrix.shape[1], dtype=bool)
    numbers = every.copy()
    numbers[not_numbers] = False
    with device_of(matrix):
        first_rows = None if isinstance(matrix, SparseMatrix) else to_host(matrix[:_FIRST_ROWS])

        def holding(test: Callable[[Reals], Mask], among: Mask) -> Mask:
            """Which of these columns have a value that passes the test. Zero must fail it."""
            if isinstance(matrix, SparseMatrix):
                columns = to_host(matrix.keys[test(matrix.values)]) % len(among)
                return among & (np.bincount(columns, minlength=len(among)) > 0)
            found = among & test(first_rows).any(axis=0)
            if len(matrix) > _FIRST_ROWS and len(unsettled := np.flatnonzero(among & ~found)):
                found[unsettled] = _scan(matrix, unsettled, test)
            return found

        with_gaps = holding(lambda x: x != x, every)
        with_others = holding(lambda x: (x != 0) & (x != 1) & (x == x), numbers)
        zero_one = _positions(holding(lambda x: x == 1, numbers & ~with_others))
    return Survey(_positions(with_gaps), zero_one, data.boolean_columns(zero_one))


def _scan(matrix: Reals, columns: Integers, test: Callable[[Reals], Mask]) -> Mask:
    """Whether any row of each of these columns passes the test."""
    xp, (n_rows, n_columns) = array_module(matrix), matrix.shape
    takes_all = 4 * len(columns) > n_columns  # testing a cell costs much less than gathering it
    picked = slice(None) if takes_all else xp.asarray(columns)
    step = max(n_rows // _MOST_BLOCKS, _BLOCK_CELLS // n_columns) + 1
    # The blocks are laid over each other, since a GPU is slow to reduce many rows to a few columns.
    passed = test(matrix[:step, picked])
    for start in range(step, n_rows, step):
        block = test(matrix[start : start + step, picked])
        passed[: len(block)] |= block
    found = to_host(passed.any(axis=0))
    return found[columns] if takes_all else found


def _positions(mask: Mask) -> frozenset[int]:
    return frozenset(np.flatnonzero(mask).tolist())
