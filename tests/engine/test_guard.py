"""The guard on columns of many categories stops chance, and lets real signal through."""

import numpy as np
import pytest

from gputree import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "rows_each"), [(2, 3), (10, 4), (50, 20)])
def test_a_column_that_determines_the_class_is_learned(criterion, n_classes, rows_each):
    categories = np.tile(np.arange(200), rows_each)
    model = DecisionTreeClassifier(criterion=criterion, categorical_features=[0])
    assert (
        model.fit(categories[:, None], categories % n_classes).score(
            categories[:, None], categories % n_classes
        )
        == 1
    )


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("n_outputs", [1, 6])
def test_a_column_that_determines_the_targets_is_learned(criterion, n_outputs):
    categories = np.tile(np.arange(60), 4)
    y = np.random.default_rng(0).integers(1, 20, (60, n_outputs))[categories]
    model = DecisionTreeRegressor(criterion=criterion, categorical_features=[0]).fit(categories[:, None], y)
    assert model.score(categories[:, None], y) == 1


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("n_categories", [300, 3000])
def test_noise_and_row_ids_alone_never_split(device, n_categories, missing):
    rng = np.random.default_rng(0)
    X = np.where(rng.random(3000) < 0.1, np.nan, rng.permutation(3000) % n_categories)[:, None]
    options = {"categorical_features": [0], "missing": missing, "device": device}
    y, weights = rng.integers(0, 5, 3000), rng.lognormal(size=3000)
    assert DecisionTreeClassifier(**options).fit(X, y, weights).get_n_leaves() == 1
    assert DecisionTreeRegressor(criterion="absolute_error", **options).fit(X, y).get_n_leaves() == 1


def test_many_categories_by_many_classes_are_refused_with_the_size_needed(monkeypatch):
    monkeypatch.setattr("gputree.memory.available_host_memory", lambda: 2**28)
    categories = np.arange(20_000) % 5000
    with pytest.raises(MemoryError, match=r"Scoring 5000 groups of categories by 1001 .* needs 305\.5 MiB"):
        DecisionTreeClassifier(categorical_features=[0], device="cpu").fit(
            categories[:, None], categories % 1000
        )


@pytest.mark.parametrize(("rival", "winner"), [(0.44, 0), (0.46, 1)])
def test_a_guarded_column_competes_with_the_share_of_its_gain_that_is_beyond_chance(rival, winner):
    """The 40 categories explain 1 of a variance of 3, so they spread by 319 / 3 rows' variances. Chance and
    its margin account for 1.5 * 39 of that, which leaves a share of 0.45.
    """
    category, x, noise = np.arange(320) // 8, np.tile([-1, 1], 160), np.tile([-1, -1, 1, 1], 80)
    y = (-1.0) ** category + np.sqrt(rival) * x + np.sqrt(2 - rival) * noise
    tree = DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(np.c_[category, x], y).tree_
    assert tree.feature[0] == winner
    assert tree.gain[0] == pytest.approx([1, rival][winner])


@pytest.mark.parametrize(("regularize", "surrogate"), [(True, 2), (False, 1)])
def test_a_row_id_is_no_surrogate(regularize, surrogate):
    """One row for each category agrees with any split, but says nothing of a new row."""
    x = np.arange(100.0)
    X = np.c_[x, np.random.default_rng(0).permutation(100), np.where(x % 10 == 0, 99 - x, x)]
    model = DecisionTreeClassifier(
        missing="surrogate", categorical_features=[1], regularize_categories=regularize
    )
    X[:4, 1] = np.nan  # so that the id cannot tie for the split itself
    rules = model.fit(X, x < 50).tree_.rules
    assert rules.feature[:2, 0].tolist() == [0, surrogate]
