"""The guard on columns of many categories stops chance, and lets real signal through."""

import numpy as np
import pytest

from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from gputree.backends.cpu import CpuBackend
from gputree.engine.level import Level, Root
from gputree.engine.node_state import take_nodes
from gputree.engine.objectives import SquaredError
from gputree.engine.sources.chance import Chance
from tests.helpers import assert_same_tree
from tests.strategies import CRITERIA, tree_for


def fitted(categories, y, weights=None, rival=None, criterion="squared_error", **parameters):
    """A tree on the categories and a rival column, which is constant by default. It is a stump by default."""
    X = np.c_[categories, np.zeros(len(y)) if rival is None else rival]
    model = tree_for(criterion, **{"max_depth": 1, "categorical_features": [0]} | parameters)
    return model.fit(X, y, weights)


def smaller_side(tree):
    return min((side.tolist() for side in tree.rules.categories(0)), key=len)


def share_that_split(make, **parameters):
    """How often a stump splits on the categories, targets and weights that ``make`` draws."""
    return np.mean(
        [fitted(*make(np.random.default_rng(seed)), **parameters).get_depth() for seed in range(20)]
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "rows_each"), [(2, 3), (10, 4), (50, 20)])
def test_a_column_that_determines_the_class_is_learned(criterion, n_classes, rows_each):
    categories = np.tile(np.arange(200), rows_each)
    model = fitted(categories, categories % n_classes, criterion=criterion, max_depth=60)
    assert model.score(np.c_[categories, 0 * categories], categories % n_classes) == 1


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("n_outputs", [1, 6])
def test_a_column_that_determines_the_targets_is_learned(criterion, n_outputs):
    categories = np.tile(np.arange(60), 4)
    y = np.random.default_rng(0).integers(1, 20, (60, n_outputs))[categories]
    model = fitted(categories, y, criterion=criterion, max_depth=60)
    assert model.score(np.c_[categories, 0 * categories], y) > 0.99


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("n_categories", [300, 3000])
def test_noise_and_row_ids_do_not_split(device, n_categories, missing):
    rng = np.random.default_rng(0)
    categories = np.where(rng.random(3000) < 0.1, np.nan, rng.permutation(3000) % n_categories)
    y, weights, options = (
        rng.integers(0, 5, 3000),
        rng.lognormal(size=3000),
        {"missing": missing, "device": device},
    )
    assert fitted(categories, y, weights, criterion="gini", **options).get_depth() == 0
    assert fitted(categories, y, criterion="absolute_error", **options).get_depth() == 0


NOISE = {
    "normal": lambda rng: (rng.normal(size=3000), None),
    "heavy tails": lambda rng: (rng.standard_t(2, size=3000), None),
    "rare events": lambda rng: (rng.random(3000) < 0.01, None),
    "weights of importance": lambda rng: (rng.normal(size=3000), rng.lognormal(size=3000)),
    "weights of precision": lambda rng: (rng.normal(size=3000) / np.sqrt(w := rng.lognormal(size=3000)), w),
    "weights of classes": lambda rng: (y := rng.random(3000) < 0.03, np.where(y, 32.0, 1.0)),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_seldom_passes_for_a_pattern(kind):
    assert share_that_split(lambda rng: (rng.integers(0, 300, 3000), *NOISE[kind](rng))) <= 0.2


@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_category_far_from_hundreds_is_split_off_alone(criterion):
    rng, categories = np.random.default_rng(0), np.arange(9000) % 300
    y = np.where(categories == 77, 4, rng.integers(1, 4, 9000))
    y = y == 4 if criterion == "entropy" else y
    assert smaller_side(fitted(categories, y, criterion=criterion).tree_) == [77]


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_shallow_forests_find_one_far_category(forest):
    X = np.arange(6000)[:, None] % 300
    y = np.random.default_rng(0).normal(size=6000) + 3.0 * (X[:, 0] == 150)
    assert forest(5, max_depth=2, categorical_features=[0], random_state=0).fit(X, y).predict([[150]]) > 2


def test_rare_categories_stay_together_and_unseen_ones_join_them():
    """The common category is the heavier side, and the textbook search would deal out the rare ones."""
    categories = np.r_[np.zeros(7000), np.arange(1, 3001)]
    model = fitted(categories, np.random.default_rng(0).normal(size=10_000) + 0.3 * (categories == 0))
    assert smaller_side(model.tree_) == [0]
    assert len(set(model.predict([[1, 0], [9999, 0], [np.nan, 0]]))) == 1


def test_weak_effects_of_many_categories_add_up():
    """No category lies far out by itself."""
    rng, categories = np.random.default_rng(0), np.arange(3000) % 300
    assert len(smaller_side(fitted(categories, rng.normal(size=3000) + 0.5 * (categories % 2)).tree_)) > 100


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(max_depth=4), GradientBoostingRegressor(n_estimators=20)]
)
def test_skewed_weights_do_not_hide_a_strong_column(model):
    rng = np.random.default_rng(1)
    categories = rng.integers(0, 300, 6000)
    y = rng.normal(size=300)[categories] + 0.5 * rng.normal(size=6000)
    X, weights = np.c_[categories, rng.normal(size=6000)], np.exp(2 * rng.normal(size=3000))
    assert (
        model.set_params(categorical_features=[0]).fit(X[:3000], y[:3000], weights).score(X[3000:], y[3000:])
        > 0.64
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_boosting_spends_little_on_noise_as_its_hessians_spread(weighted):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 500, 3000), rng.normal(size=3000)]
    y, weights = 3 * X[:, 1] + rng.logistic(size=3000) > 3, rng.uniform(1, 2, 3000) if weighted else None
    model = GradientBoostingClassifier(n_estimators=15, learning_rate=0.5, categorical_features=[0])
    assert model.fit(X, y, weights).feature_importances_[0] < 0.02


def weak_categories_and_rival(strength):
    """The 40 categories gain 1 of a variance of 5, mostly within luck. The rival gains ``strength``."""
    category, x, noise = np.arange(320) // 8, np.tile([-1, 1], 160), np.tile([-1, -1, 1, 1], 80)
    return category, (-1.0) ** category + np.sqrt(strength) * x + np.sqrt(4 - strength) * noise, x


@pytest.mark.parametrize(("strength", "winner"), [(0.2, 0), (0.4, 1)])
def test_a_column_competes_with_less_than_its_gain_and_records_all_of_it(strength, winner):
    category, y, x = weak_categories_and_rival(strength)
    tree = fitted(category, y, rival=x).tree_
    assert (tree.feature[0], tree.gain[0]) == (winner, pytest.approx([1, strength][winner]))


def test_a_leaf_budget_goes_to_the_split_that_competes_best():
    """In one half the categories gain 1, mostly by what could be luck. In the other a number gains 0.64."""
    category, y, x = weak_categories_and_rival(0.0)
    rival, y = np.r_[0 * x, 10 + x], np.r_[y, 100 + 0.8 * x]
    tree = fitted(np.r_[category, category], y, rival=rival, max_depth=None, max_leaf_nodes=3).tree_
    assert tree.feature[tree.feature >= 0].tolist() == [1, 1]


@pytest.mark.parametrize(("n_categories", "is_exact"), [(8, True), (9, False)])
def test_columns_of_few_categories_are_not_guarded(n_categories, is_exact):
    rng = np.random.default_rng(0)
    categories, y, x = rng.integers(0, n_categories, 200), rng.normal(size=200), rng.normal(size=200)
    trees = [
        fitted(categories, y, rival=x, max_depth=4, regularize_categories=on).tree_ for on in (True, False)
    ]
    assert np.array_equal(trees[0].gain, trees[1].gain) == is_exact


def test_a_few_categories_in_a_node_are_not_charged_for():
    categories = np.r_[np.arange(4, 30), np.arange(400) % 4]
    rng, weights = np.random.default_rng(0), (categories < 4) * 1.0
    y, x = rng.normal(size=426), rng.normal(size=426)
    trees = [
        fitted(categories, y, weights, x, max_depth=3, regularize_categories=on).tree_ for on in (True, False)
    ]
    assert np.array_equal(trees[0].gain, trees[1].gain)


def test_a_few_repeats_are_enough_among_many_classes():
    categories = np.arange(30) % 24
    assert fitted(categories, categories % 12, criterion="gini").get_depth() == 1


def test_two_rows_of_each_category_are_trusted_if_they_agree():
    """The categories gain 1, with no noise within them, and the rival 0.81."""
    categories = np.arange(4000) // 2
    y = (-1.0) ** categories
    assert fitted(categories, y, rival=np.where(categories % 40 < 2, -y, y)).tree_.feature[0] == 0


@pytest.mark.parametrize("regularize", [True, False])
def test_categories_that_are_divided_in_every_way_are_doubted_too(regularize):
    """The ten categories gain 0.056, and the rival 0.043."""
    counts = np.tile([[15, 5, 10], [5, 15, 10]], (5, 1))
    y, categories = np.divmod(np.arange(30).repeat(counts.T.ravel()), 10)
    rival = np.arange(300) % 100 < np.array([72, 28, 50])[y]
    tree = fitted(categories, y, rival=rival, criterion="gini", regularize_categories=regularize).tree_
    assert tree.feature[0] == regularize


def test_an_id_shows_no_pattern_under_any_weights():
    def make(rng):
        weights = rng.lognormal(size=300)
        return np.arange(300), rng.normal(size=300) / weights, weights

    assert share_that_split(make) == 0


def test_boosting_never_splits_on_an_id():
    """Large steps leave some rows badly wrong, with gradients far beyond their Hessians."""
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(300), rng.normal(size=300)]
    model = GradientBoostingClassifier(
        n_estimators=15, learning_rate=3.0, max_depth=2, categorical_features=[0]
    )
    assert model.fit(X, X[:, 1] + rng.normal(size=300) > 0).feature_importances_[0] == 0


def test_noise_in_light_rows_is_expected_if_weights_are_precisions():
    def make(rng):
        weights = np.where(rng.random(3000) < 0.5, 1.0, 100.0)
        return rng.integers(0, 1000, 3000), rng.normal(size=3000) / np.sqrt(weights), weights

    assert share_that_split(make) <= 0.2


@np.errstate(all="ignore")  # as in the level loop
def test_an_unweighted_tree_is_judged_alike_beside_weighted_ones():
    backend, y = CpuBackend(1), np.random.default_rng(0).normal(size=(1, 50))
    roots = [Root.of(backend, y, weights, 0) for weights in (None, np.arange(1.0, 51))]
    sizes = np.arange(1, 21)
    variances = []
    for own in (roots[:1], roots):
        chance = take_nodes(
            Chance.of(SquaredError().describe(Level.of_roots(backend, own)).scorer), np.array([0])
        )
        variances.append(chance.variances(backend.segments(np.array([20]), 20), sizes, 1.0 * sizes))
    assert np.array_equal(*variances)


@pytest.mark.parametrize("max_features", [None, 1])
def test_a_tree_with_no_limit_uses_an_id_last_and_fits_its_rows(max_features):
    rows = np.arange(200)
    X, y = np.c_[rows, rows % 2, rows // 2 % 20], np.random.default_rng(0).normal(size=200)
    model = DecisionTreeRegressor(categorical_features=[0, 2], max_features=max_features, random_state=0).fit(
        X, y
    )
    assert model.predict(X) == pytest.approx(y)
    assert model.tree_.n_node_samples[model.tree_.feature == 0].max() == 5


def test_an_id_is_no_last_resort_in_a_forest_unless_it_is_the_only_column():
    rows = np.arange(100)
    X, y = np.c_[rows, rows % 2], np.random.default_rng(0).normal(size=100)
    forest = ExtraTreesRegressor(3, categorical_features=[0], random_state=0)
    assert forest.fit(X, y).feature_importances_[0] == 0
    assert forest.fit(X[:, :1], y).predict(X[:, :1]) == pytest.approx(y)
    assert (
        GradientBoostingRegressor(n_estimators=20, categorical_features=[0])
        .fit(X[:, :1], y)
        .score(X[:, :1], y)
        > 0.9
    )


def test_two_columns_that_matter_only_together_are_learned():
    X = np.c_[np.divmod(np.arange(800) % 400, 20)]
    model = DecisionTreeClassifier(max_depth=25, categorical_features=[0, 1])
    assert model.fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


@pytest.mark.parametrize(
    ("criterion", "weighted", "options"),
    [
        ("squared_error", False, {"max_leaf_nodes": 4, "splitter": "random"}),
        ("gini", True, {"missing": "both"}),
        ("absolute_error", True, {"max_features": 1}),
    ],
)
def test_devices_and_the_order_of_rows_do_not_matter(device, criterion, weighted, options):
    rng = np.random.default_rng(0)
    categories, x, weights = rng.integers(0, 25, 150), rng.normal(size=150), rng.lognormal(size=150)
    y, order = (categories + (x > 0.5)) % 3, rng.permutation(150)
    options = options | {"criterion": criterion, "max_depth": 2, "random_state": 0}
    first, second = (
        fitted(
            categories[rows], y[rows], weights[rows] if weighted else None, x[rows], device=own, **options
        ).tree_
        for rows, own in ((np.arange(150), "cpu"), (order, device))
    )
    assert first.rules.category_keys.size
    assert_same_tree(first, second)


def test_many_categories_by_many_classes_are_refused_with_the_size_needed(monkeypatch):
    monkeypatch.setattr("gputree.memory.available_host_memory", lambda: 2**28)
    categories = np.arange(20_000) % 5000
    with pytest.raises(MemoryError, match=r"Scoring 5000 groups of categories by 1001 .* needs 305\.5 MiB"):
        DecisionTreeClassifier(categorical_features=[0], device="cpu").fit(
            categories[:, None], categories % 1000
        )


@pytest.mark.parametrize(("regularize", "surrogate"), [(True, 2), (False, 1)])
def test_a_row_id_is_no_surrogate(regularize, surrogate):
    """One row for each category agrees with any split, but says nothing of a new row."""
    x = np.arange(100.0)
    X = np.c_[x, np.random.default_rng(0).permutation(100), np.where(x % 10 == 0, 99 - x, x)]
    model = DecisionTreeClassifier(
        missing="surrogate", categorical_features=[1], regularize_categories=regularize
    )
    X[:4, 1] = np.nan  # so that the id cannot tie for the split itself
    rules = model.fit(X, x < 50).tree_.rules
    assert rules.feature[:2, 0].tolist() == [0, surrogate]
