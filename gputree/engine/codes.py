"""Columns of small whole numbers, whose rows can be summed up in histograms."""

import numpy as np

from gputree.backends.base import Backend
from gputree.typing import Array, Integers, Mask


class Codes:
    """Column ``c`` of ``matrix`` (rows, columns) holds codes under ``n_values[c]``, or that number for a gap.

    A histogram gives each column only the *bins* that it needs: one for each code, and one more if the
    column has gaps. The columns' bins lie end to end, so a column of two values costs two bins.
    """

    def __init__(self, backend: Backend, matrix: Array, n_values: Integers, has_gaps: Mask) -> None:
        sizes = n_values + has_gaps
        self.matrix, self.n_columns, self.n_bins = matrix, len(sizes), int(sizes.sum())
        self.has_gaps = bool(has_gaps.any())
        self.by_column = backend.segments(backend.put(sizes), self.n_bins)
        self.missing_code: Integers = backend.put(n_values)
        """(columns,)."""
        self.code_of_bin: Integers = backend.xp.arange(self.n_bins) - self.by_column.spread(
            self.by_column.starts
        )
        self.is_present: Mask = self.code_of_bin < self.by_column.spread(self.missing_code)
        """(bins,): False for a bin of missing values."""
        self.indexed = backend.index_codes(matrix, sizes)


def code_type(largest: int) -> type:
    return np.uint8 if largest < 2**8 else np.uint16 if largest < 2**16 else np.int32
