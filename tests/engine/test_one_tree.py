"""The tree does not depend on the device, the threads, the order of the rows, or units."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from gputree.backends.cpu import scan
from gputree.backends.devices import run_fit
from gputree.engine import Root, grow
from gputree.estimators.parameters import settings_of
from tests.helpers import assert_same_tree
from tests.strategies import CRITERIA, cases, make_case, tree_for

TILE = 1024


def assert_same_on(cuda, case):
    import cupy

    on_host, on_device = case.fit(), case.fit(device=cuda)
    assert on_device.device_.startswith("cuda")
    assert_same_tree(on_device.tree_, on_host.tree_)
    assert_array_equal(on_device.apply(cupy.asarray(case.X)).get(), on_host.apply(case.X))


@settings(max_examples=25)  # most of the time goes to compiling each example's fused kernels
@given(case=cases((40, 300, 5, 1)))
def test_cuda_equals_numpy(cuda, case):
    assert_same_on(cuda, case)


@settings(max_examples=5)
@given(case=cases((300,), most_levels=50, n_features=3, max_depth=3))
def test_cuda_equals_numpy_with_many_levels(cuda, case):
    assert_same_on(cuda, case)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [TILE - 1, TILE, TILE + 1, 3 * TILE + 7])
def test_cuda_equals_numpy_around_a_tile(cuda, n_rows, criterion):
    seed = n_rows * len(CRITERIA) + CRITERIA.index(criterion)
    assert_same_on(cuda, make_case(seed, n_rows, criterion=criterion, n_features=2, max_depth=3))


@settings(max_examples=120)
@given(case=cases((40, 300, 5)) | cases((300,), most_levels=50))
def test_any_order_of_the_rows(case):
    shuffled = case.take(np.random.default_rng(0).permutation(len(case.X)))
    assert_same_tree(shuffled.fit().tree_, case.fit().tree_)


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "squared_error", "weights": None, "gaps": 0},
        {"criterion": "poisson", "weights": "real", "missing": "surrogate", "gaps": 0.1},
        {"criterion": "gini", "n_classes": 6, "weights": "wide", "gaps": 0.1},
        {"criterion": "entropy", "n_classes": 3, "weights": "whole", "max_features": 8},
        {"criterion": "squared_error", "max_bins": 256, "most_levels": 50},
        {"criterion": "gini", "splitter": "random"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_any_number_of_threads(options):
    """The table is several blocks large, so threads share nodes and columns differently for each count."""
    plain = {"splitter": "best", "max_bins": None, "max_features": None, "min_impurity_decrease": 0}
    case = make_case(1, 30_000, n_features=12, max_depth=3, **plain | {"most_levels": 0} | options)
    alone = case.fit(n_jobs=1).tree_
    assert alone.max_depth > 1
    for n_jobs in (2, 5):
        assert_same_tree(case.fit(n_jobs=n_jobs).tree_, alone)


@settings(max_examples=40)
@given(case=cases((300,), splitter="best", max_bins=None), n_jobs=...)
def test_small_tiles_with_carries(case, n_jobs: bool):
    """Blocks of 64 cells cut nodes at many places, as blocks of the usual size do on a large table."""
    expected = case.fit(max_depth=3).tree_
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "BLOCK_CELLS", 64)
        assert_same_tree(case.fit(max_depth=3, n_jobs=1 + n_jobs).tree_, expected)


@pytest.mark.parametrize("criterion", CRITERIA[:5])
@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_sparse_tiles_with_carries_equal_histograms(criterion, missing):
    """Columns longer than a block, with few distinct values, take both of the scan's special paths."""
    rng, n_rows = np.random.default_rng(0), scan.BLOCK_CELLS + 5000
    X = rng.integers(0, 30, (n_rows, 2)).astype(np.float32)
    y = (X.sum(axis=1) / 12 + rng.random(n_rows) * 2).astype(int) + (criterion == "gamma")
    X[rng.random(X.shape) < 0.05] = np.nan
    exact, binned = (
        tree_for(criterion, max_depth=2, missing=missing, max_bins=bins, n_jobs=2).fit(X, y).tree_
        for bins in (None, 256)
    )
    assert_same_tree(exact.rules, binned.rules)
    assert_allclose(exact.gain, binned.gain, rtol=1e-9)


def tie_free(seed, n_rows=200):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = np.rint(2**10 * (X[:, 0] * X[:, 1] + rng.normal(size=n_rows))) / 2**10
    return X, y, rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize(("a", "b"), [(1e-120, 0), (1e120, -3e120), (3.7, 1e5), (1, 2.0**40)])
@pytest.mark.parametrize("weighted", [False, True])
def test_units_of_the_target(a, b, weighted, device):
    X, y, weights = tie_free(0)
    model, weights = tree_for("squared_error", max_depth=4, device=device), weights if weighted else None
    plain, scaled = model.fit(X, y, weights).tree_, model.fit(X, a * y + b, weights).tree_
    assert_same_tree(scaled.rules, plain.rules)
    assert_allclose(scaled.value, a * plain.value + b, rtol=1e-12, atol=a * 1e-12)
    assert_allclose(scaled.impurity, a * a * plain.impurity, rtol=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("c", [1e-250, 0.3, 1e250])
def test_units_of_the_weights(criterion, c):
    X, y, weights = tie_free(1)
    y = abs(y) if criterion in CRITERIA[2:] else np.floor(y) % 3
    model = tree_for(criterion, max_depth=4, min_weight_fraction_leaf=0.03, min_impurity_decrease=1e-4)
    plain, scaled = model.fit(X, y, weights).tree_, model.fit(X, y, c * weights).tree_
    assert_same_tree(scaled.rules, plain.rules)
    assert_allclose(scaled.weighted_n_node_samples, c * plain.weighted_n_node_samples)
    assert_allclose(scaled.value, plain.value)


@settings(max_examples=80)
@given(
    case=cases(
        (40, 12), weights="whole", min_samples_split=2, min_samples_leaf=1, splitter="best", max_bins=None
    )
)
def test_whole_weights_equal_repeated_rows(case):
    case = case.take(case.weights > 0)
    repeated = replace(case.take(np.arange(len(case.X)).repeat(case.weights)), weights=None).fit().tree_
    weighted = case.fit().tree_
    assert_same_tree(replace(weighted, n_node_samples=repeated.n_node_samples), repeated)


@settings(max_examples=6)
@given(case=cases((60,)))
def test_roots_in_one_frontier_equal_separate_fits(device, case):
    model, rng = tree_for(**case.parameters | {"max_depth": 3}), np.random.default_rng(0)
    problem = model._problem(case.X, case.y, None)
    rules = settings_of(model, problem.schema, len(case.X))
    criterion = model._criterion(problem, rules)
    n_rows = len(case.X)
    weights = [
        None,
        rng.poisson(1.0, n_rows) * 1.0,
        rng.random(n_rows),
        np.eye(n_rows)[0],
        rng.random(n_rows),
    ]

    def job(backend):
        table, data = problem.on(backend, rules, reused=True)
        roots = [
            Root.of(backend, data.targets, None if own is None else backend.put(own), seed)
            for seed, own in enumerate(weights)
        ]
        return grow(table, criterion, roots, rules), [grow(table, criterion, [r], rules)[0] for r in roots]

    for together, alone in zip(*run_fit(device, 1, problem.X, len(weights), job), strict=True):
        assert_same_tree(together, alone)
