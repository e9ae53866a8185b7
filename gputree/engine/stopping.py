"""The rules that make a node a leaf before any search."""

import numpy as np

from gputree.backends.fused import fused
from gputree.backends.gains import Limits, real
from gputree.engine.batch import Frontier
from gputree.engine.level import Level
from gputree.engine.monotonic import bound_values
from gputree.engine.objectives.base import Summary
from gputree.engine.record import NodeRecord
from gputree.engine.settings import Settings
from gputree.typing import Integers


@fused
def frontier_of(
    level: Level, summary: Summary, settings: Settings, first_number: int
) -> tuple[Frontier, Limits, NodeRecord]:
    """Apply the rules that need no search. The limits are those that the frontier's candidates must meet."""
    xp, nodes, sizes, count = level.backend.xp, level.nodes, level.segments.n_rows, level.segments.count
    value, bounds, value_range = summary.value, None, None
    if settings.monotonic is not None:
        value, bounds = bound_values(level, value)
        value_range = (xp.stack(list(bounds)) - summary.origin) / summary.slope
    fixed_weight = summary.scorer.channels.node_weights
    weight = real(fixed_weight) * summary.weight_unit
    root_weight = weight if nodes.root_weight is None else nodes.root_weight

    is_open = ~summary.is_pure & (sizes >= max(settings.min_samples_split, 2 * settings.min_samples_leaf))
    min_weight: Integers | None = None
    if settings.min_weight_fraction_leaf:
        least = settings.min_weight_fraction_leaf * root_weight / summary.weight_unit
        # The allowance keeps a leaf of exactly that weight from being refused over rounding.
        min_weight = xp.ceil(xp.minimum(least * (1 - 2.0**-44), 2.0**61)).astype(np.int64)
        is_open &= fixed_weight - min_weight >= min_weight
    units = None if nodes.units is None else summary.units
    frontier = Frontier(
        level._replace(
            nodes=nodes._replace(root_weight=root_weight, units=units, bounds=bounds, direction=None)
        ),
        summary.scorer,
        is_open,
        summary.has_new_units,
        xp.arange(first_number, first_number + count),
        summary.weight_unit / root_weight * summary.gain_unit,
        xp.arange(count),
    )
    limits = Limits(settings.min_samples_leaf, min_weight, value_range)
    return frontier, limits, NodeRecord(sizes, weight, value, summary.impurity)
