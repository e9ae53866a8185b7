"""A loaded kernel: gathers what a launch may touch, and hands the grid to runtime.cpp."""

import ctypes
import functools
import itertools
import struct
from array import array

from . import compiler
from .machine import machine
from .ptx import Entry

MAX_THREADS, MAX_SHARED_BYTES = 1024, 48 * 1024


class KernelFault(RuntimeError):
    """A kernel or its launch did what is undefined on a GPU."""


class _Outcome(ctypes.Structure):  # Outcome in scheduler.h
    _fields_ = [
        (name, ctypes.c_uint64) for name in ("instructions", "float64_operations", "global_bytes", "line")
    ]
    _fields_ += [("fault", ctypes.c_char * 400)]


class Kernel:
    def __init__(self, module, name):
        self.entry = Entry(module, name)
        self._function = compiler.compile_entry(self.entry)
        machine.counts.loaded.append(name)
        self._sizes = list(self.entry.parameters.values())
        self._addresses = ctypes.c_size_t * len(self._sizes)

    def prepare(self, grid, block, dynamic_bytes, parameters):
        """Copy the arguments now, as CUDA does, and return a function that runs the grid."""
        name, raw = self.entry.name, machine.current.raw_launch
        shared = [size or dynamic_bytes for size in self.entry.shared.values()]
        if grid[1:] + block[1:] != [1] * 4 or grid[0] < 1 or not 1 <= block[0] <= MAX_THREADS:
            raise KernelFault(f"{name}: cannot launch {grid} blocks of {block} threads; the emulator is 1-D")
        if sum(self.entry.shared.values()) + dynamic_bytes > MAX_SHARED_BYTES:
            raise KernelFault(f"{name}: the shared memory is over 48 KB")
        if raw:
            name = raw.name
            raw.check_sizes(self._sizes)
        values = list(map(ctypes.string_at, self._addresses.from_address(parameters), self._sizes))
        arrays = self._reachable_arrays(values, raw)
        machine.counts.calls += 1
        machine.counts.kernels[name] += 1
        machine.counts.used.add(self)
        machine.seed += 1
        header = self._function, grid[0], block[0], machine.resident_blocks, machine.seed, bool(raw)
        launch = array("Q", [*header, len(shared), len(arrays), *shared, *itertools.chain(*arrays)])
        return functools.partial(self._run, launch.tobytes(), values, name, raw.source if raw else "")

    def _reachable_arrays(self, values, raw):
        """A kernel may touch only the arrays that its arguments point into, those in structs included."""
        if self.entry.name.startswith(("cupy_concatenate", "_Z4join")):  # they take tables of pointers
            return machine.memory.arrays()
        words = {
            word for value in values if len(value) % 8 == 0 for (word,) in struct.iter_unpack("Q", value)
        }
        views = raw.views if raw else []
        return sorted(views + machine.memory.arrays(words.difference(start for start, _ in views)))

    def _run(self, launch, values, name, source):
        outcome = _Outcome()
        compiler.runtime().emu_launch(launch, (ctypes.c_char_p * len(values))(*values), ctypes.byref(outcome))
        machine.counts.instructions += outcome.instructions
        machine.counts.float64_operations += outcome.float64_operations
        machine.counts.global_bytes += outcome.global_bytes
        if outcome.fault:
            raise KernelFault(f"{name}: {outcome.fault.decode()}{self.entry.describe(outcome.line, source)}")
