"""Literals, names and column values, written so that SQLite and DuckDB read them as the model does."""

import math
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gputree.data.columns import Column
from gputree.export.columns import level_type, mixed_levels_error
from gputree.reading.values import label_text

INFINITY = "9e999"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_OTHER_CASE = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())
_SCALE = 2.0**-600


def double(value: float) -> str:
    """A literal that parses to exactly this double."""
    if math.isinf(value):
        return INFINITY
    if 0 < abs(value) < 1e-250:  # SQLite rounds the smallest literals twice, and this product is exact
        return f"({value / _SCALE:.17g} * {_SCALE:.17g})"
    # SQLite misreads some shortest forms, and DuckDB takes a literal with no exponent for a DECIMAL.
    digits = f"{value:.17g}"
    return digits if "e" in digits else f"{digits}e0"


def text(value: str) -> str:
    if "\0" in value:
        raise ValueError(f"SQL cannot spell {value!r}, which holds a NUL character.")
    return "'" + value.replace("'", "''") + "'"


def label(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return f"CAST({int(value)} AS BOOLEAN)"  # in SQLite, TRUE could be a column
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


class Field:
    """One column of the table.

    Attributes
    ----------
    value : str
        What the rules compare.
    levels : list of str
        The literal for each code.
    unreadable : str or None
        True where the model would refuse the value, but SQLite would carry on with a wrong one.
    """

    def __init__(self, name: str, column: Column, dialect: str | None, is_large: bool) -> None:
        quote = "`" if dialect == "sqlite" else '"'
        self.name, self.dialect = name, dialect
        # SQLite compares each bare constant with all earlier ones as it compiles, but not one in a call.
        self._bound = "coalesce({}, 0)" if is_large and dialect != "duckdb" else "{}"
        self.quoted = quote + name.replace(quote, 2 * quote) + quote
        # The cast is for DuckDB's booleans, decimals and floats.
        self.value = f"CAST({self.quoted} AS DOUBLE PRECISION)"
        self.levels: list[str] = []
        self.unreadable = None if dialect == "duckdb" else f"typeof({self.quoted}) = 'text'"
        if column.kind in ("datetime", "duration"):
            self._read_times(column)
        elif column.kind != "number":
            self._read_levels(column)

    def _read_levels(self, column: Column) -> None:
        kind = level_type(column)
        if kind is None:
            raise mixed_levels_error("SQL", self.name)
        if column.of_times:
            raise ValueError(
                f"The levels of column {self.name!r} are dates or durations, which each database spells in "
                "its own way. Fit on them as text or as plain dates."
            )
        if kind != "text" and self.unreadable and all(level == int(level) for level in column.levels):
            # pandas stores every category as text. SQLite compares such a column with a number as a number.
            self.unreadable += f" AND {self.quoted} <> {self.value}"
        if kind == "double":
            self.levels = [double(float(level)) for level in column.levels]
        elif kind == "int64":
            self.value, self.levels = self.quoted, [str(int(level)) for level in column.levels]
        else:
            self._read_text(column.levels)

    def _read_text(self, levels: Sequence[str]) -> None:
        as_text = f"CAST({self.quoted} AS TEXT)"
        if any("\0" in level for level in levels):
            self.value, self.levels = (
                f"hex({as_text})",
                [text(each.encode().hex().upper()) for each in levels],
            )
        else:
            self.value, self.levels = f'{as_text} COLLATE "binary"', [text(level) for level in levels]
        # SQLite takes a double-quoted name that is no column for a string, which shows by its case.
        spellings = dict.fromkeys((self.name, self.name.translate(_OTHER_CASE)))
        self.unreadable = None
        if self.dialect is None and (len(spellings) > 1 or self.name not in levels):
            self.unreadable = " AND ".join(
                f"""CAST("{each.replace('"', '""')}" AS TEXT) COLLATE "binary" = {text(each)}"""
                for each in spellings
            )

    def _read_times(self, column: Column) -> None:
        """Microseconds, rounded as the model rounds them."""
        time = self.quoted
        if self.dialect is None:
            raise ValueError(
                f"Column {self.name!r} holds dates or durations, which each database reads in its own way. "
                "Pass dialect='sqlite' or dialect='duckdb'."
            )
        if self.dialect == "duckdb":
            self.value = f"CAST(epoch_us({time}) AS DOUBLE)"
            if column.kind == "datetime" and not column.aware:
                # epoch_us drops the nanoseconds of a TIMESTAMP_NS, but its text has them.
                digits = f"rpad(split_part(CAST({time} AS TEXT), '.', 2), 9, '0')"
                whole = f"epoch_us(CAST(left(CAST({time} AS TEXT), 26) AS TIMESTAMP))"
                self.value = f"({whole} + CAST(right({digits}, 3) AS DOUBLE) / 1e3)"
        elif column.kind == "duration":
            raise ValueError(
                f"SQLite has no type for the durations in column {self.name!r}. Fit on them as numbers."
            )
        else:
            # SQLite rounds to milliseconds, so it gets only the whole seconds and the zone.
            rest = f"substr({time}, 20)"
            seconds = f"strftime('%s', substr({time}, 1, 19) || ltrim({rest}, '.0123456789'))"
            self.value = f"({seconds} * 1e6 + round(CAST('0' || {rest} AS REAL) * 1e9) / 1e3)"
            self.unreadable = f"{time} IS NOT NULL AND (typeof({time}) <> 'text' OR {seconds} IS NULL)"

    def is_among(self, codes: Iterable[int]) -> str:
        listed = ", ".join(self.levels[code] for code in codes)
        return f"{self.value} IN ({listed})" if listed else "1 = 0"

    def sides(self, threshold: float) -> tuple[str, str]:
        """The tests for a value up to the threshold, and for one above it. A missing value passes neither."""
        if self.levels:
            n_low = int(min(threshold + 1, len(self.levels)))
            return self.is_among(range(n_low)), self.is_among(range(n_low, len(self.levels)))
        bound = self._bound.format(double(threshold))
        # DuckDB orders NaN above infinity.
        return f"{self.value} <= {bound}", f"{self.value} > {bound} AND {self.value} <= {INFINITY}"
