"""scikit-learn's estimator checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from gputree import GradientBoostingClassifier, GradientBoostingRegressor


@parametrize_with_checks(
    [
        GradientBoostingClassifier(n_estimators=5, learning_rate=0.5),
        GradientBoostingRegressor(n_estimators=5, learning_rate=0.5),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
