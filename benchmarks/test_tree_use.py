"""All that users do with a fitted tree."""

import pickle
import subprocess
import sys
from functools import cache

import pytest
import sklearn.tree

import gputree
from benchmarks import datasets
from benchmarks.contenders import OURS, OURS_ALONE, SKLEARN, THREADS, contenders, model
from benchmarks.datasets import classes, normal


@cache
def fitted(contender, depth, n_classes=None):
    X, y = normal(100_000)
    y = y if n_classes is None else classes(y, n_classes)
    return model(contender, "DecisionTree", X, y, max_depth=depth).fit(X, y)


@contenders(OURS, OURS_ALONE, SKLEARN)
@pytest.mark.parametrize("depth", [12, None])
def test_predict(timed, contender, depth):
    tree, X = fitted(contender, depth), normal(1_000_000, seed=1)[0]
    timed(
        f"predict 1M rows, {f'depth {depth}' if depth else 'fully grown'}", lambda: tree.predict(X), rounds=5
    )


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("method", ["predict_proba", "apply", "decision_path"])
def test_other_predictions(timed, contender, method):
    tree, X = fitted(contender, 12, 10), normal(1_000_000, seed=1)[0]
    timed(f"{method} 1M rows, depth 12", lambda: getattr(tree, method)(X), rounds=5)


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("depth", [12, None])
def test_one_row(timed, contender, depth):
    tree, row = fitted(contender, depth), normal(100_000)[0][:1]
    timed(
        f"predict one row, {f'depth {depth}' if depth else 'fully grown'}",
        lambda: tree.predict(row),
        rounds=500,
    )


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("n_rows", [1, 327_346])
def test_predict_frame(timed, contender, n_rows):
    X, y = datasets.flights()
    tree, rows = model(contender, "DecisionTree", X, y, max_depth=12).fit(X[::4], y[::4]), X[:n_rows]
    timed(
        f"predict {'one row' if n_rows == 1 else 'all'} of the flights frame",
        lambda: tree.predict(rows),
        rounds=5,
    )


@contenders(OURS, SKLEARN)
def test_pruning_path(timed, contender):
    X, y = normal(60_000, 4)
    tree = model(contender, "DecisionTree", X, y)
    timed("fit and pruning path, 60k x 4", lambda: tree.cost_complexity_pruning_path(X, y))


@contenders(OURS, "its fit")
def test_pruning_a_million_leaves(timed, contender):
    X, y = normal(1_000_000, 4)
    tree = model(OURS, "DecisionTree", X, y)
    work = "path and prune, 1M leaves"
    timed(
        work,
        (lambda full: lambda: full.prune(1e-5))(tree.fit(X, y))
        if contender == OURS
        else lambda: tree.fit(X, y),
    )


@contenders(OURS, "one fit")
@pytest.mark.parametrize("n_columns", [4, 28])
def test_cross_validation(timed, contender, n_columns):
    X, y = normal(60_000, n_columns)
    tree = (gputree.DecisionTreeRegressorCV if contender == OURS else gputree.DecisionTreeRegressor)(
        device="cpu", n_jobs=THREADS
    )
    timed(f"5-fold CV over all alphas, 60k x {n_columns}", lambda: tree.fit(X, y), rounds=3)


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("step", ["save", "load"])
def test_storage(timed, contender, step, tmp_path):
    tree, path = fitted(contender, None), tmp_path / "model"
    steps = {
        "save": lambda: path.write_bytes(pickle.dumps(tree)),
        "load": lambda: pickle.loads(path.read_bytes()),
    }
    if contender == OURS:
        steps = {"save": lambda: tree.save(path), "load": lambda: gputree.load(path)}
    steps["save"]()
    timed(f"{step} 200k nodes (scikit-learn: pickle)", steps[step], rounds=5)


@contenders(OURS, SKLEARN)
@pytest.mark.parametrize("name", ["export_text", "export_graphviz"])
def test_text_exports(timed, contender, name):
    tree, export = fitted(contender, 12), getattr(gputree if contender == OURS else sklearn.tree, name)
    timed(f"{name}, depth 12", lambda: export(tree, max_depth=12), rounds=3)


@contenders(OURS)
@pytest.mark.parametrize("name", ["to_sklearn", "to_onnx", "to_sql"])
def test_other_exports(timed, contender, name):
    timed(f"{name}, depth 12", getattr(fitted(OURS, 12), name))


@contenders(OURS, SKLEARN)
def test_import(timed, contender):
    command = [sys.executable, "-c", f"import {'gputree' if contender == OURS else 'sklearn.tree'}"]
    timed("start Python and import", lambda: subprocess.run(command, check=True), rounds=5)
