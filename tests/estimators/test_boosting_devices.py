"""One boosted model on every device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree import HistGradientBoostingClassifier
from tests.helpers import messy_frame
from tests.training.boosting.cases import LOSSES, assert_same_model, booster, data, targets


@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("loss", LOSSES)
def test_cuda_equals_numpy(cuda, loss, max_bins):
    X, y = data(loss, 150)
    models = [booster(loss, n_estimators=3, max_bins=max_bins, device=on).fit(X, y) for on in (cuda, "cpu")]
    assert models[0].device_.startswith("cuda")
    assert_same_model(*models)


@pytest.mark.parametrize("loss", LOSSES)
def test_cuda_equals_numpy_with_every_option(cuda, loss):
    X, signal = messy_frame(n_rows=200)
    weights = np.random.default_rng(0).random(200) * (np.arange(200) % 9 > 0)
    options = {"subsample": 0.7, "n_iter_no_change": 3, "max_features": 4, "l2_regularization": 0.5}
    options |= {"missing": "both", "max_leaf_nodes": 5, "ccp_alpha": 1e-4, "warm_start": True}
    models = [booster(loss, random_state=1, device=on, **options) for on in (cuda, "cpu")]
    for model in models:
        for n_rounds in (1, 2):
            model.set_params(n_estimators=n_rounds).fit(X, targets(loss, signal), weights)
    assert_same_model(*models)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_cuda_equals_numpy_on_tied_targets_with_outliers(cuda, loss):
    X, signal = data(loss, 200)
    y = np.where(X[:, 3] > 1.8, -1e6, np.minimum(signal.round(), 0))
    assert_same_model(*(booster(loss, n_estimators=3, device=on).fit(X, y) for on in (cuda, "cpu")))


@pytest.mark.parametrize("loss", ["poisson", "binary", "multiclass"])
def test_device_arrays_get_device_predictions(cuda, loss):
    import cupy

    X, y = data(loss, 100)
    on_device = cupy.asarray(X)
    model = booster(loss, n_estimators=2, device="auto").fit(on_device, cupy.asarray(y))
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            *_, last = getattr(model, f"staged_{method}")(on_device)
            assert_array_equal(last.get(), getattr(model, method)(X))
            assert_array_equal(getattr(model, method)(on_device).get(), last.get())
    assert_array_equal(model.apply(on_device).get(), model.apply(X))


@pytest.mark.parametrize("loss", ["huber", "multiclass"])
def test_no_row_data_comes_back_and_no_memory_stays(emulator, loss):
    moved, live = [], emulator.memory.live
    for n_rows in (300, 3000):
        X, y = data(loss, n_rows)
        model = booster(loss, n_estimators=2, max_depth=1, subsample=0.8, n_iter_no_change=5, device="cuda")
        before = emulator.counts.bytes_to_host
        model.set_params(random_state=0).fit(X, y, np.arange(n_rows) % 3)
        moved.append(emulator.counts.bytes_to_host - before)
        assert emulator.memory.live <= live
    assert 0 < moved[1] <= moved[0] + 64


def test_a_round_does_not_depend_on_its_batches(monkeypatch):
    X, y = data("multiclass")
    together = booster("multiclass").fit(X, y)
    monkeypatch.setattr("gputree.backends.cpu.CpuBackend.free_memory", lambda self: 1)
    assert_same_model(booster("multiclass").fit(X, y), together)


@pytest.mark.parametrize("loss", ["huber", "multiclass"])
def test_threads_change_nothing(loss):
    X, y = data(loss, 70_000)
    assert_same_model(*(booster(loss, n_estimators=2, max_depth=2, n_jobs=n).fit(X, y) for n in (1, 3)))


@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("loss", LOSSES)
def test_row_order_changes_nothing(loss, max_bins):
    X, y = data(loss)
    rng = np.random.default_rng(0)
    weights, order = rng.random(len(y)), rng.permutation(len(y))
    shuffled = booster(loss, max_bins=max_bins).fit(X[order], y[order], weights[order])
    assert_same_model(shuffled, booster(loss, max_bins=max_bins).fit(X, y, weights))


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("tweedie", {"interaction_cst": [{"size", "wood"}, {"size", "felled"}], "max_bins": 16}),
        ("quantile", {"interaction_cst": "pairwise", "max_features": 3, "scoring": "r2"}),
        ("exponential", {"class_weight": "balanced", "scoring": "roc_auc", "l2_regularization": 1.0}),
    ],
)
def test_cuda_equals_numpy_with_constraints_and_validation_rows(cuda, loss, options):
    X, signal = messy_frame(n_rows=200)
    y, options = targets(loss, signal), options | {"monotonic_cst": {"size": 1, "felled": -1}}
    models = [booster(loss, n_estimators=2, random_state=0, device=on, **options) for on in (cuda, "cpu")]
    for model in models:
        model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], sample_weight_val=np.arange(50) % 3)
    assert_same_model(*models)


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_validation_rows_may_lie_on_the_device(cuda, device):
    import cupy

    X, y = data("binary", 100)
    models = [
        HistGradientBoostingClassifier(max_iter=2, max_depth=1, scoring="roc_auc", device=device).fit(
            put(X), put(y), X_val=put(X[:40]), y_val=put(y[:40]), sample_weight_val=put(np.arange(40.0))
        )
        for put in (cupy.asarray, np.asarray)
    ]
    assert_same_model(*models)


def test_constraints_and_validation_rows_add_no_waits_to_a_level(emulator):
    X, y = data("gamma", 400)
    constraints = {"monotonic_cst": [1, 0, 0, 0], "interaction_cst": [{0, 1}, {0, 2}]}

    def waits(depth, parameters, given):
        model = booster("gamma", n_estimators=1, max_depth=depth, device="cuda", **parameters)
        before = emulator.counts.waits
        assert model.fit(X, y, **given)[0, 0].get_depth() == depth
        return emulator.counts.waits - before

    plain, full = ({}, {}), (constraints, {"X_val": X, "y_val": y})
    assert waits(4, *full) - waits(2, *full) == waits(4, *plain) - waits(2, *plain) > 0
