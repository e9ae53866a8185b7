"""What is particular to PostgreSQL: its types, settings and limits. test_to_sql.py runs on it too."""

import json
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pytest

from gputree.export.to_sql import to_sql
from tests.export import conftest
from tests.export.cases import KNOWN_AND_UNKNOWN, ODD_TEXT, case, model_named, on_thresholds, one_leaf_each
from tests.export.databases import assert_agrees, load, select
from tests.export.test_plain_sql import tree
from tests.export.test_to_sql import graded


def sql(model, *output, **options):
    return model.to_sql(*output, dialect="postgresql", **options)


def read_back(database):
    """The table as a client gets it."""
    rows = database.execute("SELECT * FROM t ORDER BY position")
    return pd.DataFrame(rows.fetchall(), columns=[each.name for each in rows.description]).iloc[:, :-1]


def assert_fails(database, expression, message):
    with pytest.raises(psycopg.Error, match=message), database.transaction():
        select(database, expression)


@pytest.mark.parametrize("name", ["regressor", "surrogates", "extra trees", "binary boosting"])
@pytest.mark.parametrize("kind", ["real", "double precision", "numeric"])
def test_fractions_with_null_and_nan(postgresql, kind, name):
    model, X = case(name, "numbers")
    X = on_thresholds(model, X[:200], np.float32) if kind == "real" else X
    load(postgresql, X, x0=kind, x1=kind, x2=kind)
    gaps = ", ".join(f"x{j} = coalesce(x{j}, 'NaN')" for j in range(3))
    postgresql.execute(f"UPDATE t SET {gaps} WHERE mod(position, 2) = 0")
    assert_agrees(postgresql, model, X)


@pytest.mark.parametrize("kind", ["smallint", "integer", "bigint", "numeric(8, 2)"])
def test_whole_numbers(postgresql, kind):
    X = pd.DataFrame({"count": pd.array([*range(-9, 10), None], "Int64")})
    forest = model_named("RandomForestRegressor", n_estimators=3, random_state=0)
    load(postgresql, X, count=kind)
    assert_agrees(postgresql, forest.fit(X[1::2], np.arange(10)), X)  # whose mean is no integer division


def test_a_numeric_is_rounded_to_a_double_where_a_threshold_is(postgresql):
    model = tree([[0], [2 / 3]])
    load(postgresql, pd.DataFrame({"x0": [Decimal(1) / 3, Decimal("0.33333333333333337")]}), x0="numeric")
    assert_agrees(postgresql, model, read_back(postgresql).to_numpy())


@pytest.mark.parametrize("kind", ["text", "varchar(9)", "char(9)", "wood"])
def test_text_types(postgresql, kind):
    frame = pd.DataFrame({"kind": ["ash", "Elm", "a", "A", "FIR", "Érable", None]})
    postgresql.execute("CREATE TYPE wood AS ENUM ('ash', 'Elm', 'a', 'A', 'FIR', 'Érable')")
    load(postgresql, frame, kind=kind)
    for rows in (frame, read_back(postgresql)):  # a char(9) comes back padded
        assert_agrees(postgresql, one_leaf_each(rows["kind"]), rows)


@pytest.mark.parametrize("collation", ["locale = 'tr'", "locale = 'und-u-ks-level1', deterministic = false"])
def test_a_columns_collation_changes_nothing(postgresql, collation):
    frame = pd.DataFrame({"kind": ["FIR", "rose", "rosé", "a", "A", "b", "b "]})
    postgresql.execute(f"CREATE COLLATION own (provider = icu, {collation})")
    load(postgresql, frame, kind="text COLLATE own")
    assert_agrees(postgresql, one_leaf_each(frame["kind"]), frame)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        *(([False, True, None], kind) for kind in ("boolean", "text")),
        *(([0, 1], kind) for kind in ("boolean", "smallint")),
        *(([3, 4, 7], kind) for kind in ("integer", "numeric(5, 2)", "real", "text")),
        *(([0.1, 1 / 3, 2.5], kind) for kind in ("numeric", "real")),
        *(([2**60, 2**60 + 1], kind) for kind in ("bigint", "numeric")),
        (["1", "2", "3"], "integer"),
    ],
    ids=str,
)
def test_categories_in_other_types(postgresql, values, kind):
    frame = pd.DataFrame({"kind": values})
    stored = frame.map(json.dumps, na_action="ignore") if kind == "text" else frame
    load(postgresql, stored, kind=kind)
    assert_agrees(postgresql, one_leaf_each(frame["kind"]), frame)


@pytest.mark.parametrize("standard_strings", ["on", "off"])
def test_users_text_stays_text(postgresql, standard_strings):
    words = [*ODD_TEXT, "\\'); DROP TABLE t; --", "a\\n", "a\nb", "$$", "$1", "100%", "%(x)s", "*/", ":x"]
    frame = pd.DataFrame({"a \"\\' %s": words})
    model = model_named("DecisionTreeClassifier", regularize_categories=False, handle_unknown="error")
    model.fit(frame, words)
    load(postgresql, frame)
    postgresql.execute(f"SET standard_conforming_strings = {standard_strings}")
    assert_agrees(postgresql, model, frame)
    query = f"SELECT {sql(model).replace('%', '%%')} FROM t WHERE position >= %s ORDER BY position"
    assert [label for (label,) in postgresql.execute(query, [0])] == words


def test_categories_that_all_hold_a_nul_are_never_found(postgresql):
    model, frame = graded([f"\0{j}" for j in range(60)])
    frame = frame.assign(grade="1")
    load(postgresql, frame)
    assert_agrees(postgresql, model, frame)


@pytest.mark.parametrize(("known", "unknown"), KNOWN_AND_UNKNOWN)
def test_handle_unknown_error(postgresql, known, unknown):
    model = one_leaf_each(known).set_params(handle_unknown="error")
    frame = pd.DataFrame({"kind": [*known, unknown]})
    load(postgresql, frame)
    assert_fails(postgresql, sql(model), "Column 'kind' holds a category not seen in fit")
    postgresql.execute(f"DELETE FROM t WHERE position = {len(known)}")
    assert_agrees(postgresql, model, frame[:-1])
    constant = postgresql.execute(f"SELECT {sql(model)} FROM (VALUES ({known[0]!r})) AS one (kind)")
    assert constant.fetchall() == [(0,)]


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp(0)", "timestamptz", "text"])
def test_the_connections_zone_and_date_style_never_matter(postgresql, kind, zone):
    times = pd.date_range("2024-03-01", periods=30, freq="D" if kind == "date" else "h", unit="us")
    frame = pd.DataFrame({"when": times.tz_localize(zone)})
    model = tree(frame[::3] - pd.Timedelta(1, "us") * int(kind == "timestamp(0)"))
    load(postgresql, pd.DataFrame({"when": times.tz_localize("UTC")}), when=kind)
    postgresql.execute("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'ISO, DMY'")
    if kind == "text" or (kind == "timestamptz" and not zone):
        assert_fails(postgresql, sql(model), "Column 'when' .*must be a date or a timestamp")
    else:
        assert_agrees(postgresql, model, frame)


@pytest.mark.parametrize("start", ["9999-12-31", "0001-01-01", "-0043-03-15", "12000-01-01"])
def test_far_dates_are_rounded_as_the_model_rounds_them(postgresql, start):
    times = np.datetime64(start, "us") + np.arange(-300, 300)
    model = tree(times[::150, None])
    days = (np.datetime64(start, "D") - np.datetime64("1970-01-01")).astype(int)
    postgresql.execute(
        f"CREATE TABLE t AS SELECT date '1970-01-01' + {days} + position * interval '1 us' AS x0, position "
        "FROM generate_series(-300, 299) AS position"
    )
    assert_agrees(postgresql, model, times[:, None])


@pytest.mark.parametrize("style", ["postgres", "sql_standard"])
def test_intervals(postgresql, style):
    lengths = pd.to_timedelta(np.arange(-9, 10) ** 13 * 7, "us")
    model = tree(pd.DataFrame({"wait": lengths}))
    middles = (lengths[1:] + lengths[:-1]) // 2
    step = timedelta(microseconds=1)
    frame = pd.DataFrame({"wait": [*lengths, *middles, *(middles + step), *(middles - step), None]})
    load(postgresql, frame)
    postgresql.execute(f"SET IntervalStyle = {style}")
    assert_agrees(postgresql, model, frame)


@pytest.mark.parametrize("name", ["binary boosting", "boosting", "poisson"])
def test_exp_neither_overflows_nor_underflows(postgresql, name):
    model, X = case(name, "numbers")
    fitted = model.__gputree_model__()
    steep = replace(fitted.ensemble, learning_rate=1e4)
    expressions = to_sql(
        replace(fitted, ensemble=steep), "probability" if fitted.classes else "prediction", "postgresql", None
    )
    load(postgresql, X)
    expected = model._predict_with(X, lambda _, backend, rows: steep.predict(backend, rows))
    assert expected.min() < 1e-303
    np.testing.assert_allclose(select(postgresql, expressions), expected, rtol=1e-11, atol=1e-303)


def test_names_keep_their_case_and_lose_all_past_63_bytes(postgresql):
    model, X = case("regressor", "numbers")
    names = ["size", "Size", "é" * 40]
    load(postgresql, pd.DataFrame(X, columns=names))
    np.testing.assert_array_equal(select(postgresql, sql(model, feature_names=names))[:, 0], model.predict(X))
    with pytest.raises(ValueError, match="PostgreSQL ignores all but the first 63 bytes of a name"):
        sql(model, feature_names=["size", "é" * 31 + "ü", "é" * 40])


def test_a_tree_fits_a_generated_column(postgresql):
    model, frame = graded(["low", "middle", "high", "top"])
    load(postgresql, frame)
    postgresql.execute(f"ALTER TABLE t ADD score float8 GENERATED ALWAYS AS ({sql(model)}) STORED")
    np.testing.assert_array_equal(select(postgresql, "score")[:, 0], model.predict(frame))


def test_the_planner_does_not_copy_a_score_or_a_code_to_each_of_its_uses(postgresql):
    model, frame = graded([f"g{j}" for j in range(60)], "RandomForestClassifier", n_estimators=2)
    load(postgresql, frame)
    plan = "".join(line for (line,) in postgresql.execute(f"EXPLAIN VERBOSE SELECT {sql(model)} FROM t"))
    assert plan.count("'g59'") == 1
    assert plan.count("THEN") < 1.1 * sql(model).count("THEN")


def test_a_model_too_large_to_compile_is_refused_before_it_is_written(monkeypatch):
    X = np.arange(3000)[:, None]
    fitted = tree(X).__gputree_model__()
    forest = replace(
        fitted, family="RandomForest", ensemble=replace(fitted.ensemble, trees=fitted.ensemble.trees * 200)
    )
    monkeypatch.delattr("gputree.export.to_sql.TreeCase")
    with pytest.raises(ValueError, match=r"would test 599,800 splits.*Fit fewer or smaller trees"):
        to_sql(forest, "prediction", "postgresql", None)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_without_a_server_tests_skip_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="needs a PostgreSQL") as raised:
        conftest._postgresql_programs()
    assert raised.type is outcome
