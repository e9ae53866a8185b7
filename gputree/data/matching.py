"""Decide which category from fit a value at predict stands for.

A file reader's choice of dtype must not change a prediction. The first of these steps that finds a category
decides, and a value that none of them finds is unknown:

1. The value equals a category. ``1``, ``1.0`` and ``True`` are equal.
2. It is text, and ``folded`` makes it equal to exactly one text category. If it fits several, then letter
   case or spaces tell this column's categories apart, and the value is unknown.
3. It has the ``meaning`` of a category: ``2`` and ``"2"``, or ``"(0, 18]"`` and ``"(0.0, 18.0]"``. Two texts
   that are numbers may differ only by a final ``.0``, because ``"007"`` and ``"7"`` are different codes.
4. It is a number, and it and a category are one number before and after rounding to float32.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import datetime, time
from functools import cached_property
from typing import TypeAlias

import numpy as np

Category: TypeAlias = str | int | float
"""A category as a model stores it. Dates, durations and intervals are stored as text."""

_NUMBER = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)(e[-+]?\d+)?")
_DATE = re.compile(r"(\d{4}-\d\d)(-\d\d)?(?:[t ](\d[\d:.]*))? ?(z|utc|[-+][\d:]+)?")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d[\d:.]*")
_INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")


def folded(text: str) -> str:
    """Text without its letter case and outer white space."""
    return text.strip().casefold()


def number_in(text: str) -> int | float | None:
    """The number that a CSV reader would make of the text, if any. "true" and "false" are 1 and 0."""
    text = folded(text)
    if not _NUMBER.fullmatch(text):
        return {"true": 1, "false": 0}.get(text)
    if not math.isfinite(number := float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() else number


def meaning(text: str) -> Hashable:
    """The number, ISO 8601 date, time of day or interval that the text spells, or None."""
    if (number := number_in(text)) is not None:
        return number
    text = folded(text)
    with suppress(ValueError):  # such as a 13th month
        if found := _DATE.fullmatch(text):
            month, day, clock, zone = found.groups("")
            zone = "Z" if zone.isalpha() else zone
            return datetime.fromisoformat(f"{month}{day or '-01'}T{clock or '00'}{zone}")
        if _TIME_OF_DAY.fullmatch(text):
            return time.fromisoformat(text)
    if found := _INTERVAL.fullmatch(text):
        return tuple(part.strip() if meaning(part) is None else meaning(part) for part in found.groups())
    return None


def rounded(number: float, dtype: type | None) -> float:
    """The number as a column of this float dtype would hold it. None leaves it as it is."""
    if dtype is None or abs(number) > 1e308:
        return number
    if dtype is np.float64:  # the common case, and several times faster
        return float(number)
    with np.errstate(over="ignore"):
        return float(dtype(number))


def is_rounded_float32(number: float) -> bool:
    """Whether the number shows the marks of float32, as 0.10000000149011612 does and 0.1 and 0.5 do not."""
    return rounded(number, np.float32) == number and float(str(np.float32(number))) != number


class Matcher:
    """Finds values among one column's categories, by the steps at the top of this module.

    Each index is built when it is first needed, so clean data pays only for ``codes``.
    """

    def __init__(self, categories: tuple[Category, ...]) -> None:
        self.codes = {category: code for code, category in enumerate(categories)}
        self._number_indexes: dict[tuple[type | None, bool], dict] = {}

    def find(self, value: Category, dtype: type | None = None) -> list[int]:
        """The codes that the value may stand for: none if it is unknown, and several if it is ambiguous.

        ``dtype`` is the float type that the value came in, if it came in one.
        """
        if isinstance(value, str):
            return self._find_text(value)
        return self._find_number(value, dtype) or self._find_number(value, dtype, written=True)

    def merges(self, dtype: type | None) -> bool:
        """Whether this float dtype rounds two categories to one number, so that even equality is in doubt."""
        return dtype is not None and len(self._by_number(dtype, False)) < len(self._numbers)

    def _find_text(self, text: str) -> list[int]:
        if text in self.codes:
            return [self.codes[text]]
        key = folded(text)
        if alike := self._by_folded.get(key):
            return alike if len(alike) == 1 else []
        meant = meaning(text)
        if isinstance(meant, int | float):
            respelled = key.removesuffix(".0") if key.endswith(".0") else key + ".0"
            return self._find_number(meant, None) or self._by_folded.get(respelled, [])
        return [] if meant is None else self.by_meaning.get(meant, [])

    def _find_number(self, number: float, dtype: type | None, written: bool = False) -> list[int]:
        """Search the categories that are numbers or, if ``written``, those that are numbers as text."""
        if found := self._by_number(dtype, written).get(number):
            return found
        # Many large whole numbers are float32 values by chance, and neighbouring ids must stay apart.
        has_fraction = number % 1 != 0
        if has_fraction and is_rounded_float32(number):
            return self._by_number(np.float32, written).get(number, [])
        if has_fraction or self._are_all_float32:
            narrow = rounded(number, np.float32)
            if (found := self._by_number(None, written).get(narrow)) and is_rounded_float32(narrow):
                return found
        return []

    @cached_property
    def _texts(self) -> list[tuple[str, int]]:
        return [(each, code) for each, code in self.codes.items() if isinstance(each, str)]

    @cached_property
    def _numbers(self) -> list[tuple[float, int]]:
        return [(each, code) for each, code in self.codes.items() if not isinstance(each, str)]

    @cached_property
    def _are_all_float32(self) -> bool:
        return bool(self._numbers) and all(rounded(each, np.float32) == each for each, _ in self._numbers)

    @cached_property
    def _by_folded(self) -> dict:
        return _index((folded(text), code) for text, code in self._texts)

    @cached_property
    def by_meaning(self) -> dict:
        """The codes of the text categories, under the ``meaning`` of each."""
        return _index((meaning(text), code) for text, code in self._texts)

    def _by_number(self, dtype: type | None, written: bool) -> dict:
        if (dtype, written) not in self._number_indexes:
            numbers = self._numbers
            if written:
                meanings = [each for each in self.by_meaning if isinstance(each, int | float)]
                numbers = [(each, code) for each in meanings for code in self.by_meaning[each]]
            self._number_indexes[dtype, written] = _index((rounded(n, dtype), code) for n, code in numbers)
        return self._number_indexes[dtype, written]


def _index(pairs: Iterable[tuple[Hashable, int]]) -> dict[Hashable, list[int]]:
    index = defaultdict(list)
    for key, code in pairs:
        index[key].append(code)
    return dict(index)
