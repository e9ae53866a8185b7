"""Timings on the GPU, beside XGBoost's. GPUTREE_BENCHMARK_SCALE shrinks the rows for a small card."""

import os
from functools import partial

import numpy as np
import pytest

import gputree
from benchmarks.contenders import OURS, contenders, xgboost_tree
from benchmarks.datasets import cover_like, mixed_frame, normal
from benchmarks.stages import time_stages
from gputree.backends.devices import DeviceError, open_gpu

XGBOOST = "XGBoost hist"
XGBOOST_GPU = {"tree_method": "hist", "device": "cuda", "max_bin": 256}


def scaled(n_rows):
    return max(int(n_rows * float(os.environ.get("GPUTREE_BENCHMARK_SCALE", 1))), 100)


@pytest.fixture
def cupy(contender):
    if contender == XGBOOST and not pytest.importorskip("xgboost").build_info()["USE_CUDA"]:
        pytest.skip("this XGBoost has no GPU support")
    try:
        return open_gpu().xp
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def timed_fit(timed, benchmark, contender, cupy):
    def run(work, model, X, y, rounds=3):
        def fit():
            model.fit(X, y)
            cupy.cuda.Device().synchronize()

        timed(f"{len(y):,} x {X.shape[1]}, {work}", fit, rounds)  # the best round is past any compiling
        if contender == OURS:
            benchmark.extra_info["stages"] = time_stages(fit)

    return run


@contenders(OURS, XGBOOST)
@pytest.mark.parametrize("source", ["device", "NumPy"])
def test_tree(timed_fit, contender, cupy, source):
    X, y = map(cupy.asarray, normal(scaled(10**7))) if source == "device" else normal(scaled(10**7))
    if contender == OURS:
        model = gputree.DecisionTreeRegressor(max_depth=16, device="cuda")
    else:
        model = xgboost_tree([0.0], 16, **XGBOOST_GPU)
    timed_fit(f"one tree of depth 16, from {source} arrays", model, X, y)


@contenders(OURS, XGBOOST)
def test_frame(timed_fit, contender):
    X, y = mixed_frame(scaled(10**6))
    if contender == OURS:
        model = gputree.DecisionTreeRegressor(max_depth=12, device="cuda")
    else:
        model = xgboost_tree([0.0], 12, enable_categorical=True, **XGBOOST_GPU)
    timed_fit("30 of them categorical, one tree of depth 12, from a frame", model, X, y)


@contenders(OURS)
def test_predict(timed, contender, cupy):
    X, y = map(cupy.asarray, normal(scaled(10**7)))
    model = gputree.DecisionTreeRegressor(max_depth=16, device="cuda").fit(X, y)
    timed(
        f"predict {len(y):,} device rows, depth 16",
        lambda: (model.predict(X), cupy.cuda.Device().synchronize()),
    )


@contenders(OURS, XGBOOST)
def test_boosting(timed_fit, contender, cupy):
    X, y = map(cupy.asarray, normal(scaled(10**7)))
    settings = {"n_estimators": 100, "max_depth": 10, "learning_rate": 0.1}
    if contender == OURS:
        model = gputree.GradientBoostingRegressor(
            max_bins=256, l2_regularization=1.0, device="cuda", **settings
        )
    else:
        model = pytest.importorskip("xgboost").XGBRegressor(**settings, **XGBOOST_GPU)
    timed_fit("boosting, 100 trees of depth 10, 256 bins", model, X, y, rounds=2)


@contenders(OURS, "the CPU")
@pytest.mark.parametrize("n_rows", [3_000, 10_000, 30_000, 100_000, 300_000])
def test_crossover(timed, contender, cupy, n_rows):
    """Shows the size from which "auto" should take the GPU."""
    X, y = normal(scaled(n_rows))
    model = gputree.DecisionTreeRegressor(max_depth=12, device="cuda" if contender == OURS else "cpu")
    timed(f"{X.size:,} cells, depth 12, from NumPy arrays", lambda: model.fit(X, y), rounds=3)


@contenders(OURS, XGBOOST)
def test_forest(timed_fit, contender, cupy):
    X, y = map(cupy.asarray, cover_like(scaled(465_000)))
    if contender == OURS:
        model = gputree.RandomForestClassifier(n_estimators=100, max_depth=30, random_state=0, device="cuda")
    else:
        forest = pytest.importorskip("xgboost").XGBRFClassifier
        model = forest(
            n_estimators=100, max_depth=30, subsample=0.632, colsample_bynode=7 / 54, **XGBOOST_GPU
        )
    timed_fit("7 classes, forest of 100 trees of depth 30", model, X, y, rounds=2 if contender == OURS else 1)


@contenders(OURS, XGBOOST)
@pytest.mark.parametrize(("n_trees", "depth", "n_rows"), [(100, 6, 10**6), (10, 14, 10**5)])
def test_shap(timed, contender, cupy, n_trees, depth, n_rows):
    """Each explains its own boosted model. gputree's values must also be those of the CPU."""
    X, y = normal(scaled(10**5), 16)
    rows = cupy.asarray(normal(scaled(n_rows), 16, seed=1)[0])
    settings = {"n_estimators": n_trees, "max_depth": depth, "learning_rate": 0.1}
    if contender == OURS:
        model = gputree.GradientBoostingRegressor(max_bins=256, device="cuda", **settings).fit(X, y)
        explain = partial(model.shap_values, rows)
    else:
        xgboost = pytest.importorskip("xgboost")
        booster = xgboost.XGBRegressor(**settings, **XGBOOST_GPU).fit(X, y).get_booster()

        def explain():  # a matrix that has been predicted may be answered from a cache
            return booster.predict(xgboost.DMatrix(rows), pred_contribs=True)

    work = f"SHAP values of {len(rows):,} device rows, {n_trees} trees of depth {depth}"
    values, _ = timed(work, lambda: (explain(), cupy.cuda.Device().synchronize()), rounds=2)
    if contender == OURS:
        sample = slice(None, None, len(rows) // 100)
        on_cpu = model.set_params(device="cpu").shap_values(rows[sample].get())
        np.testing.assert_array_equal(values[sample].get(), on_cpu)
