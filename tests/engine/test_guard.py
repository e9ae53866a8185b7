"""The guard on columns of many levels stops chance, and lets real signal through."""

import numpy as np
import pytest

from gputree import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "rows_a_level"), [(2, 3), (10, 4), (50, 20)])
def test_a_column_that_determines_the_class_is_learned(criterion, n_classes, rows_a_level):
    levels = np.tile(np.arange(200), rows_a_level)
    model = DecisionTreeClassifier(criterion=criterion, categorical_features=[0])
    assert model.fit(levels[:, None], levels % n_classes).score(levels[:, None], levels % n_classes) == 1


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("n_outputs", [1, 6])
def test_a_column_that_determines_the_targets_is_learned(criterion, n_outputs):
    levels = np.tile(np.arange(60), 4)
    y = np.random.default_rng(0).integers(1, 20, (60, n_outputs))[levels]
    model = DecisionTreeRegressor(criterion=criterion, categorical_features=[0]).fit(levels[:, None], y)
    assert model.score(levels[:, None], y) == 1


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("n_levels", [300, 3000])
def test_noise_and_row_ids_alone_never_split(device, n_levels, missing):
    rng = np.random.default_rng(0)
    X = np.where(rng.random(3000) < 0.1, np.nan, rng.permutation(3000) % n_levels)[:, None]
    options = {"categorical_features": [0], "missing": missing, "device": device}
    y, weights = rng.integers(0, 5, 3000), rng.lognormal(size=3000)
    assert DecisionTreeClassifier(**options).fit(X, y, weights).get_n_leaves() == 1
    assert DecisionTreeRegressor(criterion="absolute_error", **options).fit(X, y).get_n_leaves() == 1


def test_many_levels_by_many_classes_are_refused_with_the_size_needed(monkeypatch):
    monkeypatch.setattr("gputree.memory.available_host_memory", lambda: 2**28)
    levels = np.arange(20_000) % 5000
    with pytest.raises(MemoryError, match=r"Scoring 5000 groups of categories by 1001 .* needs 305\.5 MiB"):
        DecisionTreeClassifier(categorical_features=[0], device="cpu").fit(levels[:, None], levels % 1000)
