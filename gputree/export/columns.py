"""What every export asks about a model's columns."""

from collections.abc import Collection, Sequence

import numpy as np

from gputree.data import Schema
from gputree.model.rules import Rules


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


def unlike(word: str, names: Collection[str]) -> str:
    """``word``, lengthened until none of the user's names starts with it, in any letter case."""
    while any(name.lower().startswith(word) for name in names):
        word += "_"
    return word
