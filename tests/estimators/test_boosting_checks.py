"""scikit-learn's estimator checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputree import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)


@parametrize_with_checks(
    [
        GradientBoostingClassifier(n_estimators=5, learning_rate=0.5),
        GradientBoostingRegressor(n_estimators=5, learning_rate=0.5),
        HistGradientBoostingClassifier(max_iter=3, learning_rate=0.7, min_samples_leaf=1, max_depth=3),
        HistGradientBoostingRegressor(max_iter=3, learning_rate=0.7, min_samples_leaf=1, max_depth=3),
    ]
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_class_weight_classifiers" and hasattr(estimator, "max_iter"):
        # test_constraints.py checks the weights themselves.
        pytest.skip("It runs 1,000 rounds, after which even the rows of a very light class are fitted.")
    check(estimator)
