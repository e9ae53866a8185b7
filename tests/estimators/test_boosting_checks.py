"""scikit-learn's estimator checks."""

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
    check(estimator)
