"""How many trees grow at once, for forests, the folds of a cross-validation and the classes of a round.

The trees of one *batch* go through the level loop together and share the cost of each call, which is how
small trees fill a GPU. On the CPU several threads, the *lanes*, may each work through batches of their own.
A tree never depends on its batch, so nothing here changes a result.
"""

from __future__ import annotations

from dataclasses import dataclass

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.data.shard import Peers, Shard
from gputree.engine import Settings, Table
from gputree.engine.footprint import tree_bytes

LANE_ROWS = 2**13
"""The fewest rows that are worth a lane. With fewer, threads only wait for the GIL."""
_SPARSE_LANE_ROWS = 2**15
"""The same for a sparse table, whose trees have hundreds of levels that hold few of the rows."""
_MEMORY_SHARE = 0.6
"""The share of the free memory that batches may take. The rest allows for the error of the estimate."""
_NODE_BYTES = 64
"""What a node takes for each of its rules (its split and the surrogates), beside its values."""


@dataclass(frozen=True)
class TreeSize:
    """An estimate of one tree, made before it grows.

    Attributes
    ----------
    n_rows : the distinct rows that it grows on.
    working_bytes : its rows' share of the level loop's arrays, which are freed when the batch ends.
    node_bytes : its nodes, if it grows as large as the settings allow.
    peers : the other shards, if it grows on one.
    """

    n_rows: int
    working_bytes: int
    node_bytes: int
    is_sparse: bool = False
    peers: Peers | None = None

    @classmethod
    def of(
        cls, table: Table, settings: Settings, n_rows: int, n_outputs: int = 1, n_classes: int = 1
    ) -> TreeSize:
        n_leaves = min(n_rows // settings.min_samples_leaf + 1, 2 ** min(settings.max_depth or 31, 31))
        bytes_each = _NODE_BYTES * settings.n_rules(table.n_features) + 8 * n_outputs * n_classes
        working_bytes = tree_bytes(
            table.backend, table.X, table.n_dense_features, n_rows, n_outputs, settings
        )
        peers = table.X.peers if isinstance(table.X, Shard) else None
        return cls(n_rows, working_bytes, 2 * n_leaves * bytes_each, table.sparse_columns is not None, peers)


@dataclass(frozen=True)
class BatchPlan:
    """Consecutive ``batches`` of nearly equal length that cover the trees. ``n_lanes`` run at a time."""

    batches: list[slice]
    n_lanes: int


def plan_batches(
    backend: Backend, n_trees: int, size: TreeSize, *, reserved_bytes: int = 0, most_lanes: int = 1
) -> BatchPlan:
    """The largest batches that fit in memory and suit the device. A batch has at least one tree.

    Parameters
    ----------
    reserved_bytes : memory of the device that is free now, but that the caller is going to need.
    most_lanes : how many batches the caller can run at a time.
    """
    bytes_each = size.working_bytes + size.node_bytes
    affordable = max(int(_MEMORY_SHARE * (backend.free_memory() - reserved_bytes)) // bytes_each, 1)
    lane_rows = _SPARSE_LANE_ROWS if size.is_sparse else LANE_ROWS
    n_lanes = max(min(most_lanes, affordable, n_trees, n_trees * size.n_rows // lane_rows), 1)
    # Half of the slots are kept spare, because a bootstrap's number of distinct rows is only estimated.
    most_rows = min(backend.tuning.batch_rows, MAX_SLOTS // 2)
    largest = min(affordable // n_lanes, most_rows // size.n_rows, backend.tuning.batch_bytes // bytes_each)
    if size.peers is not None:  # shards must grow the same batches, in the same order
        n_lanes, largest = 1, min(size.peers.exchange(largest))
    batches_a_lane = -(-n_trees // (max(largest, 1) * n_lanes))
    count = min(batches_a_lane * n_lanes, n_trees)
    return BatchPlan([slice(n_trees * i // count, n_trees * (i + 1) // count) for i in range(count)], n_lanes)
