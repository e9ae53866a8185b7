"""Checks the arguments of our own kernels against their signatures. CuPy would run them on garbage."""

import functools
import re
import subprocess
from typing import NamedTuple

import cupy
import numpy as np

from .launch import KernelFault
from .machine import machine

_DTYPES = {
    "bool": "?",
    "float": "f4",
    "double": "f8",
    "char": "i1",
    "signed char": "i1",
    "unsigned char": "u1",
}
for _name, _size in (("short", 2), ("int", 4), ("long", 8), ("long long", 8)):
    _DTYPES |= {_name: f"i{_size}", f"unsigned {_name}": f"u{_size}"}


class RawLaunch(NamedTuple):
    """What the driver cannot see of the launch in progress."""

    name: str
    source: str
    sizes: list[int]  # of the arguments
    views: list[
        tuple[int, int]
    ]  # the (start, size) of each array among them, which may be part of a larger one

    def check_sizes(self, expected):
        if self.sizes != expected:
            raise KernelFault(f"{self.name} takes arguments of {expected} bytes, not {self.sizes}")


class CheckedModule(cupy.RawModule):
    def __init__(self, *, code, options=(), **others):
        super().__init__(
            code=code, options=(*options, "-lineinfo"), **others
        )  # so that faults name their line

    def get_function(self, name):
        return functools.partial(_launch, super().get_function(name), name, self.code)


def _launch(kernel, name, source, grid, block, args, **options):
    if grid[0] < 1:
        raise KernelFault(f"{name}: CuPy runs one block for an empty grid")
    types = _parameter_types(kernel.name)
    if len(args) != len(types):
        raise KernelFault(f"{name} takes {len(types)} arguments, not {len(args)}")
    for index, (value, c_type) in enumerate(zip(args, types, strict=True)):
        if problem := _problem(value, c_type):
            raise KernelFault(f"{name}: argument {index}, of type {c_type}, {problem}")
    sizes = [
        8 if c_type.endswith("*") else np.asarray(v).nbytes for v, c_type in zip(args, types, strict=True)
    ]
    views = [(value.data.ptr, value.nbytes) for value in args if isinstance(value, cupy.ndarray)]
    machine.current.raw_launch = RawLaunch(name, source, sizes, views)
    try:
        kernel(grid, block, args, **options)
    finally:
        machine.current.raw_launch = None


@functools.cache
def _parameter_types(mangled_name):
    """Only C++'s mangled name holds them, so our kernels are never extern "C"."""
    declaration = subprocess.check_output(["c++filt", mangled_name], text=True).strip()
    declaration = re.sub(r" (const|volatile)\b", "", declaration)
    while (plainer := re.sub(r"<[^<>]*>", "", declaration)) != declaration:  # template arguments hold commas
        declaration = plainer
    return declaration[declaration.index("(") + 1 : -1].split(", ")


def _problem(value, c_type):
    dtype = _DTYPES.get(c_type.removesuffix("*"))  # None for a struct
    if not c_type.endswith("*"):
        if not isinstance(value, int | float | np.generic | np.ndarray):
            return f"is a {type(value).__name__}"
        value = np.asarray(value)  # CuPy also passes an int as int64, and a float as float64
    elif value is None:
        return None
    elif not isinstance(value, cupy.ndarray) or value.device.id != machine.current.device:
        return "is not an array on the current device"
    elif not value.flags.forc:
        return "is not contiguous, and kernels ignore strides"
    return f"has dtype {value.dtype}" if dtype and value.dtype != dtype else None
