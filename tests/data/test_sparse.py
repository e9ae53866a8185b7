"""Sparse matrices as users have them."""

import copy
from unittest.mock import Mock, patch

import numpy as np
import pytest
from scipy import sparse

from gputree.data import is_device_array, learn_schema, to_host

DENSE = np.array([[0, 3, 0, 1], [0, 0, 0, 0], [2, 0, 0, 5], [0, 7, 0, 0], [0, 0, 0, 0]])


def encoded(X, *arguments):
    matrix = to_host(learn_schema(X, *arguments)[0])
    return matrix[:, np.arange(matrix.shape[1])]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", ["matrix", "array"])
def test_every_format(form, kind):
    np.testing.assert_array_equal(encoded(getattr(sparse, f"{form}_{kind}")(DENSE)), DENSE)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f4", "f8", "g"])
@pytest.mark.parametrize("values", [DENSE, 0 * DENSE], ids=["some", "none"])
def test_every_dtype(dtype, values):
    np.testing.assert_array_equal(encoded(sparse.csr_array(values.astype(dtype))), values.astype(dtype))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", ["f4", "i1", "?"])
def test_unsorted_and_duplicate_entries_are_read_as_toarray_reads_them_and_left_alone(form, dtype):
    rng = np.random.default_rng(0)
    values = (rng.uniform(-100, 100, 60) * (rng.random(60) < 0.8)).astype(dtype)
    X = form((values, rng.integers(0, 4, 60), np.array([0, 30, 30, 50, 60])), shape=(4, 4))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    for array in (X.data, X.indices, X.indptr):
        array.setflags(write=False)
    before = copy.deepcopy(vars(X))
    np.testing.assert_array_equal(encoded(X), X.toarray())
    np.testing.assert_equal(vars(X), before)


def test_categories_get_the_codes_of_the_dense_column():
    values = np.array([[-4, 0], [0, 1], [np.nan, 0], [9, 0], [0, 2.5]])
    np.testing.assert_array_equal(encoded(sparse.csr_array(values), [0]), learn_schema(values, [0])[0])
    # Zero is a category like any other, so it is missing if fit never saw it.
    schema = learn_schema(values + 1, [0])[1]
    np.testing.assert_array_equal(schema.encode(sparse.csr_array(values))[:, 0], schema.encode(values)[:, 0])


def test_a_column_of_only_nan_is_known_to_be_empty():
    X = sparse.csr_array(np.array([[np.nan, np.nan, 0], [0, np.nan, 0]]))
    assert learn_schema(X)[1].empty_columns == {1}


def test_large_integers_may_merge_only_across_columns():
    large = np.array([[2**60, 0, 1], [0, 2**60 + 1, 0]])
    np.testing.assert_array_equal(encoded(sparse.csr_array(large)), large.astype(float))
    large[0, 1] = 2**60
    with pytest.raises(ValueError, match="Column 1 of X holds distinct numbers"):
        learn_schema(sparse.csr_array(large))


def with_bad_index():
    X = sparse.csr_array(DENSE)
    X.indices[0] = 4
    return X


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.csr_array([[0, 0, np.inf], [0, -np.inf, 0]]), "Column 1 of X contains infinity"),
        (sparse.csr_array([[0, 1j]]), "Complex data not supported"),
        (sparse.csr_array((0, 3)), "0 sample"),
        (sparse.coo_array(np.array([1, 0])), "must be a 2D array"),
        (with_bad_index(), "indices outside its shape"),
    ],
)
def test_errors_name_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(X)


def on_gpu(X):
    """The emulator has no cuSPARSE, from which a constructor takes only a descriptor that we never read."""
    import cupy
    import cupyx
    from cupyx.scipy import sparse as gpu

    if X.format == "coo":
        arrays = cupy.asarray(X.data), (cupy.asarray(X.row), cupy.asarray(X.col))
    else:
        parts = (X.data, X.offsets) if X.format == "dia" else (X.data, X.indices, X.indptr)
        arrays = tuple(map(cupy.asarray, parts))
    with patch.dict(vars(cupyx), cusparse=Mock()):
        return getattr(gpu, f"{X.format}_matrix")(arrays, shape=X.shape)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia"])
def test_cupy_matrices_stay_on_the_gpu(cuda, form):
    X = on_gpu(sparse.coo_array(DENSE.astype("f4")).asformat(form))
    assert is_device_array(learn_schema(X)[0])
    np.testing.assert_array_equal(encoded(X), DENSE)


def test_cupy_duplicates_and_categories(cuda):
    X = sparse.coo_array(
        ([1.0, 2, 4, -1, 1e-40], ([2, 0, 2, 1, 1], [1, 0, 1, 0, 1])), shape=(3, 2), dtype="f4"
    )
    np.testing.assert_array_equal(encoded(on_gpu(X), [0]), learn_schema(X.toarray(), [0])[0])
