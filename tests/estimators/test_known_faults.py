"""Small inputs that other tree libraries have got wrong, with answers that can be worked out by hand."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.helpers import assert_same_tree
from tests.oracle import check_tree


@pytest.fixture
def classifier(device):
    return partial(DecisionTreeClassifier, device=device)


@pytest.fixture
def regressor(device):
    return partial(DecisionTreeRegressor, device=device)


def column(values, dtype=None):
    return np.array(values, dtype)[:, None]


def assert_learns(model, X, y, weights=None):
    assert_array_equal(model.fit(X, y, weights).predict(X), y)
    return model.tree_


@pytest.mark.parametrize("first", [20270311, 1_799_000_000, 1_799_000_000_000])
def test_dates_and_timestamps_one_apart_stay_apart(classifier, first):
    assert_learns(classifier(), column(range(first, first + 8)), [0, 1, 1, 0, 0, 0, 1, 0])


def test_integers_that_float64_would_merge_are_refused(classifier):
    with pytest.raises(ValueError, match="float64"):
        classifier().fit(column(range(2**60, 2**60 + 6)), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"max_bins": 4}, {"splitter": "random"}], ids=str)
def test_a_threshold_parts_huge_tiny_and_adjacent_values(classifier, dtype, options):
    top, tiny, after_one = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal, 1 + np.finfo(dtype).eps
    huge = [(0.8 * top, top), (-top, -0.8 * top), (-top, top)]
    for pair in [*huge, (0, tiny), (-tiny, 0), (1, after_one), (after_one, 2 * after_one - 1)]:
        X = column(pair, dtype)
        assert float(X[0, 0]) <= assert_learns(classifier(**options), X, [0, 1]).threshold[0] < float(X[1, 0])


def test_the_threshold_itself_goes_left_and_the_next_float_right(classifier):
    model = classifier().fit(column([2.3, 5.9]), [0, 1])
    around = np.nextafter(model.tree_.threshold[0], [0, model.tree_.threshold[0], 9])
    assert_array_equal(model.predict(column(around)), [0, 0, 1])


def test_the_two_zeros_are_one_value(classifier):
    assert classifier().fit(column([-0.0, 0.0]), [0, 1]).get_n_leaves() == 1


def test_infinite_features_are_refused(classifier):
    with pytest.raises(ValueError, match="inf"):
        classifier().fit(column([-np.inf, -2, 3, np.inf, nan]), range(5))


def test_a_step_on_a_large_offset(regressor):
    tree = assert_learns(regressor(max_depth=1), column(range(40)), np.repeat([1e10, 1e10 + 1], [13, 27]))
    assert_allclose(tree.impurity, [13 * 27 / 40**2, 0, 0])


def test_a_small_step_beside_huge_targets(regressor):
    y = np.repeat([0.001, 0.002, 1e15], [5, 11, 8])
    assert assert_learns(regressor(max_depth=2), column(range(24)), y).n_leaves == 3


def test_no_variance_is_negative(regressor):
    rng = np.random.default_rng(1)
    assert regressor().fit(rng.integers(0, 50, (60, 2)), 5000 + rng.random(60)).tree_.impurity.min() == 0


@pytest.mark.parametrize("values", [(0.0, 1.0), (12.3, 45.6), (100.1, 200.7), (0.1, 9876.5)])
def test_xor_is_learned_through_a_split_that_gains_nothing(regressor, values):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (3, 1))
    assert_learns(regressor(), X, np.take(values, X[:, 0] ^ X[:, 1]))


def test_poisson_with_zero_counts(regressor):
    X = column(range(10))
    model = regressor(criterion="poisson").fit(X, [0, 0, 0, 0, 1, 0, 3, 0, 6, 8])
    rates = model.predict(X)
    assert np.isfinite(model.tree_.impurity).all() and rates.min() >= 0
    assert_allclose([rates.sum(), *rates[8:]], [18, 6, 8])


def test_weighted_absolute_error_finds_the_best_cut(regressor):
    X = column(range(7))
    for rng in map(np.random.default_rng, range(20)):
        y, weights = rng.integers(0, 5, 7), rng.integers(1, 5, 7)
        check_tree(regressor(criterion="absolute_error", max_depth=1).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("weight", [1e-200, 1e-30, 1e200])
def test_gini_knows_only_the_ratios_of_weights(classifier, weight):
    tree = assert_learns(classifier(), column(range(8)), [0] * 3 + [1] * 5, [weight] * 8)
    assert_allclose(tree.impurity, [30 / 64, 0, 0])


@pytest.mark.parametrize("heavy", [1e7, 1e18, 1e300])
def test_light_rows_still_count_beside_a_heavy_one(classifier, heavy):
    assert_learns(classifier(), column(range(6)), [0, 0, 0, 1, 1, 1], [heavy] + [1] * 5)


@pytest.mark.parametrize("weight", [0.1, 0.3, 1 / 12, 0.7, 1e-3])
def test_equal_weights_settle_a_tie_as_no_weights_do(regressor, weight):
    X, y = column(range(12)), np.repeat([4.0, 1, 4], [3, 6, 3])
    assert regressor(max_depth=1).fit(X, y).tree_.threshold[0] == 2.5
    assert regressor(max_depth=1).fit(X, y, [weight] * 12).tree_.threshold[0] == 2.5


def test_a_whole_weight_is_that_many_copies(classifier, regressor):
    X, between = column(range(30)), column(np.arange(-1, 31, 0.25))
    for rng in map(np.random.default_rng, range(8)):
        y, copies = rng.integers(0, 3, 30), rng.integers(0, 4, 30)
        for model in (classifier(max_depth=3), regressor(max_depth=3)):
            weighted = model.fit(X, y, copies).predict(between)
            assert_array_equal(
                weighted, model.fit(X.repeat(copies, axis=0), y.repeat(copies)).predict(between)
            )


def test_negative_weights_are_refused(classifier):
    with pytest.raises(ValueError, match="sample_weight"):
        classifier().fit(column([0, 0, 1, 1]), [0, 1, 0, 1], [3, -1, 1, 2])


def test_class_weight_for_a_class_that_this_fold_lacks(classifier):
    model = classifier(class_weight={0: 1, 1: 3, 2: 9}).fit(column([0, 0]), [0, 1])
    assert_allclose(model.predict_proba([[0]]), [[1 / 4, 3 / 4]])


def test_being_missing_can_be_the_whole_split(classifier):
    model = classifier().fit(column([6, nan, 6, nan, 6]), [0, 1, 0, 1, 0])
    assert_array_equal(model.predict(column([6, nan, -1e6, 1e6])), [0, 1, 0, 0])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_nodes_describe_the_rows_that_reach_them(regressor, criterion):
    rng = np.random.default_rng(3)
    X = rng.integers(0, 9, (24, 3)).astype(float)
    X[:, :2][rng.random((24, 2)) < 0.25] = nan
    y, weights = rng.uniform(1, 9, 24), rng.integers(1, 5, 24)
    model = regressor(criterion=criterion, max_depth=3).fit(X, y, weights)
    check_tree(model, X, y, weights)
    visits = model.decision_path(X).toarray()
    assert visits[range(24), model.apply(X)].all()
    assert_array_equal(weights @ visits, model.tree_.weighted_n_node_samples)


@pytest.mark.parametrize("shift", [-50, 50])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_first_nan_joins_the_heavier_child_not_zero(classifier, sign, shift):
    X, y = sign * column(range(7)) + shift, [0, 0, 1, 1, 1, 1, 1]
    assert classifier().fit(X, y).predict([[nan]]) == 1
    assert classifier().fit(X, y, [9, 9, 1, 1, 1, 1, 1]).predict([[nan]]) == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_the_side_of_missing_rows_survives_a_pickle(classifier, sign):
    X, y = sign * column([nan, 1, 2, 5, 6, 7, 8, 9]), [1] * 3 + [0] * 5
    assert_array_equal(pickle.loads(pickle.dumps(classifier(max_depth=1).fit(X, y))).predict(X), y)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_single_class_has_a_single_probability(classifier, criterion):
    model = classifier(criterion=criterion).fit(column(range(4)), [7] * 4)
    assert_array_equal(model.predict_proba([[0]]), [[1.0]], strict=True)


def test_a_chain_deeper_than_pythons_stack(classifier):
    X, y, model = column(range(1100)), np.arange(1100) % 2, classifier()
    assert assert_learns(model, X, y).max_depth == 1099
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(twin.predict(X), y)


def test_three_hundred_scattered_labels(classifier):
    X, y = column(range(600)), np.arange(-500, 1600, 7).repeat(2)
    model = classifier(criterion="entropy")
    assert_learns(model, X, y)
    assert model.predict_proba([[0]]).shape == (1, 300)
    # Gini peels off one label a level, so the slow emulator is asked only for the first few.
    assert_learns(classifier(device="cpu"), X, y)
    assert_same_tree(
        classifier(max_depth=3).fit(X, y).tree_, classifier(max_depth=3, device="cpu").fit(X, y).tree_
    )


@pytest.mark.parametrize(("n_classes", "impurity"), [(2, [1 / 2, 0, 0]), (3, [2 / 3, 0, 1 / 2])])
def test_counts_too_large_to_square_in_32_bits(classifier, n_classes, impurity):
    y = np.arange(n_classes).repeat(70_000)
    tree = classifier(max_depth=1).fit(column(np.arange(len(y)), np.float32), y).tree_
    assert_allclose(tree.impurity, impurity)
    assert tree.n_node_samples[1] == 70_000


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("missing", ["learn", "surrogate", "both"])
def test_monotonic_for_every_value_of_the_other_feature(regressor, sign, missing):
    grid = np.stack(np.meshgrid(range(10), [*range(10), nan]), axis=-1).reshape(-1, 2)
    for rng in map(np.random.default_rng, range(5)):
        X = rng.integers(0, 10, (120, 2)).astype(float)
        y = sign * 0.2 * X[:, 0] + rng.normal(size=120)
        X[rng.random(X.shape) < 0.15] = nan
        model = regressor(monotonic_cst=[sign, 0], missing=missing).fit(X, y)
        rises = sign * np.diff(model.predict(grid).reshape(11, 10))
        assert rises.min() >= 0 < rises.max()


def test_a_level_is_its_value_whatever_its_code(regressor):
    woods = ["ash", "birch", "cedar", "elm"]
    model = regressor().fit(pd.DataFrame({"wood": pd.Categorical(woods * 3)}), [1, 9, 2, 7] * 3)
    asked = ["elm", "birch"]
    for wood in (asked, pd.Categorical(asked), pd.Categorical(asked, woods[::-1])):
        assert_array_equal(model.predict(pd.DataFrame({"wood": wood})), [7, 9])


def test_one_split_of_three_hundred_levels(classifier):
    shops = np.arange(600) % 300
    frame = pd.DataFrame({"shop": [f"s{shop:03}" for shop in shops]})
    assert_learns(classifier(max_depth=1, regularize_categories=False), frame, shops % 3 == 1)


def test_absolute_error_pairs_levels_by_median_not_by_mean(regressor):
    frame = pd.DataFrame({"group": np.repeat(list("abcd"), 5)})
    y = np.repeat([0, 90, 0, 10], [4, 1, 5, 10])
    assert (
        abs(regressor(criterion="absolute_error", max_depth=1).fit(frame, y).predict(frame) - y).sum() == 90
    )


def test_columns_are_found_by_name(classifier):
    frame, y = pd.DataFrame({"up": [0, 1, 2, 3], "down": [3, 2, 1, 0]}), [0, 0, 1, 1]
    assert_array_equal(classifier().fit(frame, y).predict(frame[["down", "up"]]), y)


@pytest.mark.parametrize(
    "layout",
    [
        np.copy,
        np.asfortranarray,
        lambda array: array.repeat(2, axis=0)[::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(">f8"),
    ],
    ids=["plain", "fortran", "strided", "reversed", "big-endian"],
)
def test_read_only_arrays_in_any_layout(regressor, layout):
    rng = np.random.default_rng(0)
    arrays = rng.integers(0, 99, (40, 3)).astype(float), rng.normal(size=40), rng.uniform(1, 2, 40)
    views = [layout(array.copy()) for array in arrays]
    for view in views:
        view.setflags(write=False)
    model, expected = regressor(max_depth=3).fit(*views), regressor(max_depth=3).fit(*arrays)
    assert_same_tree(model.tree_, expected.tree_)
    assert_array_equal(model.predict(views[0]), expected.predict(arrays[0]))
