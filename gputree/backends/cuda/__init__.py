"""The CUDA backend: launch code for the kernels in kernels/."""

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.backends.cuda.fitting import CudaFitPasses
from gputree.backends.cuda.shapley import CudaShapleyPass
from gputree.backends.tuning import Tuning


class CudaBackend(CudaFitPasses, CudaShapleyPass, Backend):
    tuning = Tuning(
        waits_are_free=False,
        uses_host_memory=False,
        partitions_in_place=False,
        scans_picked_cells=True,
        copy_bytes=0,
        few_values=0,
        resort_cost=10,
        chunk_cells=2**22,
        range_slots=MAX_SLOTS,
        batch_rows=2**31,
        batch_bytes=2**63,
    )
