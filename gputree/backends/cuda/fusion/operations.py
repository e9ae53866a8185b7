"""The operations whose results are computed where they are read, and so need no kernel of their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from gputree.backends.cuda.fusion.numbers import Number, Size, is_fixed_at, now
from gputree.backends.cuda.fusion.values import C_TYPES, Index, Shape, Value, Writer, computed, has_no_element

_SIGNS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
    np.bitwise_xor: "^",
    np.left_shift: "<<",
    np.right_shift: ">>",
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
}
_FUNCTIONS = (
    np.minimum,
    np.maximum,
    np.fmin,
    np.fmax,
    np.absolute,
    np.sign,
    np.invert,
    np.floor_divide,
    np.remainder,
)
"""These are in kernels/fused.cuh."""
_EXACT_IN_CUDA = (np.rint, np.ceil, np.floor, np.sqrt, np.isnan)
FORMULAS: dict[Any, str] = {
    np.negative: "-{0}",
    **{ufunc: f"{{0}} {sign} {{1}}" for ufunc, sign in _SIGNS.items()},
    **{each: f"{each.__name__}_of({'{0}' if each.nin == 1 else '{0}, {1}'})" for each in _FUNCTIONS},
    **{each: f"{each.__name__}({{0}})" for each in _EXACT_IN_CUDA},
}
_WRAPPING = (np.add, np.subtract, np.multiply, np.left_shift)
"""Integers wrap round in NumPy. In C++ only unsigned ones do."""


def constant(number: Any, dtype: Any) -> Value:
    number = number.item() if isinstance(number, np.generic) else number
    return computed((), dtype, lambda code, _: code.number(number))


def kind_of(operand: Any) -> Any:
    """What decides the dtype of a result. As in NumPy, a Python number takes on that of the arrays."""
    if isinstance(operand, Value | np.generic):
        return operand.dtype
    return (
        np.dtype(bool)
        if isinstance(now(operand), bool)
        else float
        if isinstance(now(operand), float)
        else int
    )


def common_size(sizes: Sequence[Size]) -> Size:
    """The length of an axis after broadcasting."""
    sizes = [size for size in sizes if not is_fixed_at(size, 1)] or [1]
    common = max(sizes, key=lambda size: (now(size) != 1, isinstance(size, int)))
    for size in sizes:
        if now(size) not in (1, now(common)):
            raise ValueError(f"Axes of {now(size)} and {now(common)} elements cannot be broadcast together.")
        if isinstance(size, Number):
            size.conditions.equate(size, common if now(size) == now(common) else 1)
    return common


def common_shape(*shapes: Shape) -> Shape:
    axes = range(-max(map(len, shapes)), 0)
    return tuple(common_size([shape[axis] for shape in shapes if len(shape) >= -axis]) for axis in axes)


def moved(value: Value, shape: Shape, old_index: Callable[[Writer, Index], Index], *others: Value) -> Value:
    """The same elements in other places. ``old_index`` may read the ``others``."""
    return computed(
        shape, value.dtype, lambda code, index: code.read(value, old_index(code, index)), value, *others
    )


def _repeatable(value: Value) -> Value:
    return value.in_memory if value.has_loop else value


def broadcast(value: Value, shape: Shape) -> Value:
    first = len(shape) - len(value.shape)
    is_repeated = [
        is_fixed_at(own, 1) or now(own) != now(size)
        for own, size in zip(value.shape, shape[first:], strict=True)
    ]
    if not first and not any(is_repeated):
        return value
    if not all(
        is_fixed_at(size, 1) for size, own in zip(shape, [True] * first + is_repeated, strict=True) if own
    ):
        value = _repeatable(value)
    return moved(
        value,
        shape,
        lambda _, index: ["0" if own else i for own, i in zip(is_repeated, index[first:], strict=True)],
    )


def elementwise(formula: str, operands: Sequence[Any], dtypes: Sequence[np.dtype]) -> Value:
    """``dtypes`` has the one that each operand is converted to, and then that of the result."""
    pairs = list(zip(operands, dtypes, strict=False))
    values = [each if isinstance(each, Value) else constant(each, dtype) for each, dtype in pairs]
    shape = common_shape(*(value.shape for value in values))
    values = [broadcast(value, shape) for value in values]

    def element(code: Writer, index: Index) -> str:
        # CuPy compiles float32 arithmetic to flush denormals, so a float32 is only ever widened.
        texts = [f"{'widen' * (value.dtype == np.float32)}({code.read(value, index)})" for value in values]
        return formula.format(
            *(f"({C_TYPES[dtype]}){text}" for text, dtype in zip(texts, dtypes, strict=False))
        )

    if np.dtype(np.float32) in dtypes:
        raise NotImplementedError("A fused function cannot compute in float32.")
    return computed(shape, dtypes[-1], element, *values)


def apply(ufunc: np.ufunc, *operands: Any) -> Value:
    if ufunc not in FORMULAS:
        raise NotImplementedError(f"A fused function cannot use {ufunc.__name__}.")
    *inputs, result = ufunc.resolve_dtypes((*map(kind_of, operands), None))
    if ufunc in _WRAPPING and result.kind == "i":
        return elementwise(FORMULAS[ufunc].format("(u64){0}", "(u64){1}"), operands, [*inputs, result])
    return elementwise(FORMULAS[ufunc], operands, [*inputs, result])


def reinterpreted(value: Value, dtype: np.dtype) -> Value:
    if dtype.itemsize != value.dtype.itemsize:
        raise NotImplementedError("A fused function cannot view an array in a dtype of another size.")
    formula = "{0}"
    if (dtype.kind == "f") != (value.dtype.kind == "f"):
        formula = "__longlong_as_double({0})" if dtype.kind == "f" else "__double_as_longlong({0})"
    return elementwise(formula, [value], [value.dtype, dtype])


def position(code: Writer, positions: Value, index: Index, size: Size) -> str:
    """A negative position counts from the end."""
    own = code.read(positions, index)
    return code.let(f"{own} < 0 ? {own} + {code.number(size)} : {own}")


def take(value: Value, positions: Value, axis: int, may_be_negative: bool = True) -> Value:
    value, stop = _repeatable(value), axis + len(positions.shape)

    def old_index(code: Writer, index: Index) -> Index:
        if may_be_negative:
            return [
                *index[:axis],
                position(code, positions, index[axis:stop], value.shape[axis]),
                *index[stop:],
            ]
        return [*index[:axis], code.read(positions, index[axis:stop]), *index[stop:]]

    return moved(
        value, (*value.shape[:axis], *positions.shape, *value.shape[axis + 1 :]), old_index, positions
    )


def pick(value: Value, positions: Sequence[Value]) -> Value:
    """``value[positions]``, with one array of positions for each axis."""
    value, shape = _repeatable(value), common_shape(*(own.shape for own in positions))
    axes = list(zip((broadcast(own, shape) for own in positions), value.shape, strict=True))
    return moved(
        value, shape, lambda code, index: [position(code, own, index, size) for own, size in axes], *positions
    )


def sliced(value: Value, keys: Sequence[Any]) -> Value:
    """``value[keys]``, with a number or a slice for each axis, and None for each new one."""
    shape: list[Size] = []
    moves: list[tuple[Size, int | None]] = []  # for each old axis: where it starts, and its new axis
    for key in keys:
        if key is None:
            shape.append(1)
            continue
        size = value.shape[len(moves)]
        if not isinstance(key, slice):
            moves.append((_bound(key, size), None))
        elif key.step is None:
            start, stop = _bound(key.start, size, 0), _bound(key.stop, size, size)
            moves.append((start, len(shape)))
            shape.append(stop if is_fixed_at(start, 0) else stop - start)
        else:
            raise NotImplementedError("A fused function cannot slice with a step.")

    def old_index(code: Writer, index: Index) -> Index:
        return [
            index[axis]
            if axis is not None and is_fixed_at(start, 0)
            else code.let(f"{code.number(start)} + {0 if axis is None else index[axis]}")
            for start, axis in moves
        ]

    return moved(value, tuple(shape), old_index)


def _bound(key: Size, size: Size, default: Size = None) -> Size:
    return default if key is None else size + key if key < 0 else min(key, size)


def reshaped(value: Value, shape: Shape) -> Value:
    known = [size for size in shape if not is_fixed_at(size, -1)]
    shape = tuple(
        math.prod(value.shape) // math.prod(known) if is_fixed_at(own, -1) else own for own in shape
    )

    def old_index(code: Writer, index: Index) -> Index:
        rest, old = code.offset(shape, index), ["0"] * len(value.shape)
        axes = [axis for axis, size in enumerate(value.shape) if not is_fixed_at(size, 1)]
        for axis in reversed(axes[1:]):
            size = code.number(value.shape[axis])
            rest, old[axis] = code.let(f"{rest} / {size}"), code.let(f"{rest} % {size}")
        for axis in axes[:1]:
            old[axis] = rest
        return old

    return moved(value, shape, old_index)


def concatenated(parts: Sequence[Value], axis: int) -> Value:
    dtype = np.result_type(*(part.dtype for part in parts))
    shape = list(common_shape(*((*part.shape[:axis], 1, *part.shape[axis + 1 :]) for part in parts)))
    parts = [part for part in parts if not has_no_element(part.shape)] or parts[:1]
    stops = list(accumulate(part.shape[axis] for part in parts))
    shape[axis] = stops[-1]

    def element(code: Writer, index: Index) -> str:
        result = code.variable(C_TYPES[dtype], "0")

        def assign(part: Value, start: Size) -> str:
            own = code.let(f"{index[axis]} - {code.number(start)}")
            return f"{result} = {code.read(part, [*index[:axis], own, *index[axis + 1 :]])};"

        for part, start, stop in zip(parts, [0, *stops], stops, strict=False):
            header = f"{'else ' * (not is_fixed_at(start, 0))}if ({index[axis]} < {code.number(stop)})"
            code.within(header, partial(assign, part, start))
        return result

    return computed(tuple(shape), dtype, element, *parts)


def searched(ascending: Value, values: Value, side: str) -> Value:
    ascending = ascending.in_memory

    def element(code: Writer, index: Index) -> str:
        line = f"{code.pointer(ascending)}, {code.number(ascending.shape[0])}"
        return f"search_sorted<{int(side == 'right')}>({line}, {code.read(values, index)})"

    return computed(values.shape, np.int64, element, ascending, values)


def folded(ufunc: np.ufunc, values: Value, axis: int) -> Value:
    """Reduce an axis that is not the last. One thread walks along it."""

    def element(code: Writer, index: Index) -> str:
        result, step = code.variable(values.c_type, "0"), code.variable("i64", "0")

        def combine() -> str:
            own = code.read(values, [*index[:axis], step, *index[axis:]])
            return f"{result} = {step} ? {FORMULAS[ufunc].format(result, own)} : {own};"

        code.within(f"for (; {step} < {code.number(values.shape[axis])}; ++{step})", combine)
        return result

    value = Value(
        (*values.shape[:axis], *values.shape[axis + 1 :]), values.dtype, values.stage, element, has_loop=True
    )
    value.keep()
    return value
