"""Memory bounds, running out of memory, many fits in a row, and threads."""

import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.helpers import assert_same_tree


def data(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    return X, X[:, 0] * X[:, 1] + X[:, -1] + rng.normal(size=n_rows)


def peak_of(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def allowance(X, model):
    """20 bytes a cell and 192 a row, and the tree."""
    arrays = [*vars(model.tree_).values(), *vars(model.tree_.rules).values()]
    return 20 * X.size + 192 * len(X) + sum(getattr(array, "nbytes", 0) for array in arrays)


@pytest.mark.parametrize("n_classes", [None, 2, 10])
@pytest.mark.parametrize(("shape", "depth"), [((200_000, 28), 6), ((600_000, 2), 18), ((4000, 1000), 6)])
def test_host_memory_stays_within_its_bound(shape, depth, n_classes):
    X, y = data(*shape)
    kind = DecisionTreeRegressor
    if n_classes:
        kind, y = DecisionTreeClassifier, (y * 2).astype(int) % n_classes
    model = kind(max_depth=depth, device="cpu", n_jobs=2)
    assert 8 * X.size < peak_of(model.fit, X, y) <= allowance(X, model)


@pytest.mark.parametrize("n_jobs", [2, 16])
def test_many_threads_on_weighted_classes_stay_within_the_bound(n_jobs):
    X, y = data(600_000, 28)
    model = DecisionTreeClassifier(max_depth=1, device="cpu", n_jobs=n_jobs)
    assert peak_of(model.fit, X, (y * 2).astype(int) % 10, abs(y)) <= allowance(X, model)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "depth"), [((20_000, 28), 5), ((20_000, 2), 14), ((1000, 400), 5)])
def test_device_memory_stays_within_its_bound(emulator, shape, depth, dtype):
    X, y = data(*shape)
    on_device = emulator.cupy.asarray(X.astype(dtype))
    before = emulator.memory.live
    model = DecisionTreeRegressor(max_depth=depth).fit(on_device, y)
    assert 16 * X.size < emulator.memory.peak - before <= allowance(X, model)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_job_over_the_memory_cap_is_refused_with_its_size():
    script = """
import resource, numpy as np, psutil, gputree
X, y = np.zeros((1_000_000, 100), np.float32), np.arange(1e6)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28,) * 2)
gputree.DecisionTreeRegressor(device="cpu").fit(X, y)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "MemoryError: Fitting 1000000 rows of 100 columns needs 1.5 GiB of memory" in error


@pytest.mark.parametrize(
    ("name", "parameters", "stride"),
    [
        ("DecisionTreeRegressor", {}, 1),
        ("DecisionTreeRegressor", {"missing": "surrogate", "categorical_features": [1], "max_bins": 8}, 37),
        ("DecisionTreeRegressorCV", {"cv": 2}, 7),
        ("GradientBoostingRegressor", {"n_estimators": 2}, 7),
        ("RandomForestRegressor", {"n_estimators": 1}, 7),
    ],
)
def test_device_memory_is_released_whichever_allocation_fails(emulator, name, parameters, stride):
    X, y = data(40, 3)
    X[:, 1] = X[:, 1] > 0
    model = getattr(gputree, name)(max_depth=2, device="cuda", random_state=0, **parameters)
    pool, memory = emulator.cupy.get_default_memory_pool(), emulator.memory
    gc.collect()  # earlier tests' arrays
    gc.disable()  # so that nothing depends on when cycles are collected
    try:
        expected = model.fit(X, y).predict(X)
        assert pool.used_bytes() == 0
        for failing in range(1, memory.allocations, stride):
            memory.fail_at(failing)
            with pytest.raises(MemoryError, match="cuda") as held:
                model.fit(X, y)
            assert pool.total_bytes() == 0, (failing, held.value)
    finally:
        gc.enable()
    assert_array_equal(model.predict(X), expected)


def test_two_hundred_fits_do_not_grow_the_process(device):
    X, y = data(60, 3)

    def fit(times):
        for _ in range(times):
            DecisionTreeRegressor(max_depth=2, device=device).fit(X, y).predict(X)
        gc.collect()
        return sys.getallocatedblocks()

    before = fit(20)
    assert fit(200) - before < 200  # under one object a fit


def test_threads_predict_on_one_model_and_fit_separate_ones():
    tables = [data(40_000, 8, seed) for seed in range(4)]

    def fit(table):
        return DecisionTreeRegressor(max_depth=6, device="cpu", n_jobs=2).fit(*table)

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, tables))
        predictions = list(pool.map(models[0].predict, [X for X, _ in tables] * 3))
    alone = [fit(table) for table in tables]
    for model, reference in zip(models, alone, strict=True):
        assert_same_tree(model.tree_, reference.tree_)
    for predicted, (X, _) in zip(predictions, tables * 3, strict=True):
        assert_array_equal(predicted, alone[0].predict(X))
