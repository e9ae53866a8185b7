"""One column of an SQL table, read as the model reads it."""

import math
from collections.abc import Sequence

from gputree.export.sql_categories import ALWAYS, NEVER, Categories, is_in, is_not_in
from gputree.export.sql_dialect import Dialect, Operand, Usage

Test = list[str]
"""Alternatives: a row passes if any one of them is true."""


class Field:
    """Writes the tests that splits make on one column.

    A missing value or an unknown category passes a test only ``with_missing``.

    Attributes
    ----------
    categories : Categories or None
        Set while the tests list categories, rather than compare a number.
    refusals : list of str
        ``WHEN`` clauses for the values that the model would refuse, and the database would misread.
    """

    def __init__(self, usage: Usage, dialect: Dialect) -> None:
        self._source, self._dialect = usage, dialect
        self._is_null, self._is_not_null = f"{usage.quoted} IS NULL", f"{usage.quoted} IS NOT NULL"
        self.categories: Categories | None = None
        if usage.column.kind == "number":
            self._operand = dialect.numbers(usage)
        elif usage.column.kind in ("datetime", "duration"):
            self._operand = dialect.times(usage)
        else:
            self.categories = Categories(usage, dialect)
            self._operand = self.categories.operand
        self.refusals = list(self._operand.refusals)

    def refuse_unknown_categories(self) -> None:
        if self.categories:
            is_unlisted = self.categories.is_not_among(range(self.categories.count))
            test, fault = f"{self._is_present()} AND {is_unlisted}", "holds a category not seen in fit."
            self.refusals.append(self._dialect.refusal(self._source, test, fault))

    def use_codes(self, alias: str) -> str:
        """From now on, test the category's code under this alias. Returns the SQL that defines it."""
        assert self.categories
        definition = f"{self.categories.code()} AS {alias}"
        self._operand, self.categories = Operand(alias, self._dialect.threshold), None
        self._is_null, self._is_not_null = f"{alias} IS NULL", f"{alias} IS NOT NULL"
        return definition

    def is_among(self, own: Sequence[int], others: Sequence[int], with_missing: bool) -> Test:
        """For the side of a split that has the categories ``own``, where the other side has ``others``."""
        codes = others if with_missing else own
        if self.categories:
            test = (self.categories.is_not_among if with_missing else self.categories.is_among)(codes)
        elif len(codes):
            test = (is_not_in if with_missing else is_in)(self._operand.value, [*map(str, codes)])
        else:
            test = ALWAYS if with_missing else NEVER
        return [test, self._is_null] if with_missing else [test]

    def is_on_side(self, threshold: float, is_low: bool, with_missing: bool) -> Test:
        """For a value up to the threshold, or for one above it."""
        if self.categories:
            n_low = int(min(threshold + 1, self.categories.count))
            low, high = range(n_low), range(n_low, self.categories.count)
            return self.is_among(*((low, high) if is_low else (high, low)), with_missing)
        operand = self._operand
        is_missing = [*filter(None, [self._is_null, operand.is_nan])]
        if math.isinf(threshold):
            if is_low:
                return [ALWAYS if with_missing else self._is_present()]
            return is_missing if with_missing else [NEVER]
        if operand.bound is None:
            test = f"NOT {operand.value}" if is_low else operand.value
        else:
            test = f"{operand.value} {'<=' if is_low else '>'} {operand.bound(threshold)}"
        if is_low:
            return [test, *is_missing] if with_missing else [test]
        # NaN is above every threshold.
        return [test, self._is_null] if with_missing else [_both(test, operand.is_not_nan)]

    def _is_present(self) -> str:
        return _both(self._is_not_null, self._operand.is_not_nan)


def _both(test: str, other: str) -> str:
    return f"{test} AND {other}" if other else test
