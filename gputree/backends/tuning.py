"""All that the code above the backends may know of a device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """How to arrange work on one kind of device. These numbers change speed and memory, never a tree."""

    waits_are_free: bool
    """Whether the host can look at a result without stalling the device."""
    uses_host_memory: bool
    """Whether a fit's arrays compete for memory with the finished trees."""
    partitions_in_place: bool
    """Whether a partition may write over its input, so that sorted columns need no second buffer."""
    scans_picked_cells: bool
    """Whether a scan can read each node's own columns where they lie, with no copy."""
    copy_bytes: int
    """What each value of X takes in the copy that ``put_features`` makes to change its layout."""
    few_values: int
    """An exact search may be quicker through histograms for columns of up to this many values."""
    resort_cost: int
    """Sorting one column afresh costs about as much as partitioning this many."""
    chunk_cells: int
    """The size of a piece of array work: enough to pay for its calls, with temporaries that stay small."""
    range_slots: int
    """Small nodes are worked on together, in ranges of about this many slots."""
    batch_rows: int
    """The most rows in a batch of trees that grow together: on a CPU, few enough to stay near the cache."""
    batch_bytes: int
    """The most memory for such a batch. On a CPU, a wide table gains nothing from more."""
