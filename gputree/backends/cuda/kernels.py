"""Finds, compiles and launches the kernels. A variant is compiled on first use, and CuPy caches it."""

import re
from functools import cache
from typing import Any

import numpy as np

from gputree.backends.cuda.structs import DTYPES, FOLDER, Struct, declarations
from gputree.data.sparse_matrix import SparseMatrix
from gputree.typing import Array, ArrayModule

OPTIONS = ("--std=c++17", "--fmad=false")

_REALS = ("float", "double")
VARIANTS = {
    "features.cu": [
        "sort_keys<float, int>",
        "sort_keys<double, i64>",
        *(f"gather_values<{real}>" for real in _REALS),
    ],
    "histogram.cu": ["histogram<unsigned char>", "histogram<unsigned short>", "histogram<int>"],
    "partition.cu": ["partition", "select_positions"],
    "scan.cu": [
        f"scan<{name}, Options::{options}>"
        for name, (base, _) in declarations().items()
        if base in ("SumGain", "ClassGain")
        for options in ("none", "weights", "missing", "any")
    ],
    "segments.cu": [
        "sum_by_class",
        *(f"reduce_segments<Sum, {value}>" for value in ("i64", "bool")),
        *(f"reduce_segments<{op}, {value}>" for op in ("Min", "Max") for value in ("i64", "double")),
    ],
    "sum_missing.cu": ["sum_missing"],
    "traverse.cu": [f"traverse<{real}>" for real in _REALS],
}
_FILE_OF = {variant: name for name, variants in VARIANTS.items() for variant in variants}
_C_TYPES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}

_TUNING = dict(re.findall(r"constexpr int (\w+) = (\d+);", (FOLDER / "tuning.cuh").read_text()))
THREADS, ITEMS, HISTOGRAM_ROWS, SHARED_COUNTERS = (
    int(_TUNING[name]) for name in ("THREADS", "ITEMS", "HISTOGRAM_ROWS", "SHARED_COUNTERS")
)
TILE = THREADS * ITEMS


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
