"""Pictures and exports describe the fit, whatever happens to the parameters afterwards."""

import ast
import pickle
import re

import numpy as np
import pytest

import gputree
from gputree import DecisionTreeClassifier, export_graphviz, export_text
from tests.export.cases import numbers
from tests.storage.support import saved_and_loaded


def printed_totals(model, **options):
    """For each node, the one or two lists of class totals in its box."""
    dot = export_graphviz(model, max_depth=None, precision=6, **options).replace("\\n", " ")
    found = re.findall(r"value = (.*?) class =", dot)
    return [[ast.literal_eval(each) for each in text.split(" or ")] for text in found]


def against_the_constraint(n_rows=700):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    X[::9, 2] = np.nan
    return X, rng.random(n_rows) < 0.5 + 0.3 * np.sin(2 * X[:, 0]) * np.sign(X[:, 1])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_depth": 5}, {"min_samples_leaf": 3}], ids=str)
def test_class_totals_are_the_datas_under_monotonic_constraints(criterion, is_weighted, options):
    X, y = against_the_constraint()
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y)) if is_weighted else np.ones(len(y))
    model = DecisionTreeClassifier(criterion=criterion, monotonic_cst=[1, 0, 0], **options).fit(X, y, weights)
    totals = model.decision_path(X).T @ (np.c_[~y, y] * weights[:, None])
    shares = totals / totals.sum(axis=1, keepdims=True)
    assert not np.allclose(model.tree_.value[:, 0], shares)

    printed = printed_totals(model)
    for own, expected in zip(printed, totals, strict=True):
        assert any(each == pytest.approx(expected, abs=1e-5) for each in own)
    is_certain = np.array([len(own) == 1 for own in printed])
    assert is_certain.mean() > 0.9
    printed_shares = np.array([own[0] for own in printed_totals(model, proportion=True)])
    np.testing.assert_allclose(printed_shares[is_certain], shares[is_certain], atol=1e-5)
    leaves = re.findall(r"weights: (\[.*?\])", export_text(model, show_weights=True, max_depth=None))
    is_leaf = model.tree_.children_left < 0
    np.testing.assert_allclose(
        np.array([*map(ast.literal_eval, leaves)])[is_certain[is_leaf]],
        totals[is_leaf & is_certain],
        atol=0.01,
    )


def test_totals_that_the_tree_cannot_tell_apart_are_printed_both_ways():
    """Leaves with shares of 1/3 and 2/3 are both raised to one bound, under a parent of even shares."""
    X = np.repeat([[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]], [60, 30, 3, 3], axis=0)
    y = np.concatenate([np.arange(60) < 30, np.ones(30), [0, 0, 1], [0, 1, 1]])
    model = DecisionTreeClassifier(monotonic_cst=[1, 0, 0]).fit(X, y)
    assert model.tree_.value[:, 0, 1].tolist().count(model.predict_proba(X[-1:])[0, 1]) == 3
    assert [sorted(own) for own in printed_totals(model) if len(own) == 2] == [[[1, 2], [2, 1]]] * 2


def descriptions(model):
    parameters = model.to_sklearn().get_params()
    picture = export_graphviz(model if hasattr(model, "tree_") else np.ravel(model.estimators_)[0])
    return parameters, picture, model.to_sql(), model.to_onnx().SerializeToString()


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "DecisionTreeClassifier",
            {"monotonic_cst": [1, 0, 0]},
            {"criterion": "entropy", "monotonic_cst": None},
        ),
        ("DecisionTreeRegressorCV", {"cv": 2}, {"criterion": "poisson", "max_depth": 1}),
        ("RandomForestClassifier", {"n_estimators": 2}, {"criterion": "entropy", "bootstrap": False}),
        ("GradientBoostingRegressor", {"n_estimators": 2}, {"loss": "absolute_error", "learning_rate": 1.0}),
        ("GradientBoostingRegressor", {"n_estimators": 2, "loss": "quantile"}, {"alpha": 0.2}),
        ("GradientBoostingClassifier", {"n_estimators": 3}, {"n_estimators": 1, "learning_rate": 1.0}),
        ("ExtraTreesRegressor", {"n_estimators": 3}, {"n_estimators": 1, "monotonic_cst": [1, 0, 0]}),
    ],
)
def test_set_params_changes_nothing_until_the_next_fit(name, before, after, tmp_path):
    X, y = against_the_constraint(200)
    model = getattr(gputree, name)(max_depth=4, random_state=0, **before).fit(X, y)
    expected = descriptions(model)
    model.set_params(**after).set_params(**after)
    for each in (model, saved_and_loaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert descriptions(each) == expected
        assert after.items() <= each.get_params().items()
    fresh = getattr(gputree, name)(**model.get_params()).fit(X, y)
    assert descriptions(model.fit(X, y)) == descriptions(fresh) != expected


def test_members_and_pruned_trees_keep_their_criterion():
    X, y = numbers()
    member = gputree.RandomForestRegressor(1, max_depth=2).fit(X, y).estimators_[0]
    member.criterion = "poisson"
    assert "squared_error = " in export_graphviz(member)
    assert "squared_error = " in export_graphviz(member.prune(0.1))
    assert member.prune(0.1).to_sklearn().ccp_alpha == 0.1
