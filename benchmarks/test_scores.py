"""Held-out scores on real data, each the mean over three random splits."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks import category_tables, datasets
from benchmarks.contenders import OURS, SKLEARN, contenders, lightgbm, model

TABLES = {
    "credit": datasets.credit,
    "diamonds": datasets.diamonds,
    "flights": datasets.late_flights,
    "movielens": datasets.movielens,
}


def named(limit):
    return ", ".join(f"{name}={value}" for name, value in limit.items())


@pytest.fixture
def scored(timed, benchmark):
    """``scored(work, estimator, X, y)`` records AUC for classes and RMSE for numbers."""

    def run(work, estimator, X, y, at_predict=lambda X: X):
        def score(seed):
            n_train = min(len(y) * 3 // 4, 100_000)
            X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=n_train, random_state=seed)
            estimator.fit(X_train, y_train)
            if y.dtype == bool:
                return roc_auc_score(y_test, estimator.predict_proba(at_predict(X_test))[:, 1])
            return root_mean_squared_error(y_test, estimator.predict(at_predict(X_test)))

        scores = timed(
            f"{work} ({'AUC' if y.dtype == bool else 'RMSE'})",
            lambda: [score(seed) for seed in range(3)],
            rounds=1,
        )
        benchmark.extra_info |= {"score": np.mean(scores), "spread": np.std(scores, ddof=1)}

    return run


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("name", TABLES)
def test_forest(scored, contender, name):
    X, y = TABLES[name]()
    scored(
        f"{name}, random forest",
        model(contender, "RandomForest", X, y, n_estimators=50, min_samples_leaf=5),
        X,
        y,
    )


@contenders(OURS, "LightGBM")
@pytest.mark.parametrize("name", TABLES)
def test_boosting(scored, contender, name):
    X, y = TABLES[name]()
    X = datasets.with_categories(X)
    scored(f"{name}, boosting", booster(contender, X, y), X, y)


def booster(contender, X, y):
    settings = {"n_estimators": 100, "max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}
    if contender == OURS:
        return model(OURS, "GradientBoosting", X, y, max_bins=256, **settings)
    return lightgbm(y, **settings)


def held_out_score(estimator, X, y):
    """AUC or R2 on the last third of the rows."""
    n_train = len(y) * 2 // 3
    estimator.fit(X[:n_train], y[:n_train])
    if y.dtype == bool:
        return roc_auc_score(y[n_train:], estimator.predict_proba(X[n_train:])[:, 1])
    return estimator.score(X[n_train:], y[n_train:])


@pytest.mark.parametrize(
    ("family", "contender"),
    [("boosting", OURS), ("boosting", "LightGBM"), ("random forest", OURS), ("random forest", SKLEARN)],
)
@pytest.mark.parametrize("name", category_tables.TUNING | category_tables.CONFIRMING)
def test_tables_with_categories(timed, benchmark, name, family, contender):
    X, y = category_tables.load(name)
    if family == "boosting":
        estimator = booster(contender, X, y)
    else:
        X = datasets.as_codes(X) if contender == SKLEARN else X
        estimator = model(contender, "RandomForest", X, y, n_estimators=20)
    work = f"{name}, {family}, one split ({'AUC' if y.dtype == bool else 'R2'})"
    benchmark.extra_info["score"] = timed(work, lambda: held_out_score(estimator, X, y), rounds=1)


@contenders(OURS, "no guard", "dest one-hot", "all one-hot")
@pytest.mark.parametrize("limit", [{"max_depth": 8}, {"min_samples_leaf": 100}], ids=named)
def test_many_levels(scored, contender, limit):
    X, y = datasets.late_flights()
    if contender.endswith("one-hot"):
        X = pytest.importorskip("pandas").get_dummies(
            X, columns=["dest"] if contender == "dest one-hot" else None
        )
    tree = model(OURS, "DecisionTree", X, y, regularize_categories=contender != "no guard", **limit)
    scored(f"flights with dest, {named(limit)}", tree, X, y)


@contenders(OURS, "without the column")
@pytest.mark.parametrize("n_levels", [10_000, 70_000])
def test_useless_levels(scored, contender, n_levels):
    X, y = datasets.normal(70_000, 6)
    y = y > np.median(y)
    if contender == OURS:
        X = np.c_[X, np.random.default_rng(1).permutation(len(y)) % n_levels]
    tree = model(
        OURS, "DecisionTree", X, y, max_depth=8, categorical_features=[6] if contender == OURS else None
    )
    scored(
        f"a {'row id' if n_levels == len(y) else 'noise column of 10,000 categories'}, depth 8", tree, X, y
    )


@contenders(OURS, "nothing blanked", "blanked, no surrogates")
@pytest.mark.parametrize("limit", [{"max_depth": 10}, {"min_samples_leaf": 20}], ids=named)
def test_a_column_goes_blank(scored, contender, limit):
    X, y = datasets.diamonds()
    tree = model(
        OURS,
        "DecisionTree",
        X,
        y,
        **limit,
        missing="learn" if "no surrogates" in contender else "both",
    )
    scored(
        f"diamonds, y blanked, {named(limit)}",
        tree,
        X,
        y,
        lambda X: X if contender == "nothing blanked" else X.assign(y=np.nan),
    )
