"""The kernel gives NumPy's bits, in a fixed number of calls and within bounded memory."""

from copy import copy

import numpy as np
import pytest
from scipy import sparse

from gputree.backends import devices
from gputree.backends.cuda import shapley
from gputree.estimators import attributing
from tests.data.test_sparse import on_gpu
from tests.export import cases
from tests.export.cases import model_named, numbers


def case(name, table):
    """A copy, since a model keeps its trees on the GPU for as long as it lives, and the cases live on."""
    model, X = cases.case(name, table)
    return copy(model), X


@pytest.fixture
def every_job_is_large(monkeypatch):
    monkeypatch.setattr(attributing, "_STEPS_IN_A_WALK", 1)
    monkeypatch.setattr(devices, "AUTO_PREDICT_WALKS", 1)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        *((name, "frame") for name in ("regressor", "two labels", "forest with surrogates", "extra trees")),
        *((name, "frame") for name in ("boosting", "binary exponential", "classifier")),
        ("deep", None),
    ],
)
def test_a_large_job_on_host_data_gets_numpys_bits(name, table, cuda, every_job_is_large, monkeypatch):
    model, X = case(name, table)
    X, results = X[:: len(X) // 20], []
    expected, solve = model.shap_values(X), attributing._solve
    monkeypatch.setattr(attributing, "_solve", lambda *given: results.append(solve(*given)) or results[-1])
    np.testing.assert_array_equal(model.set_params(device="auto").shap_values(X), expected, strict=True)
    assert [type(each).__module__ for each in results] == ["cupy"]


def test_small_jobs_and_device_cpu_stay_on_the_cpu(emulator, monkeypatch):
    model, X = case("forest", "numbers")
    model.set_params(device="auto").shap_values(X)
    monkeypatch.setattr(devices, "AUTO_PREDICT_WALKS", 1)
    model.set_params(device="cpu").shap_values(X)
    assert not emulator.counts.calls


@pytest.mark.parametrize("form", ["C", "F", "float32", "sparse"])
def test_device_arrays_give_device_arrays(form, cupy, monkeypatch):
    monkeypatch.setattr(attributing, "_BLOCK_ROWS", 25)
    model, X = case("binary boosting", "numbers")
    X = X[-70:].astype(np.float32 if form == "float32" else np.float64, order="F" if form == "F" else "C")
    X[::3, 0] = 0
    on_device = on_gpu(sparse.csr_matrix(X)) if form == "sparse" else cupy.asarray(X)
    values = model.shap_values(on_device)
    assert isinstance(values, cupy.ndarray)
    np.testing.assert_array_equal(values.get(), model.shap_values(X), strict=True)
    assert str(model.explain(cupy.asarray(X[0]))) == str(model.explain(X[0]))


def test_a_model_with_no_split_gives_zeros(cupy):
    model, X = case("one leaf", "numbers")
    np.testing.assert_array_equal(
        model.shap_values(cupy.asarray(X[:5])).get(), np.zeros((5, 3, 3)), strict=True
    )


@pytest.mark.parametrize("n_bytes", [1, 2**13, 2**17])
def test_threads_take_turns_where_their_stacks_would_not_fit(n_bytes, cupy, monkeypatch):
    monkeypatch.setattr(shapley, "_MOST_STACK_BYTES", n_bytes)
    model, X = case("extra trees", "numbers")
    np.testing.assert_array_equal(model.shap_values(cupy.asarray(X[:45])).get(), model.shap_values(X[:45]))


def test_the_calls_do_not_grow_with_the_trees_nor_the_memory_with_the_rows(emulator, monkeypatch):
    import cupy

    monkeypatch.setattr(attributing, "_BLOCK_ROWS", 20)
    monkeypatch.setattr(shapley, "_MOST_THREADS", 64)
    X, y = numbers()

    def cost(n_trees, n_rows):
        model = model_named("RandomForestRegressor", n_estimators=n_trees, max_depth=2, random_state=0).fit(
            X, y
        )
        rows = cupy.asarray(X[:n_rows])
        emulator.counts.reset()
        emulator.memory.reset()
        before, values = emulator.memory.live, model.shap_values(rows)
        assert emulator.counts.kernels["shapley<double>"] == n_rows // 20
        return emulator.counts.calls, emulator.memory.peak - before - values.nbytes

    cost(4, 40)  # a first call also fills CuPy's own caches
    few, many_trees, many_rows = cost(4, 40), cost(60, 40), cost(4, 200)
    assert many_trees[0] == few[0] and many_rows[1] == few[1]


def test_values_lie_on_the_gpu_of_their_rows_and_wait_for_its_stream(emulator):
    import cupy

    model, X = case("forest", "numbers")
    emulator.is_lazy = True
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X[:20])
    values = model.shap_values(rows)
    assert values.device.id == 1
    np.testing.assert_array_equal(values.get(), model.shap_values(X[:20]))


def test_a_large_job_goes_on_on_the_cpu_if_the_gpu_is_full(emulator, every_job_is_large):
    model, X = case("forest", "numbers")
    emulator.memory.fail_at(12)
    values = model.set_params(device="auto").shap_values(X[:20])
    assert emulator.memory.allocations == 12
    np.testing.assert_array_equal(values, model.set_params(device="cpu").shap_values(X[:20]))
