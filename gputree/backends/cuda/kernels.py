"""Finds, compiles and launches the kernels. A variant is compiled on first use, and CuPy caches it."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from gputree.typing import ArrayModule

OPTIONS = ("--std=c++17", "--fmad=false")

_PACKAGE = Path(__file__).parents[2]
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_REALS = ("float", "double")
VARIANTS = {
    "features.cu": [
        "sort_keys<float, int>",
        "sort_keys<double, i64>",
        *(f"gather_values<{real}>" for real in _REALS),
    ],
    "histogram.cu": ["histogram<unsigned char>", "histogram<unsigned short>"],
    "partition.cu": ["partition", "select_positions"],
    "scan.cu": [
        f"scan<Formula::{name}, Options::{options}>"
        for name in ("quadratic", "newton", "poisson", "agreement", "gini", "entropy")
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
C_TYPES = {
    "f4": "float",
    "f8": "double",
    "i8": "i64",
    "b1": "bool",
    "u1": "unsigned char",
    "u2": "unsigned short",
}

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
        _kernel(cupy, variant, cupy.cuda.Device().id)((n_blocks,), (THREADS,), arguments)


def c_type(array: Any) -> str:
    return C_TYPES[array.dtype.str[1:]]


def blocks(count: int, size: int = TILE) -> int:
    return -(-count // size)
