import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.base import is_classifier

from tests.export.cases import (
    MODELS,
    assert_same_values,
    by_output,
    case,
    leaves_of,
    model_named,
    numbers,
    on_thresholds,
)
from tests.helpers import messy_frame


@pytest.mark.parametrize("name", MODELS)
def test_scikit_learn_agrees(name):
    model, X = case(name, "numbers")
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(theirs).__module__.startswith("sklearn.")
    if model._ensemble.start is None:
        X = on_thresholds(model, X, np.float32)
        assert type(theirs).__name__ == type(model).__name__.removesuffix("CV")
        np.testing.assert_array_equal(theirs.apply(X).reshape(len(X), -1), leaves_of(model, X))
        np.testing.assert_allclose(theirs.feature_importances_, model.feature_importances_, atol=1e-9)
    if is_classifier(model):
        np.testing.assert_array_equal(theirs.predict(X), model.predict(X))
        for pair in zip(*(by_output(model, each.predict_proba(X)) for each in (theirs, model)), strict=True):
            assert_same_values(model, *pair)
    else:
        assert_same_values(model, theirs.predict(X), model.predict(X))
    theirs._validate_params()


@pytest.mark.parametrize(
    "name", ["regressor", "classifier", "forest", "extra trees", "huber", "binary boosting", "boosting"]
)
def test_shap_values_add_up_to_the_models_score(name):
    import shap

    model, X = case(name, "numbers")
    X = X[:200].astype(np.float32)
    explained = shap.TreeExplainer(model.to_sklearn())(X)
    raw = model._predict_with(X, type(model._ensemble).raw)
    total = explained.values.sum(axis=1).reshape(raw.shape) + np.reshape(explained.base_values, (len(X), -1))
    np.testing.assert_allclose(total, raw, atol=1e-9)


def test_the_cases_have_splits_on_missingness():
    assert np.isinf(case("regressor", "numbers")[0].tree_.threshold).any()


def test_names_and_the_chosen_alpha_carry_over():
    X, y = numbers()
    frame = pd.DataFrame({"it's": X[:, 0], "dry": X[:, 1] > 0}).astype({"it's": "float32"})
    model = model_named("DecisionTreeRegressorCV", cv=3).fit(frame, y)
    theirs = model.to_sklearn()
    assert theirs.ccp_alpha == model.ccp_alpha_
    assert theirs.feature_names_in_.tolist() == ["it's", "dry"]
    assert sklearn.tree.export_text(theirs, max_depth=99).count("value:") == model.get_n_leaves()
    np.testing.assert_array_equal(theirs.predict(frame), model.predict(frame))


def test_deep_tree():
    model, X = case("deep", None)
    np.testing.assert_array_equal(model.to_sklearn().apply(X), model.apply(X))


@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "GradientBoostingRegressor"])
@pytest.mark.parametrize(
    ("column", "holds"), [("wood", "categories"), ("grade", "ordered"), ("felled", "dates")]
)
def test_only_numbers_are_split(kind, column, holds):
    frame, y = messy_frame(n_rows=100)
    model = model_named(kind, max_depth=1, regularize_categories=False).fit(frame[[column]], y)
    with pytest.raises(ValueError, match=f"'{column}', which holds {holds}"):
        model.to_sklearn()


def test_surrogates_are_refused():
    with pytest.raises(ValueError, match="no surrogate"):
        case("surrogates", "numbers")[0].to_sklearn()


def staircase(values, kind="DecisionTreeRegressor", **parameters):
    X = np.array(values)[:, None]
    return model_named(kind, **parameters).fit(X, np.arange(len(X))), X


@pytest.mark.parametrize("options", [{}, {"max_bins": 8}, {"splitter": "random"}], ids=str)
@pytest.mark.parametrize(
    "values",
    [[-5, 1, 1 + 1e-10, 7], [1_700_000_001, 1_700_000_002], [1e300, 2e300], [-2e39, -1e39], [0, 1e-60]],
)
def test_a_split_that_float32_cannot_make_is_refused(values, options):
    with pytest.raises(ValueError, match="cannot make the split of column 'x0'"):
        staircase(values, **options)[0].to_sklearn()
    boosted, X = staircase(values, "GradientBoostingRegressor", n_estimators=2)
    np.testing.assert_array_equal(boosted.to_sklearn().predict(X), boosted.predict(X))


def test_float64_values_that_stay_apart_are_accepted():
    model, X = staircase([0.1, 0.2, 1_700_000_001, 1_700_005_001])
    assert model.to_sklearn().predict(X).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("start", [0, 1, -1e30, 2**24])
def test_adjacent_float32_values_are_accepted(start):
    values = (np.float32(start).view(np.int32) + np.arange(5, dtype=np.int32)).view(np.float32)
    model, X = staircase(values)
    assert model.to_sklearn().predict(X).tolist() == [0, 1, 2, 3, 4]
