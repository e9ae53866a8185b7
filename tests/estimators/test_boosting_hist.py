"""The HistGradientBoosting classes, beside scikit-learn's and beside the booster that they share."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tests.training.boosting.cases import assert_same_model, booster, data, scores


def hist(loss, library=gputree, **parameters):
    if loss in ("binary", "multiclass"):
        return library.HistGradientBoostingClassifier(**parameters)
    return library.HistGradientBoostingRegressor(loss, quantile=0.9, **parameters)


@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, HistGradientBoostingRegressor])
def test_parameters_defaults_and_attributes_are_scikit_learns(kind):
    ours, theirs = kind(), getattr(sklearn.ensemble, kind.__name__)()
    assert theirs.get_params().items() <= ours.get_params().items()
    for model in (ours, theirs):
        model.set_params(max_iter=2).fit(*data("binary"))
    for name in (name for name in dir(theirs) if name[0] != "_" and name[-1] == "_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize("loss", ["quantile", "gamma", "tweedie", "multiclass"])
def test_it_is_the_same_booster(loss):
    X, y = data(loss)
    spelled_out = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20, "max_bins": 255}
    expected = scores(booster(loss, n_estimators=3, **spelled_out).fit(X, y), X)
    assert_array_equal(scores(hist(loss, max_iter=3).fit(X, y), X), expected)


def test_31_leaves_are_grown_or_else_the_depth_is_named():
    X, y = data("squared_error", 2000)
    assert hist("squared_error", max_iter=1).fit(X, y)[0, 0].get_n_leaves() == 31
    with pytest.warns(UserWarning, match="max_leaf_nodes=31 has no effect.*max_depth=None") as caught:
        booster("squared_error", n_estimators=1, max_leaf_nodes=31).fit(X, y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [("squared_error", "loss"), ("binary", "loss"), ("gamma", "r2"), ("binary", "neg_brier_score")],
)
def test_scores_are_scikit_learns(loss, scoring):
    (X, y), (X_val, y_val) = data(loss), data(loss, seed=1)
    options = {"max_iter": 3, "max_depth": 1, "scoring": scoring, "early_stopping": True}
    ours, theirs = (
        hist(loss, library, **options).fit(X.round(), y, X_val=X_val.round(), y_val=y_val)
        for library in (gputree, sklearn.ensemble)
    )
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-6)
    assert_allclose(ours.validation_score_, theirs.validation_score_, atol=1e-6)


def test_absolute_error_is_scored_whole():
    X, y = data("absolute_error")
    model = hist("absolute_error", max_iter=2).fit(X, y, X_val=X, y_val=y)
    assert_allclose([model.train_score_[-1], model.validation_score_[-1]], -abs(y - model.predict(X)).mean())


@pytest.mark.parametrize(
    ("n_rows", "parameters", "stops", "n_trained"),
    [
        (10_000, {}, False, 10_000),
        (10_010, {}, True, 9009),
        (10_010, {"early_stopping": False}, False, 10_010),
        (12_000, {"scoring": "r2"}, True, 10_800),
        (300, {"early_stopping": True, "validation_fraction": 70}, True, 230),
        (300, {"early_stopping": True, "validation_fraction": None}, True, 300),
    ],
)
def test_when_rows_are_held_out(n_rows, parameters, stops, n_trained):
    model = hist("squared_error", max_iter=2, max_depth=1, **parameters).fit(*data("squared_error", n_rows))
    assert (model.do_early_stopping_, model[0, 0].tree_.n_node_samples[0]) == (stops, n_trained)
    assert (len(model.train_score_), len(model.validation_score_)) == (3 * stops, 3 * (n_trained < n_rows))


@pytest.mark.parametrize("fraction", [0.3, None])
@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_warm_starts_and_truncation_agree_with_one_fit(scoring, fraction, tmp_path):
    X, y = data("binary")
    options = {
        "early_stopping": True,
        "n_iter_no_change": 2,
        "tol": 0.1,
        "learning_rate": 0.5,
        "max_depth": 2,
    }
    options |= {"scoring": scoring, "validation_fraction": fraction, "random_state": 0}
    whole, stepwise = hist("binary", **options).fit(X, y), hist("binary", max_iter=2, **options).fit(X, y)
    assert 2 < whole.n_iter_ == len(whole.train_score_) - 1 < 30
    assert_same_model(whole.truncate(2), stepwise)
    stepwise.save(tmp_path / "model")
    assert_same_model(
        gputree.load(tmp_path / "model").set_params(max_iter=100, warm_start=True).fit(X, y), whole
    )


def test_a_warm_start_may_turn_early_stopping_on():
    X, y = data("poisson")
    model = hist("poisson", max_iter=2, warm_start=True).fit(X, y)
    model.set_params(max_iter=4).fit(X, y, X_val=X, y_val=y)
    assert np.isnan(model.validation_score_).tolist() == [False, True, False, False, False]


def test_errors_use_its_own_names():
    X, y = data("quantile")
    with pytest.raises(ValueError, match="needs the quantile"):
        HistGradientBoostingRegressor("quantile").fit(X, y)
    with pytest.raises(ValueError, match="validation_fraction=300"):
        hist("quantile", early_stopping=True, validation_fraction=300).fit(X, y)
    model = hist("quantile", max_iter=2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="quantile must stay"):
        model.set_params(quantile=0.2).fit(X, y)
    with pytest.raises(ValueError, match="max_iter must be at least"):
        model.set_params(max_iter=1).fit(X, y)
