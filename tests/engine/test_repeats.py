"""Merging repeated rows changes no tree."""

import numpy as np
import pytest
from hypothesis import given, settings

import gputree
from gputree.engine import repeats
from tests.helpers import assert_same_tree
from tests.strategies import cases


def merging(patch):
    """Lets small tables merge, and returns a list that gets each root that did."""
    patch.setattr(repeats, "_FEWEST_ROWS", 1)
    merged, with_copies = [], repeats.replace
    patch.setattr(
        repeats, "replace", lambda root, **new: merged.append("copies" in new) or with_copies(root, **new)
    )
    return merged


@settings(max_examples=120)
@given(case=cases((12, 25), missing="learn"))
def test_a_tree_is_the_same_on_merged_rows(case):
    case = case.take(np.random.default_rng(0).integers(len(case.X), size=600))
    if case.parameters["criterion"] == "poisson" and not case.y.any(axis=0).all():
        return
    expected = case.fit().tree_
    with pytest.MonkeyPatch.context() as patch:
        merging(patch)
        assert_same_tree(case.fit().tree_, expected)


@pytest.mark.parametrize(
    "model",
    [
        gputree.RandomForestClassifier(3, max_features=2),
        gputree.ExtraTreesRegressor(3, min_samples_leaf=7),
        gputree.DecisionTreeClassifierCV(cv=2),
        gputree.GradientBoostingClassifier(
            n_estimators=3, max_leaf_nodes=5, min_samples_leaf=30, max_bins=64
        ),
        gputree.GradientBoostingRegressor(n_estimators=3, subsample=0.8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_ensemble_is_the_same_on_merged_rows(model, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, (40, 2, 2), (20_000, 3)).astype(float)
    y = (X[:, 0] % 3 + X[:, 1] + (rng.random(len(X)) < 0.3)) % 3
    X[X[:, 0] == 5, 2] = np.nan
    model.set_params(categorical_features=[0], random_state=0)
    expected = np.ravel(getattr(model.fit(X, y), "estimators_", [model]))
    expected = [member.tree_ for member in expected]
    merged = merging(monkeypatch)
    members = np.ravel(getattr(model.fit(X, y), "estimators_", [model]))
    assert merged and all(merged)
    for member, tree in zip(members, expected, strict=True):
        assert_same_tree(member.tree_, tree)


def test_rows_with_the_same_hash_are_not_merged(monkeypatch):
    monkeypatch.setattr(repeats, "_HASH_BITS", 6)
    column = np.random.default_rng(0).geometric(0.3, 40_000).astype(np.float32)
    found = repeats.find_repeats([column])
    assert len(np.unique(column)) < len(found.originals)
    np.testing.assert_array_equal(column[found.originals][found.kind_of], column)
