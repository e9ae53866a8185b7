"""DuckDB's dialect."""

import math
from dataclasses import replace

from gputree.data.arrays import EXACT_INTEGERS
from gputree.export.sql_dialect import Dialect, Operand, Usage
from gputree.export.sql_values import text, with_exponent
from gputree.reading.values import exact_text


class DuckDb(Dialect):
    name = "DuckDB"
    max_nesting = 32
    max_columns = math.inf
    stores_numbers_as_text = False

    def absent_column_refusals(self, usage: Usage) -> tuple[str, ...]:
        return ()

    def double(self, number: float) -> str:
        return with_exponent(repr(number))

    def boolean(self, value: bool) -> str:
        return str(value).upper()

    def refusal(self, usage: Usage, test: str, fault: str) -> str:
        return f"WHEN {test} THEN error({text(f'Column {usage.name!r} {fault}')})"

    def numbers(self, usage: Usage) -> Operand:
        """A BOOLEAN does not compare with a number."""
        return self.as_double(usage) if usage.is_zero_one else self._number(usage.quoted)

    def as_double(self, usage: Usage) -> Operand:
        return self._number(f"{usage.quoted}::DOUBLE")

    def _number(self, value: str) -> Operand:
        return Operand(value, self.threshold, f"isnan({value})", f"NOT isnan({value})")

    def threshold(self, number: float) -> str:
        return self.compared(number)

    def times(self, usage: Usage) -> Operand:
        time, column, thresholds = usage.quoted, usage.column, usage.thresholds
        whole = self.microseconds(f"epoch_us({time})::DOUBLE", usage)
        if column.kind == "duration":
            return whole
        is_infinite = self.refusal(usage, f"isinf({time})", "holds an infinite date.")  # epoch_us gives NULL
        if column.aware:  # unlike a comparison with a literal, epoch_us ignores the connection's zone
            return replace(whole, refusals=(is_infinite,))
        has_zone = self.refusal(
            usage,
            f"typeof({time}) = 'TIMESTAMP WITH TIME ZONE'",
            "had no time zone at fit, but is a TIMESTAMPTZ. Convert it with AT TIME ZONE.",
        )
        # Thresholds midway between whole milliseconds suggest data with no nanoseconds for the model to
        # round. The bound keeps a literal within the range of a TIMESTAMP_NS.
        if ((thresholds % 500 == 0) & (abs(thresholds) < EXACT_INTEGERS)).all():
            return Operand(time, lambda each: f"TIMESTAMP '{exact_text(each, column)}'", refusals=(has_zone,))
        # epoch_us drops the nanoseconds of a TIMESTAMP_NS, but its text has them.
        nanoseconds = f"right(rpad(split_part({time}::TEXT, '.', 2), 9, '0'), 3)::DOUBLE"
        value = f"(epoch_us(left({time}::TEXT, 26)::TIMESTAMP) + {nanoseconds} / 1e3)"
        return replace(self.microseconds(value, usage), refusals=(has_zone, is_infinite))

    def exact_words(self, quoted: str) -> str:
        return f'{quoted}::TEXT COLLATE "C"'

    def folded_words(self, quoted: str) -> str:
        """A collation that ignores accents would pass through both functions."""
        return f'lower(trim({quoted}::TEXT)) COLLATE "C"'
