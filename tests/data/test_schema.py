import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gputree.data import Schema, learn_schema

X = pd.DataFrame(
    {
        "text": ["b", "a"],
        "number": [0.1, 2],
        "ordered": pd.Categorical([1.5, 2**60], ordered=True),
        "at": pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True),
        "took": pd.to_timedelta([1, 2], "s"),
        "mixed": pd.Categorical(np.array([np.int64(3), np.str_("x")], object)),
    }
)


def test_state_survives_json():
    matrix, schema = learn_schema(X)
    restored = Schema.from_state(json.loads(json.dumps(schema.to_state(), allow_nan=False)))
    assert restored == schema
    assert restored.n_categories.tolist() == [2, 0, 0, 0, 0, 2]
    assert_array_equal(restored.encode(X), matrix)


def test_use_does_not_change_the_pickle():
    matrix, schema = learn_schema(X)
    before = pickle.dumps(schema)
    schema.encode(X)
    assert pickle.dumps(schema) == before
    assert_array_equal(pickle.loads(before).encode(X), matrix)


def test_plain_columns_take_no_room_in_the_state():
    assert learn_schema(np.zeros((1, 100_000)))[1].to_state() == {
        "survey": {"with_gaps": [], "zero_one": [], "boolean": []},
        "names": None,
        "n_features": 100_000,
        "columns": [],
    }


@pytest.mark.parametrize(
    "change",
    [
        {"n_features": 5},
        {"n_features": "6"},
        {"n_features": 10**12, "names": None},
        {"names": ["a"] * 6},
        {"names": "abcdef"},
        {"columns": None},
        {"columns": [[]]},
        {"extra": 1},
    ],
)
def test_inconsistent_state_is_refused(change):
    with pytest.raises(ValueError, match="schema has invalid"):
        Schema.from_state(learn_schema(X)[1].to_state() | change)


@pytest.mark.parametrize(
    "change",
    [
        {"index": 6},
        {"index": -1},
        {"index": 2},
        {"kind": "words"},
        {"kind": "duration"},
        {"levels": [1, 1.0]},
        {"levels": [None]},
        {"levels": [[]]},
        {"levels": [np.nan]},
        {"aware": True},
    ],
)
def test_inconsistent_column_is_refused(change):
    state = learn_schema(X)[1].to_state()
    state["columns"][0] |= change
    with pytest.raises(ValueError, match="schema has invalid"):
        Schema.from_state(state)
