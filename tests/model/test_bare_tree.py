"""``tree_`` walks rows by itself, as scikit-learn's does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gputree
from tests.export.cases import case


@pytest.mark.parametrize("name", ["regressor", "classifier", "two values", "two labels", "one leaf"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_results_and_shapes_are_those_of_scikit_learns_tree(name, convert):
    model, X = case(name, "numbers")
    X = X[:200].astype(np.float32)
    ours, theirs = pickle.loads(pickle.dumps(model.tree_)), model.to_sklearn().tree_
    assert_array_equal(ours.apply(convert(X)), theirs.apply(X), strict=True)
    assert_array_equal(ours.predict(convert(X)), theirs.predict(X), strict=True)
    assert_array_equal(ours.decision_path(convert(X)).toarray(), theirs.decision_path(X).toarray())


def test_surrogates_are_followed():
    model, X = case("surrogates", "numbers")
    assert_array_equal(model.tree_.apply(X), model.apply(X))


def by_size():
    X = pd.DataFrame({"size": [10, 20, 30, 30]})
    return gputree.DecisionTreeRegressor(categorical_features=["size"]).fit(X, [5, 1, 9, 9]), X


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_categories_are_given_as_codes_and_any_other_number_is_missing(convert):
    codes = np.array([0, 1, 2, np.nan, 3, -1, 0.5, 1e30])[:, None]
    assert by_size()[0].tree_.predict(convert(codes)).ravel().tolist() == [5, 1, 9, 9, 9, 9, 9, 9]


def test_what_is_not_encoded_is_refused():
    model, X = by_size()
    for frame in (X, X.astype("category"), X.assign(size="large")):
        with pytest.raises(ValueError, match="cannot read column 'size'"):
            model.tree_.apply(frame)
    with pytest.raises(ValueError, match="X has 2 features, but the tree is expecting 1"):
        model.tree_.apply([[0, 1]])


def test_results_lie_on_the_device_of_the_rows(cupy):
    tree, codes = by_size()[0].tree_, np.array([[0.0], [1], [7]])
    assert_array_equal(tree.apply(cupy.asarray(codes)).get(), tree.apply(codes))
    assert_array_equal(tree.predict(cupy.asarray(codes)).get(), [[5], [1], [9]])
    assert_array_equal(tree.decision_path(cupy.asarray(codes)).toarray(), tree.decision_path(codes).toarray())
