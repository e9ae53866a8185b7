"""The state of the emulated machine: its devices, their memory, and counts of what was done."""

import collections
import contextvars
import dataclasses

current_device = contextvars.ContextVar("current_device", default=0)
current_pool = contextvars.ContextVar("current_pool", default=None)


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)

    def __str__(self):
        return "Out of memory allocating {:,} bytes (allocated so far: {:,} bytes).".format(*self.args)


@dataclasses.dataclass
class Counts:
    syncs: int = 0  # times that the host waited for the device
    launches: int = 0  # of raw kernels
    operations: int = 0  # CuPy's own kernels
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    kernels: collections.Counter = dataclasses.field(default_factory=collections.Counter)  # launches by name

    def reset(self):
        self.__init__()


@dataclasses.dataclass
class Schedule:
    seed: int = 0  # of the next launch's thread order
    resident_blocks: int = 6  # up to 64


@dataclasses.dataclass
class Memory:
    """Bytes in arrays, on all devices together."""

    live: int = 0
    peak: int = 0
    allocations: int = 0
    capacity: int = 16 * 2**30  # what `mem_info` reports as the total
    limit: int | None = None  # a cap that `mem_info` does not show, as when another process takes the rest
    _failing: int = 0

    def fail_at(self, n):
        """Make the n-th allocation from now (1 is the next) run out of memory, once."""
        self._failing = self.allocations + n

    def reset_peak(self):
        self.peak = self.live

    def take(self, size):
        self.allocations += 1
        if self.allocations == self._failing or self.live + size > self.capacity:
            raise OutOfMemoryError(size, self.live)
        if self.limit is not None and self.live + size > self.limit:
            raise OutOfMemoryError(size, self.live)
        self.live += size
        self.peak = max(self.peak, self.live)


class MemoryPool:
    def __init__(self):
        self._used = self._free = 0

    def malloc(self, size):
        return Allocation(size, self)

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return self._free

    def total_bytes(self):
        return self._used + self._free

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        self._free = 0


class Allocation:
    """Device memory, held by an array and all its views."""

    _size = 0

    def __init__(self, size, pool=None):
        self.device_id = current_device.get()
        self._memory, self._pool = machine.memory, pool or current_pool.get() or machine.default_pool
        self._memory.take(size)
        self._size = size
        self._pool._used += size
        self._pool._free = max(self._pool._free - size, 0)

    def __del__(self):
        self._memory.live -= self._size
        self._pool._used -= self._size
        self._pool._free += self._size


class Machine:
    def __init__(self):
        self.reset()

    def reset(self):
        self.counts, self.memory, self.schedule = Counts(), Memory(), Schedule()
        self.default_pool = MemoryPool()
        current_device.set(0)


machine = Machine()
