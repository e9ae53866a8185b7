"""What a column means, learned at fit, and how its values become floats."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from gputree.caching import PicklesFieldsOnly
from gputree.data.categories import as_categories, as_float, is_name
from gputree.data.floats import merged_error, to_floats
from gputree.data.matching import Matcher, meaning
from gputree.data.series import Factor, Values, is_missing
from gputree.data.text import mixed_error, refuse_measurements
from gputree.data.times import Times, is_period, is_time
from gputree.typing import Reals

_CONTENTS = {"number": "numbers", "datetime": "dates", "duration": "durations"}


@dataclass(frozen=True)
class Column(PicklesFieldsOnly):
    """The meaning of one column of X.

    Attributes
    ----------
    kind : {"number", "datetime", "duration", "ordered", "categorical"}
    categories : tuple of str, int, float or bool
        The value behind each code of an ordered or categorical column.
    aware : bool
        Whether its dates have a time zone.
    of_times : bool
        Whether the categories are dates or durations, written as text.
    """

    kind: str
    categories: tuple = ()
    aware: bool = field(default=False, kw_only=True)
    of_times: bool = field(default=False, kw_only=True)

    @cached_property
    def matcher(self) -> Matcher:
        """Finds which category a value stands for."""
        return Matcher(self.categories)

    def encode(self, values: Values, label: str, refuse_unknown: bool = False) -> Reals:
        """The floats for new values of this column. ``label`` names the column in errors."""
        if self.kind not in _CONTENTS:
            return self._encode_categories(values, label, refuse_unknown)
        found, floats = _as_numbers(values, label)
        if found != self and _has_values(values, floats):
            raise _changed_error(label, _describe(self), _describe(found))
        return floats

    def _encode_categories(self, values: Values, label: str, refuse_unknown: bool) -> Reals:
        factor, times = as_categories(values, label), _time_column(values)
        dtype = _float_type(values)
        codes = self._equal_codes(factor)
        if self.matcher.merges(dtype):
            codes = [math.nan] * len(codes)
        used = factor.used_codes() if math.nan in codes else []
        unequal = [i for i in used if codes[i] is math.nan]
        if not (times and self.of_times):  # two parsed times are the same only if they are equal
            for i in unequal:
                codes[i] = self._find(factor.values[i], dtype, label)
        if unknown := [factor.values[i] for i in unequal if codes[i] is math.nan]:
            if self.of_times or len(unknown) == len(used):
                self._refuse_changed_contents(unknown, times, label)
            if refuse_unknown:
                raise ValueError(
                    f"{label} holds {unknown[0]!r}, a category not seen in fit. Correct it, or set "
                    "handle_unknown='missing' to score it as a missing value."
                )
        return self._row_codes(factor, codes)

    def _equal_codes(self, factor: Factor) -> list[float]:
        """For each of the factor's values, the code of the category that equals it, or ``math.nan``."""
        return [*map(self.matcher.codes.get, factor.values, repeat(math.nan))]

    def _row_codes(self, factor: Factor, codes: list[float]) -> Reals:
        return factor.look_up(codes, np.float32 if len(self.categories) <= 2**24 else np.float64)

    def _find(self, value: Any, dtype: type | None, label: str) -> float:
        codes = self.matcher.find(value, dtype)
        if len(codes) > 1:
            first, second = (self.categories[code] for code in codes[:2])
            raise ValueError(
                f"{label} holds {value!r}, which could be the category {first!r} or {second!r}. "
                "Read the column with the dtype that it had in fit."
            )
        return codes[0] if codes else math.nan

    def _refuse_changed_contents(self, unknown: list, times: "Column | None", label: str) -> None:
        """Numbers where fit saw only words, and the like, are a wrong column rather than new categories."""
        changed = []
        for value in unknown:
            given = read = _describe(times) if times else _contents(value)
            if given == "text":
                read = _contents(meaning(value))
            if self._contents and given not in self._contents and read not in self._contents:
                changed.append(f"{read}, such as {value!r}")
            elif not self.of_times:  # among dates, even one unreadable value may be a known day
                return
        if changed:
            raise _changed_error(label, self._contents[0], changed[0])

    @cached_property
    def _contents(self) -> list[str]:
        """What the categories are, then what they could be read as: "2" is text, and also a number."""
        if self.of_times and self.categories:
            is_duration = str(self.categories[0]).endswith(" s")
            return [_describe(Column("duration" if is_duration else "datetime", aware=self.aware))]
        return list(dict.fromkeys(map(_contents, (*self.categories, *self.matcher.by_meaning))))


NUMBER = Column("number")
_TEXT = Column("categorical")


def learn_column(values: Values, categorical: bool | None, label: str) -> tuple[Column, Reals]:
    """A column's meaning and its floats. With ``categorical=None``, the dtype decides."""
    declared = isinstance(values, Factor) and values.declared
    ordered = isinstance(values, Factor) and values.ordered and not categorical
    if not (categorical or ordered or (categorical is None and declared)):
        column, floats = _as_numbers(values, label)
        if column is not _TEXT:
            return column, floats
        if categorical is not None and _has_values(values, floats):
            raise ValueError(f"{label} holds text, but is not in categorical_features. List it, or drop it.")
    factor = as_categories(values, label)
    if ordered:
        column = Column("ordered", tuple(dict.fromkeys(v for v in factor.values if v is not None)))
    else:
        used = set(factor.used_values())
        texts = sorted(each for each in used if isinstance(each, str))
        if texts and not (categorical or declared):
            if len(texts) < len(used):
                raise mixed_error(label, texts[0])
            refuse_measurements(texts, len(factor.codes), label)
        column = Column("categorical", (*sorted(used.difference(texts)), *texts))
    if times := _time_column(values):
        column = replace(column, aware=times.aware, of_times=True)
    return column, column._row_codes(factor, column._equal_codes(factor))


def _time_column(values: Values) -> Column | None:
    """The column of dates or durations that the values would make, or None if they are something else."""
    if isinstance(values, Factor):
        first = next((value for value in values.values if not is_missing(value)), None)
        return _time_column(Times.of(first)) if is_time(first) and not is_period(first) else None
    return Column(values.kind, aware=values.aware) if isinstance(values, Times) else None


def _as_numbers(values: Values, label: str) -> tuple[Column, Reals]:
    """What the values are, and their floats: all NaN for text, and for a column with nothing in it."""
    if isinstance(values, Times):
        return Column(values.kind, aware=values.aware), values.microseconds()
    if not isinstance(values, Factor):
        return NUMBER, to_floats(values[:, None], lambda _: label)[:, 0]
    used = [] if set(map(type, values.values)) <= {str} else values.used_values()
    if not used or any(map(is_name, used)):
        return _TEXT, np.broadcast_to(np.float32("nan"), values.codes.shape)
    parsed = {value: _as_number(value, label) for value in used}
    columns = {column for column, _ in parsed.values()}
    if len(columns) > 1:
        raise ValueError(f"{label} mixes {' and '.join(sorted(map(_describe, columns)))}.")
    floats = {value: number for value, (_, number) in parsed.items()}
    if columns == {NUMBER} and len(set(floats.values())) < len(floats):
        raise merged_error(label)
    return columns.pop(), values.look_up([floats.get(v, math.nan) for v in values.values], np.float64)


def _as_number(value: object, label: str) -> tuple[Column, float]:
    if not is_time(value):
        return NUMBER, as_float(value, label)
    column, floats = _as_numbers(Times.of(value), label)
    return column, float(floats[0])


def _float_type(values: Values) -> type | None:
    return None if isinstance(values, Factor | Times) or values.dtype.kind != "f" else values.dtype.type


def _has_values(values: Values, floats: Reals) -> bool:
    return bool(values.used_codes() if isinstance(values, Factor) else (floats == floats).any())


def _contents(value: object) -> str:
    """What a category or its ``meaning`` is, in the words of ``_describe``."""
    if isinstance(value, datetime):
        return _describe(Column("datetime", aware=value.tzinfo is not None))
    return "numbers" if isinstance(value, int | float) else "text"


def _describe(column: Column) -> str:
    zone = f" with{'' if column.aware else 'out'} a time zone" if column.kind == "datetime" else ""
    return _CONTENTS.get(column.kind, "text") + zone


def _changed_error(label: str, before: str, now: str) -> ValueError:
    return ValueError(f"{label} held {before} at fit, but now holds {now}. Convert it back.")
