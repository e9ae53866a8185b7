"""What a column means, learned at fit, and how its values become floats."""

import math
import numbers
import re
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any
from uuid import UUID

import numpy as np

from gputree.data.arrays import array_module, count_each, to_host
from gputree.data.floats import complex_error, infinity_error, merged_error, to_floats, widened
from gputree.data.series import Factor, Times, Values, factorize, is_missing, unusable_error
from gputree.typing import Array

_CONTENTS = {"number": "numbers", "datetime": "dates", "duration": "durations"}
_TIME_TYPES = date | timedelta | np.datetime64 | np.timedelta64
_NUMERAL = re.compile(r"\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")  # not a code such as 007
_MOST_STRAY_WORDS, _MANY_NUMERALS = 3, 32
_MICROSECOND = np.timedelta64(1, "us")


@dataclass(frozen=True)
class Column:
    """The meaning of one column of X.

    Attributes
    ----------
    kind : {"number", "datetime", "duration", "ordered", "categorical"}
    levels : tuple of str, int, float or bool
        The value behind each code of an ordered or categorical column.
    aware : bool
        Whether its dates have a time zone.
    of_times : bool
        Whether the levels are dates or durations, written as text.
    """

    kind: str
    levels: tuple = ()
    aware: bool = field(default=False, kw_only=True)
    of_times: bool = field(default=False, kw_only=True)

    @cached_property
    def _codes(self) -> dict:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _level_contents(self) -> set[str]:
        return _contents_of_levels(self.levels)

    def __getstate__(self) -> dict:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # not the caches

    def encode(self, values: Values, label: str, refuse_unknown: bool = False) -> Array:
        """The floats for new values of this column."""
        if self.kind not in _CONTENTS:
            if self.of_times and (times := _sample_times(values)) and times.aware != self.aware:
                raise _changed_error(
                    label, _describe(Column("datetime", aware=self.aware)), _describe(_time_column(times))
                )
            factor = _as_levels(values, label)
            if refuse_unknown and (unknown := [each for each in _used(factor) if each not in self._codes]):
                raise ValueError(
                    f"{label} holds {unknown[0]!r}, a category not seen in fit. Correct it, or set "
                    "handle_unknown='missing' to score it as a missing value."
                )
            return self._encode_levels(factor, label)
        found, floats = _as_numbers(values, label)
        if found != self and (_used(values) if found is _TEXT else not bool((floats != floats).all())):
            raise _changed_error(label, _describe(self), _describe(found))
        return floats

    def _encode_levels(self, factor: Factor, label: str) -> Array:
        known = self._level_contents
        if len(known) == 1 and _contents_of_levels(factor.values) - known:
            found = _contents_of_levels(_used(factor))
            if found and not found & known:
                raise _changed_error(label, min(known), min(found))
        dtype = np.float32 if len(self.levels) <= 2**24 else np.float64
        codes = [*map(self._codes.get, factor.values, repeat(math.nan))]
        return _look_up(codes, dtype, factor)


NUMBER = Column("number")
_TEXT = Column("categorical")


def learn_column(values: Values, categorical: bool | None, label: str) -> tuple[Column, Array]:
    """A column's meaning and its floats. With ``categorical=None``, the dtype decides."""
    is_factor = isinstance(values, Factor)
    ordered = is_factor and values.ordered and not categorical
    if not (categorical or ordered or (categorical is None and is_factor and values.declared)):
        column, floats = _as_numbers(values, label)
        if column is not _TEXT:
            return column, floats
        if categorical is not None and _used(values):
            raise ValueError(f"{label} holds text, but is not in categorical_features. List it, or drop it.")
    factor = _as_levels(values, label)
    if ordered:
        column = Column("ordered", tuple(dict.fromkeys(v for v in factor.values if v is not None)))
    else:
        used = set(_used(factor))
        text = {level for level in used if isinstance(level, str)}
        if text and text != used and not (categorical or factor.declared):
            raise _mixed_error(label, min(text))
        if not (categorical or factor.declared):
            _refuse_numerals(text, label)
        column = Column("categorical", (*sorted(used - text), *sorted(text)))
    if times := _sample_times(values):
        column = replace(column, aware=times.aware, of_times=True)
    return column, column._encode_levels(factor, label)


def _refuse_numerals(levels: set[str], label: str) -> None:
    """One stray word makes a CSV reader return a column of measurements as text."""
    words: list[str] = []
    numerals: list[str] = []
    for level in levels:
        (numerals if _NUMERAL.fullmatch(level) else words).append(level)
        if len(words) > _MOST_STRAY_WORDS:
            return
    # Whole numbers alone may well be ids or codes, and so may a few with a word such as "3+".
    has_fractions, are_many = any("." in numeral for numeral in numerals), len(numerals) > _MANY_NUMERALS
    if words and (are_many or (has_fractions and len(numerals) > len(words))):
        raise _mixed_error(label, min(words))
    if has_fractions and are_many:
        raise numerals_error(label)


def _mixed_error(label: str, word: str) -> ValueError:
    return ValueError(
        f"{label} mixes numbers with text, such as {word!r}. Replace the text, or list the column in "
        "categorical_features."
    )


def numerals_error(label: str) -> ValueError:
    return ValueError(
        f"{label} holds numbers written as text. Convert it, or list it in categorical_features."
    )


def _sample_times(values: Values) -> Times | None:
    """Some of the values, if they are dates or durations."""
    if not isinstance(values, Factor):
        return values if isinstance(values, Times) else None
    first = next((value for value in values.values if not is_missing(value)), None)
    return _as_times(first) if isinstance(first, _TIME_TYPES) else None


def _as_numbers(values: Values, label: str) -> tuple[Column, Array]:
    """What the values are, and their floats: all NaN for text, and for a column with nothing in it."""
    if isinstance(values, Times):
        return _time_column(values), _microseconds(values.values)
    if not isinstance(values, Factor):
        return NUMBER, to_floats(values[:, None], lambda _: label)[:, 0]
    used = [] if set(map(type, values.values)) <= {str} else _used(values)
    if not used or any(isinstance(v, str | bytes | UUID) or type(v).__name__ == "Interval" for v in used):
        return _TEXT, np.broadcast_to(np.float32("nan"), values.codes.shape)
    parsed = {value: _parse(value, label) for value in used}
    columns = {column for column, _ in parsed.values()}
    if len(columns) > 1:
        raise ValueError(f"{label} mixes {' and '.join(sorted(map(_describe, columns)))}.")
    floats = {value: number for value, (_, number) in parsed.items()}
    if columns == {NUMBER} and len(set(floats.values())) < len(floats):
        raise merged_error(label)
    return columns.pop(), _look_up([floats.get(v, math.nan) for v in values.values], np.float64, values)


def _parse(value: Any, label: str) -> tuple[Column, float]:
    if isinstance(value, _TIME_TYPES):
        times = _as_times(value)
        return _time_column(times), float(_microseconds(times.values)[0])
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            return NUMBER, float(value)
        except OverflowError:
            raise infinity_error(label) from None
    if isinstance(value, numbers.Complex):
        raise complex_error(label)
    raise unusable_error(label, f"a {type(value).__name__}")


def _as_times(value: Any) -> Times:
    aware = isinstance(value, datetime) and value.utcoffset() is not None
    if hasattr(value, "to_numpy"):  # pandas' scalars, which may hold nanoseconds
        value = value.to_numpy()
    elif aware:
        value = value.astimezone(UTC).replace(tzinfo=None)
    convert: Any = np.timedelta64 if isinstance(value, timedelta | np.timedelta64) else np.datetime64
    return Times(np.array([convert(value)]), aware)


def _time_column(times: Times) -> Column:
    return Column("datetime" if times.values.dtype.kind == "M" else "duration", aware=times.aware)


def _microseconds(times: np.ndarray) -> np.ndarray:
    whole = times.astype(f"{times.dtype.kind}8[us]")
    floats = whole.view(np.int64).astype(np.float64)
    if np.datetime_data(times.dtype)[0] in ("ns", "ps", "fs", "as"):
        floats += (times - whole) / _MICROSECOND
    floats[np.isnat(times)] = np.nan
    return floats


def _as_levels(values: Values, label: str) -> Factor:
    """The values as a factor of plain Python values, with None for missing."""
    if isinstance(values, Times):
        distinct, codes = factorize(values.values)
        return Factor(codes, [None if np.isnat(t) else _time_level(t, values.aware) for t in distinct])
    if not isinstance(values, Factor):
        values = _factor_of_numbers(values)
    if set(map(type, values.values)) <= {str, int, bool}:
        return values
    levels = [_plain(value, label) for value in values.values]
    rounded = {
        value: level for value, level in zip(values.values, levels, strict=True) if type(level) is float
    }
    if len(set(rounded.values())) < len(rounded):
        raise merged_error(label)
    return values._replace(values=levels)


def _factor_of_numbers(array: Array) -> Factor:
    xp = array_module(array)
    missing = array != array
    if xp is not np and array.dtype.kind == "f":
        array = widened(array)
    if not bool(missing.any()):
        distinct, codes = factorize(array)
        return Factor(codes, distinct.tolist())
    # A GPU sorts NaN by its sign bit, so it stays out of the sort.
    distinct, codes = factorize(xp.where(missing, xp.zeros_like(array), array))
    return Factor(xp.where(missing, -1, codes), distinct.tolist())


def _plain(value: Any, label: str) -> str | int | float | None:
    """A level as a JSON value that is the same whichever dtype it came in."""
    if is_missing(value):
        return None
    if isinstance(value, _TIME_TYPES):
        times = _as_times(value)
        return _time_level(times.values[0], times.aware)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, time | UUID) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if math.isinf(number := _parse(value, label)[1]):
        raise infinity_error(label)
    return int(value) if value == int(value) else number


def _time_level(value: Any, aware: bool) -> str:
    if value.dtype.kind == "m":
        return f"{value / np.timedelta64(1, 's')} s"
    return f"{np.datetime_as_string(value, unit='auto')}{'Z' if aware else ''}"


def _used(factor: Factor) -> list:
    """The values that some row holds."""
    counts = to_host(count_each(factor.codes.astype(np.intp, copy=False) + 1, len(factor.values) + 1))[1:]
    values = [factor.values[code] for code in np.flatnonzero(counts).tolist()]
    return [value for value in values if type(value) is str or not is_missing(value)]


def _look_up(table: list, dtype: type, factor: Factor) -> Array:
    xp = array_module(factor.codes)
    return xp.asarray(np.array([math.nan, *table], dtype)).take(factor.codes.astype(np.intp, copy=False) + 1)


def _contents_of_levels(levels: list | tuple) -> set[str]:
    return {"text" if each is str else "numbers" for each in set(map(type, levels)) - {type(None)}}


def _describe(column: Column) -> str:
    zone = f" with{'' if column.aware else 'out'} a time zone" if column.kind == "datetime" else ""
    return _CONTENTS.get(column.kind, "text") + zone


def _changed_error(label: str, before: str, now: str) -> ValueError:
    return ValueError(f"{label} held {before} at fit, but now holds {now}.")
