"""What a fit asks of the device: work by the level, and no rows sent back."""

import numpy as np
import pytest

from tests.strategies import tree_for


def counted_fit(emulator, n_rows, criterion="squared_error", weighted=False, gaps=False, **parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    X[:, 2] = rng.integers(0, 6, n_rows)
    y = np.floor(abs(X.sum(axis=1) + rng.normal(size=n_rows))) % 4
    if gaps:
        X[rng.random(X.shape) < 0.1] = np.nan
    model = tree_for(criterion, device="cuda", random_state=0, **parameters)
    emulator.counts.reset()
    return model.fit(X, y, rng.random(n_rows) if weighted else None).tree_


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_each_level_costs_the_same_calls_and_one_wait(emulator, criterion):
    totals, n_nodes = [], []
    for depth in (2, 3, 6, 7):
        n_nodes.append(counted_fit(emulator, 600, criterion, max_depth=depth).node_count)
        counts = emulator.counts
        totals.append([counts.waits, counts.calls])
    narrow, _, wide = np.diff(totals, axis=0)
    assert n_nodes[3] - n_nodes[2] > 4 * (n_nodes[1] - n_nodes[0])
    assert narrow[0] == wide[0] == 1
    assert 0 < wide[1] <= narrow[1] + 10  # a level in which some nodes close takes a few more


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "gini", "class_weight": "balanced"},
        {"criterion": "entropy", "weighted": True},
        {"criterion": "poisson", "min_weight_fraction_leaf": 0.1},
        {"criterion": "absolute_error"},
        {"criterion": "gini", "categorical_features": [2]},
        {"gaps": True, "categorical_features": [2]},
        {"gaps": True, "missing": "surrogate", "categorical_features": [2]},
        {"gaps": True, "missing": "both"},
        {"max_features": 1},
        {"splitter": "random"},
        {"max_leaf_nodes": 3},
        {"monotonic_cst": [1, 0, 0]},
        {"max_bins": 16, "weighted": True},
    ],
    ids=lambda options: "-".join(f"{name}={value}" for name, value in options.items()),
)
def test_no_rows_return_to_the_host(emulator, options):
    """What comes back is the tree, which here is smaller than one byte a row."""
    n_rows = 2500
    assert counted_fit(emulator, n_rows, max_depth=2, **options).max_depth == 2
    assert 0 < emulator.counts.bytes_to_host < n_rows
