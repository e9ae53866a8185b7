"""Real frames on the CPU. gputree reads the raw frame, and each peer gets the form it needs, untimed."""

import pytest

from benchmarks.contenders import OURS, SKLEARN, contenders, lightgbm, model
from benchmarks.datasets import FRAMES, as_codes, with_categories

pytestmark = pytest.mark.parametrize("name", FRAMES)


@pytest.fixture
def timed_fit(timed, contender, name):
    def run(work, make):
        X, y = FRAMES[name]()
        given = {SKLEARN: as_codes, "LightGBM": with_categories}.get(contender, lambda X: X)(X)
        estimator = make(given, y)
        timed(f"{name} ({len(X):,} x {X.shape[1]}), {work}", lambda: estimator.fit(given, y), rounds=2)

    return run


@contenders(OURS, SKLEARN)
def test_tree(timed_fit, contender):
    timed_fit("fully grown tree", lambda X, y: model(contender, "DecisionTree", X, y))


@contenders(OURS, SKLEARN)
def test_forest(timed_fit, contender):
    timed_fit("forest of 10 trees", lambda X, y: model(contender, "RandomForest", X, y, n_estimators=10))


@contenders(OURS, "LightGBM")
def test_boosting(timed_fit, contender):
    settings = {"n_estimators": 20, "max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}

    def make(X, y):
        if contender == OURS:
            return model(OURS, "GradientBoosting", X, y, max_bins=255, **settings)
        return lightgbm(y, **settings)

    timed_fit("boosting, 20 rounds of 31 leaves", make)
