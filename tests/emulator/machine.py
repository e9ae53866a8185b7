"""The state of the emulated machine, which tests set and read: devices, memory, streams and counts."""

import bisect
import collections
import ctypes
import dataclasses
import threading

POISON = 0xA5


@dataclasses.dataclass
class Counts:
    calls: int = 0  # kernel launches, copies, fills, and calls of Thrust or CUB
    waits: int = 0  # times that the host waited for a device
    instructions: int = 0
    float64_operations: int = 0  # what a workstation card runs at 1/64 of its rate
    global_bytes: int = 0  # loaded and stored by kernels, whether or not a cache would hold them
    bytes_to_host: int = 0
    kernels: collections.Counter = dataclasses.field(default_factory=collections.Counter)  # launches by name
    used: set = dataclasses.field(default_factory=set)  # the kernels launched; some may share a name
    loaded: list = dataclasses.field(default_factory=list)  # the names of kernels, when first used

    def reset(self):
        self.__init__()


class Memory:
    """The arrays on all devices. CuPy's pool rounds sizes up, so their exact extents are kept here."""

    def __init__(self):
        self._starts, self._arrays = [], {}  # sorted addresses; each address's size and device
        self.live = 0
        self.reset()

    def reset(self):
        self.peak, self.allocations, self._failing = self.live, 0, None
        self.capacity = 16 * 2**30  # of each device
        self.hidden = 0  # bytes that are reported as free but are not, as when another process takes them

    def fail_at(self, n):
        """Make the n-th allocation from now (1 is the next) run out of memory, once."""
        self._failing = self.allocations + n

    def allocate(self, size):
        """CuPy's allocator: its own pool, with each new array poisoned."""
        import cupy

        self.allocations += 1
        if self.allocations == self._failing:
            raise cupy.cuda.memory.OutOfMemoryError(size, self.live)
        # The extra byte parts neighbours, so that a step past one array never lands in another.
        block = cupy.get_default_memory_pool().malloc(size + 1)
        address = block.ptr
        machine.submit(cupy.cuda.get_current_stream().ptr, lambda: ctypes.memset(address, POISON, size))
        return self.lend(address, size, block)

    def lend(self, address, size, owner):
        """Make host memory an array of the current device, for as long as the returned pointer lives."""
        import cupy

        memory = cupy.cuda.UnownedMemory(
            address, size, _Loan(self, address, size, owner), machine.current.device
        )
        return cupy.cuda.MemoryPointer(memory, 0)

    def arrays(self, addresses=None):
        """The (start, size) of the current device's arrays: those that hold the given addresses, or all."""
        starts, device = self._starts, machine.current.device
        found = []
        for address in list(starts) if addresses is None else addresses:
            if index := bisect.bisect(starts, address):
                size, home = self._arrays[start := starts[index - 1]]
                if address <= start + size and home == device:
                    found.append((start, size))
        return found


class _Loan:
    def __init__(self, memory, address, size, owner):
        self.memory, self.address, self.owner = memory, address, owner
        memory._arrays[address] = size, machine.current.device
        bisect.insort(memory._starts, address)
        memory.live += size
        memory.peak = max(memory.peak, memory.live)

    def __del__(self):
        self.memory._starts.remove(self.address)
        self.memory.live -= self.memory._arrays.pop(self.address)[0]


class _Current(threading.local):
    device = 0
    raw_launch = None  # see raw_kernels.py


class Machine:
    cupy = None  # the module, once ``install`` has put this machine under it

    def __init__(self):
        self.current, self.counts, self.memory = _Current(), Counts(), Memory()
        self.queues = collections.defaultdict(collections.deque)
        self.reset(n_devices=0)

    def reset(self, n_devices=2):
        self.n_devices, self.driver_version = n_devices, 13000
        self.seed = 0  # of the next launch's order of threads
        self.resident_blocks = 6  # how many blocks take turns, up to 64
        self.is_lazy = False  # whether streams put off their work until something waits for it
        self.queues.clear()
        self.counts.reset()
        self.memory.reset()

    def queue(self, stream):
        """A stream's pending work. The handles 0 to 2 all name the current device's default stream."""
        return self.queues[self.current.device, stream if stream > 2 else 0]

    def submit(self, stream, work):
        """Work runs at once or, if the machine is lazy, as late as CUDA allows: that shows a missing wait."""
        if self.is_lazy:
            self.queue(stream).append(work)
        else:
            work()

    def finish(self, queue):
        while queue:
            queue.popleft()()

    def finish_device(self):
        for (device, _), queue in list(self.queues.items()):
            if device == self.current.device:
                self.finish(queue)


machine = Machine()
