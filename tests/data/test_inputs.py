"""Tables as files and services hand them over: odd column names, empty columns, dicts and Parquet."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.data import learn_schema

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
CELLS = [[1, "a", 30.5], [2, "b", 10.5], [3, "a", 20.5]]
Y = [4, 5, 6]
PAIRS = pd.MultiIndex.from_tuples([("sales", 2023), ("shop", ""), ("sales", 2024)])


def stored(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("headers", [PAIRS, [2024, 7, 2023], range(3), pd.date_range("2024", periods=3)])
def test_names_that_are_not_strings_are_matched(headers):
    X = pd.DataFrame(CELLS, columns=headers)
    model = stored(gputree.DecisionTreeRegressor().fit(X, Y))
    reordered = X.iloc[:, ::-1]
    for given in (reordered, reordered.to_dict("records"), CELLS, pd.DataFrame(CELLS)):
        assert model.predict(given).tolist() == Y
    for row in (reordered.iloc[2], reordered.iloc[[2]], dict(reordered.iloc[2]), pd.Series(CELLS[2])):
        assert str(model.explain(row)) == str(model.explain(CELLS[2]))


def test_a_multiindex_may_gain_columns_but_not_lose_them():
    X = pd.DataFrame(CELLS, columns=PAIRS)
    matrix, schema = learn_schema(X)
    assert_array_equal(schema.encode(pd.concat([X.rename(columns=str.upper, level=0), X], axis=1)), matrix)
    with pytest.raises(ValueError, match=r"now missing:\n- \('sales', 2023\)"):
        schema.encode(X.rename(columns={2023: 2025}))


def test_default_numbers_that_fit_saw_in_another_order_are_refused():
    with pytest.raises(ValueError, match="names or mere positions"):
        learn_schema(pd.DataFrame(CELLS, columns=[2, 1, 0]))[1].encode(pd.DataFrame(CELLS))


def test_repeated_numbers_are_positions():
    X = pd.DataFrame(CELLS, columns=[0, 1, 0])
    assert_array_equal(learn_schema(X)[1].encode(X), learn_schema(CELLS)[0])


def test_a_list_of_dicts_is_a_frame():
    X = pd.DataFrame(CELLS, columns=["n", "kind", "price"])
    schema = learn_schema(X)[1]
    assert learn_schema(X.to_dict("records"))[1] == schema
    rows = [{"price": 1.5, "tags": [1], "kind": "b", "n": 7}, {"n": None, "kind": "a"}]
    assert_array_equal(schema.encode(rows), [[7, 1, 1.5], [NAN, 0, NAN]])
    with pytest.raises(ValueError, match=r"now missing:\n- price"):
        schema.encode(rows[1:])
    with pytest.raises(ValueError, match="no column names"):
        learn_schema(CELLS)[1].encode(X.to_dict("records"))
    assert learn_schema(CELLS)[1].encode([{2: 9, 0: 8, 1: "b"}]).tolist() == [[8, 1, 9]]


@pytest.mark.parametrize("dtype", [float, object, "category", "datetime64[s]", "Int64"])
@pytest.mark.parametrize("later", ["late", 1.5, pd.Timestamp("2024-01-31", tz="UTC"), [1]])
def test_a_column_that_was_empty_may_hold_anything(dtype, later):
    X = pd.DataFrame({"remark": pd.Series([None] * 3, dtype=dtype), "size": [1, 2, 3]})
    model = stored(gputree.DecisionTreeRegressor(handle_unknown="error").fit(X, Y))
    assert model.predict(X.assign(remark=[later] * 3)).tolist() == Y
    with pytest.raises(ValueError, match="'size' of X held numbers"):
        model.predict(X.assign(size="big"))


def test_a_column_is_empty_only_until_a_warm_start_fills_it():
    X = pd.DataFrame({"late": np.r_[np.full(99, NAN), 1], "size": np.arange(100)})
    forest = gputree.RandomForestRegressor(1, warm_start=True).fit(X[:99], X["size"][:99])
    forest.predict(X.assign(late="text"))
    for n_trees, rows in ((2, X), (3, X[:99])):
        forest.set_params(n_estimators=n_trees).fit(rows, rows["size"])
        with pytest.raises(ValueError, match="'late' of X held numbers"):
            stored(forest).predict(X.assign(late="text"))


@pytest.mark.parametrize("convert", [lambda table: table, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)])
def test_dictionaries_may_together_overflow_their_index_type(convert):
    chunks = [pa.array(pd.Categorical([f"{file}{n:03}" for n in range(100)])) for file in "abc"]
    assert chunks[0].type.index_type == pa.int8()
    matrix, _ = learn_schema(convert(pa.table({"shop": pa.chunked_array(chunks)})))
    assert_array_equal(matrix[:, 0], np.arange(300))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_only_narrow_floats_are_recorded_as_float32(library):
    X = pd.DataFrame({"a": np.float32([1]), "b": [1.0], "c": pd.Categorical(["float"]), "d": np.float32([2])})
    assert learn_schema(library(X))[1].float32_columns == (0, 3)


def test_a_period_is_its_start_in_any_container():
    X = pd.DataFrame({"quarter": pd.period_range("2024Q1", periods=3, freq="Q")})
    model = gputree.DecisionTreeRegressor().fit(X, Y)
    for given in (X.to_dict("records"), X["quarter"].dt.start_time.to_frame()):
        assert model.predict(given).tolist() == Y
