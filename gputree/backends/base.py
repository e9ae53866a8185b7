"""What the engine may ask of a device.

The rows of a level are numbered by *slot*, and each node owns one contiguous segment of slots. A sorted
column holds one int64 *cell* per slot, ``rank << 32 | slot``, ascending within each segment. A rank is an
int32 that orders as the feature's value does, with missing values last.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from gputree.typing import Array, ArrayModule

if TYPE_CHECKING:
    from gputree.backends.routing import Router
    from gputree.backends.scores import Missing, Scores

SLOT_MASK = 2**32 - 1
MISSING_RANK = 2**31 - 1
MAX_SLOTS = 2**31 - 1

Item = TypeVar("Item")
Result = TypeVar("Result")


def even_slices(count: int, largest: int) -> list[slice]:
    """Cut ``range(count)`` into the fewest slices of at most ``largest``, of nearly equal length."""
    n_slices = -(-count // max(largest, 1))
    return [slice(count * i // n_slices, count * (i + 1) // n_slices) for i in range(n_slices)]


class Segments(ABC):
    """Consecutive, non-empty runs of slots. Reductions work on the last axis."""

    def __init__(self, xp: ArrayModule, sizes: Array, length: int) -> None:
        self.xp = xp
        self.sizes = sizes
        self.ends = sizes.cumsum()
        self.starts = self.ends - sizes
        self.count = len(sizes)
        self.length = length

    @abstractmethod
    def spread(self, per_segment: Array) -> Array:
        """Repeat each segment's value over its slots."""

    @abstractmethod
    def sum(self, values: Array) -> Array:
        """Sum integers or booleans, as int64."""

    @abstractmethod
    def min(self, values: Array) -> Array: ...

    @abstractmethod
    def max(self, values: Array) -> Array: ...

    @abstractmethod
    def first(self, mask: Array) -> Array:
        """The first slot where ``mask`` holds, or the segment's last slot."""

    @abstractmethod
    def sum_by_class(self, labels: Array, weights: Array | None, n_classes: int) -> Array:
        """Sum int64 weights, or count slots, into shape (classes, segments)."""


class Backend(ABC):
    """One device. Use it as a context manager around all work on its arrays."""

    xp: ArrayModule
    name: str
    syncs_are_free: bool
    """Whether the host can look at a result without stalling the device."""
    partitions_in_place: bool
    few_values: int
    """An exact search is quicker through histograms for columns of up to this many values."""
    resort_cost: int
    """Sorting one column afresh costs about as much as partitioning this many."""

    @abstractmethod
    def __enter__(self) -> Backend: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abstractmethod
    def put(self, array: Array) -> Array:
        """The array on this device, copied only if it lies elsewhere."""

    def put_features(self, X: Array) -> Array:
        """``put`` for the matrix of a fit, in the layout that this device reads best."""
        return self.put(X)

    @abstractmethod
    def get(self, array: Array) -> Array:
        """One of this device's arrays as a NumPy array."""

    @abstractmethod
    def counts(self, *arrays: Array) -> list[int]:
        """The sum of each integer or boolean array, read in one synchronisation."""

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that can still be allocated."""

    @abstractmethod
    def require_memory(self, n_bytes: int, what: str) -> None:
        """Raise MemoryError, with the size needed, unless that much is free."""

    def require_entries(self, n_entries: int, what: str) -> None:
        """``require_memory`` for 8-byte entries whose number is known only as the tree grows."""
        if n_entries > 2**23:
            self.require_memory(8 * n_entries, what)

    @abstractmethod
    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply a function to independent pieces of work, at once if the device gains by it."""

    @abstractmethod
    def chunks(self, count: int, cells_each: int) -> list[slice]:
        """Cut ``count`` items into pieces of a good size for ``map`` over array operations."""

    @abstractmethod
    def node_ranges(self, segments: Segments) -> list[tuple[slice, slice]]:
        """Cut a level into (nodes, slots) ranges of a good size for ``map``."""

    @abstractmethod
    def segments(self, sizes: Array, length: int) -> Segments: ...

    @abstractmethod
    def select(self, mask: Array, count: int) -> Array:
        """``flatnonzero`` for a known number of hits, with no synchronisation."""

    def gather(self, array: Array, index: Array) -> Array:
        """``array.take(index)`` for many scattered indices, all in range."""
        return array.take(index)

    @abstractmethod
    def values(self, X: Array, rows: Array, features: Array) -> Array:
        """``X[rows, features]`` as float64. ``rows`` is 1-D and runs along the result's last axis."""

    @abstractmethod
    def presort(self, X: Array, features: Array) -> Array:
        """The sorted columns of the given features (a host array), with rows for slots."""

    @abstractmethod
    def sort_segments(self, segments: Segments, ranks: Array) -> Array:
        """Sorted columns from int32 ranks of shape (columns, slots)."""

    @abstractmethod
    def partition(self, cells: Array, target: Array, out: Array, first: int, middle: int) -> None:
        """Give each cell the slot ``target[slot]`` (int32), or drop it if that is negative.

        Cells bound for slots under ``middle`` are written from position ``first`` on, and the others from
        ``middle`` on, each group in its old order.
        """

    @abstractmethod
    def scan(
        self,
        cells: Array,
        segments: Segments,
        scores: Scores,
        missing: Missing,
        directions: Array | None,
        *,
        per_cut: bool = False,
    ) -> Array:
        """The best gain of each column in each node, or with ``per_cut`` the gain of a cut after each cell.

        Where there is no allowed cut the gain is NO_GAIN. ``directions`` holds the monotonic constraint of
        each (column, node), as int8.
        """

    def index_codes(self, codes: Array, n_bins: int) -> Array:
        """The bins (rows, columns) of a table, in the form that ``histogram`` reads."""
        return codes

    @abstractmethod
    def histogram(
        self, codes: Array, rows: Array, segments: Segments, scores: Scores, places: Array, out: Array
    ) -> None:
        """Sum each node's rows into the zeros at ``out[:, places[node], column, bin]``; -1 skips it."""

    @abstractmethod
    def leaves(self, router: Router, X: Array) -> Array:
        """The node of ``router`` that each row reaches from each root, in shape (rows, roots)."""

    @abstractmethod
    def accumulate(self, router: Router, values: Array, X: Array, start: Array) -> Array:
        """Add to the vector ``start`` each leaf's row of ``values`` (nodes, width), in root order.

        Where ``start`` is several widths long, the roots take turns over its parts.
        """
