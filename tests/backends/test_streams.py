"""Work on different streams is put in order. The machine is lazy, so a missing wait gives wrong values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gputree import DecisionTreeClassifier, GradientBoostingClassifier, RandomForestClassifier
from gputree.backends.devices import open_gpu
from tests.emulator.tensor import FakeTensor
from tests.helpers import assert_same_tree

X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
y = (X[:, 0] > X[:, 1]).astype(int)


@pytest.fixture
def cupy(emulator):
    emulator.is_lazy = True
    return emulator.cupy


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (DecisionTreeClassifier(), "predict"),
        (DecisionTreeClassifier(), "apply"),
        (RandomForestClassifier(2), "predict_proba"),
        (GradientBoostingClassifier(n_estimators=2), "decision_function"),
        (GradientBoostingClassifier(n_estimators=2), "staged_decision_function"),
    ],
)
def test_x_may_be_overwritten_as_soon_as_a_prediction_returns(cupy, model, method):
    def predict(rows):
        result = getattr(model, method)(rows)
        return next(result) if method.startswith("staged") else result

    model = clone(model).fit(X, y)
    with cupy.cuda.Stream(non_blocking=True) as side:
        on_device = cupy.asarray(X)
    side.synchronize()
    predicted = predict(FakeTensor(on_device))
    with side:
        on_device.fill(0)  # as torch may, once the tensor is freed
    side.synchronize()
    assert_array_equal(predicted.get(), predict(X))


@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, ::2]], ids=["whole", "strided"])
def test_a_copy_between_gpus_sees_earlier_writes_and_no_later_ones(cupy, view):
    backend = open_gpu(0)
    with cupy.cuda.Device(1):
        source = cupy.asarray(X) * 2
    copy = backend.put(source[view])
    with cupy.cuda.Device(1) as device:
        source.fill(0)
        device.synchronize()
    assert copy.device.id == 0
    assert_array_equal(copy.get(), 2 * X[view])


def test_a_fit_gathers_its_inputs_from_other_gpus(cupy):
    weights = np.linspace(1, 2, len(y))
    with cupy.cuda.Device(1):
        features, labels = cupy.asarray(X), cupy.asarray(y)
    model = DecisionTreeClassifier(max_depth=2, class_weight="balanced", device="cuda:0")
    on_gpu = model.fit(features, labels, cupy.asarray(weights)).tree_
    assert_same_tree(on_gpu, model.set_params(device="cpu").fit(X, y, weights).tree_)
