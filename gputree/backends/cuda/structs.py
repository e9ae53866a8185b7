"""Kernel arguments by name. A struct is declared once, in kernels/, and its layout is read from there.

CuPy checks no argument of a kernel, so a wrong name or dtype would otherwise give garbage.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = Path(__file__).parents[2]
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

DTYPES = {
    "bool": "?",
    "signed char": "i1",
    "unsigned char": "u1",
    "unsigned short": "u2",
    "int": "i4",
    "Cell": "i8",
    "i64": "i8",
    "u64": "u8",
    "float": "f4",
    "double": "f8",
}
_STRUCT = re.compile(r"^struct (\w+)(?: : (\w+))? \{$(.*?)^\};", re.MULTILINE | re.DOTALL)
_MEMBERS = re.compile(r"^    (const )?(\w[\w ]*?)(\*?) (\w+(?:, \w+)*);", re.MULTILINE)


class _Member(NamedTuple):
    name: str
    dtype: str | None
    """Of the member or of what it points to; None for a template's parameter."""
    is_pointer: bool
    is_input: bool


@cache
def declarations() -> dict[str, tuple[str, str]]:
    """The base and the body of each struct."""
    code = "".join(path.read_text() for path in sorted(FOLDER.glob("*.cu*")))
    return {name: (base, body) for name, base, body in _STRUCT.findall(code)}


def _members(struct: str) -> list[_Member]:
    if struct not in declarations():
        raise NotImplementedError(f"{struct} has no CUDA version: {FOLDER} declares no struct of that name.")
    base, body = declarations()[struct]
    return (_members(base) if base else []) + [
        _Member(name, DTYPES.get(c_type), bool(star), bool(const))
        for const, c_type, star, names in _MEMBERS.findall(body)
        for name in names.split(", ")
    ]


@cache
def _layout(struct: str) -> tuple[list[_Member], np.dtype]:
    members = _members(struct)
    fields = [(member.name, "u8" if member.is_pointer else member.dtype) for member in members]
    return members, np.dtype(fields or [("padding", "u1")], align=True)  # C++ gives an empty struct one byte


class Struct:
    """The ``value`` to pass for a struct, and the ``arrays`` that it points to, which it keeps alive.

    A pointer is given as a device array, or as None for null.
    """

    def __init__(self, struct: str, /, **given: Any) -> None:
        members, dtype = _layout(struct)
        if given.keys() != {member.name for member in members}:
            raise TypeError(
                f"{struct} has the members {[member.name for member in members]}, not {[*given]}."
            )
        self.arrays: dict[str, Any] = {}
        values = [self._address(m, given[m.name]) if m.is_pointer else given[m.name] for m in members]
        self.value = np.array([tuple(values or [0])], dtype)

    def _address(self, member: _Member, array: Any) -> int:
        if array is None:
            return 0
        if member.dtype and array.dtype != member.dtype:
            raise TypeError(f"{member.name} must hold {np.dtype(member.dtype)}, not {array.dtype}.")
        if not array.flags.c_contiguous:
            if not member.is_input:
                raise ValueError(f"{member.name} is written to, so it must be contiguous.")
            array = array.copy()
        self.arrays[member.name] = array
        return array.data.ptr
