"""CUDA without a GPU: a strict stand-in for CuPy, whose raw kernels run on the CPU."""

import importlib.machinery
import types

import numpy as np

from . import allowed, creation, cuda, operations
from .array import ndarray
from .compiler import CompileException, why_unavailable
from .launch import KernelFault, LaunchError, RawModule
from .machine import MemoryPool, OutOfMemoryError, current_device, machine
from .tensor import FakeTensor

__all__ = ["CompileException", "FakeTensor", "KernelFault", "LaunchError", "stand_in", "why_unavailable"]

CONTROLS = ("counts", "memory", "schedule")  # for tests; the real CuPy has no such attributes


def stand_in():
    """Reset the emulated machine, and return new modules by name, for `sys.modules`."""
    machine.reset()
    modules = {}

    def module(name, **members):
        modules[name] = types.ModuleType(name)
        vars(modules[name]).update(members, __spec__=importlib.machinery.ModuleSpec(name, None))
        return modules[name]

    runtime = module(
        "cupy.cuda.runtime",
        CUDARuntimeError=cuda.CUDARuntimeError,
        getDevice=current_device.get,
        getDeviceCount=lambda: cuda.DEVICE_COUNT,
        getDeviceProperties=cuda.device_properties,
        runtimeGetVersion=lambda: 13000,
        driverGetVersion=lambda: 13000,
    )
    module(
        "cupy.cuda",
        runtime=runtime,
        memory=module("cupy.cuda.memory", OutOfMemoryError=OutOfMemoryError, MemoryPool=MemoryPool),
        compiler=module("cupy.cuda.compiler", CompileException=CompileException),
        Device=cuda.Device,
        MemoryPool=MemoryPool,
        using_allocator=cuda.using_allocator,
        get_current_stream=cuda.Stream,
    )
    module(
        "cupy",
        __version__="14.0.0+emulated",
        cuda=modules["cupy.cuda"],
        ndarray=ndarray,
        RawModule=RawModule,
        get_default_memory_pool=lambda: machine.default_pool,
        **operations.FUNCTIONS,
        **operations.UFUNCS,
        **{name: getattr(creation, name) for name in creation.__all__},
        **{name: getattr(np, name) for name in allowed.SHARED.split()},
        **{name: getattr(machine, name) for name in CONTROLS},
    )
    return modules
