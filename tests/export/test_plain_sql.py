"""With a dialect, the SQL reads as a person would write it, and is right for each type of column."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

from gputree.export.to_sql import to_sql
from tests.export.cases import model_named
from tests.export.databases import assert_agrees, connect, dialect_of, dialects, load, select
from tests.test_docs import PAGES

LOANS = pd.DataFrame({"income": [100, 103] * 4, "Records": ["no"] * 6 + ["yes"] * 2})
PLAIN = {
    "sqlite": """\
CASE WHEN typeof(`income`) IN ('text', 'blob') THEN NULL
ELSE CASE WHEN lower(trim(`Records`)) = 'yes' THEN 'ask'
  WHEN `income` <= 101.5 THEN 'refuse'
  ELSE 'grant' END END""",
    "duckdb": """\
CASE WHEN lower(trim("Records"::TEXT)) COLLATE "C" = 'yes' THEN 'ask'
  WHEN "income" <= 101.5 THEN 'refuse'
  ELSE 'grant' END""",
    "postgresql": """\
CASE WHEN lower(trim("Records"::text COLLATE "C")) = 'yes' THEN 'ask'
  WHEN "income" <= 101.5 THEN 'refuse'
  ELSE 'grant' END""",
}


def tree(X, y=None, **options):
    """By default, with a leaf for each distinct row."""
    return model_named("DecisionTreeRegressor", **options).fit(X, np.arange(len(X)) if y is None else y)


def test_a_small_tree_in_full(database):
    y = ["refuse", "grant"] * 3 + ["ask"] * 2
    model = model_named("DecisionTreeClassifier").fit(LOANS, y)
    assert model.to_sql(dialect=dialect_of(database)) == PLAIN[dialect_of(database)]
    load(database, LOANS)
    assert_agrees(database, model, LOANS)


def test_the_docs_show_that_tree():
    assert PLAIN["postgresql"] in PAGES["exports.md"].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("dialect", "test"),
    [
        ("sqlite", "`x0` <= 1.5 OR `x0` IS NULL"),
        ("duckdb", '"x0" <= 1.5 OR "x0" IS NULL OR isnan("x0")'),
        ("postgresql", """"x0" <= 1.5 OR "x0" IS NULL OR "x0" = 'NaN'::float8"""),
    ],
)
def test_missing_values_are_named(dialect, test):
    assert f"CASE WHEN {test} THEN" in tree([[1], [2], [np.nan]], [0, 1, 0]).to_sql(dialect=dialect)


@pytest.mark.parametrize(
    ("dialect", "test"),
    [
        ("sqlite", "/* 2024-03-01 12:00:00 */"),
        ("duckdb", """"day" <= TIMESTAMP '2024-03-01 12:00:00'"""),
        ("postgresql", """"day" <= '2024-03-01 12:00:00'"""),
    ],
)
def test_dates_are_spelled_as_dates(dialect, test):
    assert test in tree(pd.DataFrame({"day": pd.date_range("2024-03-01", periods=2)})).to_sql(dialect=dialect)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_short_thresholds_are_not_rounded_to_the_columns_type(database, dtype):
    thresholds = np.array([-2.5, 0.1, 0.3, 0.7, 1.125, 19.99, 101.5, 999999.5, 2**24 + 1, 2**24 + 3])
    steps = [-(2.0**-8), 2.0**-8]
    model = tree(np.add.outer(thresholds, steps).reshape(-1, 1))
    assert "0.7" in model.to_sql(dialect=dialect_of(database))
    near = thresholds.astype(dtype)
    X = np.concatenate([np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)])[:, None]
    load(database, X)
    assert_agrees(database, model, X)


def test_huge_integers_are_rounded_as_the_model_rounds_them(database):
    model = tree(2**60 + np.array([[0], [512], [1024]]))
    for offset in (256, 300, 768, 800):  # predict refuses a table in which two numbers share a double
        X = np.array([[2**60 + offset]])
        load(database, X)
        assert_agrees(database, model, X)
        database.execute("DROP TABLE t")


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("stored", ["boolean", "Int64", "float64"])
@pytest.mark.parametrize(
    ("flags", "y"),
    [([False, True, None], [0, 1, 0]), ([False, True, None], [0, 1, 1]), ([False, False, None], [0, 0, 1])],
)
def test_booleans_in_any_type(database, flags, y, stored, splitter):
    frame = pd.DataFrame({"dry": pd.array(flags, "boolean")})
    model = tree(frame, y, splitter=splitter, random_state=0)
    load(database, frame.astype(stored))
    assert_agrees(database, model, frame)
    fitted = model.__gputree_model__()
    from_older_file = replace(fitted, schema=replace(fitted.schema, survey=None))
    expression = to_sql(from_older_file, "prediction", dialect_of(database), None)
    assert select(database, expression)[:, 0].tolist() == y


def test_a_column_of_zeros_and_ones_may_hold_other_numbers_later(database):
    X = np.array([[-1], [0.4], [0.5], [0.6], [2], [np.nan]])
    load(database, X)
    assert_agrees(database, tree([[0], [1]]), X)


def test_duckdbs_nanoseconds_beside_a_plain_date():
    model = tree(pd.DataFrame({"day": pd.date_range("2024-03-01", periods=3, freq="2D")}))
    frame = pd.DataFrame({"day": pd.Timestamp("2024-03-02") + pd.to_timedelta([-400, 0, 400], "ns")})
    with connect("duckdb") as database:
        load(database, frame)
        assert_agrees(database, model, frame, has_times=True)


def test_an_infinity_lies_past_every_threshold_and_is_not_missing(database):
    model = tree([[1], [2], [3], [np.nan]], [0, 1, 2, 7])
    load(database, np.array([[-np.inf], [np.inf], [np.nan]]))
    for dialect in dialects(database):
        assert select(database, model.to_sql(dialect=dialect))[:, 0].tolist() == [0, 2, 7]


@pytest.mark.parametrize(("zone", "step"), [("UTC", "D"), (None, "us")])
def test_duckdb_refuses_an_infinite_date_that_it_cannot_count(zone, step):
    model = tree(pd.DataFrame({"day": pd.date_range("2024-03-01", periods=2, freq=step, tz=zone)}))
    with connect("duckdb") as database, pytest.raises(duckdb.Error, match="'day' holds an infinite date"):
        database.execute(f"SELECT {model.to_sql(dialect='duckdb')} FROM (SELECT '-infinity'::DATE AS day)")


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_the_deepest_tree_that_opens_a_case_at_every_split(database, missing):
    X = np.arange(33.0)[:, None].repeat(2, axis=1)
    model = tree(X, 8 ** X[:, 0], missing=missing)
    assert model.get_depth() == 32
    load(database, X)
    assert_agrees(database, model, X)
