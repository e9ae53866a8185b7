"""The NumPy backend."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from gputree.backends.base import Backend, Item, PickedCells, Result
from gputree.backends.channels import Channels
from gputree.backends.cpu import columns, histogram, scan, shapley, traverse
from gputree.backends.cpu.segments import HostSegments
from gputree.backends.cpu.sides import SideTable, sides
from gputree.backends.cpu.threads import BLOCK_CELLS, Workers
from gputree.backends.gains import GainInputs, Missing
from gputree.backends.segments import Segments
from gputree.backends.tuning import Tuning
from gputree.data import to_host
from gputree.memory import available_host_memory, require_host_memory
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.model.rules import Rules
from gputree.typing import Array, ArrayModule, Floats, Int32s, Integers, Mask


@cache
def _keep_temporaries_mapped() -> None:
    """glibc returns freed memory to the system, to fault it in again for the next block, until it has seen a
    larger allocation freed. This one is never touched, so it takes no physical memory.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


class CpuBackend(Backend):
    xp: ArrayModule = np
    name = "cpu"
    tuning = Tuning(
        waits_are_free=True,
        uses_host_memory=True,
        partitions_in_place=True,
        scans_picked_cells=False,
        copy_bytes=4,
        few_values=2**14,
        resort_cost=2,
        chunk_cells=BLOCK_CELLS,
        range_slots=columns.SORT_SLOTS,
        batch_rows=2**18,
        batch_bytes=2**28,
    )

    def __init__(self, n_jobs: int | None = None) -> None:
        self.workers = Workers(n_jobs)

    def __enter__(self) -> CpuBackend:
        _keep_temporaries_mapped()
        return self

    def __exit__(self, *exception: object) -> None:
        self.workers.close()

    def put(self, array: Array) -> Array:
        return to_host(array)

    def put_features(self, X: Array) -> Array:
        return columns.by_column(self.workers, to_host(X))

    def get(self, array: Array) -> Array:
        return array

    def counts(self, *arrays: Integers | Mask) -> list[int]:
        return [int(np.count_nonzero(each) if each.dtype == bool else np.add.reduce(each)) for each in arrays]

    def free_memory(self) -> int:
        return available_host_memory()

    def require_memory(self, n_bytes: int, what: str) -> None:
        require_host_memory(n_bytes, what)

    @property
    def n_threads(self) -> int:
        return self.workers.count

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return self.workers.map(function, items)

    def segments(self, sizes: Integers, length: int) -> Segments:
        return HostSegments(np, sizes, length)

    def select(self, mask: Mask, count: int) -> Integers:
        return mask.nonzero()[0]

    def gather(self, array: Array, index: Integers) -> Array:
        # With no bounds check, more cache misses overlap.
        if index.size <= BLOCK_CELLS:
            return array.take(index, mode="wrap")
        flat, result = index.reshape(-1), np.empty(index.size, dtype=array.dtype)
        self.map(
            lambda part: array.take(flat[part], out=result[part], mode="wrap"), self.chunks(index.size, 1)
        )
        return result.reshape(index.shape)

    def non_finite_columns(self, X: Array) -> tuple[Mask, Mask]:
        has_nan, has_infinity = np.zeros((2, X.shape[1]), dtype=bool)

        def survey(part: slice) -> None:
            block, own = (X[:, part], part) if X.flags.f_contiguous else (X[part], slice(None))
            if not np.isfinite(block).all():
                has_nan[own][np.isnan(block).any(axis=0)] = True
                has_infinity[own][np.isinf(block).any(axis=0)] = True

        self.map(survey, self.chunks(*(X.T if X.flags.f_contiguous else X).shape))
        return has_nan, has_infinity

    def values(self, X: Array, rows: Integers, features: Integers) -> Floats:
        flat, row_step, column_step = columns.flattened(X)
        index = rows * row_step + features if column_step == 1 else rows + features * column_step
        return self.gather(flat, index).astype(np.float64, copy=False)

    def node_values(self, X: Array, segments: Segments, rows: Integers, features: Integers) -> Array:
        if isinstance(X, np.ndarray) and X.flags.f_contiguous:
            return columns.node_values(X, segments, rows, features)
        return super().node_values(X, segments, rows, features)

    def sides(self, X: Array, rules: Rules, segments: Segments, rows: Integers, has_gaps: bool) -> Mask:
        table = None
        if (has_gaps or rules.category_keys.size) and (table := SideTable.of(rules, len(rows))) is None:
            return super().sides(X, rules, segments, rows, has_gaps)
        return sides(self.workers, X, rules, table, segments, rows)

    def presort(self, X: Array, features: Integers) -> Integers:
        return columns.presort(self.workers, X, features)

    def sort_segments(self, segments: Segments, ordinals: Int32s) -> Integers:
        return columns.sort_segments(self.workers, segments, ordinals)

    def partition(self, cells: Integers, target: Int32s, out: Integers, first: int, middle: int) -> None:
        if target.ndim == 1:
            columns.partition(self.workers, cells, target, out, first, middle)
            return
        for line in target:
            stop = first + int(np.count_nonzero(line >= 0))
            columns.partition(self.workers, cells, line, out, first, stop)
            first = stop

    def scan(
        self,
        cells: Integers | PickedCells,
        segments: Segments,
        inputs: GainInputs,
        missing: Missing,
        per_cut: bool,
    ) -> Floats:
        assert not isinstance(cells, PickedCells)
        return scan.Scan(cells, segments, inputs, missing, per_cut).run(self.workers)

    def index_codes(self, codes: Array, n_bins: Integers) -> histogram.OneHotCodes:
        return histogram.OneHotCodes(self.workers, codes, n_bins)

    def histogram(
        self,
        codes: histogram.OneHotCodes,
        rows: Integers,
        segments: Segments,
        channels: Channels,
        nodes: slice,
        places: Integers,
        out: Integers,
    ) -> None:
        histogram.fill(self.workers, codes, rows, segments, channels, nodes, places, out)

    def leaves(self, router: Router, X: Array) -> Integers:
        return traverse.leaves(self, router, X)

    def accumulate(self, router: Router, values: Floats, X: Array, start: Floats) -> Floats:
        return traverse.accumulate(self, router, values, X, start)

    def shapley_sums(self, router: Router, game: Game, X: Array, report: Callable[[float], None]) -> Integers:
        return shapley.ShapleySums(self, router, game, X, report).run()
