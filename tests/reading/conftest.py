import numpy as np
import pytest

from gputree import DecisionTreeRegressor
from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree


@pytest.fixture
def pyplot():
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="session")
def chain():
    """A model of depth 1,500 that predicts ``min(x, 1500)`` for whole numbers x."""
    nodes = np.arange(3001)
    is_inner = (nodes % 2 == 0) & (nodes < nodes[-1])
    rules = Rules.blank(np, 1, len(nodes))
    rules.feature[0, is_inner], rules.threshold[0, is_inner] = 0, nodes[is_inner] / 2 + 0.5
    ones = np.ones(len(nodes))
    left, right = (np.where(is_inner, nodes + step, LEAF) for step in (1, 2))
    model = DecisionTreeRegressor().fit([[0.0], [1.0]], [0.0, 1.0])
    value = (nodes // 2.0).reshape(-1, 1, 1)
    model.tree_ = Tree(
        1, np.array([1]), left, right, rules, value, ones, ones.astype(int), ones, ones, ones < 0
    )
    return model
