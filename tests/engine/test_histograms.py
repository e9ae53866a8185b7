"""Bins change which cuts are candidates, and nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from gputree.engine import table
from gputree.engine.histograms import Histograms
from tests.helpers import assert_same_tree
from tests.strategies import cases, tree_for


@settings(max_examples=60)
@given(case=cases((40, 300), max_bins=16))
def test_histograms_equal_the_search_of_the_same_codes_sorted(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Histograms, "_pay", lambda *arguments: False)
        scanned = case.fit().tree_
    assert_same_tree(case.fit().tree_, scanned)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_lossless_bins_give_an_unweighted_classifier_the_exact_tree(criterion, device):
    @settings(max_examples=40 if device == "cpu" else 5)
    @given(cases((40, 200), criterion=criterion, weights=None))
    def check(case):
        assert_same_tree(case.fit(max_bins=256, device=device).tree_, case.fit(max_bins=None).tree_)

    check()


@pytest.mark.parametrize("n_values", [255, 256, 257])
@pytest.mark.parametrize("gap", [[], [np.nan]])
def test_bins_are_lossless_up_to_their_number(n_values, gap):
    x = np.r_[np.arange(n_values), np.zeros(300), gap][:, None]
    y = np.nan_to_num(x[:, 0], nan=-1)
    assert (tree_for("squared_error", max_bins=n_values).fit(x, y).predict(x) == y).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outlier", [1e3, 1e15, -1e100])
def test_small_steps_beside_a_huge_outlier(outlier, weighted, device):
    x = np.arange(60.0)[:, None]
    y = np.repeat([0.001, 0.002, 0.004, outlier], [11, 24, 23, 2])
    weights = np.random.default_rng(0).uniform(1, 2, 60) if weighted else None
    model = tree_for("squared_error", max_bins=64, device=device).fit(x, y, weights)
    assert model.get_n_leaves() == 4
    assert_allclose(model.predict(x), y, rtol=1e-12)


@settings(max_examples=80)
@given(case=cases((40, 300), splitter="best", max_bins=None, missing="learn"))
def test_few_valued_columns_give_the_same_tree_through_histograms(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_FEWEST_CELLS", 1)
        patch.setattr(table, "_ROWS_A_VALUE", 1)
        patch.setattr(table, "_FEWEST_COLUMNS", 1)
        counted = case.fit().tree_
    assert_same_tree(counted, case.fit().tree_)


def test_a_column_whose_sample_hides_its_many_values_is_searched_exactly(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((6000, 7)) < 0.1, np.zeros(6000), rng.normal(size=6000)]
    X[1:41, 7] = np.arange(1, 41)
    y = X @ rng.normal(size=9)
    counted = tree_for("squared_error", max_depth=9, device="cpu").fit(X, y).tree_
    monkeypatch.setattr(table, "_FEWEST_CELLS", 10**9)
    assert_same_tree(counted, tree_for("squared_error", max_depth=9, device="cpu").fit(X, y).tree_)
