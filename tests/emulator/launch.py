"""`RawModule` on the emulator: checks a launch against the kernel's signature, and runs it."""

import ctypes
import functools
import re
import struct

import numpy as np

from . import compiler
from .array import ndarray
from .machine import machine

MAX_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024
PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class KernelFault(AssertionError):
    """A kernel did what is undefined on a GPU. No handler for CUDA's own errors will swallow this."""


class LaunchError(AssertionError):
    """A launch does not fit its kernel. CuPy would mostly run it, on garbage."""


def _parameter(code):
    """Decode `emu::type_code` to (is it a pointer, dtype or None)."""
    size, kind = code & 255, code >> 8 & 255
    return bool(code >> 16), np.dtype(f"{chr(kind)}{size}") if size else None


def _pointer_word(value, dtype):
    if value is None:
        return 0, 0
    if not isinstance(value, ndarray):
        raise LaunchError(f"must be a device array or None, not {type(value)}")
    data = value._on_current_device()
    if dtype is not None and data.dtype != dtype:
        raise LaunchError(f"must be an array of {dtype}, not of {data.dtype}")
    if not data.flags.forc:
        raise LaunchError("is not contiguous, and kernels ignore strides")
    return data.ctypes.data, data.nbytes


def _scalar_word(value, dtype):
    if type(value) in PYTHON_SCALARS:
        value = PYTHON_SCALARS[type(value)](value)
    if not isinstance(value, np.generic) or dtype is None or value.dtype != dtype:
        raise LaunchError(f"must be a scalar of {dtype}, not {type(value)}")
    return int.from_bytes(value.tobytes(), "little"), 0


def _extent(what, sizes, most):
    if not isinstance(sizes, tuple) or not sizes or any(size != 1 for size in sizes[1:]):
        raise LaunchError(f"the {what} must be a 1-D tuple, not {sizes!r}")
    if not isinstance(sizes[0], int | np.integer) or not 1 <= sizes[0] <= most:
        raise LaunchError(f"the {what} must have a size from 1 to {most}, not {sizes[0]!r}")
    return sizes[0]


class Kernel:
    def __init__(self, code, name, defines):
        self.name, self._code = name, code
        self._runtime = compiler.runtime()
        self._path = compiler.compile_kernel(code, name, defines)
        library = ctypes.PyDLL(self._path)
        codes = (ctypes.c_int * 512)()
        self._parameters = [_parameter(code) for code in codes[: library.emu_signature(codes)]]
        self._entry = ctypes.cast(library.emu_entry, ctypes.c_void_p).value
        layout = (ctypes.c_uint64 * 3)(self._entry)
        self._runtime.emu_layout(layout)
        *self._image, self.shared_size_bytes = layout

    def __call__(self, grid, block, args, *, shared_mem=0):
        blocks, threads = _extent("grid", grid, 2**31 - 1), _extent("block", block, MAX_THREADS)
        if self.shared_size_bytes + shared_mem > MAX_SHARED_BYTES:
            raise LaunchError(
                f"{self.name}: {self.shared_size_bytes + shared_mem} shared bytes is over 48 KB"
            )
        words, extents = self._encode(args)
        machine.counts.launches += 1
        machine.counts.kernels[self.name] += 1
        schedule = machine.schedule
        seed, schedule.seed = schedule.seed, schedule.seed + 1
        sizes = (blocks, threads, self.shared_size_bytes, shared_mem, schedule.resident_blocks)
        request = (self._entry, *sizes, seed, len(words), *self._image, *words, *extents)  # emu::Launch
        if fault := self._runtime.emu_launch(struct.pack(f"{len(request)}Q", *request)):
            site = self._runtime.emu_fault_site()
            where = compiler.source_lines(self._path, site - 1 - self._image[0], self._code) if site else ""
            raise KernelFault(f"{self.name}: {fault.decode()}{where}")

    def _encode(self, args):
        """Each argument as a 64-bit word, and the number of bytes that the kernel may reach through it."""
        if not isinstance(args, tuple) or len(args) != len(self._parameters):
            raise LaunchError(
                f"{self.name} takes a tuple of {len(self._parameters)} arguments, not {len(args)}"
            )
        words, extents = [], []
        for value, (is_pointer, dtype) in zip(args, self._parameters, strict=True):
            try:
                word, extent = (_pointer_word if is_pointer else _scalar_word)(value, dtype)
            except LaunchError as error:
                raise LaunchError(f"{self.name}: argument {len(words)} {error}") from None
            words.append(word)
            extents.append(extent)
        return words, extents


_load_kernel = functools.cache(Kernel)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=None):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._code, self._names = code, tuple(name_expressions or ())
        self._defines = tuple(option for option in options if option.startswith("-D"))

    def get_function(self, name):
        unmangled = rf'extern\s+"C"\s+__global__[^;{{]*\b{re.escape(name)}\s*\('
        if name not in self._names and not re.search(unmangled, self._code):
            raise LaunchError(f'{name} is neither among name_expressions nor extern "C"')
        return _load_kernel(self._code, name, self._defines)
