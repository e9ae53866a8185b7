"""Sets of features that are searched in the same way, with what is derived from them once for all trees."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from gputree.backends.base import MISSING_ORDINAL, SLOT_MASK, Backend
from gputree.data.shard import Share
from gputree.engine.bins import Bins
from gputree.engine.codes import Codes, code_type
from gputree.typing import Array, Floats, Int32s, Integers, Mask


class Picks(NamedTuple):
    """The columns to search, from one set: a ``span`` that all nodes share, or a choice for each node."""

    features: Integers
    """(picks, 1) for a span, otherwise (picks, nodes)."""
    columns: Integers
    """The same features, by their number in the set."""
    span: slice | None
    may_be_missing: bool
    is_own: Mask | None = None
    """False where a node picked a feature of another set. Column 0 stands in, and its result is dropped."""

    def part(self, part: slice) -> Picks:
        span = self.span and slice(self.span.start + part.start, self.span.start + part.stop)
        is_own = None if self.is_own is None else self.is_own[part]
        return Picks(self.features[part], self.columns[part], span, self.may_be_missing, is_own)


class ColumnSet:
    """Ordered features, compared exactly. A *column* is a feature's number within its set.

    ``features`` is a host array. Those that are complete come first, then ``with_gaps``, which take more
    scans. ``X`` holds a ``share`` of the table's features. Threads share a set, so its methods take the
    backend to work with.
    """

    stays_sorted = False
    """Whether the columns are sorted once and partitioned at each level, or else sorted when asked for."""

    def __init__(
        self, backend: Backend, X: Array, share: Share, complete: Integers, with_gaps: Integers
    ) -> None:
        self.X, self.share, self.features = X, share, np.concatenate([complete, with_gaps])
        self.has_missing, count = bool(len(with_gaps)), len(self.features)
        columns, is_own = np.zeros(share.n_features, dtype=np.int64), np.zeros(share.n_features, dtype=bool)
        columns[self.features], is_own[self.features] = np.arange(count), True
        self._column_of, self._is_own = backend.put(columns), None if is_own.all() else backend.put(is_own)
        every = Picks(
            backend.put(self.features)[:, None], backend.xp.arange(count)[:, None], slice(0, count), False
        )
        halves = every.part(slice(0, len(complete))), every.part(slice(len(complete), count))
        self.spans = [own for own in (halves[0], halves[1]._replace(may_be_missing=True)) if len(own.columns)]
        """Picks that together cover the set."""
        self.count, self.every = count, every._replace(may_be_missing=self.has_missing)
        self.kept_cells: Integers | None = None
        """The sorted columns, if they are kept for many calls of ``grow``. Nothing may overwrite them."""
        self._ordinals: Int32s | None = None
        self._lock = threading.Lock()

    def pick(self, features: Integers) -> Picks:
        """Each node's own choice (picks, nodes) among all the table's features."""
        is_own = None if self._is_own is None else self._is_own.take(features)
        return Picks(features, self._column_of.take(features), None, self.has_missing, is_own)

    def presort(self, backend: Backend) -> Integers:
        return backend.presort(self.X, self.share.positions(self.features))

    def ordinals(self, backend: Backend) -> Int32s:
        """(columns, rows): each value's ordinal, from which a node's rows can be sorted afresh."""
        with self._lock:
            if self._ordinals is None:
                self._ordinals = self._make_ordinals(backend)
        return self._ordinals

    def _make_ordinals(self, backend: Backend) -> Int32s:
        cells = self.presort(backend)
        ordinals = backend.xp.empty(cells.shape, dtype=np.int32)

        def scatter(column: int) -> None:
            ordinals[column][cells[column] & SLOT_MASK] = (cells[column] >> 32).astype(np.int32)

        backend.map(scatter, range(len(cells)))
        return ordinals

    def neighbours(self, backend: Backend, rows: Integers, pick: Picks, *cells: Integers) -> Floats:
        """(2, nodes): the values of the two cells beside each node's cut. ``rows`` maps slots to rows."""
        positions = self.share.positions(pick.features[0])
        values = [backend.values(self.X, rows.take(cell & SLOT_MASK), positions) for cell in cells]
        return backend.xp.concatenate([own[None] for own in values])


class CodedColumns(ColumnSet):
    """Features whose values have ``codes``, so that they can also be searched through histograms."""

    codes: Codes


class BinnedColumns(CodedColumns):
    """Ordered features whose codes and ordinals are their ``bins``."""

    def __init__(
        self, backend: Backend, X: Array, share: Share, complete: Integers, with_gaps: Integers, bins: Bins
    ) -> None:
        super().__init__(backend, X, share, complete, with_gaps)
        self.bins, self.codes = bins, bins.codes

    def _make_ordinals(self, backend: Backend) -> Int32s:
        ordinals = self.codes.matrix.T.astype(np.int32, order="C")
        if self.has_missing:
            backend.xp.copyto(ordinals, MISSING_ORDINAL, where=ordinals == self.codes.missing_code[:, None])
        return ordinals

    def neighbours(self, backend: Backend, rows: Integers, pick: Picks, *cells: Integers) -> Floats:
        return self.bins.neighbours(pick.columns[0], *(cell >> 32 for cell in cells))


class CategoricalColumns(CodedColumns):
    """Features whose values are the codes of categories. Sorting one only serves to group its rows, and a
    ordinal is the code itself, also for a missing value.

    ``n_categories`` and ``has_gaps`` are host arrays over all the table's features.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        share: Share,
        features: Integers,
        n_categories: Integers,
        has_gaps: Mask,
    ) -> None:
        super().__init__(backend, X, share, features[:0], features)
        self.most_categories = int(n_categories[features].max())
        matrix = backend.xp.empty((len(X), len(features)), dtype=code_type(self.most_categories))
        own = backend.put(share.positions(features))
        missing_codes = backend.put(n_categories[features].astype(X.dtype))

        def fill(rows: slice) -> None:
            matrix[rows] = backend.xp.fmin(X[rows, own], missing_codes)

        backend.map(fill, backend.chunks(*matrix.shape))
        self.codes = Codes(backend, matrix, n_categories[features], has_gaps[features])

    def _make_ordinals(self, backend: Backend) -> Int32s:
        return self.codes.matrix.T.astype(np.int32, order="C")
