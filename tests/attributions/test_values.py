"""SHAP values are those of the definition and of shap, and add up to the prediction."""

import numpy as np
import pytest
from sklearn.base import is_classifier

from tests.attributions.oracle import brute_force
from tests.export.cases import MODELS, WITH_SURROGATES, case


def explained_score(model, X):
    """What the values add up to, in shape (rows, outputs)."""
    if hasattr(model, "decision_function"):
        score = model.decision_function(X)
    elif is_classifier(model) and model.n_outputs_ > 1:
        most = max(model.n_classes_)
        score = np.hstack([np.pad(own, [(0, 0), (0, most - own.shape[1])]) for own in model.predict_proba(X)])
    elif is_classifier(model):
        score = model.predict_proba(X)
    else:
        score = model.predict(X)
        score = np.log(score) if getattr(model, "loss", None) in ("poisson", "gamma", "tweedie") else score
    return score.reshape(len(score), -1)


def assert_adds_up(model, X, tolerance=1e-12):
    values, score = model.shap_values(X), explained_score(model, X)
    total = values.sum(axis=1).reshape(score.shape) + model.expected_value_
    np.testing.assert_allclose(total, score, rtol=0, atol=tolerance, equal_nan=False)
    return values


def assert_as_defined(model, X, tolerance=1e-12):
    expected, start = brute_force(model, X)
    values = assert_adds_up(model, X, tolerance)
    np.testing.assert_allclose(values.reshape(expected.shape), expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(model.expected_value_, start, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", MODELS | WITH_SURROGATES)
def test_values_on_a_frame_with_gaps_and_unseen_categories_are_those_of_the_definition(name):
    model, X = case(name, "frame")
    assert_adds_up(model, X)
    assert_as_defined(model, X[::50])


@pytest.mark.parametrize(
    "name",
    [
        "regressor",
        "classifier",
        "two values",
        "forest",
        "extra trees",
        "huber",
        "binary boosting",
        "boosting",
    ],
)
def test_values_and_shapes_are_those_of_shap(name):
    import shap

    model, X = case(name, "numbers")
    X, explainer = X[:50].astype(np.float32), shap.TreeExplainer(model.to_sklearn())
    np.testing.assert_allclose(model.shap_values(X), explainer.shap_values(X), atol=1e-12, strict=True)
    np.testing.assert_allclose(model.expected_value_, explainer.expected_value, atol=1e-12, strict=True)
