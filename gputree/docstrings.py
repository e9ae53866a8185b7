"""Completes docstrings, so that ``help()`` stands alone while each parameter is described only once."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

Function = TypeVar("Function", bound=Callable)

_HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+) : (.*)((?:\n .*)*)", re.MULTILINE)


@cache
def _sections(doc: str) -> dict[str, str]:
    """The text under each numpydoc heading. The summary is under ""."""
    summary, *rest = _HEADING.split(inspect.cleandoc(doc))
    return {"": summary} | dict(zip(rest[::2], rest[1::2], strict=True))


@cache
def _entries(docs: tuple[str, ...], heading: str) -> dict[str, list[str]]:
    """Each name's type and description, from the first of the docstrings that lists it."""
    entries: dict[str, list[str]] = {}
    for doc in docs:
        for name, *parts in _ENTRY.findall(_sections(doc).get(heading, "")):
            entries.setdefault(name, parts)
    return entries


def complete(target: Callable, sources: Sequence[object]) -> None:
    """List every parameter of a function or class in its docstring, with the default from its signature.

    The descriptions come from the target's own docstring, or else from those of ``sources``. A class also
    gets all their attributes. A parameter that nothing describes is a ``KeyError`` on import.
    """
    if not target.__doc__:  # under python -OO
        return
    docs = tuple(each.__doc__ or "" for each in (target, *sources))
    parameters = []
    for name, parameter in inspect.signature(target).parameters.items():
        if name != "self":
            kind, text = _entries(docs, "Parameters")[name]
            default = "" if parameter.default is parameter.empty else f", default={parameter.default!r}"
            parameters.append(f"{name} : {kind}{default}{text}")
    attributes = _entries(docs, "Attributes") if isinstance(target, type) else {}
    listed = {
        "Parameters": "\n".join(parameters),
        "Attributes": "\n".join(f"{name} : {kind}{text}" for name, (kind, text) in attributes.items()),
    }
    sections = {"": ""} | listed | _sections(target.__doc__) | listed
    target.__doc__ = "\n\n".join(
        f"{heading}\n{'-' * len(heading)}\n{text}".strip() for heading, text in sections.items() if text
    )


def documented(*sources: object) -> Callable[[Function], Function]:
    """``complete`` as a decorator."""

    def decorate(function: Function) -> Function:
        complete(function, sources)
        return function

    return decorate
