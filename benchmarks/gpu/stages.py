"""Where a fit's time goes on the GPU."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

from gputree.backends.cuda import CudaBackend
from gputree.engine import criteria
from gputree.engine.level import Level
from gputree.engine.record import Record

STAGES = {
    "upload": [(CudaBackend, "put_features")],
    "presort": [(CudaBackend, "presort")],
    "sort per level": [(CudaBackend, "sort_segments")],
    "node statistics": [
        (criterion, "describe") for criterion in (criteria.SquaredError, criteria.Gini, criteria.Newton)
    ],
    "scan": [(CudaBackend, "scan")],
    "histogram": [(CudaBackend, "histogram")],
    "move rows": [(Level, "children")],
    "partition": [(CudaBackend, "partition")],
    "traverse": [(CudaBackend, "leaves"), (CudaBackend, "accumulate")],
    "download and renumber": [(Record, "trees")],
}


def time_stages(fit):
    """Seconds in each stage of one call. Waiting for the card around each stage adds to the total."""
    import cupy

    seconds, running = Counter(), []

    def now():
        cupy.cuda.Device().synchronize()
        return time.perf_counter()

    def timed(stage, function):
        def wrapper(*arguments, **keywords):
            if running:  # a stage within another counts for the outer one
                return function(*arguments, **keywords)
            running.append(now())
            try:
                return function(*arguments, **keywords)
            finally:
                seconds[stage] += now() - running.pop()

        return wrapper

    with ExitStack() as patches:
        for stage, methods in STAGES.items():
            for owner, name in methods:
                patches.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        start = now()
        fit()
        total = now() - start
    return {**seconds, "other": total - sum(seconds.values())}
