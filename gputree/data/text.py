"""Notice text columns that hold measurements or dates, which as categories would teach a tree nothing.

We do not parse them, since "1,234" and "01/02/03" each have several readings. The one rule is that a column
is refused if it has many distinct values and most of them look like amounts or dates.
"""

import re
from collections import Counter
from collections.abc import Sequence

_MANY, _MANY_IN_A_SMALL_TABLE = 32, 16
_SAMPLE_SIZE = 1000

_WHOLE = re.compile(r"\d+")
_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
_AMOUNT = re.compile(
    r"(?P<currency>[a-z]{1,3}[$. ])??(?P<sign>[^\w#]*)"
    r"\d+(?P<marks>([,.'’\s]\d{3}|,\d\d(?=,))*([.,]\d+)?(e[-+]\d+)?)(?P<unit>\D{0,15}[23]?)",  # noqa: RUF001
    re.IGNORECASE,
)
_YEAR, _MONTH = r"(1[6-9]|2[01])\d\d", r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"(^|[\st])\d+:\d\d(:\d\d)?($|[^\w:]|[zap])|^{_YEAR}[-/.]\d\d?([-/.]\d\d?)?$"
    rf"|^\d\d?([-/.]\d\d?)?[-/.]{_YEAR}$|^\d\d?/\d\d?/\d\d$|^\d\d\.\d\d\.\d\d$"
    rf"|\b{_MONTH}\W+(\d\w*\W+)?{_YEAR}$|^\d+\W?{_MONTH}\W?\d+$",
    re.IGNORECASE,
)


def refuse_measurements(texts: Sequence[str], n_rows: int, label: str) -> None:
    """Raise ``ValueError`` unless ``texts``, the sorted distinct values of ``n_rows`` cells, are codes."""
    sample = [text.strip() for text in texts[:: 1 + len(texts) // _SAMPLE_SIZE]]
    if len(texts) > _MANY or len(texts) > max(_MANY_IN_A_SMALL_TABLE, n_rows / 2):
        amounts = _amounts_and_dates(sample)
        wholes = [text for text in sample if _WHOLE.fullmatch(text)]
        if wholes and not _are_codes(wholes, set(sample) - {*amounts, *wholes}, texts, n_rows):
            amounts += wholes
    else:
        # A few values work as categories, but fractions beside a word such as "?" are surely a mistake.
        amounts = [text for text in sample if _is_numeral(text)]
        if len(amounts) == len(sample) or all(map(_WHOLE.fullmatch, amounts)):
            return
    if 2 * len(amounts) <= len(sample):
        return
    if 2 * sum(map(_is_numeral, sample)) > len(sample):
        strays = (text for text in texts if not _is_numeral(text.strip()))
        if (stray := next(strays, None)) is not None:
            raise mixed_error(label, stray)
    raise numerals_error(label, amounts[len(amounts) // 2])


def _is_numeral(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text.removeprefix("-")) or _FRACTION.fullmatch(text))


def _amounts_and_dates(sample: list[str]) -> list[str]:
    """The dates, times, and numbers with a decimal mark, a sign or a unit. Digits alone are not included."""
    found = {text: _AMOUNT.fullmatch(text) for text in sample}
    # A unit is the same in most values, unlike the letters of seat "12A" or of postal code "1234 AB".
    units = Counter(match["unit"] for match in found.values() if match and not match["currency"])
    common = {unit for unit, count in units.items() if unit and count > 0.6 * len(sample)}

    def is_amount(match: re.Match) -> bool:
        has_sign = (match["sign"] and not match["currency"]) or "$" in match[0]
        return bool(match["marks"] or has_sign or match["unit"] in common)

    return [text for text in sample if _DATE_OR_TIME.search(text) or ((m := found[text]) and is_amount(m))]


def _are_codes(wholes: list[str], others: set[str], texts: Sequence[str], n_rows: int) -> bool:
    """Whether values of digits alone are ids or postal codes, rather than counts beside a stray marker."""
    is_padded = any(len(text) > 1 and text[0] == "0" for text in wholes)
    is_among_codes = 10 * sum(bool(_WHOLE.search(text)) for text in others) > len(wholes)
    widths = set(map(len, wholes))
    is_postal = len(widths) == 1 and min(widths) >= 5 and n_rows >= 4 * len(texts)
    # With no stray value, a file reader would have made numbers of them: someone chose text.
    return is_padded or is_among_codes or is_postal or all(text.strip().isdigit() for text in texts)


def mixed_error(label: str, word: str) -> ValueError:
    return ValueError(
        f"{label} mixes numbers with text, such as {word!r}. Replace the text, for example with "
        "pandas.to_numeric(column, errors='coerce'). If the values are codes, list the column in "
        "categorical_features."
    )


def numerals_error(label: str, example: str) -> ValueError:
    return ValueError(
        f"{label} holds numbers written as text, or dates, such as {example!r}. Convert it to numbers or "
        "dates, for example with read_csv's decimal, thousands or parse_dates. If the values are codes, list "
        "the column in categorical_features."
    )
