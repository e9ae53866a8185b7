"""Targets on which the signs of the residuals alone would stall or mislead quantile boosting."""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from tests.training.boosting.cases import booster


@pytest.mark.parametrize(("alpha", "sign"), [(0.95, 1), (0.1, -1)])
def test_a_quantile_at_the_cap_of_a_rating_is_improved_on(alpha, sign):
    X = np.random.default_rng(0).normal(size=(600, 6))
    y = sign * np.minimum(np.round(9.7 + X.sum(axis=1) / 2), 10)
    model = booster("quantile", alpha=alpha, n_estimators=40, learning_rate=0.3).fit(X, y)
    assert model.start_ == 10 * sign
    assert model.train_score_[-1] == pytest.approx(mean_pinball_loss(y, model.predict(X), alpha=alpha))
    assert model.train_score_[-1] < 0.85 * mean_pinball_loss(y, np.full(600, 10 * sign), alpha=alpha)


def test_a_capped_rating_does_not_stall_on_a_table_too_large_for_chance_to_help():
    X = np.random.default_rng(7).normal(size=(5000, 8))
    y = np.minimum(np.round(4.6 + X.sum(axis=1) / 8**0.5), 5)
    losses = booster("quantile", n_estimators=30, learning_rate=0.3).fit(X, y).train_score_
    assert (np.diff(losses) < -1e-4 * losses[0]).all()


@pytest.mark.parametrize(("loss", "alpha"), [("absolute_error", 0.5), ("quantile", 0.2), ("quantile", 0.9)])
def test_a_table_of_exact_values_is_reached(loss, alpha):
    table = np.random.default_rng(0).permutation(12)
    keys = np.arange(120) % 12
    model = booster(loss, alpha=alpha, n_estimators=60, learning_rate=0.4).fit(keys[:, None], table[keys])
    assert abs(model.predict(keys[:, None]) - table[keys]).max() < 0.1


@pytest.mark.parametrize(("alpha", "sign"), [(0.95, 1), (0.05, -1)])
def test_an_extreme_quantile_follows_a_wave_to_its_far_side(alpha, sign):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 600)
    wave = 30 * np.sin(2 * np.pi * x)
    model = booster("quantile", alpha=alpha, n_estimators=60, learning_rate=0.4)
    predicted = model.fit(x[:, None], sign * (wave + rng.normal(size=600))).predict(x[:, None])
    assert sign * predicted[wave < -27].mean() < -20


@pytest.mark.parametrize(("alpha", "sign"), [(0.1, 1), (0.5, 1), (0.9, -1)])
def test_a_lone_count_among_zeros_gets_no_leaf(alpha, sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = sign * ((rng.random(1000) < 0.02) | (X[:, 0] == X[:, 0].max()))
    assert not booster("quantile", alpha=alpha, n_estimators=20).fit(X, y).predict(X).any()


@pytest.mark.parametrize(("n_rows", "n_different"), [(6, 1), (1000, 3), (1000, 40)])
def test_a_small_group_that_does_differ_is_learned(n_rows, n_different):
    x = np.arange(n_rows)[:, None]
    y = 1.0 * (x[:, 0] < n_different)
    model = booster("quantile", alpha=0.1, n_estimators=2, learning_rate=1.0).fit(x, y)
    assert model.predict(x).tolist() == y.tolist()


def test_the_size_of_outliers_changes_nothing():
    rng = np.random.default_rng(0)
    X, is_wild = rng.normal(size=(500, 3)), rng.random(500) < 0.1
    y = X[:, 0] + 0.1 * rng.normal(size=500)
    model = booster("absolute_error", n_estimators=15, learning_rate=0.3, min_samples_leaf=20)
    near, far = (model.fit(X, y + size * is_wild).predict(X) for size in (1e2, 1e12))
    assert near.tolist() == far.tolist()
    assert abs(far - X[:, 0]).mean() < 0.1
