from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gputree.data import encode_labels, encode_targets

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "y",
    [
        [7, -500, 7],
        ["b", "a", "b"],
        [True, False, True],
        [2.0, -1.0, 2.0],
        np.array([b"b", b"a", b"b"]),
        np.array(["b", "a", "b"], object),
        np.array([3, 2, 3], "f4"),
        np.arange(-128, 128).repeat(2)[::-1].astype("i1"),
        np.array([2**64 - 1, 2**64 - 2, 2**64 - 1], "u8"),
        np.array([2**63 - 1, -(2**63), 0]),
        np.array(["m"] * 9001 + ["z", "a"] + ["m"] * 9000),
        np.array(["2021", "2020", "2021"], "M8[D]"),
        pd.Series(["b", "a", "b"]),
        pd.Series(pd.Categorical(["b", "a", "b"], ["c", "b", "a"], ordered=True)),
        pd.Series([5, 3, 5], dtype="category"),
        pd.Categorical(["b", "a", "b"]),
        pl.Series([5, 3, 5], dtype=pl.Int16),
        pa.array([True, False, True]),
        pa.chunked_array([["b"], ["a", "b"]]),
    ],
)
def test_labels_agree_with_numpy_unique(y):
    expected, inverse = np.unique(np.asarray(y), return_inverse=True)
    codes, (classes,) = encode_labels(y, len(y))
    assert_array_equal(classes, expected, strict=True)
    assert_array_equal(codes, inverse[None].astype(np.int32), strict=True)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_output_has_its_own_classes(make):
    codes, classes = encode_labels(make({"n": [9, 4, 9], "word": ["a", "c", "b"]}), 3)
    assert codes.tolist() == [[1, 0, 1], [0, 2, 1]]
    assert [each.tolist() for each in classes] == [[4, 9], ["a", "b", "c"]]


@pytest.mark.parametrize("y", [[0.5, 1], np.array([0.5, 1], object), pd.Series([0.5, 1], dtype="category")])
def test_continuous_labels_are_refused(y):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        encode_labels(y, 2)


def test_labels_of_mixed_types_are_refused():
    with pytest.raises(ValueError, match="Unknown label type"):
        encode_labels([1, "a"], 2)


@pytest.mark.parametrize("encode", [encode_labels, encode_targets])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1, 2, 3], "inconsistent numbers of samples: X has 2, y has 3"),
        (1, "y must have shape"),
        (np.zeros((2, 0)), "y must have shape"),
        (np.zeros((2, 1, 1)), "y must have shape"),
        ([1j, 2], "Complex data not supported"),
        ([1, np.inf], "y contains infinity"),
        ([1, np.nan], "y contains NaN"),
        ([1, None], "y contains NaN"),
        (["1", np.nan], "y contains NaN"),
        (np.ma.array([1, 2], mask=[0, 1]), "y contains NaN"),
        (pd.Series([1, None], dtype="Int64"), "y contains NaN"),
        (pd.Series([1, None], dtype="category"), "y contains NaN"),
        (pl.Series(["1", None]), "y contains NaN"),
        (pa.array([True, None]), "y contains NaN"),
    ],
)
def test_bad_y_is_named(encode, y, message):
    with pytest.raises(ValueError, match=message):
        encode(y, 2)


@pytest.mark.parametrize(
    "y", [[1, 0], [[1.0], [-0.0]], [True, False], [Decimal(1), 0], np.array([1, 0], ">f4"), pl.Series([1, 0])]
)
def test_targets_are_float64_without_negative_zero(y):
    targets = encode_targets(y, 2)
    assert_array_equal(targets, np.array([[1.0, 0.0]]), strict=True)
    assert not np.signbit(targets).any()


def test_targets_have_a_row_per_output_and_leave_y_alone():
    y = np.asfortranarray([[1, -0.0], [3, 4], [5, 1e150]])
    targets = encode_targets(y, 3)
    assert targets.flags.c_contiguous
    assert_array_equal(targets, y.T)
    assert np.signbit(y[0, 1])


@pytest.mark.parametrize("y", [[0, -1e151], [0, 10**400], ["a", "b"], np.array([1, 2], "M8[D]")])
def test_unusable_targets_are_refused(y):
    with pytest.raises(ValueError, match=r"\by\b"):
        encode_targets(y, 2)


def test_targets_too_small_to_square_are_refused():
    with pytest.raises(ValueError, match="All of y is smaller than 1e-130"):
        encode_targets([0, 1e-200], 2)
    assert encode_targets([1e-200, 1], 2).tolist() == [[1e-200, 1]]
