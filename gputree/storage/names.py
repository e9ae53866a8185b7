"""The estimators that a stored model may name, and what each of their attributes is."""

import inspect
from functools import cache, cached_property
from typing import Any

import gputree

ESTIMATORS = tuple(
    f"{family}{task}{suffix}"
    for family, suffix in [
        ("DecisionTree", ""),
        ("DecisionTree", "CV"),
        ("RandomForest", ""),
        ("ExtraTrees", ""),
        ("GradientBoosting", ""),
    ]
    for task in ("Classifier", "Regressor")
)


def public_class(name: str) -> type:
    if name not in ESTIMATORS:
        raise ValueError(f"{name!r} is not an estimator of gputree")
    return getattr(gputree, name)


def is_public(cls: type) -> bool:
    """False for a user's subclass."""
    return cls.__name__ in ESTIMATORS and public_class(cls.__name__) is cls


def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


@cache
def default_parameters(cls: type) -> dict[str, Any]:
    """Each parameter's default, which a model gets if it was stored before that parameter existed."""
    parameters = inspect.signature(cls).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


@cache
def _caches(cls: type) -> set[str]:
    ours = [base for base in cls.__mro__ if base.__module__.startswith("gputree.")]
    return {name for base in ours for name, item in vars(base).items() if isinstance(item, cached_property)}


def lasting_attributes(model: Any) -> dict[str, Any]:
    """The instance's attributes without its caches, which may hold device arrays, or a live ``client``."""
    caches = _caches(model.__class__)
    kept = {name: value for name, value in vars(model).items() if name not in caches}
    return kept | {"client": None} if "client" in kept else kept
