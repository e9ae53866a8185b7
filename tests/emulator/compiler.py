"""Turns a kernel's PTX into a C function, and compiles that and the runtime into cached libraries."""

import ctypes
import functools
import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from .instructions import Instruction

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".emulator_cache"
_SOURCES = ("compiler.py", "instructions.py", "ptx.py", "kernel.h", "scheduler.h", "runtime.cpp")
_KERNEL_OPTIONS = (
    "-xc",
    "-Og",  # compiles faster than -O1, and runs as fast, since the time goes to the runtime's checks
    "-w",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
    # Linking is much of a small kernel's cost, and the process has already loaded the standard libraries.
    "-nostdlib",
    "-fno-use-linker-plugin",
)
_RUNTIME_OPTIONS = ("-xc++", "-O2", "-fno-semantic-interposition", "-fcf-protection=none")


class _Symbols(dict):
    """The C for each name in a kernel. A register is declared when it is first named."""

    def __init__(self, entry):
        self.update({name: f"(u64)parameters[{i}]" for i, name in enumerate(entry.parameters)})
        self.update({name: f"(u64)({i + 1} * SHARED_STEP)" for i, name in enumerate(entry.shared)})
        self.update(dict.fromkeys(entry.local, "(u64)local"))  # NVRTC puts all local arrays in one variable
        self.registers, self._module = [], entry.module

    def __missing__(self, name):
        # Special registers and global variables are not declared by .reg, and the emulator has only a few.
        declared = rf"\.reg\b[^;]*\s{re.escape(name.rstrip('0123456789'))}"
        if name != "_" and not _declares(self._module, declared):
            raise KeyError(name)
        self.registers.append(self.setdefault(name, f"r{len(self.registers)}"))
        return self[name]


_declares = functools.cache(lambda module, pattern: re.search(pattern, module))


def translate(entry):
    """A C function that plays one thread, and returns how many instructions it executed."""
    symbols = _Symbols(entry)
    body = "\n".join(Instruction(statement, symbols).to_c() for statement in entry.statements())
    return f"""#include "kernel.h"
        u64 run_thread(char* const* parameters) {{
            _Alignas(16) char local[{sum(entry.local.values())}];
            const Position self = emu_begin(local, sizeof local);
            u64 {", ".join(["n_instructions = 0", "n_float64 = 0", *symbols.registers])};
            {body}
            end: emu_end(n_float64); return n_instructions;
        }}"""


@functools.cache
def _toolchain():
    version = subprocess.check_output(["g++", "--version"], text=True)
    return version + "".join((HERE / name).read_text() for name in _SOURCES)


def _library(key, write_source, options, mode=ctypes.RTLD_LOCAL):
    """Calls into the library keep the GIL, so that one launch runs at a time."""
    path = CACHE / f"{hashlib.sha256((_toolchain() + key).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            draft = Path(folder, path.name)
            command = ["g++", *options, "-pipe", "-shared", "-fPIC", "-I", HERE, "-", "-lgcc", "-o", draft]
            subprocess.run(command, input=write_source(), text=True, check=True)
            draft.replace(path)  # in one step, so that another test process never loads half a file
    return ctypes.PyDLL(path, mode)


@functools.cache
def runtime():
    return _library("", (HERE / "runtime.cpp").read_text, _RUNTIME_OPTIONS, ctypes.RTLD_GLOBAL)


def compile_entry(entry):
    """The address of the kernel's C function."""
    runtime()  # the kernel's library takes its symbols from this one
    library = _library(entry.name + entry.module, lambda: translate(entry), _KERNEL_OPTIONS)
    return ctypes.cast(library.run_thread, ctypes.c_void_p).value
