"""Compile CUDA source with g++ into libraries that the emulator's runtime runs."""

import ctypes
import functools
import hashlib
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".emulator_cache"
COMMON_FLAGS = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fcf-protection=none")
KERNEL_FLAGS = (
    *("-O1", "-g1", "-w", "-nostdinc", "-fwrapv", "-fno-strict-aliasing", "-fno-threadsafe-statics"),
    *("-ffp-contract=off", "-fno-math-errno", "-mtls-dialect=gnu"),
    "-fno-tree-loop-im",  # a load hoisted out of its condition would look like a race
    "-fsanitize=thread,bounds-strict,integer-divide-by-zero,shift-exponent,return",
    "--param=tsan-instrument-func-entry-exit=0",
)
KERNEL_LINK_FLAGS = ("-shared", "-nostdlib", "-Wl,--wrap=__tls_get_addr", "-lm", "-lc", "-lgcc")

# C++ has no spelling for an array whose place is chosen at launch, so this one declaration is rewritten.
DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s+(?:__align__\(\w+\)\s+)?([^;\[]+?)\s*\b(\w+)\s*\[\s*\]")
FLOAT32_INSTRUCTION = re.compile(
    r"^\t((?:add|sub|mul|div|min|max|sqrt|cmp\w+|u?comi|cvtsd2)ss|cvtss2sd)\t.*", re.M
)


class CompileException(Exception):
    """The source does not compile."""


def why_unavailable():
    """The reason that kernels cannot be emulated on this machine, or None if they can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the CUDA emulator needs Linux on x86-64"
    return None if shutil.which("g++") else "the CUDA emulator needs g++, which is not on the PATH"


def _gxx(*arguments, source=None):
    done = subprocess.run(["g++", *map(str, arguments)], input=source, capture_output=True, text=True)
    if done.returncode:
        raise CompileException(done.stderr)
    return done.stdout


@functools.cache
def _toolchain():
    files = ("compiler.py", "cuda.h", "runtime.h", "scheduler.h", "runtime.cpp")
    return _gxx("--version") + "".join((HERE / name).read_text() for name in files)


def _cached(key, build):
    path = CACHE / f"{hashlib.sha256((_toolchain() + key).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            build(draft := Path(folder, path.name))
            draft.replace(path)  # atomic, so that parallel test processes never see half a file
    return path


@functools.cache
def runtime():
    """The scheduler. It keeps the GIL, as it runs one launch at a time."""
    path = _cached("", lambda out: _gxx(*COMMON_FLAGS, "-O2", "-shared", HERE / "runtime.cpp", "-o", out))
    library = ctypes.PyDLL(path, mode=ctypes.RTLD_GLOBAL)
    library.emu_launch.restype = ctypes.c_char_p
    library.emu_fault_site.restype = ctypes.c_void_p
    return library


def _flush_float32_denormals(assembly):
    """Imitate -ftz=true. The CPU's switch flushes doubles too, so it is set around single instructions."""
    wrapped = FLOAT32_INSTRUCTION.sub(r"\tldmxcsr .Lflush(%rip)\n\g<0>\n\tldmxcsr .Lkeep(%rip)", assembly)
    return wrapped + "\t.section .rodata\n.Lflush: .long 0x9fc0\n.Lkeep: .long 0x1f80\n"


def compile_kernel(code, name, defines=()):
    """The path of a library that holds the one kernel `name`, which may be a template's instance."""
    code = DYNAMIC_SHARED.sub(r"\1* const& \2 = reinterpret_cast<\1*&>(emu_dynamic_shared)", code)
    source = f'#include "cuda.h"\n#line 1 "kernel.cu"\n{code}\nEMU_EXPORT({name})\n'

    def build(out):
        flags = (*COMMON_FLAGS, *KERNEL_FLAGS, *defines, "-I", HERE)
        assembly = _flush_float32_denormals(_gxx(*flags, "-S", "-xc++", "-", "-o", "-", source=source))
        _gxx("-xassembler", "-", *KERNEL_LINK_FLAGS, "-o", out, source=assembly)

    return _cached(source + repr(defines), build)


def source_lines(path, offset, code):
    """The lines of `code` that the instruction at `offset` in its library came from, innermost first."""
    found = subprocess.run(["addr2line", "-ie", path, hex(offset)], capture_output=True, text=True).stdout
    lines = dict(enumerate(code.splitlines(), 1))
    numbers = map(int, re.findall(r"kernel\.cu:(\d+)", found))
    return "".join(f"\n  line {n}: {lines[n].strip()}" for n in numbers if n in lines)
