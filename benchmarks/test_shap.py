"""SHAP values on the CPU. Every explainer is set up and has explained one row before it is timed.

shap and Woodelf explain gputree's own trees, through ``to_sklearn()``, and must give the same values. XGBoost
and LightGBM can explain only their own models, which are fitted with the same limits.
"""

from functools import cache, partial

import numpy as np
import pytest

from benchmarks.contenders import OURS, OURS_ALONE, THREADS, contenders, lightgbm, model, task_of
from benchmarks.datasets import FRAMES, as_codes, classes, normal, with_categories

SHAP, WOODELF, XGBOOST, LIGHTGBM = "shap", "Woodelf", "XGBoost", "LightGBM"


@cache
def fitted(family, n_trees, depth, n_columns=16, n_classes=None):
    X, y = normal(20_000, n_columns)
    y = classes(y, n_classes) if n_classes else y
    bins = {"max_bins": 255} if family == "GradientBoosting" else {}
    return model(OURS, family, X, y, n_estimators=n_trees, max_depth=depth, **bins).fit(X, y), X, y


def explainer(contender, ours, X, y):
    """The contender's function from rows to SHAP values."""
    if contender in (OURS, OURS_ALONE):
        return ours.set_params(n_jobs=THREADS if contender == OURS else 1).shap_values
    if contender == SHAP:
        theirs = pytest.importorskip("shap").TreeExplainer(ours.to_sklearn())
        return partial(theirs.shap_values, check_additivity=False)
    if contender == WOODELF:
        theirs, pd = (
            pytest.importorskip("woodelf").WoodelfExplainer(ours.to_sklearn()),
            pytest.importorskip("pandas"),
        )
        return lambda rows: theirs.shap_values(pd.DataFrame(rows), verbose=False)
    xgboost = pytest.importorskip("xgboost")
    settings = {"n_estimators": ours.n_estimators, "max_depth": ours.max_depth, "learning_rate": 0.1}
    booster = getattr(xgboost, "XGB" + task_of(y))(n_jobs=THREADS, **settings).fit(X, y).get_booster()
    return lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True)


@pytest.fixture
def timed_values(timed, contender):
    def run(work, n_rows, ours, X, y):
        explain, rows = explainer(contender, ours, X, y), normal(n_rows, X.shape[1], seed=1)[0]
        explain(rows[:1])
        values = timed(
            f"{work}, {n_rows:,} x {X.shape[1]}", lambda: explain(rows), 20 if n_rows == 1 else None
        )
        if contender in (SHAP, WOODELF):  # Woodelf works in float32
            np.testing.assert_allclose(values[:20], ours.shap_values(rows[:20]), atol=1e-4)

    return run


@contenders(OURS, OURS_ALONE, SHAP, WOODELF, XGBOOST)
@pytest.mark.parametrize(
    ("n_trees", "depth", "n_columns", "n_rows"),
    [(100, 6, 16, 20_000), (300, 4, 40, 30_000), (40, 9, 10, 3000)],
)
def test_boosting(timed_values, n_trees, depth, n_columns, n_rows):
    work = f"boosting, {n_trees} trees of depth {depth}"
    timed_values(work, n_rows, *fitted("GradientBoosting", n_trees, depth, n_columns))


@contenders(OURS, OURS_ALONE, SHAP, WOODELF)
def test_forest(timed_values):
    timed_values("forest, 10 trees of depth 12", 1000, *fitted("RandomForest", 10, 12))


@contenders(OURS, OURS_ALONE, SHAP)
@pytest.mark.parametrize("n_classes", [None, 2, 10])
def test_fully_grown_forest(timed_values, n_classes):
    work = "forest, 10 fully grown trees" + (f", {n_classes} classes" if n_classes else "")
    timed_values(work, 200, *fitted("RandomForest", 10, None, 16, n_classes))


@contenders(OURS, SHAP)
@pytest.mark.parametrize(
    ("work", "settings"),
    [
        ("boosting, 100 trees of depth 6", ("GradientBoosting", 100, 6, 16)),
        ("forest, 10 trees of depth 12", ("RandomForest", 10, 12)),
        ("forest, 10 fully grown trees", ("RandomForest", 10, None, 16, None)),
    ],
)
def test_one_row(timed_values, work, settings):
    timed_values(work, 1, *fitted(*settings))


@contenders(OURS, LIGHTGBM)
@pytest.mark.parametrize("name", ["credit", "ames", "diamonds", "flights"])
def test_boosting_on_a_frame(timed, contender, name):
    X, y = FRAMES[name]()
    X, y = X[:100_000], y[:100_000]
    settings = {"n_estimators": 100, "max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}
    if contender == OURS:
        explain = model(OURS, "GradientBoosting", X, y, max_bins=255, **settings).fit(X, y).shap_values
    else:
        X = with_categories(X)
        explain = partial(lightgbm(y, **settings).fit(X, y).predict, pred_contrib=True)
    explain(X[:1])
    timed(f"{name} frame, boosting, 100 trees of 31 leaves, {len(X):,} x {X.shape[1]}", lambda: explain(X))


@contenders(OURS, SHAP)
def test_forest_on_a_frame(timed, contender):
    """shap cannot read splits on categories, so it gets a forest that was fitted on their codes."""
    X, y = FRAMES["credit"]()
    X = as_codes(X) if contender == SHAP else X
    explain = explainer(contender, model(OURS, "RandomForest", X, y, n_estimators=100).fit(X, y), X, y)
    explain(X[:1])
    timed(f"credit frame, forest, 100 fully grown trees, 500 x {X.shape[1]}", lambda: explain(X[:500]))
