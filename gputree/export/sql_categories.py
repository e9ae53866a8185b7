"""SQL that recognises the categories of one column."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from gputree.data.matching import folded
from gputree.export.categories import category_type, mixed_categories_error, spellings
from gputree.export.sql_dialect import Dialect, Literals, Operand, Usage, no_answer

NEVER, ALWAYS = "1 = 0", "1 = 1"


class Categories:
    """Tests for the categories of one column.

    Attributes
    ----------
    count : int
    operand : Operand
        Tells NaN from a category, and holds the column's refusals.
    """

    def __init__(self, usage: Usage, dialect: Dialect) -> None:
        if (kind := category_type(usage.column)) is None:
            raise mixed_categories_error("SQL", usage.name)
        if usage.column.of_times:
            raise ValueError(
                f"The categories of column {usage.name!r} are dates or durations, which each database "
                "spells in its own way. Fit on them as text or as plain dates."
            )
        listed, quoted = spellings(usage.column), usage.quoted
        self.count = len(listed)
        if kind == "text":
            self.operand = Operand(quoted, refusals=dialect.absent_column_refusals(usage))
            literals = _text_literals(dialect, quoted, listed)
        else:
            self.operand, own = _numbers(dialect, usage, listed, is_double=kind == "double")
            literals = {self.operand.value: own}
        self._literals = {value: own for value, own in literals.items() if own}

    def is_among(self, codes: Iterable[int]) -> str:
        tests = [is_in(value, listed) for value, listed in self._listed(codes).items()]
        return f"({' OR '.join(tests)})" if len(tests) > 1 else tests[0] if tests else NEVER

    def is_not_among(self, codes: Iterable[int]) -> str:
        """True for other categories, known or not. It may be NULL for NULL."""
        tests = [is_not_in(value, listed) for value, listed in self._listed(codes).items()]
        return f"({' AND '.join(tests)})" if len(tests) > 1 else tests[0] if tests else ALWAYS

    def _listed(self, codes: Iterable[int]) -> dict[str, list[str]]:
        codes = list(codes)
        return {
            value: listed
            for value, literals in self._literals.items()
            if (listed := [each for code in codes for each in literals.get(code, ())])
        }

    def code(self) -> str:
        """The category's position in the column's order; NULL if it is missing or unknown."""
        cases = []
        for value, literals in self._literals.items():
            branches = (f"WHEN {each} THEN {code}" for code, own in literals.items() for each in own)
            cases.append(f"CASE {value} {' '.join(branches)} END")
        return f"coalesce({', '.join(cases)})" if len(cases) > 1 else cases[0] if cases else "NULL + 0"


def is_in(value: str, literals: list[str]) -> str:
    return f"{value} = {literals[0]}" if len(literals) == 1 else f"{value} IN ({', '.join(literals)})"


def is_not_in(value: str, literals: list[str]) -> str:
    return f"{value} <> {literals[0]}" if len(literals) == 1 else f"{value} NOT IN ({', '.join(literals)})"


def _numbers(dialect: Dialect, usage: Usage, listed: list, is_double: bool) -> tuple[Operand, Literals]:
    cast, write = dialect.as_double(usage), dialect.compared if is_double else str
    operand = cast if is_double else replace(cast, value=usage.quoted)
    literals = {code: [*map(write, own)] for code, own in enumerate(listed)}
    if not dialect.stores_numbers_as_text:
        return operand, literals
    # pandas stores a categorical column as text, and SQLite writes a double there with 15 digits.
    fractions = {code: own for code, (own, *_) in enumerate(listed) if own % 1}
    stored = {float(f"{own:.15g}") if own % 1 else own for own, *_ in listed}
    is_unreadable = f"typeof({usage.quoted}) = 'text'"
    if len(stored) == len(listed):
        # SQLite finds a column's text equal to a number only if all of the text spells that number.
        is_unreadable += f" AND {usage.quoted} <> {cast.value}"
        for code, own in fractions.items():
            if f"{own:.15g}" != f"{own:.17g}":
                literals[code].append(f"CAST(CAST({dialect.double(own)} AS TEXT) AS DOUBLE PRECISION)")
    return replace(operand, refusals=(no_answer(is_unreadable),)), literals


def _text_literals(dialect: Dialect, quoted: str, listed: list[list[str]]) -> dict[str, Literals]:
    """Letter case and outer spaces are ignored, except for categories that differ in nothing else."""
    if any("\0" in own for own, *_ in listed) and (literals := dialect.words_with_nul(quoted, listed)):
        return literals
    # Python lowers the Turkish capital I to an i and a dot, but DuckDB to a plain i.
    keys = [folded(own).replace("\N{COMBINING DOT ABOVE}", "") for own, *_ in listed]
    counts = Counter(keys)
    exact, loose = {}, {}
    for code, (key, own) in enumerate(zip(keys, listed, strict=True)):
        if "\0" in key:  # this database cannot store it
            continue
        if counts[key] > 1:
            exact[code] = own[0]
        else:
            loose[code] = [each.strip(" ") for each in own]
    return dialect.words(quoted, exact, loose)
