"""The defaults on hard data, and what units and weights may not change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from tests.training.boosting.cases import LOSSES, REGRESSION_LOSSES, assert_same_model, booster, data, scores


@pytest.mark.parametrize("learning_rate", [0.1, 1.0, 10.0])
@pytest.mark.parametrize("case", ["separable", "rare", "rare of three", "zeros", "skewed"])
def test_newton_steps_never_raise_the_training_loss(case, learning_rate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2)).round(1)
    loss, y = {
        "separable": ("binary", X[:, 0] > 0),
        "rare": ("binary", np.arange(1000) < 3),
        "rare of three": ("multiclass", np.where(np.arange(1000) < 2, 2, X[:, 0] > X[:, 1] ** 2)),
        "zeros": ("poisson", rng.poisson(3, 1000) * (X[:, 0] > 1)),
        "skewed": ("poisson", np.where(np.arange(1000) < 2, 1e9, rng.poisson(1, 1000))),
    }[case]
    model = booster(loss, n_estimators=40, learning_rate=learning_rate).fit(X, y)
    assert np.isfinite(scores(model, X)).all()
    assert np.diff(model.train_score_).max() <= 1e-12 * model.train_score_[0]
    assert model.train_score_[-1] < model.train_score_[0]


def test_a_rare_class_is_not_predicted_with_false_certainty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 3))
    y = rng.random(24_000) < 0.002 * np.exp(X[:, 0])
    model = booster("binary", n_estimators=100).fit(X[:4000], y[:4000])
    constant = log_loss(y[4000:], np.full(20_000, y[:4000].mean()))
    assert log_loss(y[4000:], model.predict_proba(X[4000:])) < 1.5 * constant


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_a_mostly_constant_target_is_still_learned(loss):
    X, _ = data(loss)
    y = 5.0 * (X[:, 0] > 1.6)
    assert_allclose(booster(loss, n_estimators=30, learning_rate=0.5).fit(X, y).predict(X), y, atol=1e-3)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_a_constant_target_gives_no_splits(loss):
    X, _ = data(loss)
    model = booster(loss).fit(X, np.full(len(X), 0.3))
    assert_allclose(model.predict(X), 0.3, rtol=1e-14)
    assert not model.feature_importances_.any()


@pytest.mark.parametrize("unit", [1e-100, 1e-7, 1e100])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_the_unit_of_y_changes_nothing(loss, unit):
    X, y = data(loss)
    expected = booster(loss).fit(X, y).predict(X)
    assert_allclose(booster(loss).fit(X, y * unit).predict(X) / unit, expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 0.3, 1e200])
@pytest.mark.parametrize("loss", LOSSES)
def test_weights_of_any_unit_act_as_repeated_rows(loss, unit):
    X, y = data(loss)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = booster(loss, l2_regularization=1.0).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = booster(loss, l2_regularization=unit).fit(X, y, counts * unit)
    assert_allclose(scores(weighted, X[counts > 0]), scores(repeated, X[counts > 0]), atol=1e-9)
    assert_allclose(weighted.train_score_, repeated.train_score_)


@pytest.mark.parametrize("loss", LOSSES)
def test_rows_of_zero_weight_take_no_part(loss):
    X, y = data(loss)
    kept = np.arange(len(y)) % 4 > 0
    wild = np.where(kept, y, -1e100 if loss in REGRESSION_LOSSES else 0)
    options = {"subsample": 0.7, "n_iter_no_change": 4, "max_bins": 8, "min_samples_leaf": 10}
    model = booster(loss, random_state=0, **options).fit(X, wild, kept)
    assert_same_model(model, booster(loss, random_state=0, **options).fit(X[kept], y[kept]))


def test_a_class_of_no_weight_is_never_predicted():
    X, y = data("multiclass")
    model = booster("multiclass").fit(X, y, y != 1)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.predict_proba(X)[:, 1].max() < 1e-12
