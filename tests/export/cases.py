"""Fitted models, each with rows that test its edges."""

from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import gputree
from tests.helpers import messy_frame

ODD_TEXT = [
    "it's",
    'a "b"',
    "`",
    "\\",
    "",
    " ",
    "é",
    "É",
    "木",
    "a",
    "A",
    "'); DROP TABLE t; --",
    "{0}",
    "%s?",
]


def model_named(name, **parameters):
    return getattr(gputree, name)(device="cpu", n_jobs=1, **parameters)


def numbers(n_rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    X[:, 1] -= 2 * X[:, 0]
    gaps = rng.random(X.shape) < 0.15
    y = X[:, 0] + X[:, 1] * X[:, 2] + 4 * gaps[:, 2]
    return np.where(gaps, np.nan, X), y


def on_thresholds(model, X, dtype=np.float64):
    """X, and copies of its rows with a value on, just under and just over a threshold of their own path."""
    rows = [X.astype(dtype)]
    leaves = leaves_of(model, X)
    for tree, reached in list(zip(model._ensemble.trees, leaves.T, strict=True))[:3]:
        for rank, node in np.argwhere((tree.rules.feature >= 0) & np.isfinite(tree.rules.threshold))[::-1][
            :150
        ]:
            copies = X[(node <= reached) & (reached < tree.subtree_ends[node])][[0, 0, 0]].astype(dtype)
            copies[:, tree.rules.feature[:rank, node]] = np.nan
            value = dtype(tree.rules.threshold[rank, node])
            ends = np.finfo(dtype).min, value, np.finfo(dtype).max
            copies[:, tree.rules.feature[rank, node]] = np.nextafter(value, np.array(ends))
            rows.append(copies)
    return np.vstack([*rows, np.full_like(rows[0][:1], np.nan)])


def leaves_of(model, X):
    return model._predict_with(X, type(model._ensemble).leaves)


def with_gaps(frame):
    """The rows, and then the same with more gaps and an unseen category."""
    blanked = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.35)
    blanked.loc[::5, "wood"] = "unseen"
    return pd.concat([frame, blanked.astype({"dry": "boolean"})], ignore_index=True)


def target_for(model, y, n_classes=3):
    if not is_classifier(model):
        return abs(y)
    names = np.array(["it's low", "high", "é"])
    return names[np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)]


MODELS = {
    "regressor": ("DecisionTreeRegressor", {}),
    "classifier": ("DecisionTreeClassifier", {"min_samples_leaf": 3}),
    "random cuts": ("DecisionTreeRegressor", {"splitter": "random", "random_state": 0, "max_depth": 5}),
    "extra tree": ("ExtraTreeClassifier", {"random_state": 0, "max_depth": 4}),
    "one leaf": ("DecisionTreeClassifier", {"min_samples_split": 10**6}),
    "two values": ("DecisionTreeRegressor", {"max_depth": 4}),
    "two labels": ("DecisionTreeClassifier", {"max_depth": 4}),
    "cross-validated": ("DecisionTreeRegressorCV", {"cv": 3}),
    "forest": ("RandomForestRegressor", {"n_estimators": 3, "max_depth": 4, "random_state": 0}),
    "forest of two labels": (
        "RandomForestClassifier",
        {"n_estimators": 2, "max_depth": 3, "random_state": 0},
    ),
    "extra trees": ("ExtraTreesClassifier", {"n_estimators": 4, "max_leaf_nodes": 12, "random_state": 0}),
    "binary boosting": ("GradientBoostingClassifier", {"n_estimators": 4, "learning_rate": 0.5}),
    "binary exponential": ("GradientBoostingClassifier", {"n_estimators": 3, "loss": "exponential"}),
    "hist quantile": ("HistGradientBoostingRegressor", {"max_iter": 2, "loss": "quantile", "quantile": 0.3}),
    "hist binary": ("HistGradientBoostingClassifier", {"max_iter": 2, "interaction_cst": "pairwise"}),
    "gamma tree": ("DecisionTreeRegressor", {"criterion": "gamma", "max_depth": 3}),
    "boosting": ("GradientBoostingClassifier", {"n_estimators": 3}),
    "boosted leaves": ("GradientBoostingRegressor", {"n_estimators": 2, "min_samples_split": 10**6}),
    **{
        loss: ("GradientBoostingRegressor", {"n_estimators": 3, "loss": loss})
        for loss in ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
    },
}
WITH_SURROGATES = {
    "surrogates": ("DecisionTreeRegressor", {"missing": "surrogate", "max_depth": 4}),
    "forest with surrogates": (
        "RandomForestClassifier",
        {"missing": "surrogate", "n_estimators": 2, "max_depth": 3, "random_state": 0},
    ),
}


def fitted(name, X, y):
    kind, parameters = (MODELS | WITH_SURROGATES)[name]
    model = model_named(kind, **parameters)
    target = target_for(model, y, 2 if "binary" in name else 3)
    return model.fit(X, np.c_[target, target_for(model, y[::-1], 2)] if "two" in name else target)


def _extremes():
    sizes = np.concatenate([10.0 ** np.linspace(-323, 308, 60), [5e-324, 1.65e-295, np.finfo(float).max]])
    X = np.concatenate([-sizes, [0.0], sizes])[:, None]
    model = model_named("DecisionTreeRegressor").fit(X, X[:, 0].argsort().argsort())
    return model, on_thresholds(model, X)


def _deep():
    X = np.arange(1001.0)[:, None]
    model = model_named("DecisionTreeClassifier").fit(X, np.arange(1001) % 2 == 0)
    assert model.get_depth() == 1000
    return model, X


def _odd_columns():
    rng = np.random.default_rng(0)
    categories = {
        'say "it\'s`"; --': ODD_TEXT,
        "true": ["a", "a\0", "a\0b", "\0"],
        "prediction": [0.1, 1, -2.5, 1e-300, 2**24 + 1],
        "score0_0": [2**60, 2**60 + 1, -7],
        "value0": [True, False],
        "木 {}": [30, 10, 20],
    }
    codes = rng.integers(0, [len(each) for each in categories.values()], (300, len(categories)))
    frame = pd.DataFrame(
        {name: pd.Series(own).take(codes[:, j]).array for j, (name, own) in enumerate(categories.items())}
    )
    frame["木 {}"] = pd.Categorical(frame["木 {}"], [30, 10, 20], ordered=True)
    model = model_named(
        "RandomForestClassifier",
        n_estimators=2,
        max_features=None,
        max_leaf_nodes=30,
        random_state=0,
        categorical_features=list(categories)[:-1],
        regularize_categories=False,
    ).fit(frame, codes.sum(axis=1) % 3)
    assert model.feature_importances_.all()
    unseen = frame[:40].assign(**{"prediction": 0.3, "score0_0": 2**60 + 2, "true": "true", "木 {}": 15})
    return model, pd.concat([frame, unseen], ignore_index=True)


def _many_trees(kind, n_trees):
    X, y = numbers(30)
    model = model_named(kind, n_estimators=n_trees, max_depth=1, random_state=0)
    return model.fit(X, target_for(model, y, 2)), X


SPECIAL = {
    "extremes": _extremes,
    "deep": _deep,
    "odd columns": _odd_columns,
    "many trees": partial(_many_trees, "RandomForestRegressor", 1010),
    "many votes": partial(_many_trees, "RandomForestClassifier", 210),
}
CASES = [
    *((name, table) for name in MODELS | WITH_SURROGATES for table in ("numbers", "frame")),
    *((name, None) for name in SPECIAL),
]


@cache
def case(name, table):
    """A model, and rows to try it on."""
    if name in SPECIAL:
        return SPECIAL[name]()
    X, y = numbers() if table == "numbers" else messy_frame(n_rows=150)
    model = fitted(name, X, y)
    assert model._ensemble.router.rules.flipped.any() == (name in WITH_SURROGATES)
    return model, on_thresholds(model, X) if table == "numbers" else with_gaps(X)


RESPELLED = {
    "letter case": (["ash", "Elm", "Érable", "fir "], ["ASH", "elm", "ÉRABLE", "érable", "fir", "oak"]),
    "case tells some apart": (["ab", "AB", "İ", "i", "cd"], ["ab", "AB", "Ab", "ab ", "İ", "i", "CD"]),
    "float32 at fit": (np.float32([0.1, 0.2, 0.7]), [0.1, 0.2, 0.7, 0.3]),
    "float32 later": ([0.1, 0.2, 1 / 3], np.float32([0.1, 0.2, 1 / 3, 0.3])),
    "ids that share a float32": ([2**24, 2**24 + 3, 5], [2**24, 2**24 + 1, 2**24 + 3, 2**24 + 4]),
    "a final .0": (["1", "2.0", "07", "3+"], ["1.0", "2", "7", "3+"]),
    "numbers and a word": ([1, 2, 3, "4+"], ["1", "2", "3.0", "4+", "5"]),
}
KNOWN_AND_UNKNOWN = [(["ash", "elm", None], "oak"), ([0.5, 2.0, np.nan], 3.0), ([2**60, 2**60 + 1], 7)]


def one_leaf_each(kinds, **options):
    """A tree on one categorical column, "kind"."""
    model = model_named(
        "DecisionTreeRegressor", categorical_features=["kind"], regularize_categories=False, **options
    )
    return model.fit(pd.DataFrame({"kind": kinds}), np.arange(len(kinds)))


def assert_same_values(model, actual, expected):
    """The same bits, unless the consumer's own exp is involved."""
    tolerance = 0 if model._ensemble.link == "identity" else 1e-13
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=0, equal_nan=False)


def by_output(model, probabilities):
    return [probabilities] if model.n_outputs_ == 1 else probabilities
