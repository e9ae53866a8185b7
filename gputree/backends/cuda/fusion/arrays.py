"""Stand-ins for arrays and for ``xp``, with the part of NumPy's interface that a fused function may use."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partialmethod, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gputree.backends.cuda.fusion import collecting, operations
from gputree.backends.cuda.fusion.numbers import Number, Size, is_fixed_at
from gputree.backends.cuda.fusion.values import Shape, Value

_MOST_LINES = 16
_SIGN_BIT = np.iinfo(np.int64).min


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Traced) else operand


def _shape(shape: Any) -> Shape:
    return tuple(shape) if isinstance(shape, tuple | list) else (shape,)


class Traced(NDArrayOperatorsMixin):
    """An operation in place gives an array a new ``value``. Its views, or the array that it is a view of,
    would miss the change. So those may not be read again, and an argument may not be changed at all.
    """

    def __init__(self, value: Value, view_of: Traced | None = None) -> None:
        self._value = value
        self._history: list[Value] = [value] if view_of is None else view_of._history
        """The values that their shared memory has held."""
        self._n_seen = len(self._history)
        self.shape, self.dtype, self.ndim = value.shape, value.dtype, len(value.shape)
        self.size = self.shape[0] if self.ndim == 1 else math.prod(self.shape)

    @property
    def value(self) -> Value:
        if self._n_seen < len(self._history):
            raise NotImplementedError("An array was changed through another view of it.")
        return self._value

    def __len__(self) -> int:
        if self.ndim == 1:
            raise NotImplementedError(
                "In a fused function use size: len would compile it again for each length."
            )
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Traced]:
        return (self[line] for line in range(len(self)))

    def __bool__(self) -> bool:
        raise NotImplementedError("A fused function cannot look at the values of an array.")

    def _become(self, value: Value) -> Traced:
        if self._history[0].argument is not None:
            raise NotImplementedError("A fused function cannot change an argument in place.")
        self._value = operations.broadcast(Traced(value).astype(self.dtype).value, self.shape)
        self._history.append(self._value)
        self._n_seen = len(self._history)
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Sequence[Traced] = ()) -> Any:
        if method != "__call__":
            return NotImplemented
        result = operations.apply(ufunc, *map(_value, inputs))
        return out[0]._become(result) if out else Traced(result)

    def __getitem__(self, key: Any) -> Traced:
        keys = list(key) if isinstance(key, tuple) else [key]
        if keys and all(isinstance(each, Traced) for each in keys):
            return Traced(operations.pick(self.value, [each.value for each in keys]))
        if isinstance(key, int) and key >= _MOST_LINES:
            raise NotImplementedError("A Python loop over so many lines is too long to write out.")
        n_left_out = self.ndim - sum(each is not None and each is not ... for each in keys)
        place = next((place for place, each in enumerate(keys) if each is ...), len(keys))
        keys[place : place + 1] = [slice(None)] * n_left_out
        return Traced(operations.sliced(self.value, keys), self)

    def __setitem__(self, positions: Traced, values: Any) -> None:
        if self.ndim != 1 or not isinstance(positions, Traced) or positions.dtype.kind != "i":
            raise NotImplementedError("A fused function can assign only to positions in a vector.")
        values = values if isinstance(values, Traced) else TracedModule.full((), values, self.dtype)
        self._become(collecting.scattered(self.value, positions.value, values.value))

    def copy(self) -> Traced:
        value = self.value
        return Traced(
            value if value.argument is None else operations.moved(value, self.shape, lambda _, same: same)
        )

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if self.dtype == dtype:
            return self.copy()
        return Traced(operations.elementwise("{0}", [self.value], [np.dtype(dtype)] * 2))

    def view(self, dtype: Any) -> Traced:
        return Traced(operations.reinterpreted(self.value, np.dtype(dtype)), self)

    def reshape(self, *shape: Any) -> Traced:
        shape = _shape(shape[0]) if len(shape) == 1 else shape
        return self if self.ndim == len(shape) == 1 else Traced(operations.reshaped(self.value, shape), self)

    def take(self, positions: Traced, axis: int | None = None) -> Traced:
        source = self.reshape(-1) if axis is None else self
        return Traced(operations.take(source.value, positions.value, (axis or 0) % source.ndim))

    def searchsorted(self, values: Traced, side: str = "left") -> Traced:
        return Traced(operations.searched(self.value, values.value, side))

    def cumsum(self) -> Traced:
        """The sums must stay under 2**61 in size."""
        return Traced(collecting.running_sums(self.reshape(-1).value))

    def by_segment(self, ufunc: np.ufunc, segment_of: Traced, count: Size) -> Traced:
        """The sum, maximum or minimum of each segment of the last axis."""
        if ufunc is np.add:
            if self.dtype.kind == "f":
                raise NotImplementedError("A sum of floats would depend on their order.")
            return Traced(collecting.reduced("Add", [(self.value, segment_of.value)], count, np.int64))
        # Values become unsigned keys of which the greatest wins, so that every result can start at zero.
        flip, is_float = _SIGN_BIT if ufunc is np.maximum else ~_SIGN_BIT, self.dtype.kind == "f"
        keys = (_in_order(self.view(np.int64)) if is_float else self.astype(np.int64)) ^ flip
        won = Traced(collecting.reduced("Greatest", [(keys.value, segment_of.value)], count, np.int64)) ^ flip
        return _in_order(won).view(np.float64) if is_float else won.astype(self.dtype)

    def _reduce(self, ufunc: np.ufunc, axis: int | None = None, keepdims: bool = False) -> Traced:
        if axis is None:
            line = self.reshape(-1)
            return line.by_segment(ufunc, TracedModule.zeros(line.size, int), 1)[0][
                (None,) * self.ndim * keepdims
            ]
        if not 0 <= axis < self.ndim - 1 or keepdims:
            raise NotImplementedError("A fused function can reduce a leading axis, or else all axes.")
        values = self.astype(np.int64) if ufunc is np.add and self.dtype.kind in "bi" else self
        if is_fixed_at(self.shape[axis], 1) or is_fixed_at(self.shape[axis], 2):
            lines = (values[(slice(None),) * axis + (line,)] for line in range(self.shape[axis]))
            return reduce(ufunc, lines).copy()
        return Traced(operations.folded(ufunc, values.value, axis))

    sum = partialmethod(_reduce, np.add)
    max = any = partialmethod(_reduce, np.maximum)
    min = all = partialmethod(_reduce, np.minimum)

    def argmax(self, axis: int) -> Traced:
        positions = TracedModule.arange(self.shape[axis])[(..., *[None] * (self.ndim - 1 - axis))]
        is_best = self == self.max(axis)[(slice(None),) * axis + (None,)]
        return TracedModule.where(is_best, positions, self.shape[axis]).min(axis)


def _in_order(bits: Any) -> Any:
    """The bits of floats as integers of the same order. The mapping is its own inverse."""
    return bits ^ ((bits >> 63) & ~_SIGN_BIT)


class TracedModule:
    """Stands in for ``xp``. NumPy's own ufuncs pass traced arrays on to ``Traced``."""

    def __getattr__(self, name: str) -> Any:
        if not isinstance(getattr(np, name), np.ufunc | type):
            raise NotImplementedError(f"A fused function cannot use {name}.")
        return getattr(np, name)

    @staticmethod
    def empty(shape: Any, dtype: Any = float) -> Traced:
        return Traced(Value(_shape(shape), np.dtype(dtype)))

    @staticmethod
    def full(shape: Any, number: Any, dtype: Any = None) -> Traced:
        value = operations.constant(number, dtype or operations.kind_of(number))
        value = operations.broadcast(value, _shape(shape))
        value.constant = None if isinstance(number, Number) else number
        return Traced(value)

    @staticmethod
    def zeros(shape: Any, dtype: Any = float) -> Traced:
        return TracedModule.full(shape, 0, dtype)

    @staticmethod
    def ones(shape: Any, dtype: Any = float) -> Traced:
        return TracedModule.full(shape, 1, dtype)

    @staticmethod
    def arange(*bounds: Size, dtype: Any = int) -> Traced:
        count = bounds[0] if len(bounds) == 1 else bounds[1] - bounds[0]
        steps = Traced(Value((count,), np.dtype(np.int64), 0, lambda _, index: index[0]))
        return (steps if len(bounds) == 1 else steps + bounds[0]).astype(dtype)

    @staticmethod
    def where(mask: Traced, chosen: Any, other: Any) -> Traced:
        kinds = (operations.kind_of(_value(each)) for each in (chosen, other))
        dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
        operands = [mask.value, _value(chosen), _value(other)]
        return Traced(operations.elementwise("{0} ? {1} : {2}", operands, [np.dtype(bool), *[dtype] * 3]))

    @staticmethod
    def clip(values: Any, low: Any, high: Any) -> Traced:
        return np.minimum(np.maximum(values, low), high)

    @staticmethod
    def divmod(values: Any, divisor: Any) -> tuple[Traced, Traced]:
        return values // divisor, values % divisor

    @staticmethod
    def broadcast_to(values: Traced, shape: Any) -> Traced:
        return Traced(
            operations.broadcast(values.value, operations.common_shape(values.shape, shape)), values
        )

    @staticmethod
    def concatenate(parts: Sequence[Traced], axis: int = 0) -> Traced:
        return Traced(operations.concatenated([part.value for part in parts], axis % parts[0].ndim))

    @staticmethod
    def stack(parts: Sequence[Traced], axis: int = 0) -> Traced:
        return TracedModule.concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)

    searchsorted = staticmethod(Traced.searchsorted)
