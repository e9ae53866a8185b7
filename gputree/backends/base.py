"""What may be asked of a device, in four jobs: memory, scheduling, the passes of a fit, and prediction.

The rows of a level are numbered by *slot*, and each node owns one contiguous segment of slots. A sorted
column holds one int64 *cell* per slot, ``ordinal << 32 | slot``, ascending within each segment. An
*ordinal* is an int32 that orders as the feature's value does, with missing values last.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gputree.backends.channels import Channels
from gputree.backends.gains import GainInputs, Missing
from gputree.backends.segments import Segments, Value
from gputree.backends.tuning import Tuning
from gputree.data.partial_matrix import stored_values
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.model.rules import Rules
from gputree.typing import Array, ArrayModule, Floats, Int32s, Integers, Mask

SLOT_MASK = 2**32 - 1
MISSING_ORDINAL = 2**31 - 1
MISSING_CELL = MISSING_ORDINAL << 32
"""Cells from this one up hold a missing value."""
MAX_SLOTS = 2**31 - 1

Item = TypeVar("Item")
Result = TypeVar("Result")


def even_slices(count: int, largest: int) -> list[slice]:
    """Cut ``range(count)`` into the fewest slices of at most ``largest``, of nearly equal length."""
    if 0 < count <= largest:
        return [slice(0, count)]
    n_slices = -(-count // max(largest, 1))
    return [slice(count * i // n_slices, count * (i + 1) // n_slices) for i in range(n_slices)]


def join_on_host(groups: Sequence[Sequence[Array]]) -> list[Array]:
    return [group[0] if len(group) == 1 else np.concatenate(group, axis=-1) for group in groups]


class PickedCells(NamedTuple):
    """Lines of cells that are not copied out. In a line, each node has the cells of one of the columns."""

    cells: Integers
    """(columns, slots)."""
    columns: Integers
    """(lines, nodes)."""


class Memory(ABC):
    """Holds arrays, and moves them to and from the host. Work on them belongs inside a ``with`` block."""

    xp: ArrayModule
    name: str

    @abstractmethod
    def __enter__(self) -> Self: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    def holds(self, array: Array) -> bool:
        """Whether the array is already in this kind of memory."""
        return isinstance(stored_values(array), self.xp.ndarray)

    @abstractmethod
    def put(self, array: NDArray[Value]) -> NDArray[Value]:
        """The array on this device, copied only if it lies elsewhere."""

    def put_features(self, X: Array) -> Array:
        """``put`` for the matrix of a fit, in the layout that this device reads best."""
        return self.put(X)

    @abstractmethod
    def get(self, array: NDArray[Value]) -> NDArray[Value]:
        """One of this device's arrays as a NumPy array."""

    @abstractmethod
    def counts(self, *arrays: Integers | Mask) -> list[int]:
        """The sum of each array, read with one wait for the device."""

    def join(self, groups: Sequence[Sequence[Array]], to_host: bool = False) -> list[Array]:
        """Concatenate each group of arrays along their last axis. A lone array may come back as it is."""
        return join_on_host(groups)

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that can still be allocated."""

    @abstractmethod
    def require_memory(self, n_bytes: int, what: str) -> None:
        """Raise MemoryError, with the size needed, unless that much is free."""

    def release_memory(self) -> None:  # noqa: B027
        """Give back to the system what this device keeps for later arrays."""

    def require_entries(self, n_entries: int, what: str) -> None:
        """``require_memory`` for 8-byte entries whose number is known only as the tree grows."""
        if n_entries > 2**23:
            self.require_memory(8 * n_entries, what)


class Scheduler:
    """Cuts work into pieces that suit the device, and runs them."""

    tuning: Tuning

    @property
    def n_threads(self) -> int:
        """How many pieces of work ``map`` runs at a time."""
        return 1

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply a function to independent pieces of work, at once if the device gains by it."""
        return [function(item) for item in items]

    def chunks(self, count: int, cells_each: int) -> list[slice]:
        """Cut ``count`` items into pieces of a good size for ``map`` over array operations."""
        return even_slices(count, self.tuning.chunk_cells // max(cells_each, 1))


class FitPasses(ABC):
    """The passes over rows and cells that growing a tree takes."""

    xp: ArrayModule
    run_fused: Any = None
    """Takes a ``@fused`` function and its arguments, unless the device runs such functions as they are."""

    def stored(self, array: NDArray[Value]) -> NDArray[Value]:
        """In a fused function, keep this array for later kernels, so that they need not compute it."""
        return array

    @abstractmethod
    def segments(self, sizes: Integers, length: int) -> Segments: ...

    @abstractmethod
    def select(self, mask: Mask, count: int) -> Integers:
        """``flatnonzero`` for a known number of hits, with no wait."""

    def gather(self, array: NDArray[Value], index: Integers) -> NDArray[Value]:
        """``array.take(index)`` for many scattered indices, all in range."""
        return array.take(index)

    @abstractmethod
    def non_finite_columns(self, X: Array) -> tuple[Mask, Mask]:
        """On the host: which columns hold NaN, and which hold an infinity."""

    @abstractmethod
    def values(self, X: Array, rows: Integers, features: Integers) -> Floats:
        """``X[rows, features]``. ``rows`` is 1-D and runs along the result's last axis."""

    def node_values(self, X: Array, segments: Segments, rows: Integers, features: Integers) -> Array:
        """``values`` of each node's own ``features`` (picks, nodes), or of (picks, 1) that all nodes share.

        The result (picks, slots) may have X's own type.
        """
        return self.values(X, rows, features if features.shape[1] == 1 else segments.spread(features))

    def sides(self, X: Array, rules: Rules, segments: Segments, rows: Integers, has_gaps: bool) -> Mask:
        """Whether each slot's row goes left under its node's rules. ``has_gaps`` is False if X has no NaN."""
        if not has_gaps and not rules.category_keys.size:
            return self.values(X, rows, segments.spread(rules.feature[0])) <= segments.spread(
                rules.threshold[0]
            )
        where = X, rows, segments.spread(self.xp.arange(segments.count))
        return rules.fall_back(self, *where, *rules.decide(self, *where, 0))

    @abstractmethod
    def presort(self, X: Array, features: Integers) -> Integers:
        """The sorted columns (features, rows) of the given features (a host array), with rows for slots."""

    @abstractmethod
    def sort_segments(self, segments: Segments, ordinals: Int32s) -> Integers:
        """Sorted columns from ordinals of shape (columns, slots)."""

    @abstractmethod
    def partition(self, cells: Integers, target: Int32s, out: Integers, first: int, middle: int) -> None:
        """Give each cell the slot ``target[slot]``, or drop it if that is negative.

        Cells bound for slots under ``middle`` are written from position ``first`` on, and the others from
        ``middle`` on, each side in its old order. If ``target`` has several lines, all are under ``middle``,
        and the cells are written once for each line.
        """

    @abstractmethod
    def scan(
        self,
        cells: Integers | PickedCells,
        segments: Segments,
        inputs: GainInputs,
        missing: Missing,
        per_cut: bool,
    ) -> Floats:
        """The best gain of each (column, node), or with ``per_cut`` the gain of a cut after each cell.

        Where there is no allowed cut the gain is NO_GAIN. Only a device that ``scans_picked_cells`` takes
        ``PickedCells``.
        """

    @abstractmethod
    def index_codes(self, codes: NDArray[np.integer], n_bins: Integers) -> Any:
        """Codes (rows, columns), each under its column's ``n_bins`` (on the host), for ``histogram``."""

    @abstractmethod
    def histogram(
        self,
        codes: Any,
        rows: Integers,
        segments: Segments,
        channels: Channels,
        nodes: slice,
        places: Integers,
        out: Integers,
    ) -> None:
        """Sum up the rows of a run of nodes, each into the zeros at ``out[:, place]``; the place -1 skips it.

        ``out`` is (channels, places, bins), with the bins of all columns end to end.
        """


class PredictPasses(ABC):
    """The walks of rows down fitted trees."""

    @abstractmethod
    def leaves(self, router: Router, X: Array) -> Integers:
        """The node of ``router`` that each row reaches from each root, in shape (rows, roots)."""

    @abstractmethod
    def accumulate(self, router: Router, values: Floats, X: Array, start: Floats) -> Floats:
        """Add to the vector ``start`` each leaf's row of ``values`` (nodes, width), in root order.

        Where ``start`` is several widths long, the roots take turns over its parts.
        """

    @abstractmethod
    def shapley_sums(self, router: Router, game: Game, X: Array, report: Callable[[float], None]) -> Integers:
        """The sums of the game's terms, in shape (lines, width, rows).

        A device that works in steps tells ``report`` the share that is done.
        """


class Backend(Memory, Scheduler, FitPasses, PredictPasses):
    """One device, which does all four jobs."""
