"""Monotonic and interaction constraints hold for the sum of the trees, under every loss."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from gputree import DecisionTreeRegressor, load
from gputree.training.boosting.leaves import monotonic_steps
from tests.helpers import messy_frame
from tests.training.boosting.cases import LOSSES, assert_same_model, booster, data, scores, targets

OPTIONS = {
    "exact": {"max_depth": 5},
    "binned": {"max_bins": 16, "max_depth": None, "max_leaf_nodes": 12, "l2_regularization": 3.0},
    "drawn": {"max_depth": 4, "subsample": 0.6, "max_features": 2, "ccp_alpha": 1e-4, "learning_rate": 1.0},
    "surrogates": {"max_depth": 4, "missing": "surrogate"},
}


def wavy(loss):
    """Both constrained columns rise and fall, and the noise has heavy tails."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    signal = X[:, 0] - X[:, 1] + 2 * np.sin(3 * X[:, 0]) * X[:, 2] + 2 * np.cos(3 * X[:, 1])
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, targets(loss, signal + rng.standard_t(3, size=300))


def changes_along(model, X, column):
    """How the score of each of some rows changes from one value of the column to the next."""
    grid = np.linspace(-3, 3, 60)
    rows = np.repeat(X[:80], len(grid), axis=0)
    rows[:, column] = np.tile(grid, 80)
    return np.diff(scores(model, rows).reshape(80, -1))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "multiclass"])
def test_the_sum_is_monotonic(loss, options):
    X, y = wavy(loss)
    model = booster(loss, monotonic_cst=[1, -1, 0, 0], random_state=0, **OPTIONS[options])
    model.fit(X, y, np.random.default_rng(1).random(len(y)))
    rising, falling = changes_along(model, X, 0), changes_along(model, X, 1)
    assert rising.min() == 0 == falling.max()
    assert rising.max() > 0 > falling.min()


def test_the_data_are_not_monotonic_by_themselves():
    X, y = wavy("squared_error")
    assert changes_along(booster("squared_error", max_depth=5).fit(X, y), X, 0).min() < 0


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "poisson", "gamma", "binary"]
)
def test_every_constrained_round_lowers_the_loss(loss):
    model = booster(loss, n_estimators=15, monotonic_cst=[1, -1, 0, 0], learning_rate=0.5).fit(*wavy(loss))
    assert (np.diff(model.train_score_) < 0).all()


def test_a_constrained_fit_is_as_close_as_scikit_learns():
    X, y = wavy("squared_error")
    shared = {"monotonic_cst": [1, -1, 0, 0], "max_depth": 3, "min_samples_leaf": 5}
    ours = booster("squared_error", n_estimators=20, **shared).fit(X, y)
    assert (
        ours.score(X, y) > HistGradientBoostingRegressor(max_iter=20, **shared).fit(X, y).score(X, y) - 0.03
    )


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([1, 2, 3, 4], [1, 2, 3, 4]),
        ([5, 1, 2, 9], [2, 1, 2, 9]),
        ([5, -2, -1, 9], [0, -2, 0, 9]),
        ([-1, -4, -3, 9], [-1, -4, -1, 9]),
    ],
)
def test_steps_in_the_wrong_order_are_only_ever_shortened(steps, expected):
    tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 10, 11]).tree_
    assert monotonic_steps(tree, np.array(steps, float), (1, 0)).tolist() == expected
    assert (-monotonic_steps(tree, -np.array(steps, float), (-1, 0))).tolist() == expected


def branches(model):
    """The set of features on each path from a root to a leaf."""
    found = set()
    for member in model.estimators_.flat:
        tree, above = member.tree_, {0: frozenset()}
        for node in np.flatnonzero(tree.children_left >= 0):
            used = above[node] | {int(tree.feature[node])}
            above[tree.children_left[node]] = above[tree.children_right[node]] = used
            found.add(used)
    return found


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", ["exact", "binned", "drawn"])
@pytest.mark.parametrize(
    ("given", "sets"),
    [
        ("no_interactions", [{0}, {1}, {2}, {3}]),
        ("pairwise", list(map(set, combinations(range(4), 2)))),
        ([[0, 1]], [{0, 1}, {2, 3}]),
        ([{0, 1}, (1, 2)], [{0, 1}, {1, 2}, {3}]),
    ],
)
def test_a_branch_keeps_to_one_set(given, sets, options, form):
    X, y = data("multiclass")
    X[abs(X) < 1] = 0
    model = booster("multiclass", n_estimators=2, interaction_cst=given, random_state=0, **OPTIONS[options])
    found = branches(model.fit(form(X), y))
    assert all(any(branch <= allowed for allowed in sets) for branch in found)
    assert max(map(len, found)) == max(map(len, sets))


@pytest.mark.parametrize("given", ["no_interactions", [{0, 1}, {1, 2}]])
def test_the_best_allowed_split_is_taken(given):
    X, y = data("squared_error")
    options = {"interaction_cst": given, "max_depth": 4, "min_samples_leaf": 10}
    theirs = HistGradientBoostingRegressor(max_iter=5, **options).fit(X.round(1), y)
    ours = booster("squared_error", n_estimators=5, **options).fit(X.round(1), y)
    assert_allclose(ours.predict(X.round(1)), theirs.predict(X.round(1)), atol=1e-6)


def test_more_sets_than_a_word_has_bits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 13))
    y = X[:, 9:].sum(axis=1)
    listed = booster("huber", interaction_cst=list(combinations(range(13), 2))).fit(X, y)
    assert_same_model(listed, booster("huber", interaction_cst="pairwise").fit(X, y))


def test_names_stand_for_their_columns_and_are_saved(tmp_path):
    X, y = messy_frame()
    named = {
        "monotonic_cst": {"grade": -1, "size": 1},
        "interaction_cst": [frozenset({"size", "wood"}), ["dry", 3]],
    }
    model = booster("squared_error", **named).fit(X, y)
    numbered = booster("squared_error", monotonic_cst=[1, 0, 0, -1, 0, 0], interaction_cst=[[0, 2], [3, 5]])
    assert_same_model(model, numbered.fit(X, y))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    loaded.set_params(warm_start=True, n_estimators=8).fit(X, y)
    assert_same_model(loaded, numbered.set_params(n_estimators=8).fit(X, y))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"wood": 1}}, r"\['wood'\], whose categories have no order"),
        ({"monotonic_cst": {"size": 1, "dry": "up"}}, "{'dry': 'up'}"),
        ({"monotonic_cst": [0, 2, 0, 0, 0, 0]}, "{'weight': 2}"),
        ({"monotonic_cst": {"Size": 1}}, "'Size'"),
        ({"monotonic_cst": pd.Series(0, ["dry", "size", "weight", "wood", "grade", "felled"])}, "as a dict"),
        ({"interaction_cst": [["size", "woods"]]}, "'woods', but X has no column"),
        ({"interaction_cst": ["size", "wood"]}, "list of sets"),
        ({"interaction_cst": [[0, 6]]}, "from 0 to 5"),
        ({"interaction_cst": "pairwise", "missing": "both"}, "surrogate"),
    ],
)
def test_errors_name_the_column(parameters, message):
    with pytest.raises(ValueError, match=message):
        booster("squared_error", **parameters).fit(*messy_frame())


def test_three_classes_have_no_direction():
    with pytest.raises(ValueError, match="multiclass"):
        booster("multiclass", monotonic_cst=[1, 0, 0, 0]).fit(*data("multiclass"))


@pytest.mark.parametrize(
    "added", [{"monotonic_cst": np.array([1, 0, 0, 0])}, {"interaction_cst": "pairwise"}]
)
def test_a_warm_start_cannot_add_a_constraint_that_earlier_trees_break(added):
    X, y = data("squared_error")
    model = booster("squared_error", warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=f"{next(iter(added))} must stay"):
        model.set_params(n_estimators=8, **added).fit(X, y)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 4, "usual": 1}])
def test_class_weights_are_sample_weights(class_weight):
    X, _ = data("binary")
    y = pd.Series(np.where(X[:, 0].argsort().argsort() % 5 == 0, "rare", "usual"))
    weights = np.where(y == "rare", 4, 1) * (0.625 if class_weight == "balanced" else 1)
    model = booster("binary", class_weight=class_weight).fit(X, y)
    assert_array_equal(scores(model, X), scores(booster("binary").fit(X, y, weights), X))
