"""What a fit asks of the device: work by the level, and no rows sent back."""

import numpy as np
import pytest

from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from gputree.backends.cuda.fusion import plan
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
def test_no_rows_return_to_the_host_and_every_function_is_fused(emulator, monkeypatch, options):
    """What comes back is the tree, which here is smaller than one byte a row."""
    monkeypatch.setattr(plan, "PLANS", {})
    n_rows = 2500
    assert counted_fit(emulator, n_rows, max_depth=2, **options).max_depth == 2
    assert 0 < emulator.counts.bytes_to_host < n_rows
    assert plan.PLANS and not plan.refusals()


def work_of(emulator, model, X, y, **parameters):
    emulator.counts.reset()
    model.set_params(device="cuda", random_state=0, **parameters).fit(X, y)
    return np.array([emulator.counts.calls, emulator.counts.waits])


def tiny_table(n_classes=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)).astype(np.float32)
    y = X.sum(axis=1) + rng.normal(size=len(X))
    return X, y if n_classes is None else y.argsort().argsort() * n_classes // len(y)


@pytest.mark.parametrize(
    "model, n_classes, most",
    [
        (DecisionTreeRegressor(), None, [40, 1]),
        (DecisionTreeClassifier(), 100, [40, 2]),
        (RandomForestClassifier(3), 7, [60, 2]),
        (GradientBoostingClassifier(n_estimators=1, max_bins=16), 2, [30, 1]),
    ],
    ids=["tree", "classes", "forest", "bins"],
)
def test_a_level_keeps_to_its_calls_and_waits(emulator, model, n_classes, most):
    shallow, deep = (work_of(emulator, model, *tiny_table(n_classes), max_depth=depth) for depth in (2, 5))
    assert ((deep - shallow) / 3 <= most).all()


def test_a_level_of_many_categorical_columns_keeps_to_its_calls_and_waits(emulator):
    X, y = tiny_table()
    X[::9, 0] = np.nan
    codes = np.random.default_rng(1).integers(0, np.arange(30) // 2 + 2, (len(X), 30))
    X, y = np.c_[X, codes].astype(np.float32), y + codes[:, -1] % 2
    model = DecisionTreeRegressor(categorical_features=list(range(4, 34)))
    shallow, deep = (work_of(emulator, model, X, y, max_depth=depth) for depth in (1, 3))
    assert ((deep - shallow) / 2 <= [80, 2]).all()


@pytest.mark.parametrize(
    "model, n_classes", [(GradientBoostingRegressor, None), (GradientBoostingClassifier, 2)]
)
def test_a_round_adds_few_calls_and_one_wait_to_its_levels(emulator, model, n_classes):
    def of_round(depth):
        few, many = (
            work_of(emulator, model(n_estimators=n, max_bins=16), *tiny_table(n_classes), max_depth=depth)
            for n in (1, 3)
        )
        return (many - few) / 2

    of_two_levels = of_round(2)
    assert (of_two_levels - 2 * (of_round(3) - of_two_levels) <= [30, 1]).all()


def test_more_trees_in_a_forest_take_no_more_calls_or_waits(emulator):
    few, many = (work_of(emulator, RandomForestClassifier(n), *tiny_table(3), max_depth=1) for n in (2, 12))
    assert ((many - few) / 10 < [0.5, 0.1]).all()  # larger arrays need a few more fills


def test_a_first_tree_compiles_few_kernels(emulator):
    work_of(emulator, DecisionTreeRegressor(), *tiny_table(), max_depth=6)
    assert len(emulator.counts.used) <= 40
    assert not [name for name in emulator.counts.kernels if "cub_" in name]
