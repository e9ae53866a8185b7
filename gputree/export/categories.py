"""How an export recognises a column's categories.

``predict`` takes "ASH" for "ash", and the float32 nearest to 0.1 for 0.1. An export cannot run those rules,
so it lists the likely spellings of each category. The rules themselves decide which spellings are listed.
"""

from typing import Literal

import numpy as np

from gputree.data.columns import Column
from gputree.data.matching import Category


def category_type(column: Column) -> Literal["text", "double", "int64"] | None:
    """The one type that tells all of a column's categories apart, if there is one."""
    numbers = [each for each in column.categories if not isinstance(each, str)]
    if not numbers:
        return "text"
    if len(numbers) < len(column.categories):  # such as 1, 2 and "3+"
        are_apart = all(type(each) is int and str(each) not in column.matcher.codes for each in numbers)
        return "text" if are_apart else None
    if all(abs(each) < 2**53 for each in numbers):
        return "double"
    return "int64" if all(each == int(each) and abs(each) < 2**63 for each in numbers) else None


def mixed_categories_error(target: str, name: str) -> ValueError:
    return ValueError(
        f"No {target} type holds all the categories of column {name!r}: it mixes text with numbers, or has "
        "numbers that fit neither a double nor a 64-bit integer. Convert it to text, and fit again."
    )


def spellings(column: Column) -> list[list]:
    """For each category, itself and then other values that stand for it, as its ``category_type``."""
    kind = category_type(column)
    if kind == "int64":
        return [[int(each)] for each in column.categories]
    listed = []
    for code, category in enumerate(column.categories):
        candidates: list = _as_texts(category) if kind == "text" else _as_doubles(float(category))
        own, *others = dict.fromkeys(candidates)
        listed.append([own, *(each for each in others if column.matcher.find(each) == [code])])
    return listed


def _as_texts(category: Category) -> list[str]:
    bare = str(category).strip()
    cases = [bare.lower(), bare.upper(), bare.title(), bare.capitalize()]
    return [str(category), bare, *cases, bare.removesuffix(".0"), f"{bare}.0"]


def _as_doubles(number: float) -> list[float]:
    """The number, its float32, and the short decimal that this float32 prints as."""
    narrow = np.float32(number)
    return [number, float(narrow), float(str(narrow))]
