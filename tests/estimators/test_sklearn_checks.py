"""The trees keep scikit-learn's conventions, and work inside its tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import tree as sklearn_tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from tests.helpers import messy_frame


@parametrize_with_checks(
    [DecisionTreeClassifier(), DecisionTreeRegressor(), ExtraTreeClassifier(), ExtraTreeRegressor()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    X, y = make_classification(600, 6, n_informative=4, flip_y=0.2, random_state=0)
    return X.astype(np.float32), y


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: make_pipeline(StandardScaler(), tree),
        lambda tree: AdaBoostClassifier(tree, n_estimators=6, random_state=0),
        lambda tree: BaggingClassifier(tree, n_estimators=4, max_features=4, random_state=0),
        lambda tree: CalibratedClassifierCV(tree, cv=3),
    ],
    ids=["pipeline", "adaboost", "bagging", "calibration"],
)
def test_wrappers_predict_as_with_scikit_learns_tree(data, wrap):
    ours, theirs = (
        wrap(kind(max_depth=2, min_samples_leaf=30)).fit(*data).predict_proba(data[0])
        for kind in (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier)
    )
    assert_allclose(ours, theirs)


def test_grid_search_in_two_processes(data):
    grid = {"max_depth": [1, 3], "criterion": ["gini", "entropy"]}
    ours = GridSearchCV(DecisionTreeClassifier(min_samples_leaf=30), grid, cv=3, n_jobs=2).fit(*data)
    theirs = GridSearchCV(sklearn_tree.DecisionTreeClassifier(min_samples_leaf=30), grid, cv=3).fit(*data)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_estimator_.get_depth() == 3


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_partial_dependence(data, kind):
    kinds = kind, getattr(sklearn_tree, kind.__name__)
    ours, theirs = (each(max_depth=3, min_samples_leaf=30).fit(*data) for each in kinds)
    feature = [ours.tree_.feature[0]]
    expected = partial_dependence(theirs, data[0], feature, grid_resolution=9, method="brute").average
    assert np.ptp(expected) > 0
    assert_allclose(partial_dependence(ours, data[0], feature, grid_resolution=9).average, expected)


def test_partial_dependence_on_a_text_column():
    frame, y = messy_frame()
    model = DecisionTreeRegressor(max_depth=5).fit(frame, y)
    result = partial_dependence(model, frame.dropna(), ["wood"], categorical_features=["wood"])
    assert result.grid_values[0][result.average[0].argmin()] == "fir"
