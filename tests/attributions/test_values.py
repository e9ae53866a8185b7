"""SHAP values are those of the definition and of shap, and add up to the prediction."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import gputree
from gputree.model.attributions import Game, n_points_for
from tests.attributions.oracle import brute_force, leaf_by_leaf
from tests.export.cases import MODELS, WITH_SURROGATES, case, model_named, numbers, with_gaps
from tests.helpers import messy_frame
from tests.storage.write_version_1 import FOLDER, read_rows


def explained_score(model, X):
    """What the values add up to, in shape (rows, outputs)."""
    if hasattr(model, "decision_function"):
        score = model.decision_function(X)
    elif is_classifier(model) and model.n_outputs_ > 1:
        most = max(model.n_classes_)
        score = np.hstack([np.pad(own, [(0, 0), (0, most - own.shape[1])]) for own in model.predict_proba(X)])
    elif is_classifier(model):
        score = model.predict_proba(X)
    else:
        score = model.predict(X)
        score = np.log(score) if getattr(model, "loss", None) in ("poisson", "gamma", "tweedie") else score
    return score.reshape(len(score), -1)


def assert_adds_up(model, X, tolerance=1e-12):
    values, score = model.shap_values(X), explained_score(model, X)
    total = values.sum(axis=1).reshape(score.shape) + model.expected_value_
    np.testing.assert_allclose(total, score, rtol=0, atol=tolerance, equal_nan=False)
    return values


def assert_as_defined(model, X, tolerance=1e-12):
    expected, start = brute_force(model, X)
    values = assert_adds_up(model, X, tolerance)
    np.testing.assert_allclose(values.reshape(expected.shape), expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(model.expected_value_, start, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", MODELS | WITH_SURROGATES)
def test_values_on_a_frame_with_gaps_and_unseen_categories_are_those_of_the_definition(name):
    model, X = case(name, "frame")
    assert_adds_up(model, X)
    assert_as_defined(model, X[::50])


@pytest.mark.parametrize(
    "name",
    [
        "regressor",
        "classifier",
        "two values",
        "forest",
        "extra trees",
        "huber",
        "binary boosting",
        "boosting",
    ],
)
def test_values_and_shapes_are_those_of_shap(name):
    import shap

    model, X = case(name, "numbers")
    X, explainer = X[:50].astype(np.float32), shap.TreeExplainer(model.to_sklearn())
    np.testing.assert_allclose(model.shap_values(X), explainer.shap_values(X), atol=1e-12, strict=True)
    np.testing.assert_allclose(model.expected_value_, explainer.expected_value, atol=1e-12, strict=True)


FAMILIES = {
    "DecisionTree": {"max_depth": 5},
    "RandomForest": {"n_estimators": 2, "max_depth": 4, "random_state": 0},
    "GradientBoosting": {"n_estimators": 2},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_and_many_classes(family):
    X, y = messy_frame(n_rows=150)
    weights = np.random.default_rng(0).exponential(size=150) ** 3 * (np.arange(150) % 9 > 0)
    model = model_named(family + "Classifier", class_weight="balanced", **FAMILIES[family])
    model.fit(X, y.argsort().argsort() // 13, weights)
    assert model.shap_values(X).shape == (150, 6, 12)
    assert_as_defined(model, with_gaps(X)[::100])


def test_a_trees_weights_count_as_repeated_rows_and_give_the_expected_value():
    (X, y), counts = numbers(), np.arange(200) % 4
    weighted = model_named("DecisionTreeRegressor", max_depth=4).fit(X, y, counts)
    repeated = clone(weighted).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.shap_values(X), repeated.shap_values(X), rtol=0, atol=1e-12)
    assert weighted.expected_value_ == pytest.approx([np.average(y, weights=counts)])


@pytest.mark.parametrize("scale", [1e-120, 1e140])
def test_values_follow_the_units_of_y_and_not_those_of_the_weights(scale):
    (X, y), weights = numbers(), np.linspace(0.5, 2, 200)
    model = model_named("DecisionTreeRegressor", max_depth=3)
    expected = model.fit(X, y, weights).shap_values(X)
    np.testing.assert_allclose(model.fit(X, y * scale, weights).shap_values(X) / scale, expected, atol=1e-9)
    np.testing.assert_allclose(model.fit(X, y, weights * scale).shap_values(X), expected, atol=1e-9)


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_sparse_matrix_gives_the_dense_values(family, missing):
    X, y = numbers()
    X = np.c_[np.where(abs(X) < 0.7, 0, X), np.zeros(200)]
    model = model_named(family + "Regressor", missing=missing, **FAMILIES[family]).fit(sparse.csr_array(X), y)
    values = model.shap_values(sparse.csc_array(X))
    np.testing.assert_array_equal(values, model.shap_values(X), strict=True)
    assert values[:, :3].any(axis=0).all() and not values[:, 3].any()
    assert_as_defined(model, X[:4])


def test_values_follow_a_model_that_is_pruned_cut_short_or_edited():
    X, y = messy_frame(n_rows=150)
    tree, forest, boosted = (model_named(f"{name}Regressor", **FAMILIES[name]).fit(X, y) for name in FAMILIES)
    before = [model.shap_values(X[:3]) for model in (tree, forest, boosted)]
    del forest.estimators_[0]
    for model, old in zip((tree.prune(0.2), forest, boosted.truncate(1)), before, strict=True):
        assert_as_defined(model, X[:3])
        assert not np.allclose(model.shap_values(X[:3]), old)


def test_stumps_between_trees_of_one_leaf():
    X, y = np.arange(8.0).reshape(4, 2), [0, 0, 0, 1]
    model = model_named("RandomForestClassifier", n_estimators=12, max_depth=1, random_state=0).fit(X, y)
    assert {tree.get_depth() for tree in model} == {0, 1}
    assert_as_defined(model, X)


def test_constraints_that_clip_the_probabilities():
    X, y = numbers()
    model = model_named("DecisionTreeClassifier", max_depth=5, monotonic_cst=[1, 0, 1])
    assert_as_defined(model.fit(np.nan_to_num(X), y > 0), X[:5])


@pytest.mark.parametrize("name", ["tree", "tree_cv", "forest", "boosting", "pickle"])
def test_models_of_format_1(name):
    if name == "pickle":
        model = pickle.loads((FOLDER / "forest.pickle").read_bytes())
    else:
        model = gputree.load(FOLDER / f"{name}.gputree")
    assert_as_defined(model, read_rows()[1:5])


@pytest.mark.parametrize("name", ["deep", "odd columns", "extremes", "many votes"])
def test_values_add_up_on_a_path_of_1000_splits_and_other_odd_models(name):
    model, X = case(name, None)
    assert_adds_up(model, X[::7], 1e-11)


@pytest.mark.parametrize("share_of_ones", [0, 0.02, 0.5, 1])
def test_values_stay_exact_on_a_path_through_150_columns(share_of_ones):
    model = chain_through_columns()
    assert model.get_depth() == 150 and n_points_for(150) < 60
    X = (np.random.default_rng(0).random((1, 150)) < share_of_ones).astype(float)
    values = assert_adds_up(model, X, 1e-11)
    np.testing.assert_allclose(values[0], leaf_by_leaf(model.tree_, X[0]), rtol=0, atol=1e-11)


@cache
def chain_through_columns():
    """Each split takes one row off, with up to half of the weight that is left."""
    rng = np.random.default_rng(0)
    weights = 0.93 ** np.arange(151) * rng.exponential(size=151)
    return model_named("DecisionTreeRegressor").fit(np.eye(151, 150), rng.normal(size=151), weights)


def test_showing_a_model_in_a_notebook_lays_out_no_game():
    model = model_named("DecisionTreeRegressor", max_depth=2).fit(*numbers())
    assert "expected_value_" in model._repr_html_()
    assert Game not in model._ensemble.router.prepared


def test_bad_input_is_refused_as_in_predict():
    X, y = messy_frame(n_rows=50)
    model = model_named("DecisionTreeRegressor", handle_unknown="error", max_depth=3)
    assert not hasattr(model, "expected_value_")
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    values = model.fit(X, y).shap_values(X)
    np.testing.assert_array_equal(model.shap_values(X.iloc[:, ::-1]), values)  # in the order of the fit
    for bad, message in (X.assign(wood="oak"), "oak"), (X.drop(columns="dry"), "dry"), (X[:0], "0 sample"):
        with pytest.raises(ValueError, match=message):
            model.shap_values(bad)
