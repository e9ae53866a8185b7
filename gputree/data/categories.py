"""Turn a column of any dtype into categories: plain values that do not depend on the dtype."""

import math
import numbers
from datetime import time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from gputree.data.arrays import array_module
from gputree.data.floats import complex_error, infinity_error, merged_error, widened
from gputree.data.matching import Category
from gputree.data.series import Factor, Values, factorize, is_missing, unusable_error
from gputree.data.times import Times, is_period, is_time


def as_categories(values: Values, label: str) -> Factor:
    """The column as a factor whose values are each a ``Category``, or None for missing."""
    if isinstance(values, Times):
        distinct, codes = factorize(values.values)
        return Factor(codes, Times(distinct, values.aware).texts())
    if not isinstance(values, Factor):
        values = _factor_of_numbers(values)
    if set(map(type, values.values)) <= {str, int, bool}:
        return values
    categories = [_category(value, label) for value in values.values]
    floats = {old: new for old, new in zip(values.values, categories, strict=True) if type(new) is float}
    if len(set(floats.values())) < len(floats):
        raise merged_error(label)
    return values._replace(values=categories)


def is_name(value: object) -> bool:
    """Whether a Python value can only be a category, as text can and a number or a date need not."""
    return isinstance(value, str | bytes | UUID) or type(value).__name__ == "Interval"


def as_float(value: object, label: str) -> float:
    """A Python number as a float. Anything else is refused."""
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            return float(value)
        except OverflowError:
            raise infinity_error(label) from None
    if isinstance(value, numbers.Complex):
        raise complex_error(label)
    raise unusable_error(label, f"a {type(value).__name__}")


def _factor_of_numbers(array: np.ndarray) -> Factor:
    xp = array_module(array)
    missing = array != array
    if xp is not np and array.dtype.kind == "f":
        array = widened(array)
    if not bool(missing.any()):
        distinct, codes = factorize(array)
        return Factor(codes, distinct.tolist())
    # A GPU sorts NaN by its sign bit, so it stays out of the sort.
    distinct, codes = factorize(xp.where(missing, xp.zeros_like(array), array))
    return Factor(xp.where(missing, -1, codes), distinct.tolist())


def _category(value: Any, label: str) -> Category | None:
    if is_missing(value):
        return None
    if isinstance(value, str):
        return str.__str__(value)  # a subclass, such as an enum's member, becomes a plain string
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if is_name(value) or is_period(value) or isinstance(value, time):
        return str(value)
    if is_time(value):
        return Times.of(value).texts()[0]
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if math.isinf(number := as_float(value, label)):
        raise infinity_error(label)
    return int(value) if value == int(value) else number
