"""X as an array, a list or a sparse matrix."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gputree.data import is_device_array, learn_schema, to_host

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")

NAN = np.nan
BASE = np.arange(12.0).reshape(4, 3)


class Tensor:
    """The part of a CPU torch tensor with a gradient that gputree touches."""

    dtype = "torch.float64"

    def __init__(self, array, requires_grad=True):
        self.array, self.requires_grad = array, requires_grad

    @property
    def __cuda_array_interface__(self):
        raise AttributeError("not a CUDA tensor")

    def __dlpack_device__(self):
        return 1, 0

    def detach(self):
        return Tensor(self.array, requires_grad=False)

    def cpu(self):
        return self

    def numpy(self):
        assert not self.requires_grad
        return self.array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_a_fit_array_is_not_copied(dtype, order):
    X = BASE.astype(dtype, order=order)
    matrix, schema = learn_schema(X)
    assert matrix is X
    assert schema.encode(X) is X
    assert (schema.names, schema.n_features, schema.n_categories.tolist()) == (None, 3, [0, 0, 0])


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(">f8"),
        lambda a: a.astype(">i4"),
        lambda a: a.repeat(2, axis=1)[:, ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(object),
        lambda a: a.astype(np.longdouble),
        lambda a: [[Decimal(v) for v in row] for row in a],
        unaligned,
        np.ndarray.tolist,
        np.matrix,
        np.ma.array,
        Tensor,
        pd.DataFrame,
    ],
)
def test_every_container_gives_a_plain_matrix(convert):
    for matrix in (learn_schema(convert(BASE))[0], learn_schema(BASE)[1].encode(convert(BASE))):
        assert type(matrix) is np.ndarray
        assert matrix.dtype in (np.float32, np.float64)
        assert matrix.flags.aligned and matrix.flags.forc
        assert_array_equal(matrix, BASE)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 1], bool, "f4"),
        ([6e-8, 65504], "f2", "f4"),
        ([-128, 127], "i1", "f4"),
        ([-(2**24), 2**24], "i8", "f4"),
        ([0, 2**30], "i8", "f4"),
        ([0, 2**24 + 1], "i4", "f8"),
        ([-(2**63), 2**60 + 2**10], "i8", "f8"),
        ([2**63, 2**63 + 2**11], "u8", "f8"),
    ],
)
def test_float32_is_used_when_it_loses_nothing(values, dtype, expected):
    X = np.array(values, dtype)[:, None]
    matrix, _ = learn_schema(X)
    assert matrix.dtype == expected
    assert matrix.tolist() == X.tolist()


@pytest.mark.parametrize(
    "X",
    [
        np.array([[0, 2**53], [1, 2**53 + 1]]),
        np.array([[0, 2**64 - 1], [1, 2**64 - 2]], "u8"),
        np.ma.array([[0, -(2**60)], [1, 1 - 2**60]], mask=[[1, 0], [0, 0]]),
        [[0.5, 2**60], [1.5, 2**60 + 1]],
        [[0, 2**80], [1, 2**80 + 1]],
    ],
)
def test_numbers_that_float64_merges_are_refused(X):
    with pytest.raises(ValueError, match=r"Column 1 of X .* cannot tell apart"):
        learn_schema(X)
    assert sorted(learn_schema(X, [1])[0][:, 1]) == [0, 1]


@pytest.mark.parametrize("listed", [None, [0]])
def test_decimals_that_float64_merges_are_refused(listed):
    with pytest.raises(ValueError, match="cannot tell apart"):
        learn_schema([[Decimal("0.5")], [Decimal("0.50000000000000000001")]], listed)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="longdouble is float64 here")
def test_longdoubles_that_float64_merges_are_refused():
    with pytest.raises(ValueError, match="cannot tell apart"):
        learn_schema(np.array([[1], [1 + np.finfo(np.longdouble).eps]], np.longdouble))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i8", object])
def test_masked_is_missing(dtype):
    X = np.ma.array(BASE.astype(dtype), mask=BASE == 4)
    assert_array_equal(learn_schema(X)[0], np.where(BASE == 4, NAN, BASE))
    assert X.data[1, 1] == 4


@pytest.mark.parametrize("n_rows", [2, 100_000])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_is_found_among_nan_and_huge_values(n_rows, order, infinity):
    X = np.full((n_rows, 3), np.finfo("f4").max, "f4", order=order)
    X[0] = NAN
    _, schema = learn_schema(X)
    X[-1, 2] = infinity
    for call in (learn_schema, schema.encode):
        with pytest.raises(ValueError, match="Column 2 of X contains infinity"):
            call(X)
    assert schema.encode(X, check_input=False) is X


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.arange(3), ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, "3D"),
        (None, ValueError, "2D array or a frame"),
        (np.zeros((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.zeros((2, 0)), ValueError, r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required"),
        ([[1, 2], [3]], ValueError, "X cannot be read"),
        ([[1j]], ValueError, "Complex data not supported"),
        ([[10**400]], ValueError, "too large for float64"),
        ([[10**400], [Decimal(1)]], ValueError, "too large for float64"),
        (np.array([[1.0], [{"a": 1}]], object), TypeError, "argument must be .* string.* number"),
        (np.array([[1.5, "a"], [2.5, "b"]]), ValueError, "Column 0 of X holds numbers written as text"),
        ([[1.5], ["?"]], ValueError, r"Column 0 of X mixes numbers with text, such as '\?'"),
    ],
)
def test_bad_input_is_named(X, error, message):
    with pytest.raises(error, match=message):
        learn_schema(X)


def test_a_wrong_width_names_the_owner():
    with pytest.raises(ValueError, match="X has 1 features, but Tree is expecting 3 features as input"):
        learn_schema(BASE)[1].encode(BASE[:, :1], owner="Tree")


@pytest.mark.parametrize("listed", [[1], np.array([1]), [False, True], np.array([False, True]), range(1, 2)])
def test_numeric_categories_are_coded_by_sorted_value(listed):
    X = np.array([[0.1, 30], [0.2, -7], [0.3, NAN], [0.4, 2.5]])
    matrix, schema = learn_schema(X, listed)
    assert_array_equal(matrix, [[0.1, 2], [0.2, 0], [0.3, NAN], [0.4, 1]])
    assert schema.columns[1].categories == (-7, 2.5, 30)
    assert_array_equal(schema.encode([[1, 30], [2, 0]]), [[1, 2], [2, NAN]])
    assert X[0, 1] == 30


def test_text_in_lists_and_arrays():
    matrix, schema = learn_schema([[1.5, "b"], [2.5, "a"], [None, None]])
    assert_array_equal(matrix, [[1.5, 1], [2.5, 0], [NAN, NAN]])
    assert schema.n_categories.tolist() == [0, 2]
    for dtype in ("U", "S", "T"):
        assert_array_equal(learn_schema(np.array([["b"], ["a"]], dtype))[0], [[1], [0]])


@pytest.mark.parametrize("listed", ["auto", 1, [3], [-1], [True], ["a"], [0.5], [0, "a"], np.array(1)])
def test_bad_categorical_features(listed):
    with pytest.raises(ValueError, match="categorical_features"):
        learn_schema(BASE, listed)


def test_host_data_is_not_on_a_device():
    for x in (BASE, BASE.tolist(), Tensor(BASE), pd.DataFrame(BASE, columns=["detach", "b", "c"])):
        assert not is_device_array(x)
        assert_array_equal(to_host(x), BASE)
