"""The pruning path, against exact arithmetic, scikit-learn and rpart."""

from fractions import Fraction

import numpy as np
import pytest
import sklearn.tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.model.pruning import LEAST_ALPHA, PruningPath, prune
from tests.helpers import assert_same_tree, messy_frame
from tests.rpart import load_case, model_like_rpart


def grid_data(seed, n_rows=80):
    """Few distinct values, so that links tie and splits gain nothing."""
    rng = np.random.default_rng(seed)
    return rng.integers(0, 3, (n_rows, 3)).astype(float), rng.integers(0, 3, n_rows)


def exact_path(model, X, y):
    """(alpha, leaves) of each step of the textbook algorithm under squared error, in fractions."""
    left, right = model.tree_.children_left.copy(), model.tree_.children_right
    members = [y[own] for own in model.decision_path(X).toarray().T.astype(bool)]
    risks = [(int(own @ own) - Fraction(int(own.sum()) ** 2, len(own))) / len(y) for own in members]

    def visit(node, links):
        if left[node] < 0:
            return risks[node], 1
        (risk, n_leaves), (other_risk, other_leaves) = visit(left[node], links), visit(right[node], links)
        links[node] = (risks[node] - risk - other_risk) / (n_leaves + other_leaves - 1)
        return risk + other_risk, n_leaves + other_leaves

    steps, alpha = [], 0
    while True:
        links = {}
        steps.append((float(alpha), visit(0, links)[1]))
        if not links:
            return np.array(steps).T
        alpha = min(links.values())
        left[[node for node, link in links.items() if link == alpha]] = -1


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.1, 7.3), (3e-90, 0), (7e90, 0)])
def test_path_is_the_exact_one_in_any_unit(scale, shift):
    for X, y in map(grid_data, range(20)):
        model = DecisionTreeRegressor().fit(X, scale * y + shift)
        alphas, n_leaves = exact_path(model, X, y)
        path = PruningPath.of(model.tree_)
        np.testing.assert_array_equal(path.n_leaves, n_leaves)
        np.testing.assert_allclose(path.alphas, alphas * scale**2, rtol=1e-10, atol=LEAST_ALPHA)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_path_equals_scikit_learns(criterion):
    rng = np.random.default_rng(0)
    X, weights = rng.random((400, 3), dtype=np.float32), rng.random(400)
    y = X[:, :2] + rng.random((400, 2))
    ours, theirs = (
        kind(criterion=criterion, min_samples_leaf=3).cost_complexity_pruning_path(X, y, weights)
        for kind in (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-7)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, rtol=1e-7)


@pytest.mark.parametrize("name", ["numeric_regression", "categorical_regression", "missing_regression"])
def test_path_equals_rparts(name):
    frame, y, case = load_case(name)
    path = model_like_rpart(case).cost_complexity_pruning_path(frame, y)
    table = case["cptable"][::-1]
    np.testing.assert_array_equal(path.n_leaves, [row["nsplit"] + 1 for row in table])
    np.testing.assert_allclose(path.ccp_alphas / y.var(), [row["cp"] for row in table], rtol=1e-9)
    np.testing.assert_allclose(path.impurities / y.var(), [row["rel_error"] for row in table], rtol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", class_weight="balanced", missing="both"),
        DecisionTreeRegressor(missing="surrogate", max_leaf_nodes=20),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeRegressor(criterion="poisson", max_features=2, random_state=1),
    ],
    ids=["gini", "entropy", "surrogate", "absolute", "poisson"],
)
def test_refitting_and_pruning_give_each_subtree_of_the_path(model):
    frame, y = messy_frame(n_rows=70)
    y = abs(y).astype(int) % 4
    path, whole = model.cost_complexity_pruning_path(frame, y), clone(model).fit(frame, y)
    assert path.ccp_alphas[0] == 0
    assert (np.diff(path.ccp_alphas) > 0).all()
    assert path.n_leaves[-1] == 1
    stepwise = whole
    for alpha, impurity, n_leaves in zip(path.ccp_alphas, path.impurities, path.n_leaves, strict=True):
        pruned, stepwise = whole.prune(alpha), stepwise.prune(alpha)
        refitted = clone(pruned).fit(frame, y)
        assert_same_tree(pruned.tree_, refitted.tree_)
        assert_same_tree(stepwise.tree_, refitted.tree_)
        np.testing.assert_array_equal(pruned.predict(frame), refitted.predict(frame))
        tree = pruned.tree_
        leaves = tree.children_left < 0
        assert leaves.sum() == n_leaves
        assert np.average(
            tree.impurity[leaves], weights=tree.weighted_n_node_samples[leaves]
        ) == pytest.approx(impurity)
    for end, n_leaves in zip(path.ccp_alphas[1:], path.n_leaves[:-1], strict=True):
        assert whole.prune(end * (1 - 1e-8)).get_n_leaves() == n_leaves


def test_a_split_of_no_gain_stays_for_what_lies_under_it():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    path = DecisionTreeClassifier().cost_complexity_pruning_path(X, y)
    assert path.ccp_alphas == pytest.approx([0, 0.5 / 3])
    assert path.n_leaves.tolist() == [4, 1]

    stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    assert prune(stump.tree_, 0.0) is stump.tree_
    assert stump.prune(1e-300).get_n_leaves() == 1
    assert stump.cost_complexity_pruning_path(X, y).ccp_alphas.tolist() == [0, LEAST_ALPHA]


def test_small_links_stay_apart_next_to_an_outlier():
    X, y = np.arange(5.0)[:, None], [0, 1e-6, 1, 1 + 2e-6, 1e12]
    alphas = DecisionTreeRegressor().cost_complexity_pruning_path(X, y).ccp_alphas
    np.testing.assert_allclose(alphas, [0, 1e-13, 4e-13, 0.2, 1.6e23], rtol=1e-5)


def test_a_chain_of_depth_1000():
    X = np.arange(1001.0)[:, None]
    model = DecisionTreeClassifier().fit(X, np.arange(1001) % 2)
    assert model.get_depth() == 1000
    path = PruningPath.of(model.tree_)
    assert path.n_leaves[[0, -1]].tolist() == [1001, 1]
    assert path.impurities[[0, -1]] == pytest.approx([0, model.tree_.impurity[0]])
    np.testing.assert_allclose(np.diff(path.impurities) / -np.diff(path.n_leaves), path.alphas[1:])


def test_the_model_is_left_as_it_was():
    X, y = grid_data(0)
    model = DecisionTreeRegressor(ccp_alpha=0.01)
    assert (
        model.cost_complexity_pruning_path(X, y).n_leaves[0]
        == DecisionTreeRegressor().fit(X, y).get_n_leaves()
    )
    with pytest.raises(NotFittedError):
        model.prune(0.1)
    before = model.fit(X, y).predict(X)
    assert np.ptp(model.prune(10).predict(X)) == 0 < np.ptp(before)
    assert model.ccp_alpha == 0.01
    np.testing.assert_array_equal(model.predict(X), before)


def test_pruned_branches_do_not_come_back():
    model = DecisionTreeRegressor(ccp_alpha=0.01).fit(*grid_data(0))
    again = model.prune(0.001)
    assert again.ccp_alpha == 0.01
    assert_same_tree(again.tree_, model.tree_)


@pytest.mark.parametrize("alpha", [-1e-9, np.nan, np.inf, "0.1", None])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(ValueError, match="ccp_alpha"):
        DecisionTreeRegressor().fit(*grid_data(0)).prune(alpha)
