import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

from gputree.export.to_sql import _DIALECTS
from tests.export.cases import (
    CASES,
    KNOWN_AND_UNKNOWN,
    RESPELLED,
    case,
    model_named,
    on_thresholds,
    one_leaf_each,
)
from tests.export.databases import assert_agrees, connect, dialect_of, dialects, load, select

both_engines = pytest.mark.parametrize("engine", ["sqlite", "duckdb"])


@pytest.mark.parametrize(("name", "table"), CASES)
def test_database_agrees(database, name, table):
    model, X = case(name, table)
    if name == "odd columns" and dialect_of(database) == "postgresql":  # its text cannot hold a NUL
        X = X.assign(true=X["true"].mask(X["true"].str.contains("\0", regex=False)))
    load(database, X)
    assert_agrees(database, model, X, has_times=table == "frame")


def test_literals_parse_to_the_same_double(database):
    rng = np.random.default_rng(0)
    anywhere, short = rng.integers(0, 0x7FF0 << 48, 1000).view(float), rng.normal(size=500).round(6)
    values = [-0.2635315478341341, 1.6505123524526372e-295, 5e-324, 0.1, 0.0, 1e16, 2.0**55]
    values += [*anywhere.tolist(), *short.tolist()]
    for dialect in dialects(database):
        literals = map(_DIALECTS[dialect](n_nodes=1).double, values)
        parsed = database.execute(f"SELECT {', '.join(literals)}").fetchone()
        assert list(parsed) == values
        assert set(map(type, parsed)) == {float}


def test_bushy_tree_leaves_room_in_sqlites_parser():
    X = np.arange(2.0**12)[:, None]
    frame = pd.DataFrame({"day": pd.to_datetime(X[:, 0], unit="s"), "copy": X[:, 0]})
    model = model_named("DecisionTreeRegressor", missing="surrogate").fit(frame, X[:, 0])
    with connect("sqlite") as database:
        load(database, frame[::97])
        wrapped = f"(SELECT round(abs({model.to_sql('leaf', dialect='sqlite')})))"
        np.testing.assert_array_equal(select(database, wrapped)[:, 0], model.apply(frame[::97]))


@pytest.mark.parametrize("name", ["regressor", "surrogates"])
def test_duckdb_floats_and_nan(name):
    model, X = case(name, "numbers")
    X = on_thresholds(model, X, np.float32)
    with connect("duckdb") as database:
        load(database, X)
        database.execute("UPDATE t SET " + ", ".join(f"x{j} = coalesce(x{j}, 'nan')" for j in range(3)))
        assert database.execute("SELECT typeof(any_value(x0)), bool_or(isnan(x0)) FROM t").fetchone() == (
            "FLOAT",
            True,
        )
        assert_agrees(database, model, X)


@pytest.mark.parametrize(
    ("start", "zone", "step"),
    [
        ("2024-03-31 00:59:59.99998", None, "1us"),
        ("1969-12-31 23:59:59.99998", None, "1us"),
        ("2024-03-31 00:30", "Europe/London", "7min"),
        ("1600-01-01", None, "5000D"),
    ],
)
def test_dates(database, start, zone, step):
    frame = pd.DataFrame({"when": pd.date_range(start, periods=41, freq=step, tz=zone, unit="us")})
    model = model_named("DecisionTreeRegressor").fit(frame[::2], np.arange(21))  # the rest lie on thresholds
    load(database, frame)
    assert_agrees(database, model, frame, has_times=True)


@pytest.mark.parametrize("start", ["2024-01-01", "1969-12-31 23:59:59.99999"])
def test_nanoseconds(start):
    frame = pd.DataFrame({"when": pd.date_range(start, periods=40, freq="350ns", unit="ns")})
    model = model_named("DecisionTreeRegressor").fit(frame, np.arange(40))
    for engine, stored in (("duckdb", frame), ("sqlite", frame.map(pd.Timestamp.isoformat))):
        with connect(engine) as database:
            load(database, stored)
            assert_agrees(database, model, frame, has_times=True)


def test_durations():
    frame = pd.DataFrame({"wait": pd.to_timedelta(np.arange(-9, 9) ** 13, "us")})
    model = model_named("DecisionTreeRegressor").fit(frame, np.arange(18))
    with connect("duckdb") as database:
        load(database, frame)
        assert_agrees(database, model, frame, has_times=True)
    with pytest.raises(ValueError, match="SQLite has no type for the durations in column 'wait'"):
        model.to_sql(dialect="sqlite")


@both_engines
def test_a_columns_collation_does_not_merge_categories(engine):
    frame = pd.DataFrame({"word": ["a", "A"]})
    model = model_named("DecisionTreeRegressor", regularize_categories=False).fit(frame, [0, 1])
    with connect(engine) as database:
        database.execute("CREATE TABLE t (word TEXT COLLATE NOCASE, position INT)")
        database.execute("INSERT INTO t VALUES ('a', 0), ('A', 1)")
        assert_agrees(database, model, frame)


def test_duckdbs_collation_does_not_drop_accents():
    frame = pd.DataFrame({"kind": ["rose", "rosé"]})
    with connect("duckdb") as database:
        database.execute("CREATE TABLE t (kind TEXT COLLATE NOACCENT, position INT)")
        database.execute("INSERT INTO t VALUES ('rose', 0), ('rosé', 1)")
        assert_agrees(database, one_leaf_each(frame["kind"]), frame)


@pytest.mark.parametrize("values", [[1.0, 2.0], ["ash", "elm"]])
def test_sqlite_gives_no_answer_for_an_absent_column(values):
    frame = pd.DataFrame({"wood": values})
    model = model_named("DecisionTreeRegressor", regularize_categories=False).fit(frame, [0, 1])
    with connect("sqlite") as database:
        load(database, frame.rename(columns={"wood": "other"}))
        assert select(database, model.to_sql()).tolist() == [[None], [None]]
        assert select(database, model.to_sql(feature_names=["other"])).tolist() == [[0], [1]]
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            select(database, model.to_sql(dialect="sqlite"))


@pytest.mark.parametrize("values", [[1.0, 2.0], pd.to_datetime(["2024-01-01", "2024-02-01"])])
def test_sqlite_gives_no_answer_for_stray_text(values):
    model = model_named("DecisionTreeRegressor").fit(pd.DataFrame({"a": values}), [0, 1])
    with connect("sqlite") as database:
        load(database, pd.DataFrame({"a": ["", "n/a"]}))
        database.execute("INSERT INTO t VALUES (?, 2)", [np.int64(2)])  # which Python stores as a blob
        assert select(database, model.to_sql(dialect="sqlite")).tolist() == [[None]] * 3


def test_refusals():
    model, _ = case("regressor", "numbers")
    for options, reason in [
        ({"output": "probability"}, "output must be one of"),
        ({"dialect": "oracle"}, "dialect must be"),
        ({"feature_names": ["a", "A", "b"]}, "ignores the case"),
        ({"feature_names": ["a", "", "b"]}, "cannot be the name"),
        ({"feature_names": ["a", "\0", "b"]}, "cannot be the name"),
        ({"feature_names": ["a"]}, "3 distinct strings"),
    ]:
        with pytest.raises(ValueError, match=reason):
            model.to_sql(**options)
    with pytest.raises(ValueError, match=r"'felled' holds dates.*Pass dialect"):
        case("regressor", "frame")[0].to_sql()
    mixed = model_named("DecisionTreeRegressor", categorical_features=[0], regularize_categories=False)
    with pytest.raises(ValueError, match="mixes text with numbers"):
        mixed.fit(np.array([[1], ["1"]], object), [0, 1]).to_sql()
    with pytest.raises(ValueError, match="NUL"):
        model_named("DecisionTreeClassifier").fit([[0], [1]], ["a\0b", "c"]).to_sql()
    forest = model_named("RandomForestClassifier", n_estimators=2, max_depth=1)
    with pytest.raises(ValueError, match="more than 200 classes"):
        forest.fit(np.arange(603)[:, None], np.arange(603) // 3).to_sql()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "numbers", [[4, 6, 8], [0.5, 1.5, 2.0], [0.1, 1 / 3, -1e-7 / 7], np.float32([0.1, 0.2, 1 / 3])], ids=str
)
def test_numeric_categories_which_pandas_stores_as_text(database, ordered, numbers):
    frame = pd.DataFrame({"dose": pd.Categorical(numbers, ordered=ordered)})
    model = model_named("DecisionTreeRegressor").fit(frame, [1, 3, 2])
    load(database, frame)
    assert_agrees(database, model, frame)


def test_sqlite_gives_no_answer_where_its_text_has_merged_categories():
    frame = pd.DataFrame({"kind": [0.3, 0.1 + 0.2]})
    model = one_leaf_each(frame["kind"])
    for stored, expected in ((frame, [[0], [1]]), (frame.astype("category"), [[None], [None]])):
        with connect("sqlite") as database:
            load(database, stored)
            for dialect in dialects(database):
                assert select(database, model.to_sql(dialect=dialect)).tolist() == expected


@pytest.mark.parametrize(
    ("fitted", "given"),
    [*RESPELLED.values(), (["ash", "elm", "fir"], [" aSh  ", "eLM"]), (["1", "2", "3+"], [1.0, 2.0, 4.0])],
    ids=[*RESPELLED, "any case and spaces", "text stored as numbers"],
)
def test_categories_match_as_in_predict(database, fitted, given):
    frame = pd.DataFrame({"kind": given})
    load(database, frame)
    assert_agrees(database, one_leaf_each(fitted), frame)


@both_engines
@pytest.mark.parametrize(("known", "unknown"), KNOWN_AND_UNKNOWN)
def test_handle_unknown_error_gives_no_answer(engine, known, unknown):
    model = one_leaf_each(known).set_params(handle_unknown="error")
    expected = model.predict(pd.DataFrame({"kind": known})).tolist()
    with connect(engine) as database:
        load(database, pd.DataFrame({"kind": [*known, unknown]}))
        assert select(database, model.to_sql())[:, 0].tolist() == [*expected, None]
        if engine == "sqlite":
            assert select(database, model.to_sql(dialect="sqlite"))[:, 0].tolist() == [*expected, None]
        else:
            with pytest.raises(duckdb.Error, match="Column 'kind' holds a category not seen in fit"):
                select(database, model.to_sql(dialect="duckdb"))
            database.execute(f"DELETE FROM t WHERE position = {len(known)}")
            assert select(database, model.to_sql(dialect="duckdb"))[:, 0].tolist() == expected


def graded(grades, kind="DecisionTreeRegressor", **options):
    """A model of an ordered column with gaps, and its rows."""
    rng = np.random.default_rng(0)
    codes = np.append(np.arange(len(grades)), np.full(len(grades) // 4, -1))
    frame = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, grades, ordered=True)})
    frame["size"] = codes + rng.normal(size=len(codes))
    return model_named(kind, random_state=0, **options).fit(frame, rng.integers(0, 3, len(codes))), frame


def test_size_is_linear_in_ordered_categories():
    small, large = (graded(np.arange(count))[0] for count in (100, 800))
    assert len(large.to_sql()) / large.get_n_leaves() < 1.3 * len(small.to_sql()) / small.get_n_leaves()


@pytest.mark.parametrize("grades", [np.arange(60)[::-1] / 7, ["a", "A", *(f"g{j}" for j in range(58))]])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("DecisionTreeRegressor", {"missing": "surrogate"}), ("RandomForestClassifier", {"n_estimators": 2})],
)
def test_many_ordered_categories(database, grades, kind, options):
    model, frame = graded(grades, kind, **options)
    assert "_code0" in model.to_sql()
    frame = pd.concat([frame, frame[:5].assign(grade=grades[0] * 2)], ignore_index=True)
    load(database, frame)
    assert_agrees(database, model, frame)


def test_a_tree_on_few_ordered_categories_fits_a_generated_column():
    model, frame = graded(["low", "middle", "high", "top"])
    with connect("sqlite") as database:
        load(database, frame)
        database.execute(f"ALTER TABLE t ADD COLUMN score AS ({model.to_sql()})")
        np.testing.assert_array_equal(select(database, "score")[:, 0], model.predict(frame))


@pytest.mark.parametrize("clock", ["T10:30", " 10:30:15", "T10:30:15.000250"])
def test_sqlite_reads_every_iso_offset(clock):
    offsets = ["", "Z", "+00", "+0000", "+00:00", "-03", "+0530", "-0930", "-00:30", " +0100", "+14:00"]
    texts = [f"2024-03-01{clock}{offset}" for offset in offsets]
    times = pd.DataFrame({"when": pd.to_datetime(texts, utc=True, format="mixed")})
    step = pd.Timedelta(1, "us")
    around = pd.concat([times - step, times, times + step]).drop_duplicates()
    model = model_named("DecisionTreeRegressor").fit(around, np.arange(len(around)))
    with connect("sqlite") as database:
        load(database, pd.DataFrame({"when": texts}))
        assert_agrees(database, model, times, has_times=True)


def test_sqlite_gives_no_answer_for_what_is_no_iso_date():
    model = model_named("DecisionTreeRegressor").fit(np.array([[0], [1]], "M8[D]"), [0, 1])
    tails = [" 10:30:15 EST", " 10:30:15+1", " 10:30:99", " 25:00", " 10:30 PM", "T10:30+05:30:10"]
    texts = ["now", "10:30", "2460000", *(f"2024-03-01{tail}" for tail in tails)]
    with connect("sqlite") as database:
        load(database, pd.DataFrame({"x0": texts}))
        assert select(database, model.to_sql(dialect="sqlite")).tolist() == [[None]] * len(texts)


def test_duckdb_does_not_guess_the_zone_of_a_model_without_one():
    frame = pd.DataFrame({"when": pd.date_range("2024-03-01", periods=24, freq="h", tz="UTC", unit="us")})
    naive = frame.assign(when=frame["when"].dt.tz_localize(None))
    with_zone, without = (model_named("DecisionTreeRegressor").fit(X, range(24)) for X in (frame, naive))
    with connect("duckdb") as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        load(database, frame)
        assert_agrees(database, with_zone, frame, has_times=True)
        with pytest.raises(duckdb.Error, match="Column 'when' had no time zone at fit"):
            select(database, without.to_sql(dialect="duckdb"))
        database.execute("""ALTER TABLE t ALTER "when" TYPE TIMESTAMP USING "when" AT TIME ZONE 'UTC'""")
        assert_agrees(database, without, naive, has_times=True)


def test_byte_labels_are_their_text(database):
    X = np.array([[0.0], [1.0]])
    model = model_named("DecisionTreeClassifier").fit(X, np.array([b"it's", "ébène".encode()]))
    load(database, X)
    for dialect in dialects(database):
        assert select(database, model.to_sql(dialect=dialect))[:, 0].tolist() == ["it's", "ébène"]


def test_dates_as_categories_are_refused():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3)})
    model = model_named("DecisionTreeRegressor", categorical_features=["day"]).fit(frame, [1, 3, 2])
    with pytest.raises(ValueError, match="categories of column 'day' are dates"):
        model.to_sql(dialect="duckdb")
