"""A model and data for each loss."""

import numpy as np

from gputree import GradientBoostingClassifier, GradientBoostingRegressor
from tests.helpers import assert_same_tree

REGRESSION_LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson"]
LOSSES = [*REGRESSION_LOSSES, "binary", "multiclass"]


def booster(loss, **parameters):
    parameters = {"n_estimators": 6, "device": "cpu"} | parameters
    if loss in REGRESSION_LOSSES:
        return GradientBoostingRegressor(loss=loss, **parameters)
    return GradientBoostingClassifier(**parameters)


def targets(loss, signal):
    if loss == "poisson":
        return np.floor(np.exp(signal / signal.std()))
    if loss in REGRESSION_LOSSES:
        return signal
    return np.digitize(signal, np.quantile(signal, [0.6] if loss == "binary" else [0.3, 0.8]))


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
