"""What a node passes on to its children. Every array here has a level's nodes on its last axis."""

from typing import Any, NamedTuple

from gputree.typing import Floats, Hashes, Int8s, Integers


class Units(NamedTuple):
    """The fixed-point units of each node: see ``FixedPoint``. What an objective does not use is None."""

    ranges: Floats | None = None
    """(any number, nodes): the spans of the targets and weights for which these units were chosen."""
    weight_scale: Floats | None = None
    target_norm: Floats | None = None
    target_scale: Floats | None = None
    origin: Floats | None = None
    centre: Floats | Integers | None = None


class Bounds(NamedTuple):
    """The range that the monotonic splits above a node leave open to its value."""

    lower: Floats
    upper: Floats


class Queue(NamedTuple):
    """Where a node's split may go in the order of best-first growth: see ``LeafBudget``."""

    tree: Integers
    earliest: Integers
    """The place just after the parent's split."""


class NodeState(NamedTuple):
    seed: Hashes
    """A hash of the tree's seed and the path to the node. All the node's random choices come from it."""
    root_weight: Floats | None = None
    """None until the roots have been described."""
    units: Units | None = None
    """The units to keep, so that histograms subtract; None if every node chooses its own."""
    bounds: Bounds | None = None
    direction: Int8s | None = None
    """The monotonic constraint on the feature that the parent split on."""
    queue: Queue | None = None
    """None unless the number of leaves is limited."""
    tree: Integers | None = None
    """The number of the node's root; None unless ``LeafRows`` needs it."""
    branch: Integers | None = None
    """What an ``InteractionLimit`` keeps of the features that were split on above the node."""


def take_nodes(state: Any, nodes: Integers) -> Any:
    """Some nodes of an array or None, or of a named tuple of these."""
    if hasattr(state, "_make"):
        return state._make([part if part is None else take_nodes(part, nodes) for part in state])
    return None if state is None else state.take(nodes, axis=-1)
