"""Which category from fit a value at predict stands for."""

from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gputree.data import Schema, learn_schema, to_host

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
DAYS = pd.to_datetime(["2024-01-31 00:00", "2024-02-01 10:30"])
MONTHS = pd.period_range("2024-01", periods=2, freq="M")
AGES = [9, 30]


def codes(fitted, given, **options):
    """The positions in ``fitted`` that ``given`` is matched with, by a schema that was stored and opened."""
    matrix, schema = learn_schema(pd.DataFrame({"c": fitted}), ["c"])
    found = Schema.from_state(schema.to_state()).encode(pd.DataFrame({"c": given}), **options)[:, 0]
    return [NAN if np.isnan(code) else matrix[:, 0].tolist().index(code) for code in found]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (np.float32([0.1, 1 / 3]), [0.1, 1 / 3]),
        (pd.Categorical(np.float32([0.1, 0.7])), [0.1, 0.7]),
        (np.float32([0.1, 0.7]), ["0.1", "0.70"]),
        (np.float32([123456789, 987654321]), [123456789, 987654321]),
        ([Decimal("0.10"), Decimal(2)], ["0.1", "2"]),
        ([2, -3], ["2", " -3"]),
        ([2.0, 3.5], ["2", "3.50"]),
        ([2134, 90210], ["02134", "90210"]),
        ([2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
        (["2.0", "3+"], ["2", "3+"]),
        (np.array([1, "4+"], object), ["1", "4+"]),
        ([True, False], ["TRUE", "false"]),
        (["ash", "Éire"], [" ASH\t", "éIRE"]),
        (pd.cut(AGES, [0, 18, 99]), pd.cut(AGES, [0.0, 18.0, 99.0])),
        (pd.cut(AGES, [-np.inf, 18, np.inf]), ["(-inf, 18]", "(18,inf]"]),
        (DAYS, ["2024-01-31", "2024-02-01 10:30:00"]),
        (DAYS.tz_localize("UTC"), ["2024-01-31T01:00:00+01:00", "2024-02-01 10:30 UTC"]),
        ([date(2024, 1, 31), date(2024, 2, 1)], ["2024-01-31T00:00:00.000", "2024-02-01"]),
        (MONTHS, ["2024-01", "2024-02"]),
        (MONTHS, pd.Categorical(MONTHS)),
        ([time(9), time(10, 30)], ["09:00", "10:30"]),
    ],
)
def test_another_representation_is_the_same_category(one, other):
    for fitted, given in ((one, other), (other, one)):
        assert codes(fitted, given, handle_unknown="error") == [0, 1]
        assert codes(fitted, given[1:]) == [1]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["007", "008"], ["7"]),
        (["1.10", "1.2"], ["1.1"]),
        (["us", "US"], ["Us"]),
        (["new york"], ["newyork"]),
        (["1", "2", "3+"], [7]),
        ([1, 2], ["7"]),
        ([0.5, 2], [0.5 + 1e-9]),
        ([0.1, 0.2], [0.1 + 1e-12]),
        ([2**24, 2**25], [2**24 + 1]),
        ([123456792, 123456701], [123456789]),
        ([123456789], [123456792]),
        (pd.cut(AGES, [0, 18, 99]), pd.cut(AGES[:1], [0, 18, 99], right=False)),
        (DAYS, ["2024-01-30"]),
        (DAYS, DAYS[:1] + pd.Timedelta(1, "ns")),
        (["2024-01-31", "never"], DAYS[1:]),
    ],
)
def test_a_new_category_is_missing_or_refused(fitted, given):
    assert_array_equal(codes(fitted, given), [NAN])
    with pytest.raises(ValueError, match=r"Column 'c' of X holds .* not seen in fit"):
        codes(fitted, given, handle_unknown="error")


def test_an_equal_category_comes_first():
    fitted = np.array([2, "2", "02", "oak", "Oak"], object)
    assert codes(fitted, fitted) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["2", "02"], [2]),
        ([0.1, 0.1 + 1e-12], np.float32([0.1])),
        ([2**24, 2**24 + 1], np.float32([2**24])),
        ([2**60, 2**60 + 1], [float(2**60)]),
        (["2024-01-31T00:00", "2024-01-31 00:00"], DAYS[:1]),
    ],
)
def test_an_ambiguous_value_is_refused(fitted, given):
    with pytest.raises(ValueError, match=r"Column 'c' of X holds .* could be the category .* or "):
        codes(fitted, given)


def test_a_declared_category_in_no_row_is_not_judged():
    assert codes(["2", "02", "3"], pd.Categorical([3], [2, 3, 4]), handle_unknown="error") == [2]


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (DAYS, ["2024-01-31", "01/02/2024"], "dates without a time zone at fit, but now holds text"),
        (DAYS, ["2024-01-31T00:00Z"], "without a time zone at fit, but now holds dates with a"),
        (["31/01/2024"], DAYS, "text at fit, but now holds dates"),
        (pd.to_timedelta([1], "D"), ["1 days"], "durations at fit, but now holds text"),
        ([1, 2], ["ash"], "numbers at fit, but now holds text"),
        (pd.cut(AGES, [0, 18, 99]), AGES, "text at fit, but now holds numbers"),
    ],
)
def test_values_that_cannot_be_compared_are_refused(fitted, given, message):
    with pytest.raises(ValueError, match=f"Column 'c' of X held .*{message}"):
        codes(fitted, given)


def test_ordered_categories_are_matched_alike():
    schema = learn_schema(pl.DataFrame({"c": ["low"]}, {"c": pl.Enum(["low", "2", "high"])}))[1]
    assert schema.encode([["HIGH"], [2]]).tolist() == [[2], [1]]


def test_float32_on_a_gpu_is_matched(cuda):
    import cupy

    schema = learn_schema([[0.1], [0.7]], [0])[1]
    assert_array_equal(to_host(schema.encode(cupy.asarray(np.float32([[0.7], [0.2]])))), [[1], [NAN]])
