"""The CPU's shortcuts for nodes that draw features give the tree of the plain search."""

import numpy as np
import pytest

from gputree import DecisionTreeClassifier
from gputree.engine import splitter
from gputree.engine.sources import base, random, scan
from tests.helpers import assert_same_tree

SHORTCUTS = {
    "retries": [(splitter, "_FEW_CELLS", 0, np.inf)],
    "locating": [(kind, "most_located", 99, 0) for kind in (scan.ScanSource, random.RandomSource)],
    "packing": [(base, "_MOSTLY_ALIKE", 1, 0)],
    "parts": [(base, "_SMALL_SEARCH", 100, 2**22)],
}


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("kind", ["best", "random"])
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_a_shortcut_changes_no_tree(monkeypatch, shortcut, kind, min_samples_leaf):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (300, 20)) * (rng.random((300, 20)) < 0.08) * 1.0  # mostly constant in a node
    X[:, :3][rng.random((300, 3)) < 0.05] = np.nan
    y, trees = rng.integers(0, 3, 300), []
    for plain in (False, True):
        for owner, name, *values in SHORTCUTS[shortcut]:
            monkeypatch.setattr(owner, name, values[plain])
        model = DecisionTreeClassifier(
            splitter=kind, max_features=2, max_depth=12, min_samples_leaf=min_samples_leaf, random_state=0
        )
        trees.append(model.set_params(device="cpu", categorical_features=[18, 19]).fit(X, y).tree_)
    assert trees[0].node_count > 15
    assert_same_tree(*trees)
