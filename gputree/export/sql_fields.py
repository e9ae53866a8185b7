"""One column of an SQL table, read as the model reads it."""

import string
from collections.abc import Iterable

from gputree.data import Column
from gputree.export.sql_categories import Categories
from gputree.export.sql_times import duckdb_microseconds, sqlite_is_unreadable, sqlite_microseconds
from gputree.export.sql_values import INFINITY, as_double, double, text

_OTHER_CASE = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())


class Field:
    """Writes the tests that splits make on one column.

    Attributes
    ----------
    value : str
        The number that thresholds are compared with.
    categories : Categories or None
        Set while the tests list categories, rather than compare ``value``.
    refusals : list of str
        ``WHEN`` clauses for the values that the model would refuse, and the database would misread.
    """

    def __init__(self, name: str, column: Column, dialect: str | None, is_large: bool) -> None:
        quote = "`" if dialect == "sqlite" else '"'
        self.name, self.dialect = name, dialect
        self.quoted = quote + name.replace(quote, 2 * quote) + quote
        # SQLite compares each constant with all earlier ones as it compiles, which is slow for a large model.
        # It skips a constant inside a function call.
        self._bound = "coalesce({}, 0)" if is_large and dialect != "duckdb" else "{}"
        self.value = as_double(self.quoted)
        self.categories: Categories | None = None
        self.refusals: list[str] = []
        if column.kind == "number":
            self._refuse_in_sqlite(f"typeof({self.quoted}) = 'text'")
        elif column.kind in ("datetime", "duration"):
            self._read_times(column)
        else:
            self._read_categories(column)

    def _refuse(self, test: str, fault: str) -> None:
        """Only DuckDB can raise an error from an expression."""
        result = f"error({text(f'Column {self.name!r} {fault}')})" if self.dialect == "duckdb" else "NULL"
        self.refusals.append(f"WHEN {test} THEN {result}\n")

    def _refuse_in_sqlite(self, test: str) -> None:
        """For faults that DuckDB reports by itself."""
        if self.dialect != "duckdb":
            self.refusals.append(f"WHEN {test} THEN NULL\n")

    def _read_categories(self, column: Column) -> None:
        self.categories = Categories(self.name, self.quoted, column, self.dialect)
        if self.categories.kind != "text":
            is_text = f"typeof({self.quoted}) = 'text'"
            # SQLite finds a column's text equal to a number only if all of the text spells that number.
            is_word = f"{is_text} AND {self.quoted} <> {self.value}"
            self._refuse_in_sqlite(is_word if self.categories.survive_as_text else is_text)
        elif self.dialect is None:
            # SQLite takes a double-quoted name that is no column for a string. A column ignores the letter
            # case of its name, but such a string changes with it.
            names = dict.fromkeys((self.name, self.name.translate(_OTHER_CASE)))
            if len(names) > 1 or not column.matcher.find(self.name):
                self._refuse_in_sqlite(" AND ".join(map(_is_its_own_name, names)))

    def _read_times(self, column: Column) -> None:
        if self.dialect is None:
            raise ValueError(
                f"Column {self.name!r} holds dates or durations, which each database reads in its own way. "
                "Pass dialect='sqlite' or dialect='duckdb'."
            )
        if self.dialect == "duckdb":
            self.value = duckdb_microseconds(self.quoted, column)
            if column.kind == "datetime" and not column.aware:
                self._refuse(
                    f"typeof({self.quoted}) = 'TIMESTAMP WITH TIME ZONE'",
                    "had no time zone at fit, but is a TIMESTAMPTZ. Convert it with AT TIME ZONE.",
                )
        elif column.kind == "duration":
            raise ValueError(
                f"SQLite has no type for the durations in column {self.name!r}. Fit on them as numbers."
            )
        else:
            self.value = sqlite_microseconds(self.quoted)
            self._refuse_in_sqlite(sqlite_is_unreadable(self.quoted))

    def refuse_unknown_categories(self) -> None:
        if self.categories:
            self._refuse(self.categories.is_unknown(), "holds a category not seen in fit.")

    def use_codes(self, alias: str) -> str:
        """From now on, test the category's code under this alias. Returns the SQL that defines it."""
        assert self.categories
        definition = f"{self.categories.code()} AS {alias}"
        self.value, self.categories = alias, None
        return definition

    def is_among(self, codes: Iterable[int]) -> str:
        if self.categories:
            return self.categories.is_among(codes)
        listed = ", ".join(map(str, codes))
        return f"{self.value} IN ({listed})" if listed else "1 = 0"

    def sides(self, threshold: float) -> tuple[str, str]:
        """The tests for a value up to the threshold, and for one above it. A missing value passes neither."""
        if self.categories:
            n_low = int(min(threshold + 1, self.categories.count))
            return self.is_among(range(n_low)), self.is_among(range(n_low, self.categories.count))
        bound = self._bound.format(double(threshold))
        # DuckDB orders NaN above infinity. SQLite has no NaN.
        is_not_nan = "" if self.dialect == "sqlite" else f" AND {self.value} <= {INFINITY}"
        return f"{self.value} <= {bound}", f"{self.value} > {bound}{is_not_nan}"


def _is_its_own_name(name: str) -> str:
    escaped = name.replace('"', '""')
    return f'CAST("{escaped}" AS TEXT) COLLATE "binary" = {text(name)}'
