"""Builds a public estimator from groups of parameters, so that each parameter is written only once.

A group is a base class that gives, for each of its parameters:

- the type and the default, as a class attribute;
- the valid values, in ``_parameter_constraints``;
- the description, under "Parameters" in its docstring.

An estimator gets the constructor, the checks and the ``help()`` of all the groups that it inherits from.
Where several name a parameter, the first in the method resolution order wins.
"""

import inspect
from collections import ChainMap
from dataclasses import field, make_dataclass
from functools import cache
from typing import Any, TypeVar, dataclass_transform

from gputree.docstrings import complete
from gputree.storage.state import ESTIMATORS

Class = TypeVar("Class", bound=type[Any])


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def parameter_group(cls: Class) -> Class:
    """Take the class's public annotations, with their values, as parameters and their defaults."""
    cls._declared = {}
    for name, kind in inspect.get_annotations(cls).items():
        if name[0] != "_":
            cls._declared[name] = name, kind, getattr(cls, name)
            delattr(cls, name)
    return cls


@cache
def _complete_methods(cls: type) -> None:
    """Complete the docstrings of the class's own public methods from those of its bases."""
    for name, method in vars(cls).items():
        if name[0] != "_" and inspect.isfunction(method):
            complete(method, _own_bases(cls))


@dataclass_transform(kw_only_default=True, eq_default=False)
def public_estimator(cls: Class) -> Class:
    """Give the class its constructor, checks and docstring, and let files and pickles name it."""
    bases = _own_bases(parameter_group(cls))
    declared = ChainMap(*(vars(base).get("_declared", {}) for base in bases))
    constraints = ChainMap(*(vars(base).get("_parameter_constraints", {}) for base in bases))
    cls._parameter_constraints = {name: constraints[name] for group in declared.maps for name in group}
    # Only the constructor is borrowed. Dask takes a dataclass for its fields alone, and would lose the fit.
    fields = [declared[name] for name in cls._parameter_constraints]
    twin = make_dataclass(
        cls.__name__, fields, namespace={"__doc__": "."}, repr=False, eq=False, kw_only=True
    )
    cls.__init__ = vars(twin)["__init__"]
    complete(cls, bases)
    for base in bases:
        _complete_methods(base)
    ESTIMATORS[cls.__name__] = cls
    return cls


def _own_bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if base.__module__.startswith("gputree.")]
