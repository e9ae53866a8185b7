"""Literals and names, written so that SQLite and DuckDB read them alike."""

import math
import string
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gputree.reading.values import label_text

INFINITY = "9e999"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SCALE = 2.0**-600


def double(value: float) -> str:
    """A literal that parses to exactly this double."""
    if math.isinf(value):
        return INFINITY
    if 0 < abs(value) < 1e-250:
        # SQLite rounds the smallest literals twice. Scaling by a power of two avoids them, and is exact.
        return f"({value / _SCALE:.17g} * {_SCALE:.17g})"
    # SQLite misreads some shortest forms, and DuckDB takes a literal with no exponent for a DECIMAL.
    digits = f"{value:.17g}"
    return digits if "e" in digits else f"{digits}e0"


def as_double(value: str) -> str:
    """The cast widens DuckDB's booleans, decimals and floats, and reads numbers that are stored as text."""
    return f"CAST({value} AS DOUBLE PRECISION)"


def text(value: str) -> str:
    if "\0" in value:
        raise ValueError(f"SQL cannot spell {value!r}, which holds a NUL character.")
    return "'" + value.replace("'", "''") + "'"


def label(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return f"CAST({int(value)} AS BOOLEAN)"  # SQLite would read TRUE as a column of that name
    if isinstance(value, int | np.integer):
        return str(value)
    return double(float(value)) if isinstance(value, float | np.floating) else text(label_text(value))


def check_names(names: Sequence[str], used: Iterable[int]) -> None:
    counts = Counter(name.translate(_LOWER) for name in names)
    for name in (names[j] for j in used):
        if not name or "\0" in name:
            raise ValueError(f"{name!r} cannot be the name of an SQL column. Pass feature_names.")
        if counts[name.translate(_LOWER)] > 1:
            raise ValueError(
                f"SQL ignores the case of names, so it would confuse {name!r} with another column. "
                "Pass feature_names."
            )
