"""From ``interaction_cst`` as the user gave it to the engine's setting."""

from collections.abc import Iterable
from numbers import Integral

from gputree.data import Schema
from gputree.engine.settings import Interactions

MOST_FEATURES = {"no_interactions": 1, "pairwise": 2}


def interactions_of(given: str | Iterable | None, schema: Schema) -> Interactions:
    """The most features of a branch, or the sets of features. Those in no set make one more."""
    if given is None:
        return None
    if isinstance(given, str):
        return MOST_FEATURES[given]
    sets = set()
    for columns in given:
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            raise ValueError(
                f"interaction_cst must be a list of sets of columns, such as [{{{columns!r}, ...}}, ...], "
                f"but holds {columns!r} by itself."
            )
        sets.add(frozenset(_feature(column, schema) for column in columns))
    sets.add(frozenset(range(schema.n_features)).difference(*sets))
    if any(len(features) == schema.n_features for features in sets):
        return None
    return tuple(sorted(tuple(sorted(features)) for features in sets if features))


def _feature(column: object, schema: Schema) -> int:
    if isinstance(column, str):
        if column not in (schema.names or ()):
            raise ValueError(f"interaction_cst names {str(column)!r}, but X has no column of that name.")
        return (schema.names or ()).index(column)
    if (
        isinstance(column, bool)
        or not isinstance(column, Integral)
        or not 0 <= int(column) < schema.n_features
    ):
        raise ValueError(
            f"interaction_cst holds {column!r}, which is neither a column's name nor an index from 0 to "
            f"{schema.n_features - 1}."
        )
    return int(column)
