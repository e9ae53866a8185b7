"""What every export asks about a model's columns."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from gputree.backends.routing import Rules
from gputree.data import Schema
from gputree.data.columns import Column


def column_names(schema: Schema, given: Sequence[str] | None = None) -> list[str]:
    """The given names, or those from fit, or x0, x1, ..."""
    if given is None:
        return list(schema.names or (f"x{j}" for j in range(schema.n_features)))
    names = [] if isinstance(given, str) else list(given)
    if not (
        all(isinstance(name, str) for name in names) and len(set(names)) == len(names) == schema.n_features
    ):
        raise ValueError(f"feature_names must be {schema.n_features} distinct strings.")
    return names


def used_columns(rules: Rules) -> list[int]:
    """The columns that a split or a surrogate reads."""
    return np.unique(rules.feature[rules.feature >= 0]).tolist()


def has_surrogates(rules: Rules) -> bool:
    return bool((rules.feature[1:] >= 0).any())


def level_type(column: Column) -> Literal["text", "double", "int64"] | None:
    """The one type that holds each of a column's levels exactly, if there is one."""
    if all(isinstance(level, str) for level in column.levels):
        return "text"
    if any(isinstance(level, str) for level in column.levels):
        return None
    if all(abs(level) < 2**53 for level in column.levels):
        return "double"
    return "int64" if all(level == int(level) and abs(level) < 2**63 for level in column.levels) else None


def mixed_levels_error(target: str, name: str) -> ValueError:
    return ValueError(
        f"No {target} type holds all the levels of column {name!r}: it mixes text with numbers, or has "
        "numbers that fit neither a double nor a 64-bit integer. Convert it to text, and fit again."
    )


def unlike(word: str, names: Collection[str]) -> str:
    """``word``, lengthened until no name starts with it, so that what we name cannot hide a column."""
    while any(name.lower().startswith(word) for name in names):
        word += "_"
    return word
