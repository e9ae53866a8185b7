"""A model does not depend on how many shards hold the columns, nor on their devices."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.metrics import make_scorer, mean_absolute_error

import gputree
from tests.helpers import assert_same_model, messy_frame
from tests.strategies import cases, make_case, tree_for
from tests.thread_shards import ThreadShards

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def assert_same_in_shards(devices, model, *data, **keywords):
    shards, local = ThreadShards(devices), clone(model).fit(*data, **keywords)
    assert_same_model(shards.fit(model, *data, **keywords), local)
    return shards


@settings(max_examples=120)
@given(
    case=cases((40, 300, 5, 1)) | cases((300,), most_levels=50, n_features=7) | cases((70,), n_features=12),
    n_shards=st.integers(1, 4),
)
def test_a_tree_under_all_options(case, n_shards):
    assert_same_in_shards(["cpu"] * n_shards, tree_for(**case.parameters), case.X, case.y, case.weights)


@pytest.mark.parametrize(
    "model",
    [
        gputree.DecisionTreeRegressor(max_depth=3, missing="both"),
        gputree.RandomForestRegressor(2, max_depth=3, max_features=2, oob_score=True, random_state=0),
        gputree.HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_gpu_beside_a_cpu(cuda, model):
    """The two pad their arrays differently, and carry closed nodes for different times."""
    assert_same_in_shards(["cpu", cuda], model, *messy_frame(n_rows=100))


def ensemble_for(case, rng):
    """A forest, a cross-validated tree or a boosted model with those of the case's options that it takes."""
    task = "Classifier" if is_classifier(tree_for(**case.parameters)) else "Regressor"

    def choose(*options):
        return options[rng.integers(len(options))]

    stopping = {"validation_fraction": 0.3, "n_iter_no_change": 2, "tol": 0.01}
    families = [
        (f"RandomForest{task}", {"n_estimators": 3, "oob_score": True, "ccp_alpha": choose(0, 0.01)}),
        (f"ExtraTrees{task}", {"n_estimators": 2}),
        (f"DecisionTree{task}CV", {"cv": 2}),
    ]
    if case.y.ndim == 1:
        losses = ("log_loss",) if task == "Classifier" else ("squared_error", "huber", "quantile")
        own = {"loss": choose(*losses), "n_estimators": 4, "subsample": choose(1.0, 0.6)}
        families += [(f"GradientBoosting{task}", own | choose({}, stopping))] * 2
    name, own = choose(*families)
    taken = getattr(gputree, name)().get_params()
    return getattr(gputree, name)(
        **{key: value for key, value in case.parameters.items() if key in taken} | own
    )


@settings(max_examples=50)
@given(
    case=cases((150,), n_features=5, n_classes=3, max_depth=3) | cases((150,), most_levels=30, max_depth=3)
)
def test_ensembles_under_all_options(case):
    model = ensemble_for(case, np.random.default_rng(case.parameters["random_state"]))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert_same_in_shards(["cpu"] * 3, model, case.X, case.y, case.weights)


@pytest.mark.parametrize("scoring", ["loss", "r2", make_scorer(mean_absolute_error, greater_is_better=False)])
@pytest.mark.parametrize("own_rows", [False, True])
def test_boosting_with_constraints_and_validation(scoring, own_rows):
    X, y = messy_frame()
    validation = dict(zip(("X_val", "y_val"), messy_frame(1, 100), strict=True)) if own_rows else {}
    model = gputree.HistGradientBoostingRegressor(
        max_iter=4,
        early_stopping=True,
        scoring=scoring,
        monotonic_cst={"size": 1},
        interaction_cst=[["size", "wood"], ["grade", "felled"]],
        random_state=0,
    )
    assert_same_in_shards(["cpu"] * 2, model, X, y, **validation)


@pytest.mark.parametrize("parameters", [{}, {"max_features": 2}, {"missing": "both", "max_bins": 64}])
def test_a_table_large_enough_for_histograms_of_few_values(parameters):
    """Which columns are searched through histograms, and with which others, differs from shard to shard."""
    rng, n_rows = np.random.default_rng(0), 20_000
    X = np.column_stack([rng.integers(0, n, n_rows) for n in (2, 5, 40, 300, 9, 700, 3, 10**6, 12)]) * 1.0
    y = np.sin(X).sum(axis=1) + rng.normal(size=n_rows)
    X[(rng.random(X.shape) < 0.1) & (np.arange(9) % 4 == 1)] = np.nan
    model = tree_for(
        "squared_error", max_depth=5, categorical_features=[1, 2, 5], random_state=0, **parameters
    )
    assert_same_in_shards(["cpu"] * 3, model, X, y)


def test_rows_that_repeat():
    """One process grows such a tree on the distinct rows, which shards cannot find."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (30_000, 3))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    assert_same_in_shards(["cpu"] * 2, gputree.RandomForestRegressor(2, random_state=0), X, y)


@pytest.mark.parametrize(
    "model",
    [
        gputree.RandomForestRegressor(5, max_depth=3, oob_score=True, ccp_alpha=0.1, random_state=0),
        gputree.GradientBoostingRegressor(n_estimators=5, loss="huber", subsample=0.5, random_state=0),
        gputree.HistGradientBoostingRegressor(max_iter=5, max_leaf_nodes=5),
        gputree.DecisionTreeRegressorCV(cv=4, max_depth=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_rerun_recalls_the_finished_trees(model):
    X, y = messy_frame()
    whole = ThreadShards(["cpu"] * 2)
    expected = whole.fit(model, X, y)
    rerun = ThreadShards(["cpu"] * 3, whole.trees[:3])
    assert_same_model(rerun.fit(model, X, y), expected)
    assert rerun.trees[:3] == whole.trees[:3] and len(rerun.trees) == 5


def test_a_level_costs_a_bit_a_row_and_a_little_for_each_node():
    case = make_case(0, 40_000, n_features=6, most_levels=0, n_outputs=1, criterion="gamma")
    shards = assert_same_in_shards(["cpu"] * 2, tree_for("gamma", max_depth=4), case.X, case.y)
    assert 4 * 40_000 / 8 < shards.n_bytes < 4 * (40_000 / 8 + 3000)
