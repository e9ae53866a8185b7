"""Price motor insurance with exposure, constraints and a validation set. See docs/boosting.md."""

import numpy as np
import pandas as pd
from sklearn.metrics import d2_tweedie_score

from gputree import HistGradientBoostingRegressor

# A made-up book of 4,000 customers, each insured in three years, for part or all of the year.
rng = np.random.default_rng(0)
customers = pd.DataFrame(
    {
        "age": rng.integers(18, 80, 4000),
        "power": rng.integers(5, 20, 4000) * 10,
        "past_claims": rng.poisson(0.6, 4000),
        "region": rng.choice(["city", "suburb", "country"], 4000),
    }
)
X = customers.loc[customers.index.repeat(3)]
exposure = rng.uniform(0.2, 1, len(X))  # in years
risk = 0.15 * 1.5**X.past_claims * np.where(X.age < 26, 2, 1) * np.where(X.region == "city", 1.5, 1)
n_claims = rng.poisson(risk * exposure)
cost = rng.gamma(2 * n_claims, 8 * X.power)

# Divide by customer, so that no one is judged by their own other years.
train, val, test = X.index < 2400, (X.index >= 2400) & (X.index < 3200), X.index >= 3200


def fit(loss, amount, weight):
    """A model of the amount for each unit of weight. Rows of weight 0 take no part."""
    y = amount / np.where(weight > 0, weight, 1)
    model = HistGradientBoostingRegressor(
        loss,
        learning_rate=0.2,
        max_depth=2,
        min_samples_leaf=100,
        monotonic_cst={"power": 1, "past_claims": 1},
        interaction_cst=[{"age", "power"}, {"past_claims"}, {"region"}],
        n_iter_no_change=5,
    )
    return model.fit(
        X[train], y[train], weight[train], X_val=X[val], y_val=y[val], sample_weight_val=weight[val]
    )


frequency = fit("poisson", n_claims, exposure)  # claims a year
severity = fit("gamma", cost, n_claims)  # the cost of a claim
direct = fit("tweedie", cost, exposure)  # the cost of a year, in one model

premiums = {
    "frequency x severity": frequency.predict(X[test]) * severity.predict(X[test]),
    "Tweedie": direct.predict(X[test]),
}
for name, premium in premiums.items():
    explained = d2_tweedie_score(
        cost[test] / exposure[test], premium, sample_weight=exposure[test], power=1.5
    )
    balance = premium @ exposure[test] / cost[test].sum()
    print(f"{name}: explains {explained:.1%} of the deviance, and charges {balance:.0%} of the claims")

quotes = pd.DataFrame({"age": 40, "power": 120, "past_claims": range(4), "region": "city"})
print(quotes.assign(premium=direct.predict(quotes).round()))
