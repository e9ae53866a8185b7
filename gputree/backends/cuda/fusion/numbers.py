"""The sizes and other numbers of a trace. They stay on the host, and may differ from call to call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any


class Conditions:
    """What a trace took for granted. A call that breaks one of the ``codes`` needs a trace of its own."""

    def __init__(self) -> None:
        self.codes: dict[str, None] = {}
        self._equal_to: dict[str, str] = {}

    def equate(self, one: Size, other: Size) -> None:
        if (first := self.name_of(one)) != (second := self.name_of(other)):
            self.codes[f"{one} == {other}"] = None
            self._equal_to[first] = second

    def name_of(self, size: Size) -> str:
        """The same text for all sizes that are known to be equal."""
        name = str(size)
        while name in self._equal_to:
            name = self._equal_to[name]
        return name


class Number:
    """``code`` is a Python expression over the list ``given`` of a call's arrays and numbers, and ``now`` is
    its value in the call that is traced. Arithmetic extends the code. Whatever needs the value itself, such
    as an ``if`` or a ``range``, adds a condition.
    """

    def __init__(self, code: str, now: Any, conditions: Conditions) -> None:
        self.code, self.now, self.conditions = code, now, conditions

    def __str__(self) -> str:
        return self.code

    def __bool__(self) -> bool:
        self.conditions.codes[self.code if self.now else f"not {self.code}"] = None
        return bool(self.now)

    def __index__(self) -> int:
        self.conditions.equate(self, self.now)
        return self.now

    def bit_length(self) -> Number:
        return Number(f"{self}.bit_length()", self.now.bit_length(), self.conditions)

    def __neg__(self) -> Number:
        return Number(f"(-{self})", -self.now, self.conditions)


Size = Any
"""The length of an axis: an int if it is the same in every call, and otherwise a ``Number``."""


def now(size: Size) -> Any:
    return size.now if isinstance(size, Number) else size


def is_fixed_at(size: Size, length: int) -> bool:
    return isinstance(size, int) and size == length


@cache
def function_of_given(code: str) -> Callable[[list[Any]], Any]:
    """Compile an expression that is made of the codes of numbers."""
    return eval(f"lambda given: {code}", {"inf": float("inf"), "nan": float("nan")})


def _operator(sign: str, is_reflected: bool) -> Callable[[Number, Any], Number]:
    def method(self: Number, other: Any) -> Number:
        if not isinstance(other, Number | int | float):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        value = function_of_given(f"given[0] {sign} given[1]")([now(left), now(right)])
        return Number(f"({left} {sign} {right})", value, self.conditions)

    return method


for _name, _sign in {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "lshift": "<<",
}.items():
    setattr(Number, f"__{_name}__", _operator(_sign, False))
    setattr(Number, f"__r{_name}__", _operator(_sign, True))
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    setattr(Number, f"__{_name}__", _operator(_sign, False))
