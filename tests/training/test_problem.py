"""X is checked for infinities on the device of the fit, in every row."""

import numpy as np
import pandas as pd
import pytest

from gputree import DecisionTreeRegressor, GradientBoostingRegressor, RandomForestRegressor


@pytest.mark.parametrize(
    ("model", "first_weight"),
    [
        (DecisionTreeRegressor(), 0),
        (RandomForestRegressor(2), 1),
        (GradientBoostingRegressor(), 0),
        (GradientBoostingRegressor(n_iter_no_change=2, validation_fraction=0.95, random_state=0), 1),
    ],
    ids=["tree", "forest", "a row that boosting drops", "a row that boosting holds out"],
)
def test_an_infinity_is_refused_by_its_column(device, model, first_weight):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "c"])
    X.loc[0, ["a", "b"]] = np.nan, -np.inf
    with pytest.raises(ValueError, match="Column 'b' of X contains infinity"):
        model.set_params(device=device).fit(X, X["c"], np.r_[first_weight, np.ones(99)])
