"""Trees that are assembled on the GPU, as large ones are, equal those that the host assembles."""

import numpy as np
import pytest

from gputree import DecisionTreeRegressor, GradientBoostingRegressor, RandomForestClassifier
from gputree.engine import record
from tests.helpers import assert_same_tree


@pytest.fixture(autouse=True)
def assemble_on_the_device(monkeypatch):
    monkeypatch.setattr(record, "_FEW_NODES", 0)


def trees_of(model, X, y, device):
    model.set_params(device=device, random_state=0).fit(X, y)
    return [member.tree_ for member in np.ravel(getattr(model, "estimators_", [model]))]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(min_samples_split=1000),
        DecisionTreeRegressor(max_leaf_nodes=6, categorical_features=[2], missing="surrogate"),
        RandomForestClassifier(3, max_depth=3, categorical_features=[2]),
        GradientBoostingRegressor(n_estimators=1, max_depth=2),
    ],
    ids=["a lone root", "undone splits and surrogates", "many roots and classes", "no impurity"],
)
def test_the_same_trees(cuda, model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    X[:, 2] = rng.integers(0, 5, 200)
    y = np.floor(X[:, 0] + 3 * (X[:, 2] % 2) + X[:, 2]) % 9
    X[rng.random(X.shape) < 0.1] = np.nan
    for on_gpu, on_cpu in zip(trees_of(model, X, y, cuda), trees_of(model, X, y, "cpu"), strict=True):
        assert_same_tree(on_gpu, on_cpu)


@pytest.mark.parametrize(
    ("low", "high", "needs_float64"),
    [
        (1e-42, 2e-42, False),
        (1e-42, 1.0001e-42, True),
        (0.0, 1e-50, True),
        (1.0, 1 + 1e-9, True),
        (1.0, 2.0, False),
    ],
)
def test_a_cut_needs_float64_if_float32_merges_its_neighbours(device, low, high, needs_float64):
    tree = DecisionTreeRegressor(device=device).fit(np.array([[low], [high]]), [0, 1]).tree_
    assert tree.needs_float64.tolist() == [needs_float64, False, False]
