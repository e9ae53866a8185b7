import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.helpers import messy_frame


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_the_path_is_the_models_own(missing):
    X, y = messy_frame()
    model = DecisionTreeClassifier(missing=missing).fit(X, y > 4)
    new, _ = messy_frame(1, 120)
    new.loc[::7, "wood"], new.loc[::5, "weight"] = "oak", np.nan
    explanations = [model.explain(row) for row in new.to_dict("records")]
    assert [each.leaf for each in explanations] == model.apply(new).tolist()
    assert [each.prediction for each in explanations] == model.predict(new).tolist()
    np.testing.assert_array_equal([each.probabilities for each in explanations], model.predict_proba(new))
    for each, path in zip(explanations, model.decision_path(new), strict=True):
        assert [*(step.node for step in each.steps), each.leaf] == path.indices.tolist()
    deciders = {step.decided_by for each in explanations for step in each.steps}
    assert deciders == {"split", "default"} | ({"surrogate"} if missing == "surrogate" else set())


def test_every_form_of_a_row():
    X, y = messy_frame()
    model = DecisionTreeRegressor(missing="surrogate").fit(X, y)
    for i in range(12):
        frame, series = X.iloc[[i]], X.iloc[i]
        shuffled = frame.iloc[:, ::-1].assign(extra=1)
        forms = [series, series[::-1], dict(series), list(series), [list(series)], series.to_numpy()]
        forms += [shuffled, pl.from_pandas(shuffled), pa.Table.from_pandas(shuffled)]
        assert {str(model.explain(form)) for form in forms} == {str(model.explain(frame))}
        assert model.explain(frame).leaf == model.apply(frame)[0]


def test_a_surrogate_is_named():
    X = pd.DataFrame({"a": [0, 1, 2, 3, 4], "b": [9, 0, 7, 1, 1]})
    model = DecisionTreeClassifier(missing="surrogate", max_depth=1).fit(X, list("xxxyy"))
    explanation = model.explain({"a": None, "b": 2})
    assert repr(explanation) == (
        "1. a > 2.5 (missing): by surrogate 1, b <= 4 (value 2)\n"
        "Leaf 2 (2 training rows) predicts y, with probability 1.000"
    )
    surrogate = explanation.steps[0].surrogate
    assert (surrogate.rank, surrogate.feature, surrogate.value) == (1, "b", 2)
    assert surrogate.agreement == pytest.approx(0.8)
    assert model.explain([None, None]).steps[0].decided_by == "default"


@pytest.mark.parametrize(
    ("wood", "status", "decided_by"),
    [
        ("ash", "present", "split"),
        (None, "missing", "default"),
        ("oak", "unseen", "default"),
        ("fir", "unlisted", "default"),
    ],
)
def test_unknown_levels_are_told_from_missing_values(wood, status, decided_by):
    X = pd.DataFrame({"size": [0, 0, 1, 1] * 9, "wood": ["ash", "elm", "fir", "ash"] * 9})
    model = DecisionTreeRegressor().fit(X, [0, 1, 50, 50] * 9)
    step = model.explain([0, wood]).steps[-1]
    assert (step.feature, step.value, step.status, step.decided_by) == ("wood", wood, status, decided_by)


def test_a_split_on_missing_values_decides_them():
    (step,) = DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan]], [0, 0, 1]).explain([np.nan]).steps
    assert (step.rule, step.decided_by) == ("feature_0 is missing", "split")


def test_a_float32_value_is_short_unless_that_would_contradict_the_rule():
    model = DecisionTreeRegressor().fit([[0.0], [0.2]], [0, 1])
    assert "> 0.1 (value 5.1)" in str(model.explain(np.float32([5.1])))
    assert "> 0.1 (value 0.10000000149011612)" in str(model.explain(np.float32([0.1])))


def test_device_and_sparse_rows(cuda):
    import cupy

    model = DecisionTreeRegressor(device="cpu").fit([[0.0, 0], [1, 0]], [[0, 1], [2, 3]])
    for row in (cupy.asarray(np.ones(2)), cupy.asarray(np.ones((1, 2))), sparse.csr_matrix([[1.0, 0]])):
        assert model.explain(row).prediction.tolist() == [2, 3]


def test_a_deep_tree(chain):
    assert len(chain.explain([1200]).steps) == 1201


@pytest.mark.parametrize(
    ("row", "message"),
    [([[0, 1], [0, 1]], "one row"), (3, "one row"), ([0], "1 features"), ({"a": 0}, "no entry .* 'b'")],
)
def test_bad_rows(row, message):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match=message):
        model.explain(row)
