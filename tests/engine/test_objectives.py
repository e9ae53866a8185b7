"""What the level loop relies on in every objective."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from gputree import GradientBoostingClassifier
from gputree.backends.cpu import CpuBackend
from gputree.backends.devices import run_fit
from gputree.engine import Root, Settings, Table, grow, objectives
from gputree.engine.level import Level
from gputree.engine.node_state import Units
from gputree.engine.objectives.base import SumGain
from gputree.engine.objectives.squared_error import QuadraticGain

X, LABELS = np.arange(6.0)[:, None], np.array([[0, 2, 1, 1, 0, 2]], dtype=np.int32)


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 7), np.linspace(0.1, 1, 6)])
@pytest.mark.parametrize("name", ["SquaredError", "Poisson", "AbsoluteError", "Gini", "Entropy"])
def test_describing_a_level_changes_nothing(name, weights):
    kind, backend = getattr(objectives, name), CpuBackend(1)
    objective, y = (kind([3]), LABELS) if name in ("Gini", "Entropy") else (kind(), LABELS + 0.5)
    roots = Level.of_roots(backend, [Root.of(backend, y, weights, 0)])
    units = objective.describe(roots._replace(nodes=roots.nodes._replace(units=Units()))).units
    parents, goes_left = roots._replace(nodes=roots.nodes._replace(units=units)), X[:, 0] < 2
    sizes = np.array([[goes_left.sum()], [(~goes_left).sum()]])
    level = parents.children(np.array([True]), goes_left, list(sizes), 1, *sizes[:, 0])
    state = level.targets, level.weights, level.nodes, vars(objective)
    before = copy.deepcopy(state)
    objective.describe(level)
    assert_equal(state, before)


def grow_with(formula, device):
    class Objective(objectives.SquaredError):
        def describe(self, level):
            summary = super().describe(level)
            summary.scorer.formula = formula()
            return summary

    def fit(backend):
        table = Table(backend, X, np.zeros(1, dtype=int), Settings())
        return grow(table, Objective(), [Root.of(backend, backend.put(X.T), None, 0)], Settings())[0]

    return run_fit(device, 1, X, 1, fit)


def test_a_gain_with_no_formula_is_an_error():
    @dataclass
    class BlankGain(SumGain):
        pass

    with pytest.raises(TypeError, match=r"BlankGain.*score"):
        grow_with(BlankGain, "cpu")


def test_a_gain_with_no_struct_is_an_error_and_never_borrows_another(cuda):
    class NumPyOnlyGain(QuadraticGain):
        pass

    assert grow_with(NumPyOnlyGain, "cpu").n_leaves == 6
    with pytest.raises(NotImplementedError, match="NumPyOnlyGain has no CUDA version"):
        grow_with(NumPyOnlyGain, cuda)


def test_boostings_importances_add_up_the_newton_gains_of_all_rounds():
    """The Hessians shrink from round to round, so a tree's gains may not be taken relative to its root."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (200, 2))
    y = X @ [3, 2] + rng.normal(size=200) > 2.5
    model = GradientBoostingClassifier(n_estimators=4, max_depth=1, learning_rate=0.5, init="zero").fit(X, y)
    totals = np.zeros(2)
    before = [np.full(200, 0.5), *(shares[:, 1] for shares in model.staged_predict_proba(X))]
    for member, p in zip(model.estimators_[:, 0], before, strict=False):
        feature = member.tree_.feature[0]
        descent, hessian = np.bincount(X[:, feature], y - p), np.bincount(X[:, feature], p * (1 - p))
        totals[feature] += (descent**2 / hessian).sum() - descent.sum() ** 2 / hessian.sum()
    assert totals.all()
    assert_allclose(model.feature_importances_, totals / totals.sum())
