"""The stand-in's `cupy.cuda`: devices, streams and the runtime."""

import contextlib
import dataclasses
import operator

from .machine import current_device, current_pool, machine

DEVICE_COUNT = 2
STATUS_TEXT = {
    2: "cudaErrorMemoryAllocation: out of memory",
    35: "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version",
    100: "cudaErrorNoDevice: no CUDA-capable device is detected",
    101: "cudaErrorInvalidDevice: invalid device ordinal",
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(status)
        self.status = status

    def __str__(self):
        return STATUS_TEXT.get(self.status, f"CUDA error {self.status}")


def _existing(device):
    if not 0 <= device < DEVICE_COUNT:
        raise CUDARuntimeError(101)
    return device


def _synchronize():
    machine.counts.syncs += 1


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Device:
    id: int
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = current_device.get() if device is None else operator.index(getattr(device, "id", device))
        self._previous = []

    def __enter__(self):
        self._previous.append(current_device.set(_existing(self.id)))
        return self

    def __exit__(self, *exception):
        current_device.reset(self._previous.pop())

    def __int__(self):
        return self.id

    @property
    def mem_info(self):
        _existing(self.id)
        return machine.memory.capacity - machine.memory.live, machine.memory.capacity

    def synchronize(self):
        _synchronize()


class Stream:
    ptr = 0

    def synchronize(self):
        _synchronize()


def device_properties(device):
    return {
        "name": f"Emulated GPU {_existing(device)}".encode(),
        "totalGlobalMem": machine.memory.capacity,
        "major": 9,
        "minor": 0,
        "multiProcessorCount": 4,
        "sharedMemPerBlock": 48 * 1024,
        "maxThreadsPerBlock": 1024,
        "warpSize": 32,
    }


@contextlib.contextmanager
def using_allocator(allocator=None):
    token = current_pool.set(allocator and allocator.__self__)
    try:
        yield
    finally:
        current_pool.reset(token)
