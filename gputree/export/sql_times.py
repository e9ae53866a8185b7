"""SQL that turns dates and durations into microseconds, as the model does."""

from gputree.data import Column


def duckdb_microseconds(time: str, column: Column) -> str:
    if column.kind == "duration" or column.aware:
        return f"CAST(epoch_us({time}) AS DOUBLE)"
    # epoch_us drops the nanoseconds of a TIMESTAMP_NS, but its text has them.
    digits = f"rpad(split_part(CAST({time} AS TEXT), '.', 2), 9, '0')"
    whole = f"epoch_us(CAST(left(CAST({time} AS TEXT), 26) AS TIMESTAMP))"
    return f"({whole} + CAST(right({digits}, 3) AS DOUBLE) / 1e3)"


def sqlite_microseconds(time: str) -> str:
    """From ISO 8601 text, such as '2024-03-01 10:30:15.25+0530'.

    SQLite's own functions round to milliseconds, and read an offset only as +05:30. So they get the text up
    to the minute, and the seconds and the offset are read here.
    """
    offset = f"substr({_offset(time)} || '00', 1, 5)"  # +05 becomes +0500
    ahead = f"({offset} / 100 * 3600 + {offset} % 100 * 60)"
    seconds = f"(substr({time}, 17, 1) = ':') * CAST(substr({time}, 18) AS REAL)"
    return f"((strftime('%s', substr({time}, 1, 16)) - {ahead}) * 1e6 + round({seconds} * 1e9) / 1e3)"


def sqlite_is_unreadable(time: str) -> str:
    """True for a value that ``sqlite_microseconds`` would misread."""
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
