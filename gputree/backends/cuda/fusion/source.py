"""Writes the jobs of one stage as one kernel. kernels/fused.cuh has the parts that it is made of."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.backends.cuda.fusion.numbers import Conditions, Number, Size, is_fixed_at
from gputree.backends.cuda.fusion.values import Index, Job, Shape, Value
from gputree.backends.cuda.kernels import FUSED_TILE


def literal(number: Any) -> str:
    if isinstance(number, float):
        return f"__longlong_as_double({literal(np.float64(number).view(np.int64))})"
    return str(int(number)) if 0 <= number < 2**31 else f"(i64){int(number) % 2**64}ULL"


class Kernel:
    """``place_of`` gives a value's place in the list ``given``, and sees to it that the value is filled."""

    def __init__(self, stage: int, conditions: Conditions, place_of: Callable[[Value], int]) -> None:
        self.stage, self.conditions, self.place_of = stage, conditions, place_of
        self.parameters: dict[str, tuple[str, str]] = {}
        """The C type and the name that go with the Python expression of each argument."""
        self.pointers: set[int] = set()
        self._sections: dict[tuple[str, ...], Section] = {}

    def parameter(self, code: str, c_type: str) -> str:
        return self.parameters.setdefault(code, (c_type, f"p{len(self.parameters)}"))[1]

    def add(self, job: Job) -> None:
        """Jobs of the same shape share a section, and with it whatever they both compute."""
        whole = job.shape or (1,)
        axes = [axis for axis, size in enumerate(whole) if axis == len(whole) - 1 or not is_fixed_at(size, 1)]
        shape = tuple(whole[axis] for axis in axes)
        key = tuple(map(self.conditions.name_of, shape))
        if key not in self._sections:
            self._sections[key] = Section(self, shape)
        index = dict(zip(axes, self._sections[key].index, strict=True))
        job.write(self._sections[key], [index.get(axis, "0") for axis in range(len(job.shape))])

    @property
    def n_blocks(self) -> Size:
        return sum(section.n_blocks for section in self._sections.values())

    def source(self, name: str) -> str:
        sections, block = list(self._sections.values()), "blockIdx.x"
        if chained := [section for section in sections if section.has_chains]:
            block = f"take_ticket({chained[0].pointer(_zeros(1), True)})"
        parameters = ", ".join(map(" ".join, self.parameters.values()))
        header = f"__global__ void __launch_bounds__(THREADS, 1) {name}({parameters}) {{"
        body = (line for section in sections for line in section.lines())
        return "\n".join([header, f"unsigned block = {block};", *body, "}"])


def _zeros(size: Size) -> Value:
    return Value((size,), np.dtype(np.uint64), start=0)


class Section:
    """Some blocks of a kernel. Each takes one tile of the last axis, in one line of the other axes."""

    def __init__(self, kernel: Kernel, shape: Shape) -> None:
        self.kernel, self.has_chains = kernel, False
        self.n_blocks = math.prod(shape[:-1], start=(shape[-1] + FUSED_TILE - 1) // FUSED_TILE)
        self._body: list[str] = []
        self._collectors: list[str] = []
        self._known: ChainMap[object, str] = ChainMap()
        sizes = list(map(self.number, shape))
        self._tile = f"block, {' * '.join(sizes[:-1]) or 1}, {sizes[-1]}"
        line, self.index = "tile.line", ["i"]
        for axis in reversed(range(len(shape) - 1)):
            self.index.insert(0, self.let(f"{line} % (unsigned){sizes[axis]}" if axis else line))
            line = f"{line} / (unsigned){sizes[axis]}"

    def lines(self) -> list[str]:
        return [
            f"if (const Tile<{int(bool(self._collectors))}> tile({self._tile}); tile.exists) {{",
            *(f"auto c{number} = {made};" for number, made in enumerate(self._collectors)),
            "FOR_POSITIONS(i, tile) {",
            *self._body,
            "}",
            *(f"c{number}.finish(tile);" for number in range(len(self._collectors))),
            "return;",
            "}",
        ]

    def add(self, statement: str) -> None:
        self._body.append(statement)

    def variable(self, c_type: str, start: str) -> str:
        name = f"v{len(self._body)}"
        self.add(f"{c_type} {name} = {start};")
        return name

    def let(self, expression: str, c_type: str = "i64") -> str:
        """A name for the expression, which is computed only once."""
        if (c_type, expression) not in self._known:
            self._known[c_type, expression] = self.variable(c_type, f"({c_type})({expression})")
        return self._known[c_type, expression]

    def within(self, header: str, write: Callable[[], str]) -> None:
        """An ``if`` or a ``for`` around what ``write`` adds, and around the statement that it returns."""
        self.add(f"{header} {{")
        self._known = self._known.new_child()
        self.add(f"{write()} }}")
        self._known = self._known.parents

    def number(self, number: Size) -> str:
        if not isinstance(number, Number):
            return literal(number)
        if isinstance(number.now, float):
            return self.kernel.parameter(number.code, "double")
        if isinstance(number.now, bool):
            return self.kernel.parameter(number.code, "bool")
        name = self.kernel.conditions.name_of(number)
        return name if name.isdigit() else self.kernel.parameter(name, "i64")

    def pointer(self, value: Value, is_written: bool = False) -> str:
        place = self.kernel.place_of(value)
        self.kernel.pointers.add(place)
        return self.kernel.parameter(
            f"given[{place}]", f"{'const ' * (not is_written)}{value.c_type}* __restrict__"
        )

    def offset(self, shape: Shape, index: Index) -> str:
        offset = "0"
        for size, position in zip(shape, index, strict=True):
            if not is_fixed_at(size, 1):
                offset = (
                    position if offset == "0" else self.let(f"{offset} * {self.number(size)} + {position}")
                )
        return offset

    def read(self, value: Value, index: Index) -> str:
        key = value, *index
        if key not in self._known:
            if value.element is None or (value.jobs and value.stage < self.kernel.stage):
                step = -1 if value.is_fortran else 1
                expression = f"{self.pointer(value)}[{self.offset(value.shape[::step], index[::step])}]"
            else:
                expression = value.element(self, index)
            self._known[key] = self.let(expression, value.c_type)
        return self._known[key]

    def collector(self, kind: str, *arguments: str, needs_chain: bool = False) -> str:
        """The name of a new struct of fused.cuh, to which a thread adds its positions."""
        if needs_chain:
            self.has_chains, arguments = True, (*arguments, self.pointer(_zeros(self.n_blocks), True))
        self._collectors.append(f"{kind}{{{', '.join(arguments)}}}")
        return f"c{len(self._collectors) - 1}"
