"""Input that lies on a GPU stays there, and is encoded as on the host."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.data import (
    class_weights,
    encode_labels,
    encode_targets,
    encode_weights,
    is_device_array,
    learn_schema,
    to_host,
)
from tests.emulator.tensor import FakeTensor

TINY = np.array([1e-45, -3e-42, 0, 2e-45, 1], "f4")[[0, 1, 2, 4, 0]]  # denormals, which CuPy flushes


def assert_same(on_device, on_host):
    assert is_device_array(on_device)
    assert_array_equal(to_host(on_device), on_host, strict=True)


@pytest.mark.parametrize("order", "CF")
def test_a_fit_array_is_not_copied(cupy, order):
    X = cupy.asarray(np.ones((4, 3), "f4", order=order))
    matrix, schema = learn_schema(X)
    assert matrix is X
    assert schema.encode(X) is X


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("listed", [None, [1], [True, True, True]])
def test_strided_features_equal_the_host(cupy, dtype, listed):
    X = np.random.default_rng(0).uniform(0, 5, (20, 6)).astype(dtype)
    expected, schema = learn_schema(X[:, ::2], listed)
    matrix, on_device = learn_schema(cupy.asarray(X)[:, ::2], listed)
    assert_same(matrix, expected)
    assert matrix.flags.c_contiguous or matrix.flags.f_contiguous
    assert on_device == schema
    assert_same(schema.encode(cupy.asarray(X)[:, 1::2]), schema.encode(X[:, 1::2]))


def test_denormals_and_signed_nan_survive(cupy):
    X = np.column_stack([TINY, TINY])
    X[2] = -np.nan
    expected, schema = learn_schema(X, [0])
    matrix, on_device = learn_schema(cupy.asarray(X), [0])
    assert_same(matrix, expected)
    assert on_device == schema
    assert_same(encode_targets(cupy.asarray(TINY), 5), encode_targets(TINY, 5))
    assert_same(encode_weights(cupy.asarray(abs(TINY)), 5), encode_weights(abs(TINY), 5))


def test_tensors_with_gradients_are_read_where_they_lie(cupy):
    X = np.arange(6.0).reshape(3, 2)
    tensor = FakeTensor(cupy.asarray(X), requires_grad=True)
    assert_same(tensor, X)
    assert_same(learn_schema(tensor)[0], X)
    assert_same(encode_targets(tensor, 3), X.T)


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f4"])
def test_labels_equal_the_host(cupy, dtype):
    y = (7 * np.random.default_rng(0).integers(-2, 3, (90, 2))).astype(dtype)
    expected, classes = encode_labels(y, 90)
    codes, on_device = encode_labels(cupy.asarray(y), 90)
    assert_same(codes, expected)
    for found, wanted in zip(on_device, classes, strict=True):
        assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 0.3}, {1: 1.7}]])
def test_class_weights_lie_with_the_codes(cupy, class_weight):
    rng = np.random.default_rng(0)
    (codes, classes), w = encode_labels(rng.integers(0, 3, (50, 2)), 50), rng.random(50)
    expected = class_weights(class_weight, codes, classes, w)
    assert_same(class_weights(class_weight, cupy.asarray(codes), classes, w), expected)
    assert_array_equal(class_weights(class_weight, codes, classes, cupy.asarray(w)), expected, strict=True)


@pytest.mark.parametrize(
    ("encode", "values", "message"),
    [
        (learn_schema, [[0, 1], [0, np.inf]], "Column 1 of X contains infinity"),
        (learn_schema, [[0, 2**60], [0, 2**60 + 1]], "Column 1 of X .* cannot tell apart"),
        (lambda y: encode_labels(y, 2), [0.5, 1], "Unknown label type"),
        (lambda y: encode_labels(y, 2), [np.nan, 1], "y contains NaN"),
        (lambda y: encode_targets(y, 2), [np.nan, 1], "y contains NaN"),
        (lambda w: encode_weights(w, 2), [-1, 1], "sample_weight contains negative"),
    ],
)
def test_bad_input_is_refused(cupy, encode, values, message):
    with pytest.raises(ValueError, match=message):
        encode(cupy.asarray(np.array(values)))
