"""Every estimator gives for a sparse matrix what it gives for the dense one, and never makes it dense."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import gputree
from gputree.data import is_device_array, to_host
from tests.data.test_sparse import on_gpu
from tests.helpers import assert_same_tree

MODELS = [
    gputree.DecisionTreeClassifier(ccp_alpha=0.01, categorical_features=[0]),
    gputree.DecisionTreeRegressorCV(cv=KFold(2), max_depth=3),
    gputree.RandomForestClassifier(3, max_samples=15, oob_score=True, max_depth=3),
    gputree.ExtraTreesRegressor(3, max_features=4, max_depth=3, missing="surrogate"),
    gputree.GradientBoostingClassifier(n_estimators=3, subsample=0.7, n_iter_no_change=2, max_depth=2),
    gputree.GradientBoostingRegressor(n_estimators=3, loss="huber", max_bins=4, max_features=5, max_depth=2),
]
METHODS = "predict", "predict_proba", "decision_function", "apply", "decision_path", "staged_predict"
SCORES = "oob_score_", "oob_decision_function_", "ccp_alpha_", "validation_score_", "oob_scores_"


def data(n_rows=90):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 12)).round(1) * (rng.random((n_rows, 12)) < 0.3)
    X[:, 0] = rng.choice([-1, 0, 0, 2], n_rows)
    y = np.floor(X.sum(axis=1)).clip(-1, 1)
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, y, rng.integers(0, 4, n_rows) / 3


def plain(result):
    if sparse.issparse(result):
        return result.toarray()
    return to_host(result) if hasattr(result, "shape") else list(map(plain, result))


def assert_same_model(model, X, expected, dense):
    members = (np.ravel(getattr(each, "estimators_", [each])) for each in (model, expected))
    for ours, theirs in zip(*members, strict=True):
        assert_same_tree(ours.tree_, theirs.tree_)
    for name in filter(lambda name: hasattr(expected, name), METHODS):
        np.testing.assert_equal(plain(getattr(model, name)(X)), plain(getattr(expected, name)(dense)), name)
    for name in SCORES:
        np.testing.assert_equal(getattr(model, name, None), getattr(expected, name, None), name)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_fit_and_every_prediction(device, model):
    dense, y, weights = data()
    X, model = sparse.coo_array(dense), clone(model).set_params(random_state=0, device="cpu")
    X = X if device == "cpu" else on_gpu(X)
    fitted = clone(model).set_params(device="auto").fit(X, y, weights)
    assert fitted.device_.startswith(device)
    assert is_device_array(fitted.predict(X)) == (device != "cpu")
    assert_same_model(fitted, X, model.fit(dense, y, weights), dense)


@pytest.mark.parametrize("kind", [gputree.RandomForestRegressor, gputree.GradientBoostingRegressor])
def test_a_warm_start_that_sees_fewer_categories(kind):
    dense, y, _ = data()
    rows, models = dense[:, 0] != -1, []
    for form in (sparse.csc_array, np.array):
        model = kind(n_estimators=2, max_depth=3, warm_start=True, categorical_features=[0], random_state=0)
        models.append(model.fit(form(dense), y).set_params(n_estimators=4).fit(form(dense[rows]), y[rows]))
    assert_same_model(models[0], sparse.csr_array(dense), models[1], dense)


def test_explain(device):
    dense, y, _ = data()
    model, row = gputree.DecisionTreeClassifier(max_depth=3).fit(dense, y), sparse.csr_array(dense[4:5])
    assert str(model.explain(row if device == "cpu" else on_gpu(row))) == str(model.explain(dense[4]))


def test_a_matrix_of_only_zeros(device):
    X = sparse.csr_array((4, 3))
    model = gputree.DecisionTreeRegressor(device=device).fit(X, [1, 2, 3, 6])
    assert model.tree_.node_count == 1
    model.fit(np.eye(4, 3), [1, 2, 3, 6])
    assert to_host(model.predict(X if device == "cpu" else on_gpu(X))).tolist() == [6] * 4


def test_more_cells_than_any_memory_holds():
    """Dense, this would take 80 GB."""
    n_rows, n_columns = 100_000, 200_000
    rows = np.arange(n_rows)
    X = sparse.csr_array((np.ones(n_rows, "f4"), (rows, n_columns - 1 - rows % 3)), shape=(n_rows, n_columns))
    model = gputree.DecisionTreeClassifier(device="cpu").fit(X, rows % 3)
    np.testing.assert_array_equal(model.predict(X), rows % 3)
