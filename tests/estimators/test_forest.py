import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)
from tests.helpers import assert_same_tree, messy_frame

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def numbers(n_rows=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=n_rows)


def target(model, y):
    return (
        np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.5, 0.8]))]
        if is_classifier(model)
        else y
    )


def votes(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def expected_failures(model):
    reason = "A bootstrap draws by position, and the check shuffles the rows and changes their number."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if model.bootstrap else {}


@parametrize_with_checks(
    [forest(5) for forest in FORESTS], expected_failed_checks=expected_failures, xfail_strict=True
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("forest", FORESTS)
def test_parameters_and_defaults_are_scikit_learns(forest):
    assert (
        getattr(ensemble, forest.__name__)().get_params().items()
        <= forest(categorical_features=None).get_params().items()
    )


@pytest.mark.parametrize("forest", FORESTS)
def test_a_forest_on_a_frame_is_the_mean_of_its_trees(forest):
    X, y = messy_frame()
    model = forest(12, random_state=0)
    y = target(model, y)
    model.fit(X[:300], y[:300])
    X, y = X[300:], y[300:]
    assert model.score(X, y) > 0.6
    assert_allclose(votes(model, X[X.columns[::-1]]), np.mean([votes(tree, X) for tree in model], axis=0))
    assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])
    assert_allclose(
        model.feature_importances_, np.mean([tree.feature_importances_ for tree in model], axis=0)
    )
    paths, starts = model.decision_path(X)
    assert starts[-1] == paths.shape[1]
    assert_array_equal(paths[:, starts[3] : starts[4]].toarray(), model[3].decision_path(X).toarray())
    assert_array_equal(votes(pickle.loads(pickle.dumps(model)), X), votes(model, X))


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize(
    "options", [{}, {"ccp_alpha": 0.01, "missing": "surrogate"}, {"max_bins": 16, "max_leaf_nodes": 9}]
)
def test_each_tree_is_what_its_parameters_grow_on_its_sample(forest, options):
    X, y = messy_frame(n_rows=150)
    model = forest(3, random_state=1, **options)
    y = target(model, y)
    model.fit(X, y)
    for member, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        alone = type(model.estimator_)(**member.get_params())
        if "max_bins" in options and model.bootstrap:  # the bins are those of all the rows
            assert member.get_n_leaves() == 9
            assert member.tree_.n_node_samples[0] == len(set(drawn))
        else:
            assert_same_tree(member.tree_, alone.fit(X, y, np.bincount(drawn, minlength=len(y))).tree_)


def test_a_seed_repeats_a_forest_and_no_seed_does_not():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (150, 5)), rng.normal(size=150)
    first, again, other, *unseeded = (
        RandomForestRegressor(8, max_features=2, random_state=seed).fit(X, y).predict(X + 0.25).tolist()
        for seed in (7, 7, 8, None, None)
    )
    assert first == again != other
    assert unseeded[0] != unseeded[1]


def test_monotonic_constraints_hold():
    X, y = numbers()
    model = RandomForestRegressor(5, monotonic_cst=[0, 1, 0, 0, 0], random_state=0).fit(X, y)
    steps = model.predict(X + np.array([0, 0.5, 0, 0, 0])) - model.predict(X)
    assert steps.min() >= -1e-12 and steps.max() > 0


def test_constant_targets_give_zero_importances():
    X, _ = numbers()
    assert_array_equal(RandomForestRegressor(3).fit(X, np.ones(150)).feature_importances_, np.zeros(5))


def test_predictions_follow_changes_to_the_list_of_trees():
    X, y = numbers()
    model = RandomForestRegressor(4, random_state=0).fit(X, y)
    model.predict(X)
    del model.estimators_[1:]
    assert_array_equal(model.predict(X), model[0].predict(X))
    model.estimators_.append(DecisionTreeRegressor().fit(X, y))
    with pytest.raises(ValueError, match="another forest"):
        _ = model.estimators_samples_


@pytest.mark.parametrize("name", ["feature_importances_", "estimators_samples_"])
def test_unfitted_attributes(name):
    with pytest.raises(NotFittedError):
        getattr(RandomForestClassifier() or None, name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap"),
        ({"bootstrap": False, "max_samples": 5}, "max_samples cannot be set"),
        ({"max_samples": 1e9}, "at most 2147483647"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"client": "localhost"}, "client"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(**options).fit(*numbers())


# Samples and weights


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 150), (40, 40), (400, 400), (0.5, 150)])
def test_number_of_draws(max_samples, n_draws):
    model = RandomForestRegressor(2, max_samples=max_samples).fit(*numbers(), sample_weight=2.0)
    assert [len(drawn) for drawn in model.estimators_samples_] == [n_draws] * 2
    assert model[0].tree_.weighted_n_node_samples[0] == n_draws


def test_a_share_of_a_tiny_total_weight_warns():
    with pytest.warns(UserWarning, match="total weight of 1.5"):
        RandomForestRegressor(2, max_samples=0.9).fit(*numbers(), sample_weight=0.01)


@pytest.mark.parametrize("scale", [1e-310, 0.3, 1e300])
def test_weights_are_chances(scale):
    weights = np.array([0, 1, 0, 2, 7, 0])
    model = RandomForestRegressor(4, max_samples=10_000, random_state=0).fit(*numbers(6), weights * scale)
    counts = np.bincount(np.concatenate(model.estimators_samples_), minlength=6)
    assert_allclose(counts, 4000 * weights, rtol=0.05)


def test_whole_weights_equal_repeated_rows():
    X, y = numbers()
    weights = np.random.default_rng(0).integers(0, 4, 150)
    weighted, repeated = (
        RandomForestRegressor(4, max_samples=1.0, random_state=0).fit(*data).predict(X)
        for data in ((X, y, weights), (X.repeat(weights, axis=0), y.repeat(weights)))
    )
    assert_array_equal(weighted, repeated)


@pytest.mark.parametrize("weights", [None, np.linspace(0, 3, 150)])
@pytest.mark.parametrize(
    ("class_weight", "bootstrap", "tolerance"),
    [("balanced", True, 0.04), ("balanced_subsample", True, 1e-9), ("balanced_subsample", False, 1e-9)],
)
def test_balanced_classes_weigh_the_same_at_the_root(class_weight, bootstrap, tolerance, weights):
    X, y = numbers()
    model = RandomForestClassifier(20, class_weight=class_weight, bootstrap=bootstrap, random_state=0)
    model.fit(X, target(model, np.arange(len(y))), weights)
    assert_allclose(np.mean([tree.tree_.value[0, 0] for tree in model], axis=0), 1 / 3, atol=tolerance)


def test_a_class_of_weight_zero_is_never_drawn():
    X, y = numbers()
    model = RandomForestClassifier(3, class_weight={True: 0, False: 1}).fit(X, y > 0)
    assert (y[np.concatenate(model.estimators_samples_)] <= 0).all()
    assert_array_equal(model.predict_log_proba(X[:1]), [[0, -np.inf]])


# Out of bag


@pytest.mark.parametrize("forest", FORESTS)
def test_out_of_bag_is_the_mean_of_the_trees_that_missed_a_row(forest):
    X, y = messy_frame(n_rows=150)
    model = forest(4, bootstrap=True, oob_score=True, random_state=0)
    y = target(model, y)
    with pytest.warns(UserWarning, match="of 150 rows were never out of bag"):
        model.fit(X, y)
    each = np.array([votes(tree, X) for tree in model])
    for own, drawn in zip(each, model.estimators_samples_, strict=True):
        own[drawn] = np.nan
    expected = np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)
    voted = ~np.isnan(expected.reshape(150, -1)[:, 0])
    assert 0 < voted.sum() < 150
    if is_classifier(model):
        assert_allclose(model.oob_decision_function_, expected)
        assert model.oob_score_ == np.mean(model.classes_[expected[voted].argmax(axis=1)] == y[voted])
    else:
        assert_allclose(model.oob_prediction_, expected)
        assert_allclose(model.oob_score_, r2_score(y[voted], expected[voted]))


def test_no_row_out_of_bag_and_a_refit_without_scores():
    model = RandomForestRegressor(2, oob_score=True).fit([[1.0]], [100.0])
    assert np.isnan(model.oob_prediction_).all() and np.isnan(model.oob_score_)
    assert not hasattr(model.set_params(oob_score=False).fit([[1.0]], [100.0]), "oob_score_")


def test_a_metric_gets_class_indices():
    X, y = numbers()
    model = RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(
        X, np.where(y > 1, "yes", "no")
    )
    assert model.oob_score_ == f1_score(y > 1, model.oob_decision_function_.argmax(axis=1))


def test_out_of_bag_with_several_outputs():
    X, y = numbers()
    Y = np.column_stack([y > 0, np.digitize(y, [-1, 1])])
    model = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, Y)
    assert model.oob_decision_function_.shape == (150, 3, 2)
    assert model.oob_score_ == (model.oob_decision_function_.argmax(axis=1) == Y).all(axis=1).mean() > 0.3
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y)
    assert model.oob_score_ == r2_score(Y, model.oob_prediction_)


# Warm starts


def test_a_warm_start_continues_the_same_forest():
    X, y = numbers()
    data = X, y, np.linspace(1, 2, 150)
    whole = RandomForestRegressor(7, oob_score=True, random_state=0).fit(*data)
    model = RandomForestRegressor(3, warm_start=True, random_state=0).fit(*data)
    first = model[0]
    model.predict(X)
    model.set_params(n_estimators=7).fit(*data)
    with pytest.warns(UserWarning, match="fits no new trees"):
        model.set_params(oob_score=True).fit(*data)
    assert model[0] is first
    assert_array_equal(model.predict(X), whole.predict(X))
    assert_array_equal(model.oob_prediction_, whole.oob_prediction_)


def test_a_warm_start_on_other_rows_keeps_the_codes_of_levels_and_classes():
    X, _ = messy_frame()
    X = X[["wood"]].dropna()
    y, later = X["wood"].to_numpy(), (X["wood"] > "c").to_numpy()
    model = RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
    model.set_params(n_estimators=4).fit(X[later], y[later])
    assert isinstance(model[3], DecisionTreeClassifier)
    assert_array_equal(model.predict_proba(X[later]), y[later, None] == model.classes_)
    assert [len(drawn) for drawn in model.estimators_samples_] == [len(y)] * 2 + [later.sum()] * 2


def test_a_warm_start_refuses_what_it_cannot_continue():
    X, y = messy_frame(n_rows=100)
    y = (y > 3).astype(int)
    model = RandomForestClassifier(2, warm_start=True).fit(X, y).set_params(n_estimators=3)
    for data, message in [
        ((X, y + 1), r"new classes \[2\]"),
        ((X.replace({"wood": {"ash": "oak"}}), y), "categories that the first fit did not see"),
        ((X, np.column_stack([y, y])), "2 outputs"),
        ((X.drop(columns="dry"), y), "dry"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data)
    with pytest.raises(ValueError, match="same rows"):
        model.set_params(oob_score=True).fit(X[:50], y[:50])
    with pytest.raises(ValueError, match="at least the 2 trees"):
        model.set_params(n_estimators=1).fit(X, y)
    assert len(model) == 2


def test_a_saved_forest_knows_its_samples_and_can_be_continued(tmp_path):
    data = *messy_frame(n_rows=100), np.linspace(1, 2, 100)
    model = RandomForestRegressor(3, warm_start=True, oob_score=True, random_state=0).fit(*data)
    model.save(tmp_path / "forest")
    loaded = load(tmp_path / "forest")
    for each in (model, loaded):
        each.set_params(n_estimators=5).fit(*data)
    assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)
    assert_array_equal(loaded.oob_prediction_, model.oob_prediction_)
