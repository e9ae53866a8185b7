"""A fitted tree cannot be edited, wherever it came from."""

import copy
import pickle
import sys

import pytest

import gputree
from gputree.model.router import router_of
from tests.helpers import messy_frame

ARRAYS = [
    *("n_classes", "children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"),
    *("impurity", "n_node_samples", "weighted_n_node_samples", "gain", "needs_float64"),
    *("subtree_ends", "node_depths", "parents"),
]


def assert_read_only(tree):
    arrays = {name: getattr(tree, name) for name in ARRAYS} | vars(tree.rules)
    arrays |= {f"router.{name}": getattr(router_of([tree]), name) for name in ("children", "roots", "depths")}
    assert [name for name, array in arrays.items() if array.flags.writeable] == []


def trees_of(model):
    members = getattr(model, "estimators_", [model])
    return [member.tree_ for member in getattr(members, "flat", members)]


@pytest.mark.parametrize(
    "model",
    [
        gputree.DecisionTreeRegressor(max_leaf_nodes=5, missing="surrogate"),
        gputree.DecisionTreeRegressorCV(cv=2, max_depth=3),
        gputree.RandomForestRegressor(2, max_depth=3, ccp_alpha=0.1),
        gputree.GradientBoostingRegressor(n_estimators=2, loss="absolute_error"),
    ],
    ids=type,
)
def test_trees_are_read_only_after_a_fit_and_in_every_copy(model, tmp_path):
    model.fit(*messy_frame(n_rows=100)).save(tmp_path / "model")
    copies = [gputree.load(tmp_path / "model"), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for each in (model, *copies):
        for tree in trees_of(each):
            for twin in (tree, copy.copy(tree), copy.deepcopy(tree), pickle.loads(pickle.dumps(tree))):
                assert_read_only(twin)


def test_an_edit_is_refused_but_predictions_are_the_callers_own():
    X, y = messy_frame(n_rows=100)
    model = gputree.DecisionTreeClassifier().fit(X, y > 4).prune(0.02)
    assert_read_only(model.tree_)
    with pytest.raises(ValueError, match="read-only"):
        model.tree_.threshold[0] = 0
    with pytest.raises(AttributeError):
        model.tree_.value = model.tree_.value.copy()
    for result in (model.predict(X), model.predict_proba(X), model.apply(X), model.feature_importances_):
        assert result.flags.writeable


def test_the_size_of_a_tree_counts_its_arrays():
    tree = gputree.DecisionTreeRegressor().fit(*messy_frame(n_rows=100)).tree_
    assert 80 * tree.node_count < sys.getsizeof(tree) < 200 * tree.node_count
