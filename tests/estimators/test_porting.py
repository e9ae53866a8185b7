"""What programs written for scikit-learn count on."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.exceptions import NotFittedError

import gputree
from gputree.storage.state import ESTIMATORS
from tests.helpers import assert_same_tree, messy_frame
from tests.storage.support import saved_and_loaded


@pytest.mark.parametrize("role", ["Classifier", "Regressor"])
def test_an_extra_tree_is_a_tree_with_scikit_learns_defaults(role, tmp_path):
    X, y = messy_frame(n_rows=60)
    model = getattr(gputree.tree, f"ExtraTree{role}")(random_state=1, max_depth=4).fit(X, y > 4)
    theirs = getattr(sklearn.tree, f"ExtraTree{role}")()
    plain = getattr(gputree, f"DecisionTree{role}")(
        splitter=theirs.splitter, max_features=theirs.max_features, random_state=1, max_depth=4
    )
    assert model.get_params() == plain.get_params()
    for each in (model, saved_and_loaded(model, tmp_path), model.prune(0)):
        assert type(each) is type(model)
        assert_same_tree(each.tree_, plain.fit(X, y > 4).tree_)
    assert gputree.export_text(model) == gputree.export_text(plain)
    forest = getattr(gputree, f"ExtraTrees{role}")(2, max_depth=2).fit(X, y > 4)
    assert {type(each) for each in (forest.estimator_, *saved_and_loaded(forest, tmp_path))} == {type(model)}


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_an_unfitted_forest_shows_its_kind_of_tree(name):
    ours, theirs = (getattr(module, name)().estimator for module in (gputree, sklearn.ensemble))
    assert (type(ours).__name__, ours.splitter) == (type(theirs).__name__, theirs.splitter)


def test_a_boosted_model_is_a_sequence_of_rounds():
    model = gputree.GradientBoostingClassifier(n_estimators=4)
    assert model
    model.fit(np.arange(9)[:, None], np.arange(9) // 3)
    assert len(model) == 4
    assert model[-1][2] is model[3, 2] is model.estimators_[3, 2]
    assert [list(trees) for trees in model] == model[:].tolist() == model.estimators_.tolist()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_is_categorical_marks_the_unordered_categories(name, tmp_path):
    X, y = messy_frame(n_rows=40)
    model = ESTIMATORS[name](max_depth=1)
    model.set_params(**dict.fromkeys({"n_estimators", "max_iter", "cv"} & model.get_params().keys(), 2))
    with pytest.raises(NotFittedError):
        _ = model.is_categorical_
    model = saved_and_loaded(model.fit(X, y > 4), tmp_path)
    assert X.columns[model.is_categorical_].tolist() == ["wood"]
    assert model.fit(X.drop(columns="wood"), y > 4).is_categorical_ is None
