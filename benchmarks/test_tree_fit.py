"""Fitting one tree on the CPU."""

import numpy as np
import pytest
from sklearn import datasets as bundled

from benchmarks import datasets
from benchmarks.contenders import OURS, OURS_ALONE, SKLEARN, THREADS, contenders, model, xgboost_tree
from benchmarks.datasets import classes, normal


def fit(contender, X, y, sample_weight=None, **parameters):
    estimator = model(contender, "DecisionTree", X, y, **parameters)
    return lambda: estimator.fit(X, y) if sample_weight is None else estimator.fit(X, y, sample_weight)


@contenders(OURS, OURS_ALONE, SKLEARN, "XGBoost exact")
@pytest.mark.parametrize("task", ["regression", "2 classes"])
@pytest.mark.parametrize("depth", [12, None])
def test_headline(timed, contender, task, depth):
    X, y = normal(300_000)
    y = y if task == "regression" else classes(y, 2)
    work = f"300k x 28, {task}, {f'depth {depth}' if depth else 'fully grown'}"
    if contender == "XGBoost exact":
        peer = xgboost_tree(y, depth or 1000, tree_method="exact", n_jobs=THREADS)
        timed(work, lambda: peer.fit(X, y), rounds=2)
    else:
        timed(work, fit(contender, X, y, max_depth=depth))


@contenders(OURS, OURS_ALONE, SKLEARN)
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_ten_classes(timed, contender, criterion):
    X, y = normal(300_000)
    timed(
        f"300k x 28, 10 classes, {criterion}, depth 12",
        fit(contender, X, classes(y, 10), criterion=criterion, max_depth=12),
    )


def weights(y):
    return np.random.default_rng(1).uniform(0.1, 1.1, len(y))


OPTIONS = {
    "weights": lambda X, y: (X, y, {"sample_weight": weights(y)}),
    "10% NaN": lambda X, y: (datasets.with_gaps(X), y, {}),
    "poisson": lambda X, y: (
        X,
        np.random.default_rng(1).poisson(np.exp(y / 4)) * 1.0,
        {"criterion": "poisson"},
    ),
    "256 leaves": lambda X, y: (X, y, {"max_leaf_nodes": 256}),
    "3 outputs": lambda X, y: (X, np.c_[y, y * y, X[:, 5]], {}),
    "100 classes": lambda X, y: (X, classes(y, 100), {}),
    "entropy and weights": lambda X, y: (
        X,
        classes(y, 2),
        {"criterion": "entropy", "sample_weight": weights(y)},
    ),
    "absolute_error": lambda X, y: (X, y, {"criterion": "absolute_error"}),
    "max_features=sqrt": lambda X, y: (X, y, {"max_features": "sqrt"}),
    "splitter=random": lambda X, y: (X, y, {"splitter": "random"}),
}


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("option", OPTIONS)
def test_options(timed, contender, option):
    X, y, parameters = OPTIONS[option](*normal(100_000))
    depth = None if "max_leaf_nodes" in parameters else 12
    rounds = 3 if option.startswith(("max_features", "splitter")) else None
    timed(f"100k x 28, {option}", fit(contender, X, y, max_depth=depth, **parameters), rounds)


def converted(n_rows, n_columns, features=lambda X: X, n_classes=None):
    X, y = normal(n_rows, n_columns, seed=7)
    return features(X), y if n_classes is None else classes(y, n_classes)


SHAPES = {
    "3M x 28, depth 12": (lambda: normal(3_000_000), 12),
    "1M x 2, depth 12": (lambda: converted(1_000_000, 2), 12),
    "300k x 2, fully grown": (lambda: converted(300_000, 2), None),
    "20k x 28, fully grown": (lambda: converted(20_000, 28), None),
    "2k x 5,000, 2 classes, fully grown": (lambda: converted(2000, 5000, n_classes=2), None),
    "200k x 28 float64, depth 12": (lambda: converted(200_000, 28, lambda X: X.astype(float) * np.pi), 12),
    "200k x 28 uint8, depth 12": (
        lambda: converted(200_000, 28, lambda X: (X * 20 + 128).astype(np.uint8)),
        12,
    ),
    "300k x 28, 5 values each, depth 12": (
        lambda: converted(300_000, 28, lambda X: X.round().clip(-2, 2)),
        12,
    ),
    "100k x 200 one-hot, depth 12": (lambda: datasets.one_hot(100_000), 12),
    "30k x 28, 1,000 classes, depth 12": (lambda: converted(30_000, 28, n_classes=1000), 12),
    "chain of depth 1,000": (lambda: (np.arange(1001.0)[:, None], np.arange(1001) % 2), None),
    "Fashion-MNIST, fully grown": (datasets.fashion, None),
}


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(timed, contender, shape):
    load, depth = SHAPES[shape]
    timed(shape, fit(contender, *load(), max_depth=depth))


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("name", ["iris", "digits", "diabetes"])
def test_small(timed, contender, name):
    timed(name, fit(contender, *getattr(bundled, f"load_{name}")(return_X_y=True)), rounds=30)


@contenders(OURS, "without surrogates")
@pytest.mark.parametrize("name", ["diamonds", "flights"])
def test_surrogates(timed, contender, name):
    missing = "surrogate" if contender == OURS else "learn"
    timed(
        f"{name} frame, surrogates, depth 12",
        fit(OURS, *getattr(datasets, name)(), max_depth=12, missing=missing),
        3,
    )


@contenders(OURS, "exact mode")
def test_bins(timed, contender):
    max_bins = 256 if contender == OURS else None
    timed(
        "1M x 28, 256 bins, depth 8", fit(OURS, *normal(1_000_000), max_depth=8, max_bins=max_bins), rounds=3
    )
