"""Numbers and text as SQL literals."""

import math
from decimal import Decimal

import numpy as np

_SCALE = 2.0**-600
_PLAIN_DIGITS = 7


def is_plain(number: float) -> bool:
    """Whether the number is a short decimal, such as 101.5, that even a float32 holds exactly.

    DuckDB and PostgreSQL take a bare literal for a decimal, and may compare in the column's type. Only for
    such a number is there nothing to round.
    """
    if not abs(number) < 10**_PLAIN_DIGITS:
        return False
    digits = repr(number).removesuffix(".0").lstrip("-").replace(".", "")
    return len(digits) <= _PLAIN_DIGITS and digits.isdigit() and float(np.float32(number)) == number


def sqlite_double(number: float) -> str:
    """A literal that SQLite parses to exactly this double, though its parser may round twice."""
    if 0 < abs(number) < 1e-250:
        # The smallest literals come out worst. Scaling by a power of two avoids them, and is exact.
        return f"({number / _SCALE:.17g} * {_SCALE:.17g})"
    # The shortest digits are safe unless they lie almost midway between this double and the next.
    shortest, step = repr(number), math.ulp(math.nextafter(number, 0))
    if number == 0 or float(abs(Decimal(shortest) - Decimal(number))) < 0.48 * step:
        return shortest
    digits = f"{number:.17g}"
    return f"{digits}.0" if digits.lstrip("-").isdigit() else digits


def with_exponent(literal: str) -> str:
    """DuckDB takes a literal with no exponent for a DECIMAL."""
    return literal if "e" in literal else f"{literal.removesuffix('.0')}e0"


def text(value: str) -> str:
    if "\0" in value:
        raise ValueError(f"SQL cannot spell {value!r}, which holds a NUL character.")
    return "'" + value.replace("'", "''") + "'"
