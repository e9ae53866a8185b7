"""SQLite's dialect."""

from dataclasses import replace

from gputree.data.arrays import EXACT_INTEGERS
from gputree.export.sql_dialect import Dialect, Operand, Usage, no_answer
from gputree.export.sql_values import sqlite_double


class Sqlite(Dialect):
    name = "SQLite"

    def quote(self, name: str) -> str:
        """A double-quoted name that is no column would be read as a string. In backticks it is an error."""
        return "`" + name.replace("`", "``") + "`"

    def absent_column_refusals(self, usage: Usage) -> tuple[str, ...]:
        return ()

    def double(self, number: float) -> str:
        return sqlite_double(number)

    def boolean(self, value: bool) -> str:
        return f"{value:d}"

    def numbers(self, usage: Usage) -> Operand:
        """Only a huge integer needs the cast, to be rounded as the model rounds it."""
        cast = super().numbers(usage)
        return cast if (abs(usage.thresholds) >= EXACT_INTEGERS).any() else replace(cast, value=usage.quoted)

    def as_double(self, usage: Usage) -> Operand:
        """SQLite stores NaN as NULL."""
        return Operand(f"CAST({usage.quoted} AS REAL)", self.threshold)

    def times(self, usage: Usage) -> Operand:
        if usage.column.kind == "duration":
            raise ValueError(
                f"SQLite has no type for the durations in column {usage.name!r}. Fit on them as numbers."
            )
        times = self.microseconds(_microseconds(usage.quoted), usage)
        return replace(times, refusals=(no_answer(_is_unreadable(usage.quoted)),))

    def folded_words(self, quoted: str) -> str:
        """A function's result is text, and has no collation."""
        return f"lower(trim({quoted}))"


def _microseconds(time: str) -> str:
    """From ISO 8601 text, such as '2024-03-01 10:30:15.25+0530'.

    SQLite's own functions round to milliseconds, and read an offset only as +05:30. So they get the text up
    to the minute, and the seconds and the offset are read here.
    """
    offset = f"substr({_offset(time)} || '00', 1, 5)"  # +05 becomes +0500
    ahead = f"({offset} / 100 * 3600 + {offset} % 100 * 60)"
    seconds = f"(substr({time}, 17, 1) = ':') * CAST(substr({time}, 18) AS REAL)"
    return f"((strftime('%s', substr({time}, 1, 16)) - {ahead}) * 1e6 + round({seconds} * 1e9) / 1e3)"


def _is_unreadable(time: str) -> str:
    """True for a value that ``_microseconds`` would misread."""
    offset, hours = _offset(time), "[+-][0-2][0-9]"
    needs = [
        f"typeof({time}) = 'text'",
        f"{time} GLOB '[0-9][0-9][0-9][0-9]-*'",  # SQLite also reads '10:30', 'now' and day numbers
        f"strftime('%s', substr({time}, 1, length({time}) - length({_after_clock(time)}))) IS NOT NULL",
        f"strftime('%s', substr({time}, 1, 16)) IS NOT NULL",
        f"(upper({offset}) IN ('', 'Z') OR {offset} GLOB '{hours}' OR {offset} GLOB '{hours}[0-5][0-9]')",
    ]
    return f"{time} IS NOT NULL AND NOT ({' AND '.join(needs)})"


def _after_clock(time: str) -> str:
    return f"ltrim(substr({time}, 12), '0123456789:.')"


def _offset(time: str) -> str:
    """The offset with no colon: '+0530', '+05', 'Z' or ''."""
    return f"replace(trim({_after_clock(time)}), ':', '')"
