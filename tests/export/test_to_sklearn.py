import pickle
from decimal import Context

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.tree
from sklearn.base import clone, is_classifier

import gputree
from tests.export.cases import (
    MODELS,
    assert_same_values,
    by_output,
    case,
    fitted,
    leaves_of,
    model_named,
    numbers,
    on_thresholds,
)
from tests.helpers import messy_frame
from tests.storage.support import read_parts, saved_and_loaded, write_parts


@pytest.mark.parametrize("name", MODELS)
def test_scikit_learn_agrees(name):
    X, y = numbers()
    is_boosted = "Boosting" in MODELS[name][0]
    X = X if is_boosted else X.astype(np.float32)
    model = fitted(name, X, y)
    X = on_thresholds(model, X, X.dtype.type)
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(theirs).__module__.startswith("sklearn.")
    if not is_boosted:
        assert type(theirs).__name__ == type(model).__name__.removesuffix("CV")
        np.testing.assert_array_equal(theirs.apply(X).reshape(len(X), -1), leaves_of(model, X))
        np.testing.assert_allclose(theirs.feature_importances_, model.feature_importances_, atol=1e-9)
    if is_classifier(model):
        np.testing.assert_array_equal(theirs.predict(X), model.predict(X))
        for pair in zip(*(by_output(model, each.predict_proba(X)) for each in (theirs, model)), strict=True):
            assert_same_values(model, *pair)
    else:
        assert_same_values(model, theirs.predict(X), model.predict(X))
    refitted = clone(theirs).fit(X[:200], model.predict(X[:200]))
    assert refitted.predict(X).shape == model.predict(X).shape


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
@pytest.mark.parametrize("categorical_features", [None, ["felled"]])
def test_dates_are_refused(kind, categorical_features):
    frame, y = messy_frame(n_rows=100)
    model = model_named(
        kind, max_depth=1, regularize_categories=False, categorical_features=categorical_features
    )
    with pytest.raises(ValueError, match="'felled', which holds dates"):
        model.fit(frame[["felled"]], y).to_sklearn()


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


def decimals_around(thresholds):
    """The decimals of six significant digits on and next to each threshold."""
    six = Context(prec=6)
    nearest = map(six.create_decimal_from_float, thresholds.tolist())
    return np.array([[six.next_minus(each), each, six.next_plus(each)] for each in nearest], float).ravel()


def float32_around(thresholds):
    nearest = thresholds.astype(np.float32)
    return np.concatenate([np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf)] + [nearest])


def splits(model, column=0):
    return model.tree_.threshold[model.tree_.feature == column]


GRIDS = {
    "cents": np.arange(-600, 600, 2) / 100,
    "all sizes": np.array(
        [float(f"{digits}e{size}") for size in range(-30, 31, 2) for digits in (11, 13, 19)]
    ),
    "whole numbers": np.arange(400) * 2**20,
    "no grid": np.random.default_rng(0).normal(size=600),
}


@pytest.mark.parametrize(
    "options", [{}, {"max_bins": 64}, {"splitter": "random", "random_state": 0}], ids=str
)
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(("dtype", "around"), [(np.float64, decimals_around), (np.float32, float32_around)])
def test_the_copy_agrees_next_to_every_threshold(dtype, around, grid, options, tmp_path):
    model, X = staircase(GRIDS[grid].astype(dtype), **options)
    X = np.concatenate([X, around(splits(model))[:, None]])
    np.testing.assert_array_equal(saved_and_loaded(model, tmp_path).to_sklearn().apply(X), model.apply(X))


def test_a_price_of_seven_digits_on_a_threshold_keeps_its_side():
    prices = np.arange(1_234_500, 1_234_700)[:, None] / 100
    model, _ = staircase(prices[::2, 0])
    np.testing.assert_array_equal(model.to_sklearn().apply(prices), model.apply(prices))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda X: X.astype({"narrow": "Float32"}), pl.from_pandas, pa.Table.from_pandas]
)
def test_each_column_keeps_its_own_precision(convert):
    grid = np.random.default_rng(0).integers(0, 200, (2, 600)) / 10
    X = pd.DataFrame({"wide": grid[0], "narrow": grid[1].astype(np.float32)})
    forest = model_named("RandomForestRegressor", n_estimators=2, random_state=0)
    forest.fit(convert(X[:200]), grid.sum(axis=0)[:200])
    np.testing.assert_array_equal(forest.to_sklearn().apply(X), forest.apply(X))
    member = forest.estimators_[0]
    np.testing.assert_array_equal(member.to_sklearn().apply(X), member.apply(X))


@pytest.mark.parametrize(("dtype", "around"), [(np.float64, decimals_around), (np.float32, float32_around)])
def test_a_file_without_the_columns_precision_agrees_too(dtype, around, tmp_path):
    model, _ = staircase(GRIDS["cents"].astype(dtype))
    model.save(tmp_path / "model")
    header, arrays = read_parts(tmp_path / "model")
    del header["float32_columns"]
    write_parts(tmp_path / "model", header, arrays)
    X = around(splits(model))[:, None]
    np.testing.assert_array_equal(gputree.load(tmp_path / "model").to_sklearn().apply(X), model.apply(X))


@pytest.mark.parametrize("name", ["classifier", "forest", "binary boosting", "boosting", "huber"])
def test_skl2onnx_converts_the_copy(name):
    import onnxruntime
    import skl2onnx

    model, X = case(name, "numbers")
    X = np.nan_to_num(X[:200]).astype(np.float32)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model.to_sklearn(), X).SerializeToString())
    predicted, expected = session.run(None, {"X": X})[0].ravel(), model.predict(X).tolist()
    assert predicted.tolist() == (expected if is_classifier(model) else pytest.approx(expected, abs=1e-5))


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_the_copy_shares_nothing_with_the_model(kind):
    X, y = pd.DataFrame({"a": [0.0, 1, 2, 3]}), np.array([[0, 5], [0, 6], [1, 5], [1, 6]])
    options = {"class_weight": [{0: 1, 1: 2}, {5: 1, 6: 2}], "random_state": np.random.RandomState(0)}
    model = model_named(kind, **options).fit(X, y)
    before, theirs = pickle.dumps(model), model.to_sklearn()
    for each in (theirs, *getattr(theirs, "estimators_", ())):
        each.classes_[0][:] = each.n_classes_[:] = 9
    theirs.feature_names_in_[0], theirs.class_weight[0][0] = "b", 3
    theirs.random_state.random()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "ExtraTreesClassifier"])
@pytest.mark.parametrize(("given", "n_classes", "expected"), [({"b": -1}, 2, [0, -1]), ([0, 0], 3, None)])
def test_the_copy_refits_under_the_same_constraints(kind, given, n_classes, expected):
    X, y = pd.DataFrame({"a": np.arange(12.0), "b": np.arange(12.0) % 5}), np.arange(12) % n_classes
    theirs = model_named(kind, monotonic_cst=given).fit(X, y).to_sklearn()
    assert theirs.fit(X, y).monotonic_cst == expected
