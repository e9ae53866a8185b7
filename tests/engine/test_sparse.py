"""A sparse matrix gives the tree of the dense one, at a cost that follows its stored values."""

import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gputree import DecisionTreeClassifier, RandomForestClassifier
from gputree.engine.sparse import reader
from tests.helpers import assert_same_tree
from tests.strategies import CRITERIA, make_case, tree_for


def sparse_case(seed, n_rows, **fixed):
    """A random problem, in each column of which none, some or all of the values have been made zero."""
    rng = np.random.default_rng(seed)
    case = make_case(seed, n_rows, **{"n_features": int(rng.choice([1, 3, 6, 14]))} | fixed)
    X = abs(case.X) if rng.random() < 0.3 else case.X.copy()
    X[rng.random(X.shape) < rng.choice([0, 0.3, 0.7, 0.9, 0.9, 1], X.shape[1])] = 0
    return replace(case, X=X)


def check(case, device="cpu"):
    stored, dense = replace(case, X=sparse.csr_array(case.X)), case.fit()
    model = stored.fit(device=device)
    assert_same_tree(model.tree_, dense.tree_)
    np.testing.assert_array_equal(model.apply(stored.X), dense.apply(case.X))


@settings(max_examples=80)
@given(st.integers(0, 2**32 - 1), st.sampled_from([40, 70, 25, 12, 2, 1]), st.booleans())
def test_every_option_gives_the_dense_tree(seed, n_rows, has_tiny_blocks):
    with patch.object(reader, "_BLOCKS_A_CHUNK", 2**14 if has_tiny_blocks else 4):
        check(sparse_case(seed, n_rows))


@pytest.mark.parametrize(
    ("criterion", "options"),
    [
        *((criterion, {}) for criterion in CRITERIA),
        ("gini", {"max_features": 2, "weights": "real"}),
        ("entropy", {"missing": "surrogate", "max_surrogates": 2, "most_levels": 3}),
        ("squared_error", {"max_bins": 4, "monotonic": True}),
        ("gini", {"splitter": "random", "max_features": 3}),
    ],
    ids=str,
)
def test_cuda_gives_the_dense_tree(cuda, criterion, options):
    plain = {
        "n_features": 6,
        "n_classes": 3,
        "gaps": 0.1,
        "most_levels": 0,
        "splitter": "best",
        "max_depth": 4,
    }
    plain |= {"missing": "learn", "max_features": None, "max_bins": None, "max_leaf_nodes": None}
    case = sparse_case(3, 60, criterion=criterion, **plain | options)
    assert case.fit().tree_.max_depth > 1
    check(case, cuda)


def scattered(n_rows, n_columns, per_row=4, n_used=300):
    """The same values whatever the number of columns, among which the used ones are spread evenly."""
    rng = np.random.default_rng(0)
    columns = rng.integers(0, n_used, n_rows * per_row) * (n_columns // n_used)
    entries = rng.normal(size=len(columns)), (np.arange(n_rows).repeat(per_row), columns)
    return sparse.csr_array(entries, shape=(n_rows, n_columns)), rng.integers(0, 40, n_rows)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=60),
        DecisionTreeClassifier(missing="surrogate", max_bins=4, max_depth=30),
        tree_for("absolute_error", splitter="random", max_features=0.5, max_depth=30),
        RandomForestClassifier(4, max_depth=60),
    ],
    ids=repr,
)
def test_memory_does_not_follow_rows_or_nodes_times_columns(model):
    n_columns = 60_000
    X, y = scattered(400, n_columns)
    tracemalloc.start()
    try:
        model.set_params(device="cpu", random_state=0).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**25 + 200 * n_columns  # the CPU backend reserves the first part and never touches it


@pytest.mark.parametrize("max_features", [None, 0.3])
def test_calls_and_waits_do_not_grow_with_the_columns(emulator, max_features):
    totals = []
    for n_columns in (300, 30_000):
        model = DecisionTreeClassifier(device="cuda", max_depth=3, max_features=max_features, random_state=0)
        emulator.counts.reset()
        model.fit(*scattered(60, n_columns))
        totals.append(np.array([emulator.counts.calls, emulator.counts.waits]))
    assert (totals[1] <= 1.2 * totals[0]).all()
