"""gputree and its peers, set up alike. A peer that is not installed skips its benchmarks."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import gputree

THREADS = 2
OURS, OURS_ALONE, SKLEARN = "gputree", "gputree, 1 thread", "scikit-learn"


def contenders(*names):
    return pytest.mark.parametrize("contender", names)


def task_of(y):
    return "Regressor" if np.asarray(y).dtype.kind == "f" else "Classifier"


def model(contender, family, X, y, **parameters):
    """A family's estimator, such as "DecisionTree", for this data. scikit-learn gets an encoder for text."""
    name, parameters = family + task_of(y), {"random_state": 0, **parameters}
    if contender in (OURS, OURS_ALONE):
        return getattr(gputree, name)(device="cpu", n_jobs=THREADS if contender == OURS else 1, **parameters)
    module = sklearn.tree if family == "DecisionTree" else sklearn.ensemble
    if contender == "oneDAL":
        module = pytest.importorskip("sklearnex.ensemble")
    if family in ("RandomForest", "ExtraTrees"):
        parameters["n_jobs"] = THREADS
    estimator = getattr(module, name)(**parameters)
    if not hasattr(X, "columns") or X.select_dtypes(exclude="number").empty:
        return estimator
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), estimator)


def xgboost_tree(y, max_depth, **parameters):
    """One plain tree from XGBoost."""
    estimator = getattr(pytest.importorskip("xgboost"), "XGB" + task_of(y))
    return estimator(
        n_estimators=1, learning_rate=1, reg_lambda=0, min_child_weight=0, max_depth=max_depth, **parameters
    )


def lightgbm(y, n_estimators, max_depth=None, max_leaf_nodes=None, min_samples_leaf=1):
    """LightGBM with the meaning of gputree's parameters and 256 bins."""
    estimator = getattr(pytest.importorskip("lightgbm"), "LGBM" + task_of(y))
    return estimator(
        n_estimators=n_estimators,
        max_depth=max_depth or -1,
        num_leaves=max_leaf_nodes or 2**max_depth,
        min_child_samples=min_samples_leaf,
        max_bin=256,
        n_jobs=THREADS,
        verbose=-1,
    )
