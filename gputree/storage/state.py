"""What storage asks of an estimator, and which estimators a stored model may name."""

import inspect
from functools import cache
from typing import NamedTuple, Protocol

from gputree.model.fitted import Attributes, FitRecord, HasFittedModel, Parameters

ESTIMATORS: dict[str, type] = {}
"""The public estimators by name. Each adds itself when it is defined."""


class State(NamedTuple):
    """All that an estimator holds.

    Attributes
    ----------
    parameters : mapping
        Their present values.
    attributes : dict
        The fitted attributes, whose names end in ``_``. They are stored under these public names.
    record : FitRecord, or None before a fit
        ``records.py`` gives its fields their stored names.
    others : mapping
        Whatever else a user or a subclass has set. Only a pickle keeps it.
    """

    parameters: Parameters
    attributes: Attributes
    record: FitRecord | None
    others: Parameters


class Storable(HasFittedModel, Protocol):
    def __gputree_state__(self) -> State: ...

    def __gputree_restore__(self, state: State) -> None: ...


def new_model(name: str) -> Storable:
    """An empty estimator, for a file or a pickle to fill in."""
    expect(name in ESTIMATORS, f"{name!r} is not an estimator of gputree")
    return object.__new__(ESTIMATORS[name])


# Pickles call the function by this path, so it may never change.
new_model.__module__ = "gputree.storage"


def is_public(cls: type) -> bool:
    """False for a user's subclass."""
    return ESTIMATORS.get(cls.__name__) is cls


@cache
def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


@cache
def default_parameters(cls: type) -> Parameters:
    """Each parameter's default, which a model gets if it was stored before that parameter existed.

    For a user's subclass, these are the parameters of the public estimator that it extends.
    """
    parameters = inspect.signature(next(filter(is_public, cls.__mro__), cls)).parameters
    return {name: each.default for name, each in parameters.items()}


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
