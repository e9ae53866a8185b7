"""``to_sklearn`` keeps splits on categories. For trees and forests, that takes scikit-learn 1.10."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

from tests.export.cases import (
    KNOWN_AND_UNKNOWN,
    MODELS,
    ODD_TEXT,
    assert_same_values,
    by_output,
    fitted,
    leaves_of,
    model_named,
    with_gaps,
)
from tests.helpers import messy_frame

pytestmark = pytest.mark.filterwarnings("error", "ignore:The copy splits")

TREES_CAN = "categorical_features" in sklearn.tree.DecisionTreeRegressor().get_params()
NEEDS_NEW = pytest.mark.skipif(not TREES_CAN, reason="needs scikit-learn 1.10")


def where_possible(kinds):
    return [pytest.param(name, marks=() if "Boosting" in kind else NEEDS_NEW) for name, kind in kinds.items()]


@pytest.fixture(
    params=where_possible(
        {kind: kind for kind in ("GradientBoostingRegressor", "DecisionTreeRegressor", "ExtraTreesRegressor")}
    )
)
def model(request):
    model = model_named(request.param, max_depth=5, regularize_categories=False, random_state=0)
    return model if "DecisionTree" in request.param else model.set_params(n_estimators=2)


def assert_copy_agrees(model, X):
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize("name", where_possible({name: kind for name, (kind, _) in MODELS.items()}))
def test_the_copy_agrees_on_a_frame_with_gaps_and_unseen_categories(name):
    X, y = messy_frame(n_rows=150)
    X = X.drop(columns="felled").astype({"size": "float32", "weight": "float32"})
    model, X = fitted(name, X, y), with_gaps(X)
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert theirs.is_categorical_[X.columns.get_loc("wood")]
    if hasattr(theirs, "apply"):
        assert_array_equal(theirs.apply(X).reshape(len(X), -1), leaves_of(model, X))
    if is_classifier(model):
        assert_array_equal(theirs.predict(X), model.predict(X))
        for pair in zip(*(by_output(model, each.predict_proba(X)) for each in (theirs, model)), strict=True):
            assert_same_values(model, *pair)
    else:
        assert_same_values(model, theirs.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "kinds",
    [
        ODD_TEXT,
        [0.1, 1, -2.5, 1e-300, 2**24 + 1, np.nan],
        np.float32([0.1, 0.2, 0.7]),
        [2**60, 2**60 + 1, -7],
        [True, False],
        pd.array([5, None, 3], "Int64"),
        pd.array(["b", None, "a"], "string"),
        pd.Categorical([30, 10, 20], [30, 10, 20], ordered=True),
        pd.Categorical(["low", "high", None, "mid"], ["low", "mid", "unused", "high"], ordered=True),
        np.arange(255) * 3,
    ],
    ids=lambda kinds: str(kinds[0]),
)
def test_every_type_of_category(model, kinds):
    X = pd.DataFrame({"x": 0.0, "kind": kinds})
    if not getattr(kinds, "ordered", False):
        model.set_params(categorical_features=["kind"])
    model.fit(X, np.random.default_rng(0).normal(size=len(X)))
    assert model.feature_importances_[1] == 1
    assert_copy_agrees(model, X)


@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, pl.from_pandas])
def test_arrays_and_polars_and_a_refit(model, convert):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 6, (80, 4)) * 10.0, columns=list("abcd"))
    X, y = convert(X), np.sin(X).sum(axis=1)
    assert_copy_agrees(model.set_params(categorical_features=[1, 3]).fit(X, y), X)
    refitted = clone(model.to_sklearn()).fit(np.asarray(X), y)
    assert refitted.is_categorical_.tolist() == [False, True, False, True]


def test_categories_that_a_tool_could_take_for_numbers_are_named(model):
    model.set_params(categorical_features=["zone"]).fit(pd.DataFrame({"zone": [1, 2, 3]}), [5, 1, 9])
    with pytest.warns(UserWarning, match=r"splits \['zone'\] as categories") as caught:
        model.to_sklearn()
    assert caught[0].filename == __file__


def test_treelite_reads_a_boosted_copy():
    treelite = pytest.importorskip("treelite")
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), rng.choice([0, 10, 20, 30, 40, np.nan], 200)]
    model = model_named("GradientBoostingRegressor", n_estimators=3, categorical_features=[1])
    model.fit(X, X[:, 0] + 3 * np.sin(np.nan_to_num(X[:, 1])))
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(model.to_sklearn()), X)
    np.testing.assert_allclose(predicted.ravel(), model.predict(X), atol=1e-12)


def test_the_copy_checks_the_column_names(model):
    X = pd.DataFrame({"x": [0.0, 1, 0], "kind": ["a", "b", "c"]})
    with pytest.raises(ValueError, match="kind"):
        model.fit(X, [1, 2, 3]).to_sklearn().predict(X.rename(columns={"kind": "sort"}))


@pytest.mark.parametrize(("known", "unknown"), KNOWN_AND_UNKNOWN)
def test_an_unknown_category_follows_handle_unknown(model, known, unknown):
    X, later = pd.DataFrame({"kind": known}), pd.DataFrame({"kind": [*known, unknown]})
    assert_copy_agrees(model.set_params(categorical_features=["kind"]).fit(X, np.arange(len(X))), later)
    assert_copy_agrees(model.set_params(handle_unknown="error"), X)
    with pytest.raises(ValueError, match="unknown categories"):
        model.to_sklearn().predict(later)


def test_only_the_categories_that_matter_count_towards_the_limit(model):
    X = pd.DataFrame({"town": [f"town {i % 300}" for i in range(600)], "x": np.arange(600.0) // 300})
    assert_copy_agrees(model.set_params(max_depth=1).fit(X, np.arange(600) % 300 < 20), X)
    assert model.feature_importances_[0] == 1
    assert_copy_agrees(model.fit(X, X["x"]), X)
    with pytest.raises(ValueError, match="more categories of column 'town' than the 255"):
        model.set_params(max_depth=8).fit(X, np.arange(600) % 300).to_sklearn()


def test_numbers_mixed_with_text_are_refused(model):
    model.set_params(categorical_features=["rooms"]).fit(pd.DataFrame({"rooms": [1, 2, "3+"]}), [1, 2, 3])
    with pytest.raises(ValueError, match="column 'rooms': it mixes text with numbers"):
        model.to_sklearn()


def test_unused_categories_that_are_numbers_leave_the_copy_numeric(model):
    X = np.array([[0.0, 7], [1, 7], [2, 7]])
    theirs = model.set_params(categorical_features=[1]).fit(X, [1, 2, 3]).to_sklearn()
    assert theirs.is_categorical_ is None


@pytest.mark.skipif(TREES_CAN, reason="only scikit-learn 1.9 refuses")
@pytest.mark.parametrize("column", ["wood", "grade"])
def test_an_older_scikit_learn_is_named_as_the_cause(column):
    X, y = messy_frame(n_rows=100)
    with pytest.raises(ValueError, match=rf"'{column}', which holds categories.*1\.10"):
        model_named("DecisionTreeRegressor").fit(X[[column]], y).to_sklearn()
