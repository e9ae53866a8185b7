import threading
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

from gputree import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    memory,
)
from gputree.backends.cpu import CpuBackend
from gputree.engine import grow
from gputree.training import batches as planner
from gputree.training import forest
from tests.helpers import assert_same_tree, messy_frame

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")
MODELS = [
    RandomForestClassifier(class_weight="balanced_subsample", oob_score=True),
    RandomForestRegressor(oob_score=True, missing="both"),
    RandomForestRegressor(max_bins=8, max_features=2),
    ExtraTreesClassifier(class_weight="balanced"),
    ExtraTreesRegressor(bootstrap=True, max_samples=0.5),
]


def fitted(model, **options):
    X, y = messy_frame(n_rows=120)
    model = clone(model).set_params(**{"n_estimators": 5, "random_state": 0, "device": "cpu"} | options)
    return model.fit(X, y > 4 if is_classifier(model) else y, np.linspace(0, 2, 120))


def assert_same_forest(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_tree(ours.tree_, theirs.tree_)
    for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
        assert_array_equal(getattr(actual, name, 0), getattr(expected, name, 0))


@pytest.fixture
def batches(monkeypatch):
    """The number of trees in each frontier."""
    sizes = []

    def counted(table, criterion, roots, *others):
        sizes.append(len(roots))
        return grow(table, criterion, roots, *others)

    monkeypatch.setattr(forest, "grow", counted)
    return sizes


@pytest.mark.parametrize("model", MODELS)
def test_batches_and_threads_do_not_change_the_forest(model, batches, monkeypatch):
    whole = fitted(model, n_jobs=1)
    monkeypatch.setattr(planner, "LANE_ROWS", 1)
    assert_same_forest(fitted(model, n_jobs=2), whole)
    monkeypatch.setattr(CpuBackend, "tuning", replace(CpuBackend.tuning, batch_rows=1))
    assert_same_forest(fitted(model, n_jobs=3), whole)
    assert len(set(batches)) > 1


@pytest.mark.parametrize("model", [*MODELS, RandomForestRegressor(max_features=1)])
def test_each_ordered_column_is_sorted_once(model, monkeypatch):
    features, presort = [], CpuBackend.presort
    monkeypatch.setattr(
        CpuBackend, "presort", lambda *arguments: features.extend(arguments[2]) or presort(*arguments)
    )
    monkeypatch.setattr(planner, "LANE_ROWS", 1)
    fitted(model, n_jobs=3)
    cuts_at_random = isinstance(model, ExtraTreesClassifier | ExtraTreesRegressor)
    assert sorted(features) == ([] if cuts_at_random else [0, 1, 3, 4, 5])  # column 2 is categorical


def test_threads_that_run_out_of_memory_leave_their_batches_to_one_thread(monkeypatch):
    def cramped(table, criterion, roots, *others):
        if len(roots) > 1 or threading.current_thread() is not threading.main_thread():
            raise MemoryError
        return grow(table, criterion, roots, *others)

    expected = fitted(RandomForestRegressor())
    monkeypatch.setattr(planner, "LANE_ROWS", 1)
    monkeypatch.setattr(forest, "grow", cramped)
    assert_same_forest(fitted(RandomForestRegressor(), n_jobs=3), expected)


def test_finished_trees_are_measured_when_memory_is_short(batches, monkeypatch):
    X, y = np.arange(2000.0)[:, None], np.random.default_rng(0).normal(size=2000)
    expected = RandomForestRegressor(40, random_state=0).fit(X, X[:, 0] > 999)
    for module in (memory, forest):
        monkeypatch.setattr(module, "available_host_memory", lambda: 2**22)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    assert_same_forest(clone(expected).fit(X, X[:, 0] > 999), expected)  # three nodes each
    batches.clear()
    with pytest.raises(MemoryError, match=r"39 more trees of about 2\d\d\d nodes needs [78]\.\d MiB"):
        clone(expected).fit(X, y)
    assert sum(batches) == 1


def test_ctrl_c_stops_the_other_threads_at_their_next_level(monkeypatch):
    started, finished = threading.Event(), []

    def interrupted(table, criterion, roots, settings, progress):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(30)
            raise KeyboardInterrupt
        started.set()
        for _ in range(3000):
            progress(1)
            threading.Event().wait(0.01)
        finished.append(True)

    model = fitted(RandomForestRegressor(), n_jobs=2)
    before = model.estimators_
    monkeypatch.setattr(planner, "LANE_ROWS", 1)
    monkeypatch.setattr(forest, "grow", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*messy_frame())
    assert not finished and model.estimators_ is before


def test_verbose_counts_trees(capsys):
    fitted(RandomForestRegressor(), verbose=1)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS)
def test_cuda_grows_the_same_forest(model, cuda):
    on_gpu = fitted(model, device=cuda, max_depth=3)
    assert on_gpu.device_ == on_gpu[0].device_ == "cuda:0"
    assert_same_forest(on_gpu, fitted(model, max_depth=3))


def test_device_arrays_are_fitted_and_predicted_in_one_kernel(emulator):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90, 4)), rng.random(90)
    data = X, np.digitize(X[:, 0] + X[:, 1], [0, 1]), weights
    model = RandomForestClassifier(9, max_depth=3, class_weight="balanced", oob_score=True, random_state=0)
    on_host, on_device = clone(model).fit(*data), [emulator.cupy.asarray(array) for array in data]
    assert_same_forest(model.fit(*on_device), on_host)
    emulator.counts.reset()
    probabilities = model.predict_proba(on_device[0])
    assert emulator.counts.kernels["traverse<double>"] == 1
    assert_array_equal(probabilities.get(), on_host.predict_proba(X))
    assert_array_equal(model.apply(on_device[0]).get(), on_host.apply(X))


def test_a_batch_that_runs_out_of_gpu_memory_is_halved(emulator, monkeypatch):
    def cramped(table, criterion, roots, *others):
        if len(roots) > 2:
            raise MemoryError
        return grow(table, criterion, roots, *others)

    expected = fitted(RandomForestRegressor(), max_depth=2)
    monkeypatch.setattr(forest, "grow", cramped)
    assert_same_forest(fitted(RandomForestRegressor(), max_depth=2, device="cuda"), expected)
