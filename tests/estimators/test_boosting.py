import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError

from gputree import DecisionTreeRegressor, export_graphviz, load
from tests.helpers import messy_frame
from tests.training.boosting.cases import (
    LOSSES,
    REGRESSION_LOSSES,
    assert_same_model,
    booster,
    data,
    scores,
    targets,
)


@pytest.mark.parametrize(
    "options",
    [{}, {"max_leaf_nodes": 5}, {"ccp_alpha": 0.05}, {"min_impurity_decrease": 0.05}, {"init": "zero"}],
    ids=str,
)
def test_squared_error_agrees_with_scikit_learn(options):
    X, y = data("squared_error")
    weights = np.random.default_rng(0).random(len(y)) + 0.1
    options = options | {"n_estimators": 10, "min_samples_leaf": 10}
    ours = booster("squared_error", **options).fit(X, y, weights)
    theirs = ensemble.GradientBoostingRegressor(random_state=0, **options).fit(X, y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_refitted_leaves_agree_with_scikit_learn(loss):
    X, y = data(loss)
    if loss != "huber":  # these choose their splits differently, so offer only one
        X = X[:, :1] > 0
    weights = np.random.default_rng(0).random(len(y)) + 0.1
    options = {"n_estimators": 8, "max_depth": 2, "min_samples_leaf": 20, "init": "zero", "alpha": 0.7}
    ours = booster(loss, **options).fit(X, y, weights)
    theirs = ensemble.GradientBoostingRegressor(loss=loss, random_state=0, **options).fit(X, y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert_allclose(ours.train_score_, theirs.train_score_)


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_the_first_round_of_a_classifier_agrees_with_scikit_learn(loss):
    """All Hessians are equal then, so that its first-order splits are the Newton splits."""
    X, y = data(loss)
    options = {"n_estimators": 1, "max_depth": 2, "min_samples_leaf": 20}
    ours = booster(loss, **options).fit(X, y)
    theirs = ensemble.GradientBoostingClassifier(random_state=0, **options).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert ours.apply(X).shape == theirs.apply(X).shape


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "binary"])
def test_newton_rounds_agree_with_scikit_learns_histogram_booster(loss):
    X, y = data(loss, 600)
    X = X.round(1)
    options = {"max_depth": 3, "min_samples_leaf": 30, "l2_regularization": 2.0}
    ours = booster(loss, n_estimators=8, **options).fit(X, y)
    if loss == "binary":
        theirs = ensemble.HistGradientBoostingClassifier(max_iter=8, **options)
    else:
        theirs = ensemble.HistGradientBoostingRegressor(loss=loss, max_iter=8, **options)
    assert_allclose(scores(ours, X), scores(theirs.fit(X, y), X), rtol=1e-5, atol=1e-6)


def test_the_poisson_score_is_the_mean_deviance():
    X, y = data("poisson")
    model = booster("poisson").fit(X, y)
    expected = [metrics.mean_poisson_deviance(y, stage) for stage in model.staged_predict(X)]
    assert_allclose(model.train_score_, expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_stages_of_a_frame_end_in_the_prediction(loss):
    X, signal = messy_frame()
    y = targets(loss, signal)
    y = y if loss in REGRESSION_LOSSES else np.array(["low", "mid", "top"])[y]
    model, shorter = (booster(loss, n_estimators=n, learning_rate=0.3).fit(X, y) for n in (12, 2))
    if loss == "quantile":
        assert np.mean(y <= model.predict(X)) == pytest.approx(0.9, abs=0.04)
    else:
        assert model.score(X, y) > 0.8
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            stages = list(getattr(model, f"staged_{method}")(X[X.columns[::-1]]))
            assert len(stages) == 12
            assert_array_equal(stages[-1], getattr(model, method)(X), strict=True)
            assert_array_equal(stages[1], getattr(shorter, method)(X), strict=True)


def test_estimators_are_ordinary_trees():
    X, signal = messy_frame()
    model = booster("multiclass").fit(X, targets("multiclass", signal))
    assert model.estimators_.shape == (model.n_estimators_, model.n_trees_per_iteration_) == (6, 3)
    assert type(model.estimators_[0, 0]) is DecisionTreeRegressor
    steps = np.array([[tree.predict(X) for tree in trees] for trees in model.estimators_])
    assert_allclose(model.start_ + 0.1 * steps.sum(axis=0).T, model.decision_function(X), atol=1e-12)
    assert_array_equal(model.apply(X)[:, 4, 2], model.estimators_[4, 2].apply(X))


def test_inner_nodes_of_a_refitted_tree_hold_the_mean_of_their_rows():
    X, y = data("quantile")
    member = booster("quantile").fit(X, y).estimators_[2, 0]
    paths = member.decision_path(X).toarray()
    assert_allclose(member.tree_.value.ravel(), member.predict(X) @ paths / paths.sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("lightest", [0.5, 1e-40])
def test_a_refitted_tree_holds_the_weights_of_its_rows(lightest):
    X, y = data("quantile")
    weights = np.where(X[:, 0] > 0, 7.0, lightest)
    for member in booster("quantile").fit(X, y, weights).estimators_.flat:
        tree, paths = member.tree_, member.decision_path(X).toarray()
        assert_allclose(tree.weighted_n_node_samples, weights @ paths)
        assert_allclose(tree.impurity[0], tree.gain.sum())


@pytest.mark.parametrize("loss", LOSSES)
def test_a_member_is_drawn_with_the_name_of_the_loss(loss, tmp_path):
    model = booster(loss, n_estimators=2).fit(*data(loss))
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert f"{model.loss} = " in export_graphviz(each.estimators_[1, 0])
    clone(model.estimators_[1, 0].to_sklearn()).fit(*data(loss))


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_the_class_follows_raw_scores_too_close_for_probabilities(loss):
    X, y = data(loss)
    model = booster(loss, n_estimators=2, init="zero", learning_rate=1e-20).fit(X, y)
    assert not np.ptp(model.predict_proba(X))
    raw = model.decision_function(X)
    expected = raw > 0 if loss == "binary" else raw.argmax(axis=1)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(list(model.staged_predict(X))[-1], expected)
    assert model.score(X, y) == np.mean(expected == y) > 0.7


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 0.1}, {"min_samples_split": 0.3}], ids=str)
def test_a_fraction_of_the_rows_counts_those_of_zero_weight_as_a_tree_does(limit):
    X, y = data("squared_error")
    weights = np.arange(len(y)) % 2
    model = booster("squared_error", n_estimators=1, max_depth=None, **limit).fit(X, y, weights)
    tree = DecisionTreeRegressor(**limit).fit(X, y, weights)
    assert_array_equal(model.estimators_[0, 0].tree_.n_node_samples, tree.tree_.n_node_samples)


@pytest.mark.parametrize("loss", ["huber", "multiclass"])
def test_a_warm_start_continues_the_same_model(loss):
    X, y = data(loss)
    options = {"subsample": 0.6, "max_features": 2, "random_state": 3}
    model = booster(loss, n_estimators=2, warm_start=True, **options).fit(X, y)
    model.predict(X)
    for _ in range(2):
        model.set_params(n_estimators=6).fit(X, y)
    whole = booster(loss, **options).fit(X, y)
    assert_same_model(model, whole)
    assert_array_equal(scores(model, X), scores(whole, X))


def test_a_warm_start_on_other_rows_keeps_the_levels():
    X, y = messy_frame()
    model = booster("squared_error", warm_start=True).fit(X, y)
    before, others = model.predict(X), (X["wood"] != "ash").to_numpy()
    model.set_params(n_estimators=9).fit(X[others], y[others])
    assert_array_equal(list(model.staged_predict(X))[5], before)
    assert model.train_score_[-1] == pytest.approx(np.mean((model.predict(X) - y)[others] ** 2))


def test_a_warm_start_refuses_what_would_change_the_earlier_trees():
    X, y = data("multiclass")
    model = booster("multiclass", warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="must hold the classes"):
        model.fit(X, y + 1)
    with pytest.raises(ValueError, match="learning_rate must stay"):
        model.set_params(learning_rate=0.5).fit(X, y)
    with pytest.raises(ValueError, match="at least the 6 rounds"):
        model.set_params(n_estimators=3).fit(X, y)
    assert_array_equal(scores(model, X), scores(booster("multiclass").fit(X, y), X))


def test_subsample_scores_the_rows_left_out():
    X, y = data("squared_error")
    model = booster("squared_error", subsample=0.4, random_state=0).fit(X, y)
    assert {tree.tree_.n_node_samples[0] for tree in model.estimators_.flat} == {120}
    overall = [np.mean((stage - y) ** 2) for stage in model.staged_predict(X)]
    assert_allclose(0.4 * model.train_score_ + 0.6 * model.oob_scores_, overall)
    assert (model.oob_improvement_ > 0).all()
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_score_")


def test_verbose_counts_rounds(capsys):
    booster("binary", verbose=1).fit(*data("binary"))
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (booster("huber", init=DummyRegressor()), [0, 1, 2], None, "saved or exported"),
        (booster("huber"), np.eye(3), None, "one output, not 3"),
        (booster("poisson"), [-1, 1, 2], None, "negative"),
        (booster("poisson"), [0, 0, 2], [1, 1, 0], "not positive"),
        (booster("binary"), [0, 0, 1], [1, 1, 0], "only 1 class"),
        (booster("multiclass", n_iter_no_change=2), [0, 1, 2], None, "rows to hold out"),
    ],
)
def test_refusals_name_the_cause(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y, weights)
    with pytest.raises(NotFittedError):
        next(model.staged_predict(np.eye(3)))


def test_a_saved_model_predicts_and_continues_alike(tmp_path):
    X, signal = messy_frame()
    y = targets("multiclass", signal)
    options = {"subsample": 0.8, "random_state": np.random.RandomState(0), "learning_rate": np.float32(0.3)}
    model = booster("multiclass", n_estimators=2, warm_start=True, **options).fit(X, y)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_same_model(*(each.set_params(n_estimators=4).fit(X, y) for each in (loaded, model)))
