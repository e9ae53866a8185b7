"""A column gets all the bins asked for, however often some of its values repeat."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree import GradientBoostingRegressor
from tests.strategies import tree_for

RARE = np.arange(1.0, 121)
COLUMNS = {
    "mostly the least value": np.r_[np.zeros(3000), RARE],
    "mostly the greatest value": np.r_[np.full(3000, 999.0), RARE],
    "mostly a value in the middle": np.r_[np.full(3000, 60.5), RARE],
    "zeros, a default and a cap": np.r_[np.repeat([0, 30.5, 999], [2000, 200, 800]), RARE],
    "counts with a long tail": RARE.repeat((3000 / RARE**2).astype(int) + 1),
    "mostly zero or missing": np.r_[np.repeat([0, np.nan], 1500), RARE],
}


def bin_sizes(x, max_bins, device="cpu"):
    """A full tree of y = x has one leaf for each bin."""
    present = ~np.isnan(x)
    model = tree_for("squared_error", max_bins=max_bins, device=device).fit(
        x[:, None], np.where(present, x, -9)
    )
    return np.unique(model.predict(x[present, None]), return_counts=True)[1]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("max_bins", [2, 3, 16, 100])
def test_no_bin_is_wasted_on_a_repeated_value(column, max_bins):
    assert len(bin_sizes(COLUMNS[column], max_bins)) == max_bins


def test_the_other_values_share_the_spare_bins_evenly(device):
    assert_array_equal(bin_sizes(COLUMNS["mostly the least value"], 7, device), [3000] + [20] * 6)


def test_any_pattern_of_repeats_fills_the_bins():
    rng = np.random.default_rng(0)
    for _ in range(40):
        n_values = rng.integers(3, 25)
        x = np.arange(float(n_values)).repeat(rng.choice([1, 2, 9, 60], n_values))
        max_bins = rng.integers(2, n_values)
        assert len(bin_sizes(x, max_bins)) == max_bins


def test_boosting_finds_a_step_among_rare_amounts():
    x = COLUMNS["mostly the least value"][:, None]
    model = GradientBoostingRegressor(max_bins=32, n_estimators=1, learning_rate=1.0).fit(x, x[:, 0] > 70)
    assert model.predict([[64.0], [76.0]]) == pytest.approx([0, 1], abs=1e-9)
