"""The operations that need all of an array before any of their result can be read. Each ends a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gputree.backends.cuda.fusion.numbers import Size
from gputree.backends.cuda.fusion.operations import broadcast, position
from gputree.backends.cuda.fusion.values import Index, Job, Value, Writer, filled

Write = Callable[[Value, Writer, Index], None]
"""Writes what happens at one index, given the value that is being filled."""


def _job(write: Write, out: Value, *inputs: Value) -> Job:
    return Job(max(value.stage for value in inputs), inputs[0].shape, partial(write, out))


def _line(code: Writer, out: Value, index: Index) -> str:
    """A pointer to the line of ``out`` that goes with this index."""
    return f"{code.pointer(out, True)} + {code.offset(out.shape, [*index[:-1], '0'])}"


def reduced(op: str, parts: Sequence[tuple[Value, Value]], count: Size, dtype: type) -> Value:
    """Reduce the last axis into ``count`` segments, by ``Add`` or ``Greatest`` of fused.cuh.

    Each part is some values, and the segment of each position, which must never decrease.
    """

    def write(values: Value, segment_of: Value, out: Value, code: Writer, index: Index) -> None:
        segment, value = code.read(segment_of, index[-1:]), code.read(values, index)
        code.add(
            f"{code.collector(f'Reduction<{op}>')}.add((u64*){_line(code, out, index)}, {segment}, {value});"
        )

    shape = (*parts[0][0].shape[:-1], count)
    return filled(shape, dtype, lambda out: [_job(partial(write, *part), out, *part) for part in parts], 0)


def running_sums(values: Value) -> Value:
    """Along the last axis, modulo 2**62."""

    def write(out: Value, code: Writer, index: Index) -> None:
        sums = code.collector("RunningSums", code.pointer(out, True), needs_chain=True)
        code.add(f"{sums}.add(tile, i, {code.read(values, index)});")

    return filled(values.shape, np.int64, lambda out: [_job(write, out, values)])


def selected(mask: Value, count: Size) -> Value:
    def write(out: Value, code: Writer, index: Index) -> None:
        selection = code.collector("Selection", code.pointer(out, True), needs_chain=True)
        code.add(f"{selection}.add(tile, i, {code.read(mask, index)});")

    return filled((count,), np.int64, lambda out: [_job(write, out, mask)])


def scattered(old: Value, positions: Value, values: Value) -> Value:
    """A vector with the values at these positions. Of those that share a position, any one may stay."""
    values = broadcast(values, positions.shape)

    def write(out: Value, code: Writer, index: Index) -> None:
        place = position(code, positions, index, old.shape[0])
        code.add(f"{code.pointer(out, True)}[{place}] = {code.read(values, index)};")

    def alone(out: Value) -> list[Job]:
        return [_job(write, out, positions, values)]

    def after_a_copy(out: Value) -> list[Job]:
        return [
            old.store_job(out),
            *(job._replace(stage=max(job.stage, old.stage + 1)) for job in alone(out)),
        ]

    if old.constant is not None and old.dtype.itemsize == 8:
        return filled(old.shape, old.dtype, alone, np.array(old.constant, old.dtype).view(np.int64).item())
    is_unwritten = old.element is None and not old.jobs and old.argument is None  # as ``empty`` makes it
    return filled(old.shape, old.dtype, alone if is_unwritten else after_a_copy)
