"""X as a pandas, Polars or Arrow frame."""

import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gputree.data import Column, Schema, learn_schema

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
DAY = 86_400e6
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype("python")}
LIBRARIES = {
    "arrow": lambda table: table,
    "arrow chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "arrow batch": lambda table: table.to_batches()[0],
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
}
WOODS = ["elm", None, "ash"]
COLUMNS = {
    "float": ([0.1, None, 2.0], Column("number"), [0.1, NAN, 2]),
    "int": ([3, None, 2**40 + 1], Column("number"), [3, NAN, 2**40 + 1]),
    "huge": ([2**60, None, 2**61], Column("number"), [2**60, NAN, 2**61]),
    "small": (pa.array([1, 2, 3], pa.uint8()), Column("number"), [1, 2, 3]),
    "bool": ([True, None, False], Column("number"), [1, NAN, 0]),
    "flag": ([True, True, False], Column("number"), [1, 1, 0]),
    "decimal": ([Decimal("1.10"), None, Decimal("2.25")], Column("number"), [1.1, NAN, 2.25]),
    "text": (WOODS, Column("categorical", ("ash", "elm")), [1, NAN, 0]),
    "category": (
        pa.DictionaryArray.from_arrays(pa.array([0, None, 2], pa.int8()), ["elm", "unused", "ash"]),
        Column("categorical", ("ash", "elm")),
        [1, NAN, 0],
    ),
    "date": ([date(1970, 1, 2), None, date(1969, 12, 31)], Column("datetime"), [DAY, NAN, -DAY]),
    "naive": ([datetime(1970, 1, 3), None, datetime(1970, 1, 1)], Column("datetime"), [2 * DAY, NAN, 0]),
    "aware": (
        [datetime(1970, 1, 1, hour, tzinfo=timezone(timedelta(hours=2))) for hour in (2, 14)] + [None],
        Column("datetime", aware=True),
        [0, DAY / 2, NAN],
    ),
    "duration": ([timedelta(1), None, timedelta(0, 0, -3)], Column("duration"), [DAY, NAN, -3]),
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


@pytest.mark.parametrize("repeats", [1, 7000], ids=["blocks", "columns"])
def test_every_library_gives_the_same_matrix_and_schema(frame, repeats):
    table = pa.table({name: values for name, (values, _, _) in COLUMNS.items()})
    table = table.take(np.tile(np.arange(3), repeats))
    expected = np.tile(np.array([floats for _, _, floats in COLUMNS.values()], float).T, (repeats, 1))
    X = frame(**dict(zip(COLUMNS, table.columns, strict=True)))
    matrix, schema = learn_schema(X)
    assert_array_equal(matrix, expected, strict=True)
    assert schema.names == tuple(COLUMNS)
    assert schema.columns == tuple(column for _, column, _ in COLUMNS.values())
    assert_array_equal(schema.encode(X), expected)


@pytest.mark.parametrize("name", COLUMNS)
def test_each_row_alone_is_encoded_as_in_the_batch(frame, name):
    values, _, floats = COLUMNS[name]
    schema = learn_schema(pa.table({"x": values}))[1]
    X = frame(x=values)
    assert_array_equal([schema.encode(X[i : i + 1])[0, 0] for i in range(3)], np.array(floats, float))


def test_exact_frames_are_float32(frame):
    assert learn_schema(frame(a=[1, None, 3], b=WOODS, c=[0.5, 1.0, 2.0]))[0].dtype == np.float32
    late = learn_schema(frame(a=[0.5] * 99 + [0.1]))[0]
    assert late[-1, 0] == np.float64(0.1)


@pytest.mark.parametrize("extra", [7, None])
def test_large_integers_are_refused_as_numbers_and_exact_as_categories(frame, extra):
    X = frame(ok=[1, 2, 3], id=[2**60 + 1, 2**60, extra])
    with pytest.raises(ValueError, match=r"Column 'id' .* cannot tell apart"):
        learn_schema(X)
    assert learn_schema(X, ["id"])[1].columns[1].categories[-2:] == (2**60, 2**60 + 1)


def test_ordered_categories_keep_their_declared_order():
    sizes, rows = ["small", "medium", "large"], ["large", None, "small"]
    pandas = pd.DataFrame({"size": pd.Categorical(rows, sizes, ordered=True)})
    for X in (pandas, pa.table(pandas), pl.DataFrame({"size": rows}, {"size": pl.Enum(sizes)})):
        for listed in ("from_dtype", None):
            matrix, schema = learn_schema(X, listed)
            assert_array_equal(matrix[:, 0], [2, NAN, 0])
            assert schema.columns == (Column("ordered", tuple(sizes)),)
            assert schema.n_categories.tolist() == [0]
            assert_array_equal(schema.encode(pd.DataFrame({"size": ["medium", "huge"]}))[:, 0], [1, NAN])
        assert learn_schema(X, ["size"])[1].columns == (Column("categorical", ("large", "small")),)


def test_arrow_chunks_may_have_their_own_dictionaries():
    chunks = [pa.array(words).dictionary_encode() for words in (["b", "a"], ["c", "b"])]
    assert_array_equal(learn_schema(pa.table({"x": pa.chunked_array(chunks)}))[0][:, 0], [1, 0, 2, 1])


def test_pandas_only_dtypes():
    X = pd.DataFrame(
        {
            "bins": pd.cut([15, 1], [0, 2, 10, 20]),
            "sparse": pd.arrays.SparseArray([0, 4]),
            "period": pd.period_range("1970-01-01", periods=2, freq="D"),
            "float": pd.array([0.5, None], "Float32"),
            "days": pd.Categorical(pd.to_datetime(["2020-01-02", "2020-01-01"])),
        }
    ).set_axis([7, 7])
    matrix, schema = learn_schema(X)
    assert_array_equal(matrix, [[2, 0, 0, 0.5, 1], [0, 4, DAY, NAN, 0]])
    assert schema.columns[0].categories == ("(0, 2]", "(2, 10]", "(10, 20]")
    assert_array_equal(schema.encode(X.assign(days=[date(2020, 1, 2), date(2020, 1, 1)])), matrix)


def test_categories_match_by_value(frame):
    schema = learn_schema(pd.DataFrame({"n": pd.Categorical([10, 2]), "wood": ["elm", "ash"]}))[1]
    X = frame(n=[10.0, None, 3.0], wood=pa.array(["elm", "oak", "ash"]).dictionary_encode())
    assert_array_equal(schema.encode(X), [[1, 1], [NAN, NAN], [NAN, 0]])


def test_every_spelling_of_missing():
    blanks = [None, NAN, pd.NA, pd.NaT, np.datetime64("NaT", "s")]
    X = pd.DataFrame({"a": ["x", *blanks], "b": [2, *blanks], "c": [timedelta(1), *blanks]}, dtype=object)
    assert_array_equal(learn_schema(X)[0], [[0, 2, DAY]] + [[NAN] * 3] * 5)


@pytest.mark.parametrize(
    "dtype", [pa.null(), pa.float64(), pa.string(), pa.bool_(), pa.timestamp("s", "UTC")]
)
def test_an_all_missing_column_may_have_any_dtype(frame, dtype):
    schema = learn_schema(pa.table({name: values for name, (values, _, _) in COLUMNS.items()}))[1]
    matrix = schema.encode(frame(**dict.fromkeys(COLUMNS, pa.nulls(2, dtype))))
    assert_array_equal(matrix, np.full((2, len(COLUMNS)), NAN))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_time_units_do_not_matter(frame, unit):
    X = frame(
        at=pa.array([datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)] * 2, pa.timestamp(unit, "Asia/Tokyo")),
        took=pa.array([timedelta(seconds=-5)] * 2, pa.duration(unit)),
    )
    assert learn_schema(X)[0][0].tolist() == [1_714_979_289e6, -5e6]


def test_nanoseconds_are_fractions():
    X = np.array([[-1500], [250]], "m8[ns]")
    assert learn_schema(X)[0].tolist() == [[-1.5], [0.25]]


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ("float", "text", "held numbers at fit, but now holds text"),
        ("float", "category", "held numbers at fit, but now holds text"),
        ("text", "int", "held text at fit, but now holds numbers"),
        ("naive", "aware", "without a time zone at fit, but now holds dates with a time zone"),
        ("aware", "naive", "with a time zone at fit, but now holds dates without"),
        ("duration", "int", "held durations at fit, but now holds numbers"),
    ],
)
def test_a_column_that_changed_is_named(frame, fitted, given, message):
    schema = learn_schema(frame(x=COLUMNS[fitted][0]))[1]
    with pytest.raises(ValueError, match=f"Column 'x' of X .*{message}"):
        schema.encode(frame(x=COLUMNS[given][0]))


def test_unusable_columns_are_named(frame):
    with pytest.raises(TypeError, match="Column 'tags' of X"):
        learn_schema(frame(ok=[1, 2], tags=[[1], [2, 3]]))
    with pytest.raises(ValueError, match="Column 'ratio' of X contains infinity"):
        learn_schema(frame(ok=[1, 2], ratio=[1.0, np.inf]))
    for listed in (None, ["ok"]):
        with pytest.raises(ValueError, match="Column 'wood' of X holds text, but is not in categorical_f"):
            learn_schema(frame(ok=[1, 2, 3], wood=WOODS), listed)


def test_columns_match_by_name(frame):
    schema = learn_schema(frame(a=[1, 2], b=[3, 4]))[1]
    assert_array_equal(schema.encode(frame(b=[5, 6], extra=[[1], [2]], a=[7, 8])), [[7, 5], [8, 6]])
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- c\n.*now missing:\n- b\n"):
        schema.encode(frame(a=[1, 2], c=[3, 4]))


def test_columns_without_names_match_by_position():
    schema = learn_schema(pd.DataFrame({5: [1], 2: ["x"]}))[1]
    assert schema.names is None
    assert_array_equal(schema.encode(pd.DataFrame({"p": [3], "q": ["x"]})), [[3, 0]])
    assert_array_equal(learn_schema(pd.DataFrame({"p": [3], "q": ["x"]}))[1].encode([[4, "x"]]), [[4, 0]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, r"duplicate column names: \['a'\]"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "duplicate column names"),
        (pd.DataFrame([[1, 2]], columns=["a", 0]), TypeError, "Only some column names"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (pd.DataFrame({"a": []}), ValueError, "0 sample"),
        (pd.DataFrame({"a": [1j]}), ValueError, "Complex data not supported: Column 'a'"),
        (pd.DataFrame({"a": [1, date(2020, 1, 1)]}), ValueError, "Column 'a' of X mixes dates .* numbers"),
    ],
)
def test_bad_frames(X, error, message):
    with pytest.raises(error, match=message):
        learn_schema(X)


@pytest.mark.parametrize("stray", ["?", "", "n/a"])
@pytest.mark.parametrize("numbers", [np.arange(40), np.arange(3) + 0.5])
def test_numbers_read_as_text_for_a_stray_word_are_refused(numbers, stray):
    text = [*map(str, numbers), stray]
    for X in (pd.DataFrame({"x": text}), np.array(text)[:, None]):
        with pytest.raises(ValueError, match="mixes numbers with text"):
            learn_schema(X)
        assert learn_schema(X, [0])[1].n_categories == len(text)


def test_measurements_as_text_are_refused_but_codes_are_not():
    with pytest.raises(ValueError, match="'x' of X holds numbers written as text"):
        learn_schema(pd.DataFrame({"x": (np.arange(40) / 4).astype(str)}))
    for codes in (["1", "2", "3+"], list(map(str, range(50))), [*(f"0{n}" for n in range(50)), "unknown"]):
        assert learn_schema(pd.DataFrame({"x": codes}))[1].n_categories == len(codes)


def test_uuids_are_categories():
    ids = [uuid.UUID(int=n) for n in (2, 1, 2)]
    assert learn_schema(pd.DataFrame({"id": ids}))[0].tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("dtype", ["datetime64[us]", "category"])
def test_dates_as_categories_may_not_gain_a_time_zone(dtype):
    days = pd.Series(pd.date_range("2024-01-01", periods=3))
    schema = Schema.from_state(learn_schema(days.astype(dtype).to_frame("day"), ["day"])[1].to_state())
    assert schema.encode(days.to_frame("day")).tolist() == [[0], [1], [2]]
    with pytest.raises(ValueError, match="without a time zone at fit, but now holds dates with"):
        schema.encode(days.dt.tz_localize("UTC").to_frame("day"))


def test_text_objects_are_matched_by_value_whether_or_not_they_are_shared():
    words = ["ash", "elm", None, "".join(["a", "sh"]), float("nan")]
    shared = pd.DataFrame({"wood": pd.Series(words * 300, dtype=object)})
    assert_array_equal(learn_schema(shared)[0][:, 0], [0, 1, np.nan, 0, np.nan] * 300)
