"""On real tables, each kind of model is the same from the GPU as from NumPy, bit for bit."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import gputree
from tests.helpers import assert_same_tree


def digits():
    return "Classifier", *load_digits(return_X_y=True)


def flights():
    """2,400 flights, with three text columns and gaps in most columns. rpart/README.md gives the source."""
    import pandas as pd

    frame = pd.read_csv(Path(__file__).parent / "rpart" / "missing_regression.csv.gz")
    return "Regressor", frame.drop(columns="air_time"), frame["air_time"]


MODELS = {
    "DecisionTree{}": {},
    "DecisionTree{}CV": {"cv": 2, "max_depth": 6},
    "RandomForest{}": {"n_estimators": 4, "max_depth": 8},
    "GradientBoosting{}": {"n_estimators": 2, "max_bins": 64},
}


@pytest.mark.parametrize("load", [digits, flights])
@pytest.mark.parametrize("name", MODELS, ids=lambda name: name.format(""))
def test_the_gpu_fits_what_numpy_fits(cuda, load, name):
    task, X, y = load()
    kind = getattr(gputree, name.format(task))
    on_gpu, on_cpu = (
        kind(device=device, random_state=0, **MODELS[name]).fit(X, y) for device in (cuda, "cpu")
    )
    assert on_gpu.device_ == "cuda:0"
    members = [np.ravel(getattr(model, "estimators_", [model])) for model in (on_gpu, on_cpu)]
    for ours, reference in zip(*members, strict=True):
        assert reference.tree_.node_count > 1
        assert_same_tree(ours.tree_, reference.tree_)
    assert_array_equal(on_gpu.predict(X), on_cpu.predict(X))
