import numpy as np
import pandas as pd
import polars as pl
import pytest

from gputree import GradientBoostingClassifier, RandomForestRegressor
from tests.attributions.test_values import explained_score
from tests.export.cases import case, model_named
from tests.helpers import messy_frame


def test_the_text_of_a_forest():
    X = pd.DataFrame(
        {"size": [1.5, 2.5] * 4, "wood": ["ash", "ash", "elm", "elm"] * 2, "a\nb": np.arange(8) > 3}
    )
    y = 8 * (X["size"] > 2) + 4 * (X["wood"] == "elm") + 2 * X["a\nb"]
    model = RandomForestRegressor(2, bootstrap=False).fit(X.assign(unused=0), y)
    row = {"size": 1.5, "wood": "elm", "a\nb": True, "unused": 3}
    assert repr(model.explain(row)) == (
        "Average prediction: 7.000\n"
        "1. size (value 1.5) subtracts 4.000\n"
        "2. wood (value 'elm') adds 2.000\n"
        "3. 'a\\nb' (value True) adds 1.000\n"
        "This row's prediction: 6.000"
    )
    assert "4.000\nThe rest (2 columns) adds 3.000\nThis" in str(model.explain(row, n_reasons=1))


def test_two_classes_mirror_each_other():
    X = pd.DataFrame({"wood": ["ash", "elm"] * 4})
    model = GradientBoostingClassifier(n_estimators=1, learning_rate=0.5).fit(X, ["burn", "sell"] * 4)
    assert str(model.explain(["ash"])) == (
        "Average log-odds of burn: 0.000\n"
        "1. wood (value 'ash') adds 1.000\n"
        "This row's log-odds of burn: 1.000\n"
        "Predicts burn, with probability 0.731"
    )
    assert str(model.explain(["ash"], label="sell")) == (
        "Average log-odds of sell: 0.000\n"
        "1. wood (value 'ash') subtracts 1.000\n"
        "This row's log-odds of sell: -1.000\n"
        "Predicts burn, with probability 0.731"
    )


@pytest.mark.parametrize(
    ("name", "options", "place", "called"),
    [
        ("forest", {}, 0, "prediction"),
        ("poisson", {}, 0, "log of the prediction"),
        ("extra trees", {"label": "é"}, 2, "probability of é"),
        (
            "forest of two labels",
            {"label": "it's low", "output": 1},
            4,
            "probability of it's low for output 1",
        ),
        ("boosting", {"label": "it's low"}, 1, "raw score of it's low"),
        ("binary boosting", {"label": "it's low"}, 0, "log-odds of it's low"),
        ("binary exponential", {"label": "it's low"}, 0, "half log-odds of it's low"),
    ],
)
def test_reasons_are_the_largest_shap_values_and_add_up_to_the_score(name, options, place, called):
    model, X = case(name, "frame")
    row = X.iloc[[155]]
    found = model.explain(row, n_reasons=2, **options)
    values = pd.Series(model.shap_values(row).reshape(6, -1)[:, place], X.columns)
    largest = values[values.abs().nlargest(2).index]
    assert [(each.feature, each.contribution) for each in found.reasons] == list(largest.items())
    assert found.score == pytest.approx(explained_score(model, row)[0, place])
    assert found.score == pytest.approx(found.expected_value + largest.sum() + found.rest)
    assert found.label == options.get("label") and f"This row's {called}: " in str(found)
    np.testing.assert_array_equal(found.prediction, model.predict(row)[0])
    if name == "boosting":
        np.testing.assert_array_equal(found.probabilities, model.predict_proba(row)[0])
    if name == "forest of two labels":
        assert [len(own) for own in found.probabilities] == [3, 2]


def test_the_predicted_class_is_explained_by_default():
    model, X = case("extra trees", "frame")
    labels = [model.explain(row).label for row in X[:12].to_dict("records")]
    assert labels == model.predict(X[:12]).tolist() and len(set(labels)) == 3


def test_each_kind_of_value_is_shown_as_it_was_given():
    X, y = messy_frame()
    model = model_named("ExtraTreesRegressor", n_estimators=2, max_depth=7, random_state=0).fit(X, y)
    row = X[:1].assign(size=np.nan, weight=np.float32(0.1), wood="oak", grade="high", dry=False)
    row["felled"] = pd.Timestamp("2024-03-05")
    found = model.explain(row, n_reasons=None)
    assert {each.feature: each.status for each in found.reasons if each.status != "present"} == {
        "size": "missing",
        "wood": "unseen",
    }
    for words in (
        "size (missing)",
        "weight (value 0.1)",
        "wood (value 'oak', a category not seen in fit)",
        "grade (value 'high')",
        "felled (value 2024-03-05)",
        "dry (value False)",
    ):
        assert words in str(found)
    row = row.assign(weight=0.1)
    for form in row.iloc[0], dict(row.iloc[0]), pl.from_pandas(row.iloc[:, ::-1]):
        assert str(model.explain(form, n_reasons=None)) == str(found)


def test_a_model_with_no_split_has_no_reasons():
    model, X = case("boosted leaves", "numbers")
    found = model.explain(X[0])
    assert found.reasons == () and found.score == found.expected_value == pytest.approx(found.prediction)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("forest", {"label": 1}, "RandomForestRegressor has none"),
        ("forest", {"output": 1}, "output == 1, must be <= 0"),
        ("forest", {"n_reasons": 0}, "n_reasons == 0"),
        ("boosting", {"label": 1}, "one of the classes 'high', \"it's low\", 'é'. Got 1"),
        ("boosting", {"label": ["high"]}, "one of the classes"),
    ],
)
def test_bad_options(name, options, message):
    model, X = case(name, "numbers")
    with pytest.raises(ValueError, match=message):
        model.explain(X[0], **options)
