"""Divides the cost of a GPU fit among its stages."""

import time
from contextlib import ExitStack
from unittest.mock import patch

from gputree.backends.cuda import CudaBackend
from gputree.engine import objectives
from gputree.engine.level import Level
from gputree.engine.record import Record

STAGES = {
    "upload": [(CudaBackend, "put_features")],
    "presort": [(CudaBackend, "presort")],
    "sort per level": [(CudaBackend, "sort_segments")],
    "node statistics": [
        (objective, "describe") for objective in (objectives.SquaredError, objectives.Gini, objectives.Newton)
    ],
    "scan": [(CudaBackend, "scan")],
    "histogram": [(CudaBackend, "histogram")],
    "move rows": [(Level, "children")],
    "partition": [(CudaBackend, "partition")],
    "traverse": [(CudaBackend, "leaves"), (CudaBackend, "accumulate")],
    "download and renumber": [(Record, "trees")],
}


def by_stage(fit, meter):
    """How far ``meter()``, a running total such as a clock, advances in each stage of one call of ``fit``."""
    costs, starts = {}, []

    def metered(stage, function):
        def wrapper(*arguments, **keywords):
            if starts:  # a stage within another counts for the outer one
                return function(*arguments, **keywords)
            starts.append(meter())
            try:
                return function(*arguments, **keywords)
            finally:
                costs[stage] = costs.get(stage, 0) + meter() - starts.pop()

        return wrapper

    with ExitStack() as patches:
        for stage, methods in STAGES.items():
            for owner, name in methods:
                patches.enter_context(patch.object(owner, name, metered(stage, getattr(owner, name))))
        start = meter()
        fit()
        return costs | {"other": meter() - start - sum(costs.values())}


def time_stages(fit):
    """Seconds in each stage. Waiting for the card around each stage adds to the total."""
    import cupy

    def clock():
        cupy.cuda.Device().synchronize()
        return time.perf_counter()

    return by_stage(fit, clock)
