"""Single names, numbers and times as text."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction

import numpy as np

from gputree.data import Column

_DURATION_UNITS = {
    "day": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "min": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}


def label_text(label: object) -> str:
    """A label as text: b"oak" is the word oak."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def name_text(name: object) -> str:
    """A name as it is, or quoted with escapes if it is empty or holds something invisible."""
    text = label_text(name)
    return text if text and text.isprintable() else repr(text)


def joined(items: Sequence[str], width: int | None = None) -> str:
    """Items between commas. After ``width`` characters, the rest become "... 12 more"."""
    if width is not None:
        used = 0
        for count, item in enumerate(items[:-1]):
            used += len(item) + 2
            if count and used > width:
                return f"{', '.join(items[:count])}, ... {len(items) - count:,} more"
    return ", ".join(items)


def rounded_text(number: float, decimals: int) -> str:
    """A statistic to some decimals, or to as many significant digits where it is small or huge."""
    if number == 0 or 0.1 <= abs(number) < 1e15:
        return f"{number:.{decimals}f}"
    return f"{number:.{max(decimals, 1)}g}"


def exact_text(number: float, column: Column) -> str:
    """The shortest text that stands for this encoded value of a column of numbers or times."""
    if column.kind == "number":
        return repr(number).removesuffix(".0")
    nanoseconds = round(Fraction(number) * 1000)
    # The printed time must go left, so encode it as predict would, and step back if it is past the threshold.
    if nanoseconds // 1000 + nanoseconds % 1000 / 1000 > number:
        nanoseconds -= 1
    if column.kind == "duration":
        return _duration_text(nanoseconds)
    seconds, fraction = divmod(nanoseconds, 10**9)
    text = str(np.datetime64(seconds, "s")).replace("T", " ") + f".{fraction:09}".rstrip("0").rstrip(".")
    return text.removesuffix(" 00:00:00") + " UTC" * column.aware


def float32_text(threshold: float) -> str:
    """The shortest number that sends every float32 the same way as the threshold does.

    That holds whether the reader takes the number for a float32 or for a float64.
    """
    with np.errstate(over="ignore"):
        last_left = np.float32(threshold)
        if float(last_left) > threshold:
            last_left = np.nextafter(last_left, np.float32(-np.inf))
        for digits in range(1, 17):
            number = float(Context(digits, ROUND_CEILING).plus(Decimal(float(last_left))))
            if math.isfinite(number) and np.float32(number) == last_left:
                return exact_text(number, Column("number"))
    return repr(threshold)  # below every float32


def _duration_text(nanoseconds: int) -> str:
    parts, rest = [], abs(nanoseconds)
    for unit, length in _DURATION_UNITS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count} {unit}{'s' * (unit == 'day' and count > 1)}")
    return "-" * (nanoseconds < 0) + (" ".join(parts) or "0 s")
