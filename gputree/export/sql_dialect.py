"""What an SQL dialect decides. The base class writes SQL that runs in both SQLite and DuckDB."""

import math
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputree.data import Column
from gputree.export.sql_values import is_plain, sqlite_double, text, with_exponent
from gputree.reading.values import exact_text, label_text
from gputree.typing import Floats

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_OTHER_CASE = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())
_MANY_NODES = 2000

Literals = dict[int, list[str]]
"""By category code, the literals that an expression may equal."""


@dataclass(frozen=True)
class Usage:
    """How the model's splits use one column of the table.

    Attributes
    ----------
    name, quoted : str
    column : Column
    thresholds : ndarray of shape (splits,)
        The finite ones.
    is_zero_one : bool
        Whether the fit may have seen nothing but 0 and 1 there.
    is_boolean : bool or None
        Whether it saw them as False and True. None if that is not known.
    """

    name: str
    quoted: str
    column: Column
    thresholds: Floats
    is_zero_one: bool
    is_boolean: bool | None


@dataclass(frozen=True)
class Operand:
    """A column in the form in which it is compared.

    Attributes
    ----------
    value : str
    bound : callable or None
        Writes a threshold, to compare with ``value``. None if ``value`` is a boolean.
    is_nan, is_not_nan : str
        Empty if the value cannot be NaN. A database that has a NaN orders it above all numbers.
    refusals : tuple of str
        ``WHEN`` clauses for the values that the model would refuse, and the database would misread.
    """

    value: str
    bound: Callable[[float], str] | None = None
    is_nan: str = ""
    is_not_nan: str = ""
    refusals: tuple[str, ...] = ()


class Dialect:
    """Writes the parts of one model's SQL that differ between databases.

    Attributes
    ----------
    max_nesting : int
        Of a tree's CASEs. SQLite's parser holds about 16, and the rest is left for the SQL around a tree.
    max_columns, max_rules : float
        The most that one subquery can select, and that one expression can hold.
    subquery_end : str
        Makes the database compute a subquery's columns once, rather than wherever they are read.
    stores_numbers_as_text : bool
        Whether the database may turn a double into text of only 15 digits.
    """

    name = "SQL"
    max_nesting = 5
    max_columns: float = 2000
    max_rules = math.inf
    subquery_end = ""
    stores_numbers_as_text = True

    def __init__(self, n_nodes: int) -> None:
        self._is_large = n_nodes > _MANY_NODES

    # Names

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def check_names(self, names: Sequence[str], used: Iterable[int]) -> None:
        counts = Counter(map(self._name_as_read, names))
        for name in (names[j] for j in used):
            if not name or "\0" in name:
                raise ValueError(f"{name!r} cannot be the name of an SQL column. Pass feature_names.")
            if counts[self._name_as_read(name)] > 1:
                raise ValueError(
                    f"{self.name} ignores {self._ignored_in_names}, so it would confuse {name!r} with "
                    "another column. Pass feature_names."
                )

    _ignored_in_names = "the case of names"

    def _name_as_read(self, name: str) -> str:
        return ascii_lower(name)

    # Literals and functions

    def double(self, number: float) -> str:
        """A literal whose type is double, and whose value is exactly this."""
        return with_exponent(sqlite_double(number))

    def compared(self, number: float) -> str:
        """A literal that compares with a number of any type as this double does."""
        return repr(number).removesuffix(".0") if is_plain(number) else self.double(number)

    def text(self, value: str) -> str:
        return text(value)

    def boolean(self, value: bool) -> str:
        return f"CAST({value:d} AS BOOLEAN)"  # SQLite would read TRUE as a column of that name

    def label(self, value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return self.boolean(bool(value))
        if isinstance(value, int | np.integer):
            return str(value)
        if isinstance(value, float | np.floating):
            return self.double(float(value))
        return self.text(label_text(value))

    def exp(self, power: str) -> str:
        return f"exp({power})"

    def refusal(self, usage: Usage, test: str, fault: str) -> str:
        """The ``WHEN`` clause that gives no answer for the rows that pass the test."""
        return no_answer(test)

    # Columns

    def numbers(self, usage: Usage) -> Operand:
        is_no_number = f"typeof({usage.quoted}) IN ('text', 'blob')"
        return replace(self.as_double(usage), refusals=(no_answer(is_no_number),))

    def as_double(self, usage: Usage) -> Operand:
        """The cast widens DuckDB's booleans, decimals and floats, and reads numbers stored as text."""
        value = f"CAST({usage.quoted} AS DOUBLE PRECISION)"
        return Operand(value, self.threshold, f"{value} > 9e999", f"{value} <= 9e999")

    def threshold(self, number: float) -> str:
        # SQLite compares each constant with all earlier ones as it compiles, which is slow for a large model.
        # It skips a constant inside a function call.
        return f"coalesce({self.compared(number)}, 0)" if self._is_large else self.compared(number)

    def times(self, usage: Usage) -> Operand:
        raise ValueError(
            f"Column {usage.name!r} holds dates or durations, which each database reads in its own way. "
            "Pass dialect='sqlite', 'duckdb' or 'postgresql'."
        )

    def microseconds(self, value: str, usage: Usage) -> Operand:
        """Times as the model's own numbers. A comment spells each threshold for the reader."""
        return Operand(value, lambda time: f"{self.threshold(time)} /* {exact_text(time, usage.column)} */")

    # Categories that are text

    def words(self, quoted: str, exact: dict[int, str], loose: Literals) -> dict[str, Literals]:
        """The literals for each form of the column: as it is, and without its case and outer spaces."""
        as_it_is = {code: [self.text(word)] for code, word in exact.items()}
        folded = {code: [*dict.fromkeys(map(self.lowered, own))] for code, own in loose.items()}
        return {self.exact_words(quoted): as_it_is, self.folded_words(quoted): folded}

    def words_with_nul(self, quoted: str, listed: list[list[str]]) -> dict[str, Literals] | None:
        """No literal can hold a NUL. None if no column can either."""
        hexadecimal = ([text(each.encode().hex().upper()) for each in own] for own in listed)
        return {f"hex(CAST({quoted} AS TEXT))": dict(enumerate(hexadecimal))}

    def exact_words(self, quoted: str) -> str:
        """A column's own collation could merge categories."""
        return f'CAST({quoted} AS TEXT) COLLATE "binary"'

    def folded_words(self, quoted: str) -> str:
        return f"lower(trim(CAST({quoted} AS TEXT), ' ')) COLLATE \"binary\""

    def lowered(self, word: str) -> str:
        """SQLite lowers only ASCII letters and DuckDB all, so other text is left to the database."""
        return text(word.lower()) if word.isascii() else f"lower({text(word)})"

    def absent_column_refusals(self, usage: Usage) -> tuple[str, ...]:
        """SQLite takes a double-quoted name that is no column for a string.

        A column ignores the letter case of its name, but such a string changes with it.
        """
        names = dict.fromkeys((usage.name, usage.name.translate(_OTHER_CASE)))
        if len(names) == 1 and usage.column.matcher.find(usage.name):
            return ()
        tests = (f"{self.exact_words(self.quote(name))} = {text(name)}" for name in names)
        return (no_answer(" AND ".join(tests)),)


def no_answer(test: str) -> str:
    return f"WHEN {test} THEN NULL"


def ascii_lower(word: str) -> str:
    return word.translate(_LOWER)
