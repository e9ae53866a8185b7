"""The Gamma, Tweedie and exponential losses in fitted models, and Gamma as a criterion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import ensemble, metrics

from gputree import DecisionTreeRegressor, DecisionTreeRegressorCV, RandomForestRegressor
from tests.training.boosting.cases import assert_same_model, booster, data


@pytest.mark.parametrize("power", [1.001, 1.5, 1.999])
def test_the_tweedie_score_is_the_mean_deviance(power):
    X, y = data("tweedie")
    model = booster("tweedie", power=power).fit(X, y)
    expected = [metrics.mean_tweedie_deviance(y, stage, power=power) for stage in model.staged_predict(X)]
    assert_allclose(model.train_score_, expected)
    assert (np.diff(expected) < 0).all()


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2)])
def test_the_ends_of_tweedies_range(loss, power):
    X, y = data(loss)
    assert_same_model(booster("tweedie", power=power).fit(X, y), booster(loss).fit(X, y))


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_huge_and_tiny_amounts_never_raise_the_loss(loss):
    X, y = data(loss)
    y[:3], y[3:6] = 1e12, 1e-12
    assert (np.diff(booster(loss, n_estimators=15, learning_rate=1.0).fit(X, y).train_score_) < 0).all()


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("gamma", [0, 1, 2], "zero or negative"),
        ("tweedie", [-1, 1, 2], "negative"),
        ("tweedie", [0, 0, 0], "not positive"),
        ("exponential", [0, 1, 2], "only for two classes"),
    ],
)
def test_impossible_targets(loss, y, message):
    with pytest.raises(ValueError, match=message):
        booster(loss).fit([[0], [1], [2]], y)


def test_the_exponential_loss_takes_scikit_learns_steps():
    X, y = data("exponential")
    X = (X[:, :1] > 0).astype(float)  # only one split is possible
    ours = booster("exponential", learning_rate=0.7).fit(X, y)
    theirs = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=6, learning_rate=0.7).fit(
        X, y
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert_allclose(list(ours.staged_decision_function(X))[-1], theirs.decision_function(X))
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_allclose(ours.predict_proba(X)[:, 1], expit(2 * ours.decision_function(X)))


@pytest.mark.parametrize(
    "model",
    [
        booster("gamma"),
        DecisionTreeRegressor(criterion="gamma", max_depth=3),
        DecisionTreeRegressorCV(criterion="gamma", cv=3, max_depth=3, random_state=0),
        RandomForestRegressor(3, criterion="gamma", max_depth=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_policies_with_no_claim_may_stay_in_a_model_of_claim_sizes(model):
    X, y = data("gamma")
    n_claims = np.arange(len(y)) % 3
    with pytest.raises(ValueError, match="zero or negative"):
        model.fit(X, y * (n_claims > 0))
    expected = model.fit(X, y, n_claims).predict(X)
    assert_allclose(
        model.fit(X, np.where(n_claims > 0, y, -(np.arange(len(y)) % 2)), n_claims).predict(X), expected
    )
    assert metrics.d2_tweedie_score(y, expected, power=2) > 0.3
