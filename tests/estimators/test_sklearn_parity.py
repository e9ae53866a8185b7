"""Where gains do not tie and no random numbers are drawn, the tree is scikit-learn's."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import is_classifier

from tests import strategies
from tests.strategies import tree_for

CRITERIA = [name for name in strategies.CRITERIA if name != "gamma"]  # which scikit-learn lacks
N_ROWS = 1200


def problem(criterion, n_outputs=1, n_classes=3, gaps=False):
    rng = np.random.default_rng(0)
    X = np.stack([rng.permutation(N_ROWS) for _ in range(4)], axis=1).astype(np.float32) / N_ROWS
    signal = np.sin(5 * X) @ rng.uniform(0.3, 1, (4, n_outputs)) + X[:, :1]
    y = signal + rng.normal(size=signal.shape)
    if is_classifier(tree_for(criterion)):
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1]))
    elif criterion == "poisson":
        y = np.exp(y / 2)
    if gaps:
        X[rng.random(X.shape) < 0.15] = np.nan
    return X, y[:, 0] if n_outputs == 1 else y, rng.uniform(0.5, 2, N_ROWS)


def fit_both(criterion, X, y, weights, **parameters):
    # Small nodes have tied gains, which the two libraries break differently.
    parameters = {"criterion": criterion, "min_samples_split": 150} | parameters
    ours = tree_for(**parameters).fit(X, y, weights)
    return ours, getattr(sklearn_tree, type(ours).__name__)(random_state=0, **parameters).fit(X, y, weights)


def assert_same_partition(ours, theirs, X):
    pairs = np.unique(np.c_[ours.apply(X), theirs.apply(X)], axis=0)
    assert len(pairs) == ours.get_n_leaves() == theirs.get_n_leaves() > 2
    assert ours.get_depth() == theirs.get_depth()
    predict = "predict_proba" if is_classifier(ours) else "predict"
    assert_allclose(getattr(ours, predict)(X), getattr(theirs, predict)(X), atol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.2, "min_samples_leaf": 10},
        {"min_samples_leaf": 45},
        {"min_samples_leaf": 0.033},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 6, "max_depth": 3},
        {"min_impurity_decrease": 0.006},
        {"ccp_alpha": 0.006, "min_samples_leaf": 10},
        {"monotonic_cst": [-1, 1, 0, -1], "min_samples_leaf": 20},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_every_parameter(criterion, parameters):
    X, y, weights = problem(criterion, n_classes=2 if "monotonic_cst" in parameters else 3)
    assert_same_partition(*fit_both(criterion, X, y, weights, **parameters), X)


@pytest.mark.parametrize("criterion", [*CRITERIA, "log_loss"])
@pytest.mark.parametrize("trait", [{}, {"n_outputs": 3}, {"gaps": True}], ids=["plain", "outputs", "gaps"])
def test_every_kind_of_data(criterion, trait):
    X, y, weights = problem(criterion, **trait)
    # Without weights, absolute error often ties between neighbouring cuts.
    weights = weights if criterion == "absolute_error" else None
    assert_same_partition(*fit_both(criterion, X, y, weights, max_depth=3, min_samples_leaf=10), X)


@pytest.mark.parametrize(
    ("n_outputs", "class_weight"),
    [
        (1, "balanced"),
        (1, {0: 2.5, 2: 0.7}),
        (2, "balanced"),
        (2, [{0: 2, 1: 1, 2: 3}, {0: 1, 1: 0.3, 2: 1}]),
    ],
)
def test_class_weight(n_outputs, class_weight):
    X, y, weights = problem("gini", n_outputs)
    y[::3] = 0
    assert_same_partition(*fit_both("gini", X, y, weights, class_weight=class_weight, max_depth=3), X)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_attributes_and_methods(criterion, n_outputs):
    X, y, weights = problem(criterion, n_outputs)
    if n_outputs == 2 and is_classifier(tree_for(criterion)):
        y[:, 1] %= 2  # outputs with different numbers of classes
    ours, theirs = fit_both(criterion, X, y, weights, max_depth=3)
    for name in (
        *("node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "n_classes", "max_n_classes"),
        *("children_left", "children_right", "feature", "threshold", "value", "impurity"),
        *("n_node_samples", "weighted_n_node_samples"),
    ):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name, strict=True)
    assert ours.tree_.missing_go_to_left.shape == theirs.tree_.missing_go_to_left.shape
    for name in ("feature_importances_", "n_features_in_", "n_outputs_", "max_features_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    if is_classifier(ours):
        np.testing.assert_equal([ours.classes_, ours.n_classes_], [theirs.classes_, theirs.n_classes_])
        with np.errstate(divide="ignore"):
            for own, other in zip(
                ours.predict_log_proba(X[:9]), theirs.predict_log_proba(X[:9]), strict=True
            ):
                assert_allclose(own, other, atol=1e-12)
    if n_outputs == 1 or not is_classifier(ours):
        assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))


@pytest.mark.parametrize("max_features", ["sqrt", "log2", 0.3, 0.01, 1.0, 7])
def test_max_features_is_counted_alike(max_features):
    X = np.random.default_rng(0).random((10, 40))
    ours, theirs = fit_both("gini", X, np.arange(10) % 2, None, max_features=max_features)
    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_no_parameter_or_method_is_lost(criterion):
    ours = tree_for(criterion)
    theirs = getattr(sklearn_tree, type(ours).__name__)()
    # Newer scikit-learn has categorical_features too, off by default.
    assert theirs.get_params().items() <= (ours.get_params() | {"categorical_features": None}).items()
    for name, method in inspect.getmembers(type(theirs), inspect.isfunction):
        if not name.startswith("_"):
            own = inspect.signature(getattr(type(ours), name)).parameters
            assert set(inspect.signature(method).parameters) <= set(own), name
