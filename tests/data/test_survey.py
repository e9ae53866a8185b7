import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from gputree.data import Schema, learn_schema, survey
from gputree.data.survey import Survey


def late_values(n_padding):
    """Columns whose nature shows only in one of the last rows, and then some that the first rows settle."""
    X = np.zeros((1000, 6 + n_padding), dtype=np.float32)
    X[:, 1:3], X[:, 4:] = np.arange(1000)[:, None] % 2, np.arange(1000)[:, None]
    X[-1, :4] = 1, 2, np.nan, 0
    X[-500, 4] = np.nan
    return X


EXPECTED = Survey(with_gaps=frozenset({2, 4}), zero_one=frozenset({0, 2}), boolean=frozenset())


@pytest.mark.parametrize("n_padding", [0, 20])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_matrix, pd.DataFrame])
def test_every_row_counts(convert, n_padding, monkeypatch):
    monkeypatch.setattr(survey, "_BLOCK_CELLS", 100)
    assert learn_schema(convert(late_values(n_padding)))[1].survey == EXPECTED


def test_on_the_device(cuda):
    import cupy

    assert learn_schema(cupy.asarray(late_values(20)))[1].survey == EXPECTED


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, pa.table, lambda X: pd.DataFrame(X).to_dict("records")]
)
def test_booleans_are_told_from_numbers_and_categories(convert):
    X = {"a": [True, False, True], "b": [None, True, False], "c": [0, 1, 1], "d": ["no", "yes", None]}
    schema = learn_schema(convert(X))[1]
    assert schema.survey == Survey(frozenset({1, 3}), frozenset({0, 1, 2}), frozenset({0, 1}))
    assert Schema.from_state(schema.to_state()).survey == schema.survey


@pytest.mark.parametrize("change", [{"boolean": [1]}, {"boolean": None}, {"other": []}])
def test_a_damaged_survey_is_refused(change):
    state = learn_schema(np.array([[True], [False]]))[1].to_state()
    assert state["survey"]["boolean"] == [0]
    with pytest.raises(ValueError, match="invalid survey"):
        Schema.from_state(state | {"survey": state["survey"] | change})
