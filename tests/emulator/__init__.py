"""CUDA without a GPU: the real CuPy, on a driver that runs NVRTC's PTX on the CPU.

    CuPy --> driver.py --> launch.py --> runtime.cpp       runs a grid, and checks each access
                               |
                          compiler.py <-- instructions.py <-- ptx.py       PTX to C to a library

Device memory is host memory. ``machine`` holds what tests set and read: devices, memory, streams and counts.
"""

import functools
import os
import platform
import shutil
import sys
from importlib import metadata

from .compiler import CACHE
from .machine import machine

__all__ = ["install", "machine", "why_unavailable"]

CUPY_VERSION = "14.3.0"


def why_unavailable():
    """The reason that this machine cannot emulate a GPU, or None if it can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the CUDA emulator needs Linux on x86-64"
    return None if shutil.which("g++") else "the CUDA emulator needs g++, which is not on the PATH"


@functools.cache
def install():
    """Put the emulated driver under CuPy for the rest of this process, and return CuPy."""
    installed = [each.version for each in metadata.distributions(name="cupy-cuda13x")]
    if installed[:1] != [CUPY_VERSION]:
        raise RuntimeError(
            f"The CUDA emulator is written for cupy-cuda13x {CUPY_VERSION}, but found "
            f"{installed[0] if installed else 'none'}. Install the test extra, or use 'pytest -m gpu'."
        )
    if "cupy" in sys.modules:
        raise RuntimeError("The CUDA emulator must be installed before CuPy is imported.")
    # With precompiled headers, NVRTC makes the same PTX of CuPy's own kernels in half the time.
    os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_NVRTC_USE_PCH="1", CUPY_CACHE_DIR=str(CACHE / "cupy"))
    from . import driver

    driver.install()
    import cupy

    from . import libraries, raw_kernels

    libraries.install()
    cupy.RawModule = raw_kernels.CheckedModule
    cupy.cuda.set_allocator(machine.memory.allocate)
    machine.cupy = cupy
    return cupy
