import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gputree.data import Column
from gputree.reading.values import exact_text, float32_text, joined, rounded_text

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(FINITE)
def test_a_number_parses_back(number):
    assert float(exact_text(number, Column("number"))) == number


@given(FINITE | st.floats(-100, 100))
@example(-1e300)
@example(1e300)
@example(-1e-60)
def test_a_float32_threshold_parts_its_neighbours_alike(threshold):
    printed = float(float32_text(threshold))
    with np.errstate(over="ignore"):
        near = np.float32(threshold)
        x = np.array([np.nextafter(near, np.float32(-np.inf)), near, np.nextafter(near, np.float32(np.inf))])
        x = x[np.isfinite(x)]
        expected = x.astype(float) <= threshold
        np.testing.assert_array_equal(x.astype(float) <= printed, expected)
        np.testing.assert_array_equal(x <= np.float32(printed), expected)


@given(st.integers(-(10**12), 10**12), st.sampled_from([1, 2, 7, 1000, 2000]))
def test_a_time_is_the_last_nanosecond_that_goes_left(numerator, denominator):
    threshold = numerator / denominator
    for kind, parse in (("datetime", pd.Timestamp), ("duration", pd.Timedelta)):
        last = parse(exact_text(threshold, Column(kind))).as_unit("ns").value
        left, right = (ns // 1000 + ns % 1000 / 1000 for ns in (last, last + 1))
        assert left <= threshold < right


@pytest.mark.parametrize(
    ("number", "column", "text"),
    [
        (0.995, Column("number"), "0.995"),
        (755.0, Column("number"), "755"),
        (86400e6, Column("datetime"), "1970-01-02"),
        (1.7e15 + 0.25, Column("datetime", aware=True), "2023-11-14 22:13:20.00000025 UTC"),
        (-129_600.5e6, Column("duration"), "-1 day 12 h 500 ms"),
        (0.0, Column("duration"), "0 s"),
    ],
)
def test_exact_text(number, column, text):
    assert exact_text(number, column) == text


def test_small_and_huge_statistics_keep_their_digits():
    assert [rounded_text(x, 2) for x in (0, 1.234, 1.234e-6, 1.234e99)] == [
        "0.00",
        "1.23",
        "1.2e-06",
        "1.2e+99",
    ]


def test_an_abbreviation_counts_what_it_leaves_out():
    assert joined(list("abcdef"), 6) == "a, b, ... 4 more"
    assert joined(list("abc"), 6) == "a, b, c"
