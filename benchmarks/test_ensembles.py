"""Forests and boosting on the CPU."""

from functools import cache

import pytest

from benchmarks.contenders import OURS, OURS_ALONE, SKLEARN, contenders, lightgbm, model
from benchmarks.datasets import classes, normal


@cache
def forest(contender, family):
    X, y = normal(100_000)
    y = classes(y, 2)
    estimator = model(contender, family, X, y, n_estimators=20)
    return estimator, lambda: estimator.fit(X, y)


@contenders(OURS, OURS_ALONE, SKLEARN, "oneDAL")
def test_forest_fit(timed, contender):
    timed("random forest, 20 trees, 100k x 28", forest(contender, "RandomForest")[1], rounds=2)


@contenders(OURS, SKLEARN)
def test_extra_trees_fit(timed, contender):
    timed("extra trees, 20 trees, 100k x 28", forest(contender, "ExtraTrees")[1], rounds=2)


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("n_rows", [1, 200_000])
def test_forest_predict(timed, contender, n_rows):
    estimator, fit = forest(contender, "RandomForest")
    if not hasattr(estimator, "estimators_"):
        fit()
    X = normal(200_000, seed=1)[0][:n_rows]
    timed(
        f"forest predict, {'one row' if n_rows == 1 else '200k rows'}", lambda: estimator.predict(X), rounds=5
    )


@contenders(OURS, OURS_ALONE, SKLEARN)
@pytest.mark.parametrize("depth", [3, 6])
def test_exact_boosting(timed, contender, depth):
    X, y = normal(100_000)
    estimator = model(contender, "GradientBoosting", X, y, n_estimators=10, max_depth=depth)
    timed(f"exact boosting, 10 trees, depth {depth}, 100k x 28", lambda: estimator.fit(X, y))


@contenders(OURS, "LightGBM")
@pytest.mark.parametrize("task", ["regression", "2 classes"])
@pytest.mark.parametrize(("size", "limits"), [("depth 6", (6, None)), ("31 leaves", (None, 31))])
def test_binned_boosting(timed, contender, task, size, limits):
    X, y = normal(100_000)
    y = y if task == "regression" else classes(y, 2)
    settings = {
        "n_estimators": 100,
        "max_depth": limits[0],
        "max_leaf_nodes": limits[1],
        "min_samples_leaf": 20,
    }
    estimator = (
        model(OURS, "GradientBoosting", X, y, max_bins=256, **settings)
        if contender == OURS
        else lightgbm(y, **settings)
    )
    timed(f"boosting, 256 bins, 100 trees, {size}, {task}, 100k x 28", lambda: estimator.fit(X, y), rounds=2)
