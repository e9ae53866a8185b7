"""Where nothing favours a side, missing values go right, as in scikit-learn."""

import numpy as np
import pytest

from tests.strategies import tree_for

X, Y = np.arange(4.0)[:, None], [0, 0, 1, 1]


@pytest.mark.parametrize("missing", ["learn", "surrogate", "both"])
@pytest.mark.parametrize(("weights", "side"), [([2, 1, 1, 1], 0), ([1, 1, 1, 1], 1), ([1, 3, 2, 2], 1)])
def test_a_gap_never_seen_follows_the_heavier_child_and_goes_right_on_equal_weights(missing, weights, side):
    assert tree_for("gini", missing=missing).fit(X, Y, weights).predict([[np.nan]]) == [side]


@pytest.mark.parametrize("max_bins", [None, 8])
def test_gaps_that_gain_alike_on_either_side_go_right(max_bins):
    model = tree_for("gini", max_depth=1, max_bins=max_bins).fit(np.r_[X, [[np.nan]] * 2], [*Y, 0, 1])
    assert model.tree_.threshold[0] == 1.5 and not model.tree_.missing_go_to_left[0]
