"""Every node of a fitted tree is what the definitions say, and the oracle that says so can tell."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from tests.oracle import check_tree
from tests.strategies import CRITERIA, cases, make_case, tree_for

EXACT = {"splitter": "best", "max_features": None, "max_bins": None}
UNLIMITED = {
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0,
    "min_impurity_decrease": 0,
    "max_leaf_nodes": None,
    "monotonic": False,
}
FOCUSES = {
    "wide weights": EXACT | {"weights": "wide"},
    "heavy whole weights": EXACT | {"weights": "heavy"},
    "category subsets": EXACT | UNLIMITED | {"most_levels": 8},
    "twelve levels": EXACT
    | {
        "most_levels": 12,
        "n_classes": 4,
        "criterion": "gini",
        "max_depth": 1,
        "regularize_categories": False,
    },
    "guarded columns": {"most_levels": 20, "n_features": 3, "regularize_categories": True},
    "surrogates": EXACT | {"missing": "surrogate", "n_features": 5, "gaps": 0.2},
    "both": EXACT | {"missing": "both", "n_features": 5, "gaps": 0.1},
    "monotonic": EXACT | {"monotonic": True, "n_outputs": 1, "n_classes": 2},
    "best first": EXACT | UNLIMITED | {"max_leaf_nodes": 7, "max_depth": None},
    "drawn features": UNLIMITED | {"max_features": 2, "n_features": 5},
    "random cuts": UNLIMITED | {"splitter": "random"},
    "lossy bins": {"splitter": "best", "max_bins": 5},
}


def check(case, **changes):
    check_tree(case.fit(**changes), case.X, case.y, case.weights)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_any_options_together(criterion):
    settings(max_examples=100)(given(case=cases(criterion=criterion))(check))()


@pytest.mark.parametrize("focus", FOCUSES)
def test_each_option_closely(focus):
    settings(max_examples=40)(given(case=cases((40, 70), **FOCUSES[focus]))(check))()


@settings(max_examples=8)
@given(case=cases((40,), max_depth=3))
def test_on_the_gpu(cuda, case):
    check(case, device=cuda)


def test_pure_nodes_have_zero_impurity_with_bins_and_real_weights(device):
    rng = np.random.default_rng(1)
    X, y, weights = rng.normal(size=(40, 1)), rng.normal(size=40), rng.uniform(0.1, 3, 40)
    tree = tree_for("squared_error", max_bins=256, max_depth=5, device=device).fit(X, y, weights).tree_
    assert set(tree.impurity[tree.n_node_samples == 1]) == {0}


def test_monotonic_bounds_hold_back_splits_below_a_clipped_median(device):
    options = EXACT | UNLIMITED | {"criterion": "absolute_error", "n_outputs": 1, "monotonic": True}
    check(make_case(131404, 40, **options | {"weights": "wide", "max_depth": 4}), device=device)


def test_a_light_outlier_does_not_blur_rows_of_heavy_whole_weight(device):
    """The second cut gains 5e-7 of the loss, and the first gains nothing."""
    X, y, weights = [[0], [1], [1], [2]], [0, 0, 1, 5e-13], [10**6, 10**6, 1, 10**6]
    assert tree_for("absolute_error", max_depth=1, device=device).fit(X, y, weights).tree_.threshold[0] == 1.5


def test_a_drawn_feature_is_any_feature_and_constant_ones_are_passed_over():
    X = np.c_[np.zeros((20, 3)), np.random.default_rng(0).normal(size=(20, 3))]
    models = [tree_for("gini", max_features=1, max_depth=1, random_state=seed) for seed in range(30)]
    assert {model.fit(X, np.arange(20) % 2).tree_.feature[0] for model in models} == {3, 4, 5}


def test_random_thresholds_spread_over_the_range():
    X = np.array([[0.0], [1.0]])
    models = [tree_for("gini", splitter="random", random_state=seed) for seed in range(120)]
    thresholds = [model.fit(X, [0, 1]).tree_.threshold[0] for model in models]
    assert np.histogram(thresholds, 4, (0, 1))[0].min() > 15


def test_lossy_bins_are_quantiles():
    x = np.exp(np.random.default_rng(0).normal(size=(800, 1)) * 3)
    model = tree_for("squared_error", max_bins=8).fit(x, x[:, 0])
    assert np.unique(model.apply(x), return_counts=True)[1].tolist() == [100] * 8


def editable(tree):
    """The same tree, with writable copies of its arrays."""
    for holder in (tree, tree.rules):
        vars(holder).update({name: a.copy() for name, a in vars(holder).items() if isinstance(a, np.ndarray)})
    return tree


@pytest.fixture
def honest():
    fixed = EXACT | UNLIMITED | {"criterion": "squared_error", "n_features": 3, "n_outputs": 1, "gaps": 0}
    case = make_case(0, 60, **fixed, most_levels=0, max_depth=3, missing="surrogate", max_surrogates=5)
    check(case)
    return case


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("value", "value"),
        ("impurity", "impurity"),
        ("weighted_n_node_samples", "weight"),
        ("gain", "gain"),
        ("threshold", "midpoint"),
    ],
)
def test_the_oracle_rejects_a_nudged_number(honest, name, complaint):
    model = honest.fit()
    editable(model.tree_)
    getattr(model.tree_, name)[1] *= 1 + 1e-6
    with pytest.raises(AssertionError, match=complaint):
        check_tree(model, honest.X, honest.y, honest.weights)


@pytest.mark.parametrize(
    ("fitted_with", "claimed", "complaint"),
    [
        ({"max_features": 1}, {"max_features": None}, "beats"),
        ({"min_samples_leaf": 12}, {"min_samples_leaf": 1}, "beats|no reason to stop"),
        ({"max_depth": 2}, {"max_depth": 3}, "no reason to stop"),
        ({}, {"max_depth": 2}, "should be a leaf"),
        ({}, {"min_samples_leaf": 12}, "breaks a limit"),
        ({}, {"min_impurity_decrease": 0.1}, "too weak"),
        ({}, {"max_depth": None, "max_leaf_nodes": 8}, "best first"),
        ({"max_surrogates": 0}, {"max_surrogates": 5}, "left out"),
    ],
)
def test_the_oracle_rejects_a_tree_grown_by_other_rules(honest, fitted_with, claimed, complaint):
    model = honest.fit(**fitted_with).set_params(**claimed)
    with pytest.raises(AssertionError, match=complaint):
        check_tree(model, honest.X, honest.y, honest.weights)


def test_the_oracle_rejects_swapped_surrogates(honest):
    model = honest.fit()
    rules = editable(model.tree_).rules
    node = np.flatnonzero((rules.feature[2] >= 0) & (rules.agreement[1] > rules.agreement[2]))[0]
    for array in (rules.feature, rules.threshold, rules.flipped, rules.agreement):
        array[[1, 2], node] = array[[2, 1], node]
    with pytest.raises(AssertionError, match="better surrogate"):
        check_tree(model, honest.X, honest.y, honest.weights)


def test_gamma_gains_stay_exact_with_bins_and_very_unequal_weights():
    options = UNLIMITED | {"max_features": 2, "n_features": 5, "monotonic": False}
    check(make_case(3600, 70, **options, criterion="gamma", weights="wide", max_bins=256, max_depth=None))


@pytest.mark.parametrize("seed", [62, 176])
def test_binned_poisson_gains_stay_exact_under_wide_weights(seed):
    options = {"weights": "wide", "max_bins": 256, "splitter": "best", "max_depth": None}
    case = make_case(seed, 40, criterion="poisson", regularize_categories=False, **options)
    y = np.exp(np.random.default_rng(seed).normal(scale=3, size=case.y.shape))
    check_tree(replace(case, y=y).fit(), case.X, y, case.weights)
