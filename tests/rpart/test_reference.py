"""With rpart's settings, the trees are rpart's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gputree import DecisionTreeRegressor
from tests.rpart import CASES, holdout_frame, load_case, model_like_rpart


def published_rule(model, node, rank):
    """A rule as (variable, left side, right side), where a side is a set of levels or a comparison."""
    rules = model.tree_.rules
    feature, threshold = rules.feature[rank, node], rules.threshold[rank, node]
    if np.isnan(threshold):
        levels = model.__gputree_model__().schema.columns[feature].categories
        sides = [{levels[code] for code in codes} for codes in rules.categories(node, rank)]
    else:
        sides = [(sign, pytest.approx(threshold)) for sign in ("><" if rules.flipped[rank, node] else "<>")]
    return model.feature_names_in_[feature], *sides


def rpart_rule(rule, mirrored):
    if "threshold" in rule:
        sides = [(sign, rule["threshold"]) for sign in ("<>" if rule["less_goes"] == "left" else "><")]
    else:
        sides = [set(rule["left_levels"]), set(rule["right_levels"])]
    return rule["variable"], *sides[:: -1 if mirrored else 1]


@pytest.mark.parametrize("name", CASES)
def test_predictions_are_rparts(name, device):
    X, y, case = load_case(name)
    model = model_like_rpart(case, device=device).fit(X, y)
    predict = model.predict if case["task"] == "regression" else model.predict_proba
    assert_allclose(predict(X), case["prediction"], rtol=1e-11, atol=1e-12)
    assert_allclose(predict(holdout_frame(case)), case["holdout"]["prediction"], rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_splits_and_ranked_surrogates_are_rparts(name):
    X, y, case = load_case(name)
    model = model_like_rpart(case, device="cpu").fit(X, y)
    tree, ours = model.tree_, {1: 0}
    assert tree.node_count == len(case["nodes"])
    for theirs in case["nodes"]:
        node = ours[theirs["id"]]
        assert tree.n_node_samples[node] == theirs["n"]
        if theirs["leaf"]:
            continue
        # rpart puts the lower mean on the left, so its children may be ours swapped.
        mirrored = published_rule(model, node, 0) != rpart_rule(theirs, mirrored=False)
        ours[2 * theirs["id"] + mirrored] = tree.children_left[node]
        ours[2 * theirs["id"] + 1 - mirrored] = tree.children_right[node]
        ranks = np.flatnonzero(tree.rules.feature[:, node] >= 0)
        expected = [rpart_rule(rule, mirrored) for rule in (theirs, *theirs["surrogates"])]
        assert [published_rule(model, node, rank) for rank in ranks] == expected
        assert_allclose(tree.rules.agreement[ranks[1:], node], [s["agreement"] for s in theirs["surrogates"]])
        assert tree.gain[node] * len(y) == pytest.approx(theirs["gain"], rel=1e-10)


def stump(X, y, device, **parameters):
    return DecisionTreeRegressor(max_depth=1, missing="surrogate", device=device, **parameters).fit(X, y)


def test_a_perfect_categorical_surrogate_is_kept(device):
    X = np.array([[0, 7], [1, 7], [2, 3], [3, 3], [4, 3], [0, np.nan]])
    model = stump(X, [0, 0, 1, 1, 1, 0], device, categorical_features=[1])
    assert model.tree_.feature[0] == 0
    assert model.predict([[np.nan, 7], [np.nan, 3]]).tolist() == [0, 1]
    exact = stump(X[:5], [0, 0, 1, 1, 1], device, categorical_features=[1])
    assert exact.tree_.rules.agreement[1, 0] == 1


def test_fit_and_predict_share_one_majority_rule(device):
    """The split's majority is on the left, but the surrogate makes the right child the larger."""
    observed = [[0, 0]] * 5 + [[1, 1]] * 3 + [[1, 0]]
    X = np.array(observed + [[np.nan, 1]] * 4 + [[np.nan, np.nan]])
    model = stump(X, [0] * 5 + [10] * 4 + [5] * 5, device)
    assert model.tree_.feature[0] == 0
    assert model.tree_.n_node_samples.tolist() == [14, 6, 8]
    assert np.bincount(model.apply(X)).tolist() == [0, 6, 8]


def test_a_row_reaches_a_leaf_when_the_sides_tie(device):
    X = np.array([[0], [0], [1], [1], [np.nan]])
    model = stump(X, [0, 0, 1, 1, 5], device)
    assert np.bincount(model.apply(X)).tolist() == [0, *model.tree_.n_node_samples[1:]]
    assert model.tree_.n_node_samples[1:].sum() == 5
