"""A model and data for each loss."""

import numpy as np

from gputree import GradientBoostingClassifier, GradientBoostingRegressor
from tests.helpers import assert_same_tree

REGRESSION_LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
LOSSES = [*REGRESSION_LOSSES, "binary", "exponential", "multiclass"]


def booster(loss, **parameters):
    parameters = {"n_estimators": 6, "device": "cpu"} | parameters
    if loss in REGRESSION_LOSSES:
        return GradientBoostingRegressor(loss=loss, **parameters)
    return GradientBoostingClassifier(loss=loss if loss == "exponential" else "log_loss", **parameters)


def targets(loss, signal):
    if loss == "poisson":
        return np.floor(np.exp(signal / signal.std()))
    if loss in ("gamma", "tweedie"):
        return np.exp(signal / signal.std()) * ((signal > np.median(signal)) | (loss == "gamma"))
    if loss in REGRESSION_LOSSES:
        return signal
    return np.digitize(signal, np.quantile(signal, [0.3, 0.8] if loss == "multiclass" else [0.6]))


def data(loss, n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    return X, targets(loss, 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.5, size=n_rows))


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def assert_same_model(actual, expected):
    assert actual.estimators_.shape == expected.estimators_.shape
    for name in ("start_", "train_score_", "oob_scores_", "oob_improvement_", "validation_score_"):
        np.testing.assert_array_equal(getattr(actual, name, None), getattr(expected, name, None), name)
    for ours, theirs in zip(actual.estimators_.flat, expected.estimators_.flat, strict=True):
        assert_same_tree(ours.tree_, theirs.tree_)
