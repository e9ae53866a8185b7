import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

from gputree.data import class_weights, encode_labels, encode_weights

pytestmark = pytest.mark.filterwarnings("error")


def row_weights(class_weight, y, sample_weight=None):
    return class_weights(class_weight, *encode_labels(y, len(y)), encode_weights(sample_weight, len(y)))


@pytest.mark.parametrize(
    "given",
    [
        2,
        np.float32(2),
        [2, 2],
        np.full(2, 2, ">f8"),
        np.full(4, 2.0)[::2],
        pd.Series([2, 2]),
        pl.Series([2, 2]),
    ],
)
def test_weights_are_contiguous_float64(given):
    weights = encode_weights(given, 2)
    assert_array_equal(weights, np.array([2.0, 2.0]), strict=True)
    assert weights.flags.c_contiguous


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, -1], "negative"),
        ([1, np.nan], "NaN"),
        ([1, None], "NaN"),
        (np.inf, "infinity"),
        ([0, 0], "zero"),
        ([1], "shape"),
        ([[1], [1]], "shape"),
        ("balanced", "must hold numbers"),
    ],
)
def test_bad_weights_are_named(given, message):
    with pytest.raises(ValueError, match=f"sample_weight .*{message}"):
        encode_weights(given, 2)


@pytest.mark.parametrize(
    ("class_weight", "n_outputs"),
    [("balanced", 1), ("balanced", 3), ({0: 0.3, 2: 7}, 1), ({}, 1), ([{1: 0.1}, {0: 0, 3: 1.7}], 2)],
)
def test_class_weights_equal_scikit_learn_bit_for_bit(class_weight, n_outputs):
    rng = np.random.default_rng(0)
    y, w = rng.integers(0, 4, (101, n_outputs)), rng.random(101)
    expected = compute_sample_weight(class_weight, y)
    assert_array_equal(row_weights(class_weight, y), expected)
    assert_array_equal(row_weights(class_weight, y, w), expected * w)


def test_without_class_weight_the_sample_weights_pass_through():
    assert row_weights(None, [0, 1]) is None
    assert row_weights(None, [0, 1], [3, 4]).tolist() == [3, 4]


def test_a_dict_may_name_an_absent_class():
    assert row_weights({"1": 2, "2": 3, "absent": 9}, ["2", "1"]).tolist() == [3, 2]


@pytest.mark.parametrize(
    "class_weight",
    [{"0": 2, "1": 3}, {0: 2, 7: 3}, {0: -1}, {0: np.nan}, {0: "2"}, {0: 0, 1: 0}, "auto", [{}, {}], [1, 2]],
)
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        row_weights(class_weight, [0, 1])


def test_a_product_that_overflows_is_refused():
    with pytest.raises(ValueError, match="class_weight times sample_weight contains NaN or infinity"):
        row_weights({0: 1e200}, [0, 1], 1e200)


def test_weights_whose_sum_overflows_are_refused():
    with pytest.raises(ValueError, match="sample_weight is so large"):
        encode_weights(np.full(200, 1e308), 200)
