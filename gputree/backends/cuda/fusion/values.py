"""What a trace notes of each array: how to compute one element, and in which kernel at the earliest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gputree.backends.cuda.fusion.numbers import Size, is_fixed_at
from gputree.backends.cuda.structs import DTYPES

Index = Sequence[str]
"""One C expression for each axis."""
Shape = tuple[Size, ...]

C_TYPES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


class Writer(Protocol):
    """Where the code of one element is written: see ``source.Section``."""

    def read(self, value: Value, index: Index) -> str: ...
    def number(self, number: Size) -> str: ...
    def pointer(self, value: Value, is_written: bool = False) -> str: ...
    def offset(self, shape: Shape, index: Index) -> str: ...
    def let(self, expression: str, c_type: str = "i64") -> str: ...
    def variable(self, c_type: str, start: str) -> str: ...
    def add(self, statement: str) -> None: ...
    def within(self, header: str, write: Callable[[], str]) -> None: ...
    def collector(self, kind: str, *arguments: str, needs_chain: bool = False) -> str: ...


class Job(NamedTuple):
    """Something that one kernel does at every index of a shape, to fill an array in memory."""

    stage: int
    shape: Shape
    write: Callable[[Writer, Index], None]


@dataclass(eq=False)
class Value:
    """An array that never changes. Kernel number ``stage`` is the first that can read it.

    It is computed wherever it is read, by ``element``, which returns a C expression. If it has no
    ``element``, it lies in memory: as one of the call's arguments, or as the work of its ``jobs``.
    """

    shape: Shape
    dtype: np.dtype
    stage: int = 0
    element: Callable[[Writer, Index], str] | None = None
    jobs: list[Job] = field(default_factory=list)
    """A value with both an ``element`` and jobs is computed in its own stage, and loaded in later ones."""
    has_loop: bool = False
    """Whether an element is too costly to compute for each of many readers."""
    start: int | None = None
    """The bits that each element holds before the jobs run, if that matters. Elements are then 8 bytes."""
    constant: float | None = None
    """The number in every element, if that is known when the function is traced."""
    argument: int | None = None
    """Its place among the call's arrays and numbers."""
    is_fortran: bool = False

    @property
    def c_type(self) -> str:
        return C_TYPES[self.dtype]

    def store_job(self, into: Value) -> Job:
        def write(code: Writer, index: Index) -> None:
            code.add(
                f"{code.pointer(into, True)}[{code.offset(self.shape, index)}] = {code.read(self, index)};"
            )

        return Job(self.stage, self.shape, write)

    def keep(self) -> None:
        """Have this value written to memory if a later kernel reads it, or if it is a result."""
        if self.element is not None and not self.jobs:
            self.jobs.append(self.store_job(self))

    @cached_property
    def in_memory(self) -> Value:
        """This value for readers in later kernels, which load it."""
        if self.element is None:
            return self
        return filled(self.shape, self.dtype, lambda out: [self.store_job(out)])


def computed(shape: Shape, dtype: object, element: Callable[[Writer, Index], str], *inputs: Value) -> Value:
    stage = max((value.stage for value in inputs), default=0)
    has_loop = any(value.has_loop and value.stage == stage for value in inputs)
    return Value(shape, np.dtype(dtype), stage, element, has_loop=has_loop)  # type: ignore[call-overload]


def filled(
    shape: Shape, dtype: object, jobs: Callable[[Value], list[Job]], start: int | None = None
) -> Value:
    """A value that some jobs fill, and that is ready in the kernel after theirs."""
    value = Value(shape, np.dtype(dtype), start=start)  # type: ignore[call-overload]
    value.jobs = jobs(value)
    value.stage = 1 + max(job.stage for job in value.jobs)
    return value


def has_no_element(shape: Shape) -> bool:
    return any(is_fixed_at(size, 0) for size in shape)
