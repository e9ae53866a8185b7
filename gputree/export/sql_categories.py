"""SQL that recognises the categories of one column, alike in SQLite and DuckDB."""

from collections import Counter
from collections.abc import Iterable

from gputree.data import Column
from gputree.data.matching import folded
from gputree.export.categories import category_type, mixed_categories_error, spellings
from gputree.export.sql_values import INFINITY, as_double, double, text

Literals = dict[int, list[str]]
"""By category code, the literals that an expression may equal."""


class Categories:
    """Tests for the categories of the column whose quoted name is ``quoted``.

    Attributes
    ----------
    kind : {"text", "double", "int64"}
    survive_as_text : bool
        Whether categories that are numbers stay apart once SQLite has stored them as text.
    """

    def __init__(self, name: str, quoted: str, column: Column, dialect: str | None) -> None:
        if (kind := category_type(column)) is None:
            raise mixed_categories_error("SQL", name)
        if column.of_times:
            raise ValueError(
                f"The categories of column {name!r} are dates or durations, which each database spells in "
                "its own way. Fit on them as text or as plain dates."
            )
        listed = spellings(column)
        self.kind, self.count, self.survive_as_text = kind, len(listed), True
        self._is_present = f"{quoted} IS NOT NULL"
        self._literals: dict[str, Literals]
        if kind == "text":
            self._literals = _text_literals(f"CAST({quoted} AS TEXT)", listed)
        elif kind == "int64":
            self._literals = {quoted: {code: [str(own)] for code, (own,) in enumerate(listed)}}
        else:
            self._is_present = f"{as_double(quoted)} <= {INFINITY}"  # false for DuckDB's NaN
            # pandas stores a categorical column as text, and SQLite writes a double there with 15 digits.
            stored = {own if own.is_integer() else float(f"{own:.15g}") for own, *_ in listed}
            self.survive_as_text = len(stored) == len(listed)
            may_be_text = self.survive_as_text and dialect != "duckdb"
            self._literals = {as_double(quoted): _double_literals(listed, may_be_text)}

    def is_among(self, codes: Iterable[int]) -> str:
        codes, tests = list(codes), []
        for value, literals in self._literals.items():
            if listed := [each for code in codes for each in literals.get(code, ())]:
                tests.append(f"{value} IN ({', '.join(listed)})")
        return f"({' OR '.join(tests)})" if len(tests) > 1 else tests[0] if tests else "1 = 0"

    def is_unknown(self) -> str:
        return f"{self._is_present} AND NOT {self.is_among(range(self.count))}"

    def code(self) -> str:
        """The category's position in the column's order; NULL if it is missing or unknown."""
        cases = []
        for value, literals in self._literals.items():
            branches = (f"WHEN {each} THEN {code}" for code, own in literals.items() for each in own)
            cases.append(f"CASE {value} {' '.join(branches)} END")
        return f"coalesce({', '.join(cases)})" if len(cases) > 1 else cases[0]


def _double_literals(listed: list[list[float]], may_be_text: bool) -> Literals:
    literals = {code: [*map(double, own)] for code, own in enumerate(listed)}
    for code, (own, *_) in enumerate(listed):
        if may_be_text and not own.is_integer() and f"{own:.15g}" != f"{own:.17g}":
            literals[code].append(as_double(f"CAST({double(own)} AS TEXT)"))
    return literals


def _text_literals(value: str, listed: list[list[str]]) -> dict[str, Literals]:
    """Letter case and outer spaces are ignored, except for categories that differ in nothing else."""
    if any("\0" in own for own, *_ in listed):  # no literal can hold a NUL
        hexadecimal = ([text(each.encode().hex().upper()) for each in own] for own in listed)
        return {f"hex({value})": dict(enumerate(hexadecimal))}
    # Python lowers the Turkish capital I to an i and a dot, but DuckDB to a plain i.
    keys = [folded(own).replace("\N{COMBINING DOT ABOVE}", "") for own, *_ in listed]
    counts = Counter(keys)
    exact: Literals = {}
    loose: Literals = {}
    for code, (key, own) in enumerate(zip(keys, listed, strict=True)):
        if counts[key] > 1:
            exact[code] = [text(own[0])]
        else:
            loose[code] = list(dict.fromkeys(_lowered(each.strip(" ")) for each in own))
    both = {f'{value} COLLATE "binary"': exact, f"lower(trim({value}, ' ')) COLLATE \"binary\"": loose}
    return {expression: literals for expression, literals in both.items() if literals}


def _lowered(category: str) -> str:
    """SQLite lowers only ASCII letters and DuckDB all, so other text is left for the database to lower."""
    return text(category.lower()) if category.isascii() else f"lower({text(category)})"
