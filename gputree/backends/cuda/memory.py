"""One GPU's memory."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from gputree.backends.base import Memory
from gputree.backends.cuda.join import join
from gputree.backends.cuda.prefilled import Prefilled
from gputree.backends.cuda.segments import sum_each
from gputree.data.arrays import on_current_gpu
from gputree.memory import format_bytes
from gputree.typing import Array, Integers, Mask

_LARGE_UPLOAD = 2**22


class CudaMemory(Memory):
    def __init__(self, index: int) -> None:
        import cupy

        self.xp, self.index, self.name = cupy, index, f"cuda:{index}"
        self._device = cupy.cuda.Device(index)
        self.prefilled = Prefilled(cupy)

    def __enter__(self) -> Self:
        self._device.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._device.__exit__(*exception)

    def wait(self) -> None:
        """Return once this device has done all the work given to its current stream."""
        self.xp.cuda.get_current_stream().synchronize()

    def put(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray) or array.size < _LARGE_UPLOAD:
            return on_current_gpu(array)
        # asarray would first pin and fill a host buffer of the same size, which takes longer than the copy.
        copy = self.xp.empty(array.shape, array.dtype, order="F" if array.flags.f_contiguous else "C")
        copy.set(array)
        return copy

    def get(self, array: Array) -> Array:
        return self.xp.asnumpy(array)

    def counts(self, *arrays: Integers | Mask) -> list[int]:
        vectors = [own if own.dtype == bool else own.astype(np.int64, copy=False) for own in arrays]
        return self.get(sum_each(self.prefilled, [own.ravel() for own in vectors])).tolist()

    def join(self, groups: Sequence[Sequence[Array]], to_host: bool = False) -> list[Array]:
        return join(self.xp, groups, to_host)

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def require_memory(self, n_bytes: int, what: str) -> None:
        if n_bytes > (free := self.free_memory()):
            raise MemoryError(
                f"{what} needs {format_bytes(n_bytes)} on {self.name}, and {format_bytes(free)} is free"
            )

    def release_memory(self) -> None:
        self.prefilled.clear()
        self.xp.get_default_memory_pool().free_all_blocks()
