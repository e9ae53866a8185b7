"""Finds, compiles and launches the kernels. A variant is compiled on first use, and CuPy caches it."""

import re
from functools import cache
from typing import Any

import numpy as np

from gputree.backends.cuda.structs import DTYPES, FOLDER, Struct, declarations
from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, ArrayModule

OPTIONS = ("--std=c++17", "--fmad=false")

WORDS = {1: "unsigned char", 2: "unsigned short", 4: "int", 8: "i64"}
"""The C type in which to copy items of each size."""
_REALS = ("float", "double")
VARIANTS = {
    "features.cu": [
        f"{name}<{real}>" for name in ("sort_keys", "find_non_finite", "gather_values") for real in _REALS
    ],
    "histogram.cu": ["histogram<unsigned char>", "histogram<unsigned short>", "histogram<int>"],
    "join.cu": ["join"],
    "partition.cu": ["partition", "select_positions"],
    "reduce.cu": ["reduce_segments", "sum_by_class"],
    "scan.cu": [
        *(
            f"scan<{name}, Options::{options}>"
            for name, (base, _) in declarations().items()
            if base in ("SumGain", "ClassGain")
            for options in ("none", "weights", "missing", "any")
        ),
        *(f"sum_terms<{name}>" for name, (base, _) in declarations().items() if base == "ClassGain"),
    ],
    "segments.cu": [
        "place_segments",
        "find_nodes",
        "running_sums",
        *(f"spread<{w}>" for w in WORDS.values()),
    ],
    "shapley.cu": [f"shapley<{real}>" for real in _REALS],
    "sort.cu": ["segment_keys", "make_cells"],
    "sum_missing.cu": ["sum_missing"],
    "traverse.cu": [f"{name}<{real}>" for name in ("traverse", "find_sides") for real in _REALS],
}
_FILE_OF = {variant: name for name, variants in VARIANTS.items() for variant in variants}
_C_TYPES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}

SIZES = {
    name: int(value)
    for name, value in re.findall(r"constexpr int (\w+) = (\d+);", (FOLDER / "tuning.cuh").read_text())
}
"""The numbers in tuning.cuh."""
THREADS = SIZES["THREADS"]
TILE, SUM_TILE, CLASS_TILE = (THREADS * SIZES[name] for name in ("ITEMS", "SUM_ITEMS", "CLASS_ITEMS"))
FUSED_TILE = THREADS * SIZES["FUSED_ITEMS"]


def source(name: str, included: set[str] | None = None) -> str:
    """A file with its headers written in, once each: CuPy's cache would not notice a change to a header."""
    seen = set() if included is None else included
    if name in seen:
        return ""
    seen.add(name)
    return re.sub(r'#include "(.+)"', lambda match: source(match[1], seen), (FOLDER / name).read_text())


@cache
def _module(cupy: ArrayModule, variant: str) -> Any:
    return cupy.RawModule(code=source(_FILE_OF[variant]), options=OPTIONS, name_expressions=[variant])


@cache
def _kernel(cupy: ArrayModule, variant: str, device: int) -> Any:
    return _module(cupy, variant).get_function(variant)


def launch(cupy: ArrayModule, variant: str, n_blocks: int, *arguments: object) -> None:
    if n_blocks:
        values = tuple(each.value if isinstance(each, Struct) else each for each in arguments)
        _kernel(cupy, variant, cupy.cuda.Device().id)((n_blocks,), (THREADS,), values)


@cache
def _written_kernel(cupy: ArrayModule, name: str, code: str, device: int) -> Any:
    module = cupy.RawModule(code=source("fused.cuh") + code, options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


def launch_written(cupy: ArrayModule, name: str, code: str, n_blocks: int, *arguments: object) -> None:
    """Launch a kernel that was written for a fused function."""
    if n_blocks:
        _written_kernel(cupy, name, code, cupy.cuda.Device().id)((n_blocks,), (THREADS,), arguments)


def c_type(array: Array) -> str:
    return _C_TYPES[array.dtype]


def matrix(X: Array) -> Struct:
    """A matrix in either order, or a sparse one."""
    keys = row_starts = None
    if isinstance(X, SparseMatrix):
        data, row_step, column_step, keys, row_starts = X.values, X.shape[1], 1, X.keys, X.row_starts
    else:
        data, row_step, column_step = (X, X.shape[1], 1) if X.flags.c_contiguous else (X.T, 1, len(X))
    steps = {"row_step": row_step, "column_step": column_step}
    return Struct("Matrix", data=data, keys=keys, row_starts=row_starts, n_rows=len(X), **steps)


def blocks(count: int, size: int = TILE) -> int:
    return -(-count // size)
