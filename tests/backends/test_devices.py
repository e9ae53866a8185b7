"""Choosing a device, and what happens when the GPU cannot be used."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor, DeviceError
from gputree.backends import devices
from gputree.backends.cpu import threads
from gputree.backends.cuda import kernels
from tests.emulator.tensor import FakeTensor
from tests.helpers import assert_same_tree

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
y = (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.fixture
def every_job_is_large(monkeypatch):
    monkeypatch.setattr(devices, "AUTO_FIT_CELLS", 1)
    monkeypatch.setattr(devices, "AUTO_PREDICT_WALKS", 1)


def fit(device, features=X, labels=y):
    return DecisionTreeClassifier(max_depth=3, device=device).fit(features, labels)


def test_auto_takes_the_gpu_only_for_large_jobs_and_device_arrays(emulator, monkeypatch):
    assert fit("auto").device_ == "cpu"
    assert emulator.counts.calls == 0
    assert fit("auto", emulator.cupy.asarray(X)).device_ == "cuda:0"
    monkeypatch.setattr(devices, "AUTO_FIT_CELLS", X.size)
    assert fit("auto").device_ == "cuda:0"
    assert fit("cpu").device_ == "cpu"


def test_auto_counts_the_trees_of_one_frontier_and_not_the_rounds(emulator, monkeypatch):
    def device_of(kind, n_estimators, labels=y):
        return kind(n_estimators=n_estimators, max_depth=1).fit(X, labels).device_

    monkeypatch.setattr(devices, "AUTO_FIT_CELLS", 3 * X.size)
    assert device_of(gputree.GradientBoostingClassifier, 20) == "cpu"
    assert device_of(gputree.GradientBoostingClassifier, 1, np.arange(len(y)) % 3) == "cuda:0"
    assert device_of(gputree.RandomForestClassifier, 2) == "cpu"
    assert device_of(gputree.RandomForestClassifier, 3) == "cuda:0"


def test_arrays_are_used_and_answered_where_they_lie(cuda, cupy):
    model, reference = fit("auto", cupy.asarray(X), cupy.asarray(y)), fit("cpu")
    assert_same_tree(model.tree_, reference.tree_)
    assert_same_tree(fit("cpu", cupy.asarray(X), cupy.asarray(y)).tree_, reference.tree_)
    for method in ("predict", "predict_proba", "apply"):
        result = getattr(model, method)(cupy.asarray(X))
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), getattr(reference, method)(X))
    assert model.score(cupy.asarray(X), cupy.asarray(y)) == reference.score(X, y)
    words = np.array(["no", "yes"])
    assert_array_equal(fit(cuda, labels=words[y]).predict(cupy.asarray(X)), words[reference.predict(X)])


def test_tensors_and_a_second_gpu(emulator):
    with emulator.cupy.cuda.Device(1):
        tensor, labels = FakeTensor(emulator.cupy.asarray(X), requires_grad=True), emulator.cupy.asarray(y)
    model = fit("cuda", tensor, labels)
    assert model.device_ == fit("cuda:1").device_ == "cuda:1"
    assert model.predict(tensor).device.id == 1
    assert_same_tree(fit("cuda:0", tensor, labels).tree_, model.tree_)
    with pytest.raises(DeviceError, match="numbered 0 to 1"):
        fit("cuda:2")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("driver_version", [0, 13000])
def test_with_no_gpu_auto_is_silent_and_cuda_says_why(emulator, every_job_is_large, driver_version):
    emulator.n_devices, emulator.driver_version = 0, driver_version
    assert fit("auto").device_ == "cpu"
    with pytest.raises(DeviceError, match=r"No GPU was found.*device='cpu'"):
        fit("cuda")


@pytest.mark.filterwarnings("error")
def test_with_no_cupy_auto_is_silent_and_cuda_names_the_extra(monkeypatch, every_job_is_large):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert fit("auto").device_ == "cpu"
    with pytest.raises(DeviceError, match=r"CuPy is not installed.*cuda12 or cuda13"):
        fit("cuda")


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [
        ("old driver", DeviceError, "driver version is insufficient"),
        ("no compiler", DeviceError, "libnvrtc"),
        ("full card", MemoryError, r"needs [\d.]+ KiB on cuda:0"),
        ("memory taken", MemoryError, "ran out of memory on cuda:0"),
    ],
)
def test_an_unusable_gpu_makes_auto_warn_and_cuda_raise(
    emulator, every_job_is_large, monkeypatch, fault, error, cause
):
    def no_compiler(*_):
        raise RuntimeError("Failure finding libnvrtc.so")

    # A pool of its own, since arrays of earlier tests may keep parts of the default one free.
    pool, free = emulator.cupy.cuda.MemoryPool(), emulator.cupy.cuda.Device().mem_info[0]
    monkeypatch.setattr(emulator.cupy, "get_default_memory_pool", lambda: pool)
    if fault == "old driver":
        emulator.driver_version = 11000
    elif fault == "no compiler":
        monkeypatch.setattr(kernels, "_kernel", no_compiler)
    elif fault == "full card":
        emulator.memory.capacity -= free - 12_000
    else:
        emulator.memory.hidden = free - 12_000
    with pytest.warns(RuntimeWarning, match=cause):
        model = fit("auto")
    assert model.device_ == "cpu"
    assert_same_tree(model.tree_, fit("cpu").tree_)
    with pytest.raises(error, match=cause):
        fit("cuda")


def test_a_gpu_model_predicts_large_jobs_there_and_moves_to_a_machine_without_cupy(
    emulator, every_job_is_large, monkeypatch
):
    model = DecisionTreeRegressor(max_depth=3, device="cuda").fit(X, X[:, 0])
    emulator.counts.reset()
    expected = model.predict(X)
    assert isinstance(expected, np.ndarray)
    assert emulator.counts.calls > 0
    stored, stored_tree = pickle.dumps(model), pickle.dumps(model.tree_)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_array_equal(pickle.loads(stored).predict(X), expected)
    assert_same_tree(pickle.loads(stored_tree), model.tree_)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CPU"])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(ValueError, match="device must be"):
        fit(name)


def test_show_versions_names_the_cards_or_the_cause(emulator, capsys):
    gputree.show_versions()
    assert "cuda:1: Emulated GPU 1, sm_90, 16.0 GiB" in capsys.readouterr().out
    emulator.n_devices = 0
    gputree.show_versions()
    assert "No GPU was found" in capsys.readouterr().out


def test_import_loads_no_optional_library():
    heavy = "{'cupy', 'matplotlib', 'onnx', 'distributed', 'tqdm'}"
    code = f"import sys, gputree; gputree.DecisionTreeClassifier; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("n_jobs", "variable", "expected"),
    [
        (None, "", 8),
        (None, "3", 3),
        (None, "3,1", 3),
        (None, "64", 8),
        (None, "0", 8),
        (5, "3", 5),
        (-1, "3", 8),
        (-3, "", 6),
    ],
)
def test_thread_count(monkeypatch, n_jobs, variable, expected):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.thread_count(n_jobs) == expected
