"""Dates and durations, as numbers and as categories."""

from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from gputree.typing import Floats

_MICROSECOND = np.timedelta64(1, "us")


class Times(NamedTuple):
    """A column of dates (datetime64) or durations (timedelta64). ``aware`` dates had a zone, and are UTC."""

    values: np.ndarray
    aware: bool = False

    @classmethod
    def of(cls, value: Any) -> "Times":
        """The column of one value for which ``is_time`` holds. A period stands for its start."""
        if is_period(value):
            value = value.to_timestamp()
        aware = isinstance(value, datetime) and value.utcoffset() is not None
        if hasattr(value, "to_numpy"):  # pandas' scalars, which may hold nanoseconds
            value = value.to_numpy()
        elif aware:
            value = value.astimezone(UTC).replace(tzinfo=None)
        convert: Any = np.timedelta64 if isinstance(value, timedelta | np.timedelta64) else np.datetime64
        return cls(np.array([convert(value)]), aware)

    @property
    def kind(self) -> str:
        return "datetime" if self.values.dtype.kind == "M" else "duration"

    def microseconds(self) -> Floats:
        """Each duration, or each date's time since 1970, with NaN for missing."""
        times = self.values
        whole = times.astype(f"{times.dtype.kind}8[us]")
        floats = whole.view(np.int64).astype(np.float64)
        if np.datetime_data(times.dtype)[0] in ("ns", "ps", "fs", "as"):
            floats += (times - whole) / _MICROSECOND
        floats[np.isnat(times)] = np.nan
        return floats

    def texts(self) -> list[str | None]:
        """Each value as a category: text that is the same in any time unit, or None for missing."""
        if self.kind == "duration":
            texts = [f"{seconds} s" for seconds in self.values / np.timedelta64(1, "s")]
        else:
            texts = [f"{np.datetime_as_string(each, unit='auto')}{'Z' * self.aware}" for each in self.values]
        return [None if gap else text for text, gap in zip(texts, np.isnat(self.values), strict=True)]


def is_time(value: object) -> bool:
    """Whether a Python value is a date, a duration or a period."""
    return isinstance(value, date | timedelta | np.datetime64 | np.timedelta64) or is_period(value)


def is_period(value: object) -> bool:
    return type(value).__name__ == "Period"  # by name, since pandas is optional
