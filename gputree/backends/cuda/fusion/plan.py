"""Traces a function once for each form of its arguments, and from then on only launches its kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputree.backends.cuda.fusion.arrays import Traced
from gputree.backends.cuda.fusion.nesting import Flattener, rebuilt
from gputree.backends.cuda.fusion.numbers import Conditions, Number, function_of_given
from gputree.backends.cuda.fusion.passes import Download, TracedBackend, TracedSegments
from gputree.backends.cuda.fusion.source import Kernel
from gputree.backends.cuda.fusion.values import Job, Value, has_no_element
from gputree.backends.cuda.kernels import launch_written
from gputree.backends.cuda.prefilled import Prefilled
from gputree.backends.cuda.segments import DeviceSegments

_NUMBERS: dict[type, Callable[[Any], Hashable]] = dict.fromkeys((int, float, np.int64, np.float64), type)
_RESULTS = _NUMBERS | dict.fromkeys((Traced, Number, Download), type)


def _array_form(array: Any) -> Hashable:
    """Of the sizes, a kernel depends only on which of the leading axes have no more than one line."""
    if array.ndim == 1:
        return array.dtype, (), False
    return array.dtype, tuple([min(size, 2) for size in array.shape[:-1]]), _is_fortran(array)


def _is_fortran(array: Any) -> bool:
    flags = array.flags
    return flags.f_contiguous and not flags.c_contiguous


def _stand_in(leaf: Any, place: int, conditions: Conditions) -> Traced | Number:
    if type(leaf) in _NUMBERS:
        return Number(f"given[{place}]", leaf, conditions)
    shape = tuple(
        size
        if size < 2 and axis < leaf.ndim - 1
        else Number(f"given[{place}].shape[{axis}]", size, conditions)
        for axis, size in enumerate(leaf.shape)
    )
    return Traced(Value(shape, leaf.dtype, argument=place, is_fortran=_is_fortran(leaf)))


def _blank(kind: type, **members: Any) -> Any:
    made: Any = object.__new__(kind)
    vars(made).update(members)
    return made


def _evaluator(codes: Iterable[object]) -> Callable[[list[Any]], Any]:
    return function_of_given(f"[{', '.join(map(str, codes))}]")


class Launch(NamedTuple):
    name: str
    source: str
    arguments: Callable[[list[Any]], Any]
    """Gives the number of blocks, and then the kernel's arguments."""


class Plan:
    """The kernels of one trace. They work on the list ``given``: a call's arrays and numbers, and after those
    the ``_buffers`` that the call allocates.
    """

    def __init__(self, backend: Any, function: Callable[..., Any], form: Hashable, leaves: list[Any]) -> None:
        conditions, traced = Conditions(), TracedBackend(backend.tuning)
        stand_ins = (_stand_in(leaf, place, conditions) for place, leaf in enumerate(leaves))
        objects = [traced, traced.xp]
        self.refusal: str | None = None
        """Why the function could not be traced. It then runs as it is, which shows any fault of its own."""
        try:
            result = function(
                *rebuilt(form, stand_ins, objects, partial(_blank, TracedSegments, xp=traced.xp))
            )
            results = Flattener(_RESULTS, objects)
            self._form, self._n_leaves = results.form_of(result), len(leaves)
            self._write(function.__name__.strip("_"), results.leaves, conditions)
        except (NotImplementedError, AttributeError, TypeError) as error:
            self.refusal = repr(error)
        self.fits = function_of_given(" and ".join(conditions.codes) or "True")

    def _write(self, name: str, results: list[Any], conditions: Conditions) -> None:
        """Only what a result or a later kernel reads is computed, so the last kernel is written first."""
        self._buffers: dict[Value, int] = {}
        self._jobs: dict[int, list[Job]] = defaultdict(list)
        self._results = _evaluator(list(map(self._result_code, results)))
        self.launches: list[Launch] = []
        pointers: set[int] = set()
        while self._jobs:
            stage = max(self._jobs)
            kernel = Kernel(stage, conditions, self._place_of)
            for job in self._jobs[stage]:
                kernel.add(job)
            del self._jobs[stage]
            source = kernel.source(f"{name}_{stage}")
            self.launches.insert(
                0, Launch(f"{name}_{stage}", source, _evaluator([kernel.n_blocks, *kernel.parameters]))
            )
            pointers |= kernel.pointers
        self._inputs = [place for place in pointers if place < self._n_leaves]
        self._shapes = _evaluator(
            f"({''.join(f'{size}, ' for size in value.shape)})" for value in self._buffers
        )

    def _result_code(self, result: Any) -> str:
        if isinstance(result, Download):
            return f"{self._result_code(result.array)}.tolist()"
        if not isinstance(result, Traced):
            return str(result)
        result.value.keep()
        return f"given[{self._place_of(result.value)}]"

    def _place_of(self, value: Value) -> int:
        if value.argument is not None:
            return value.argument
        if value not in self._buffers:
            self._buffers[value] = self._n_leaves + len(self._buffers)
            for job in value.jobs:
                if not has_no_element(job.shape):
                    self._jobs[job.stage].append(job)
        return self._buffers[value]

    def _allocate(self, prefilled: Prefilled, given: list[Any]) -> None:
        for value, shape in zip(self._buffers, self._shapes(given), strict=True):
            if value.start is None:
                given.append(prefilled.xp.empty(shape, value.dtype))
            else:
                given.append(prefilled.full(shape, value.start).view(value.dtype))

    def run(self, prefilled: Prefilled, given: list[Any], objects: list[Any]) -> Any:
        for place in self._inputs:
            if not given[place].flags.forc:
                given[place] = given[place].copy()
        self._allocate(prefilled, given)
        for name, source, arguments in self.launches:
            launch_written(prefilled.xp, name, source, *arguments(given))
        segments = partial(_blank, DeviceSegments, xp=prefilled.xp, _prefilled=prefilled)
        return rebuilt(self._form, iter(self._results(given)), objects, segments)


PLANS: dict[tuple[Any, ...], list[Plan]] = {}


def refusals() -> dict[str, str]:
    """The fused functions that have had to run as they are, each with the reason."""
    return {key[0].__qualname__: plan.refusal for key, own in PLANS.items() for plan in own if plan.refusal}


def run_fused(backend: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if function.__closure__:
        raise TypeError(f"{function.__name__} must take all that it uses as arguments, to be fused.")
    flat = Flattener(_NUMBERS | {backend.xp.ndarray: _array_form}, [backend, backend.xp])
    form = flat.form_of(arguments)
    plans = PLANS.setdefault((function, backend.tuning, form), [])
    for plan in plans:
        if plan.fits(flat.leaves):
            break
    else:
        plans.append(plan := Plan(backend, function, form, flat.leaves))
    return function(*arguments) if plan.refusal else plan.run(backend.prefilled, flat.leaves, flat.objects)
