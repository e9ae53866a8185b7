"""PostgreSQL's dialect. A column's type is not known here, so each test must hold for all that are likely."""

import math
from datetime import timedelta

import numpy as np

from gputree.export.sql_dialect import Dialect, Literals, Operand, Usage, ascii_lower
from gputree.export.sql_values import text

_NAME_BYTES = 63


class PostgreSql(Dialect):
    name = "PostgreSQL"
    max_nesting = 32
    max_columns = 1664
    max_rules = 500_000
    """The server compiles an expression to at most 2**23 steps, and a rule takes up to about 16."""
    subquery_end = " OFFSET 0"
    stores_numbers_as_text = False

    _ignored_in_names = f"all but the first {_NAME_BYTES} bytes of a name"

    def _name_as_read(self, name: str) -> str:
        return name.encode()[:_NAME_BYTES].decode(errors="ignore")

    def absent_column_refusals(self, usage: Usage) -> tuple[str, ...]:
        return ()

    def double(self, number: float) -> str:
        return f"{repr(number).removesuffix('.0')}::float8"

    def text(self, value: str) -> str:
        """What a backslash means in a plain literal depends on the setting standard_conforming_strings."""
        return "E" + text(value.replace("\\", "\\\\")) if "\\" in value else text(value)

    def boolean(self, value: bool) -> str:
        return str(value).upper()

    def exp(self, power: str) -> str:
        """Overflow and underflow are errors. The model's own exp stops at the same power."""
        return f"exp(least(greatest({power}, -700), 700))"

    def refusal(self, usage: Usage, test: str, fault: str) -> str:
        """An expression can raise an error only by a cast that fails, and the message quotes its input.

        ``concat`` keeps the planner from making the cast in advance, whatever the rows hold.
        """
        message = self.text(f"Column {usage.name!r} {fault}")
        return f"WHEN CASE WHEN {test} THEN concat({message})::boolean END THEN NULL"

    def numbers(self, usage: Usage) -> Operand:
        if usage.is_boolean:  # through text, which also takes 0 and 1 of any type, and nothing in between
            return Operand(f"{usage.quoted}::text::boolean")
        if usage.is_zero_one and usage.is_boolean is None:
            return self.as_double(usage)
        return self._number(usage.quoted)

    def as_double(self, usage: Usage) -> Operand:
        if not usage.is_zero_one:
            return self._number(f"{usage.quoted}::float8")
        # A boolean has no cast to a double, so text is the one way to read both it and a number.
        spelled = f"{usage.quoted}::text"
        value = f"CASE {spelled} WHEN 'false' THEN 0 WHEN 'true' THEN 1 ELSE {spelled}::float8 END"
        return Operand(value, self.threshold, f"{spelled} = 'NaN'", f"{spelled} <> 'NaN'")

    def _number(self, value: str) -> Operand:
        """With no type of its own, 'NaN' would take the column's, and be an error for an integer."""
        return Operand(value, self.threshold, f"{value} = 'NaN'::float8", f"{value} <> 'NaN'::float8")

    def threshold(self, number: float) -> str:
        return self.compared(number)

    def times(self, usage: Usage) -> Operand:
        """A date's literal has no type, so it takes the column's, and the connection's zone never matters.

        As a timestamp it loses its offset, and as a date its time of day too. Neither moves a value across.
        """
        if usage.column.kind == "duration":
            return Operand(usage.quoted, _interval)
        types, zone = "'date'::regtype, 'timestamp'::regtype", ""
        fault = "had no time zone at fit, so it must be a date or a timestamp. Cast it, or use AT TIME ZONE."
        if usage.column.aware:
            types, zone = f"{types}, 'timestamptz'::regtype", "+00"
            fault = "must be a date or a timestamp, with or without a time zone. Cast it."
        wrong_type = self.refusal(usage, f"pg_typeof({usage.quoted}) NOT IN ({types})", fault)
        return Operand(usage.quoted, lambda time: _timestamp(time, zone), refusals=(wrong_type,))

    def words(self, quoted: str, exact: dict[int, str], loose: Literals) -> dict[str, Literals]:
        """A cast to text drops the spaces that pad a char(n). A client gets them, and ``concat`` too."""
        padded = {code: [self.text(word)] for code, word in exact.items() if word.endswith(" ")}
        others = {code: word for code, word in exact.items() if code not in padded}
        return {f'concat({quoted}) COLLATE "C"': padded, **super().words(quoted, others, loose)}

    def words_with_nul(self, quoted: str, listed: list[list[str]]) -> None:
        return None

    def exact_words(self, quoted: str) -> str:
        return f'{quoted}::text COLLATE "C"'

    def folded_words(self, quoted: str) -> str:
        """Under "C" only ASCII letters are lowered. A Turkish collation would lower I to a dotless i."""
        return f"lower(trim({self.exact_words(quoted)}))"

    def lowered(self, word: str) -> str:
        return self.text(ascii_lower(word))


def _last_microsecond(threshold: float) -> int:
    """The latest time that goes left. Far from 1970, several microseconds round to the same double."""
    whole = math.floor(threshold)
    midway = (whole + math.floor(math.nextafter(threshold, math.inf))) // 2
    return midway if float(midway) <= threshold else midway - 1


def _timestamp(threshold: float, zone: str) -> str:
    time = str(np.datetime64(_last_microsecond(threshold), "us")).replace("T", " ").rstrip("0").rstrip(".")
    year, month, rest = time.rsplit("-", 2)
    is_bc = int(year) < 1  # NumPy's year 0 is 1 BC
    return f"'{1 - int(year) if is_bc else int(year):04}-{month}-{rest}{zone}{' BC' * is_bc}'"


def _interval(threshold: float) -> str:
    """The sign stands outside, since what it applies to inside depends on the setting IntervalStyle."""
    length = _last_microsecond(threshold)
    return f"{'-' * (length < 0)}INTERVAL '{str(timedelta(microseconds=abs(length))).replace(',', '')}'"
