"""The out-of-bag score is NaN when the rows that it could use are a biased sample, and only then."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from gputree import RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")
X = np.random.default_rng(0).normal(size=(400, 2))
IS_RARE = np.arange(400) < 6


def classifier(n_estimators=30, **options):
    return RandomForestClassifier(
        n_estimators, max_depth=3, random_state=0, **{"oob_score": balanced_accuracy_score} | options
    )


@pytest.mark.parametrize(
    ("options", "y", "weights"),
    [
        ({"class_weight": "balanced"}, IS_RARE, None),
        ({"class_weight": "balanced"}, np.arange(400) < 45, None),  # only some of them are in every bag
        ({"class_weight": {True: 10, False: 1}}, IS_RARE, None),
        ({}, IS_RARE, 1 + 20 * IS_RARE),
        ({}, np.arange(400) % 2, 1 + 50 * (np.arange(400) < 40)),
        ({"class_weight": "balanced", "oob_score": True}, np.column_stack([X[:, 0] > 0, IS_RARE]), None),
    ],
)
def test_heavy_rows_in_every_bag_make_the_score_nan(options, y, weights):
    with pytest.warns(UserWarning, match="so does oob_score_"):
        model = classifier(**options).fit(X, y, weights)
    assert np.isnan(model.oob_score_) and np.isfinite(model.oob_decision_function_[100:]).all()


def test_a_regression_is_not_scored_without_its_largest_targets():
    model = RandomForestRegressor(30, max_depth=3, oob_score=True, random_state=0)
    weights = 1 + 20 * (np.arange(400) < 2)
    assert np.isnan(model.fit(X, X[:, 0] + weights, weights).oob_score_)
    assert model.fit(X, X[:, 0], weights).oob_score_ > 0.9


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"class_weight": "balanced_subsample"}, None),
        ({"class_weight": "balanced", "max_samples": 12}, None),
        ({"n_estimators": 3}, None),
        ({"n_estimators": 3}, np.arange(400) % 2),
        ({"n_estimators": 7}, np.linspace(2, 1, 400)[np.random.default_rng(0).permutation(400)]),
    ],
)
def test_a_fair_sample_of_noise_scores_about_a_half(options, weights):
    assert 0.3 < classifier(**options).fit(X, np.arange(400) < 30, weights).oob_score_ < 0.7
