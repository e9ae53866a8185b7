"""What trees, forests and boosted models share."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.storage.state import ESTIMATORS
from tests.storage.write_version_1 import FOLDER, read_rows

X = np.arange(30.0)[:, None]
LABELS = np.arange(30) // 10


@pytest.mark.parametrize(
    "y",
    [
        LABELS.astype(object),
        pd.Series(pd.cut(X[:, 0], 3)),
        pd.DataFrame({"a": LABELS, "b": list("xyz") * 10}),
    ],
    ids=["object integers", "intervals", "mixed outputs"],
)
def test_score_takes_the_labels_that_fit_takes(y):
    model = gputree.DecisionTreeClassifier().fit(X, y)
    assert model.score(X, y) == 1
    wrong_at_first = np.r_[X[-3:], X[3:]]
    assert model.score(wrong_at_first, y) == 0.9
    assert model.score(wrong_at_first, y, np.r_[np.full(3, 9), np.ones(27)]) == 0.5


def test_score_counts_unknown_labels_as_wrong_and_refuses_another_kind():
    model = gputree.DecisionTreeClassifier().fit(X, LABELS)
    assert model.score(X, np.where(LABELS == 2, 7, LABELS)) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="y holds labels such as"):
        model.score(X, LABELS.astype(str))


@pytest.mark.parametrize("kind", [gputree.RandomForestRegressor, gputree.GradientBoostingRegressor])
def test_a_warm_start_refuses_what_the_earlier_trees_cannot_share(kind):
    def fitted():
        model = kind(n_estimators=2, warm_start=True).fit(pd.DataFrame({"c": list("ab") * 6}), np.arange(12))
        return model.set_params(n_estimators=3)

    with pytest.raises(ValueError, match="categories that the first fit did not see"):
        fitted().fit(pd.DataFrame({"c": list("abc") * 4}), np.arange(12))
    with pytest.raises(ValueError, match="missing"):
        fitted().set_params(missing="both").fit(pd.DataFrame({"c": list("ab") * 6}), np.arange(12))


def test_rows_of_no_weight_do_not_count_out_of_bag():
    has_weight = np.arange(30) % 2
    forest = gputree.RandomForestClassifier(30, oob_score=True, random_state=0)
    assert forest.fit(X, np.where(has_weight, 0, 1), has_weight).oob_score_ == 1


@pytest.mark.parametrize("gap", [None, np.nan])
def test_missing_groups_are_named(gap):
    with pytest.raises(ValueError, match="groups has missing values"):
        gputree.DecisionTreeClassifierCV(cv=2).fit(
            X, LABELS, groups=np.array([*"ab" * 14, "c", gap], dtype=object)
        )


def small(name, **parameters):
    model = getattr(gputree, name)(random_state=0)
    parameters = {"n_estimators": 3, "cv": 2} | parameters
    return model.set_params(**{key: parameters[key] for key in parameters.keys() & model.get_params()})


@pytest.mark.parametrize("name", ESTIMATORS)
def test_handle_unknown_holds_for_every_way_to_predict(name, tmp_path):
    woods = pd.DataFrame({"wood": np.array(["ash", "elm", "oak"])[LABELS]})
    new, gap = pd.DataFrame({"wood": ["ash", "yew"]}), pd.DataFrame({"wood": ["ash", None]})
    strict = small(name, handle_unknown="error").fit(woods, LABELS)
    assert small(name).fit(woods, LABELS).predict(new).tolist() == strict.predict(gap).tolist()

    strict.save(tmp_path / "model")
    models = [strict, gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(strict))]
    models += [np.ravel(each.estimators_)[0] for each in models if hasattr(each, "estimators_")]
    models += [strict.prune(0.1)] if hasattr(strict, "prune") else []
    methods = ["predict", "predict_proba", "decision_function", "apply", "decision_path", "staged_predict"]
    for method in (getattr(model, each) for model in models for each in methods if hasattr(model, each)):
        with pytest.raises(ValueError, match="Column 'wood' of X holds 'yew'"):
            list(method(new))


def test_handle_unknown_may_change_after_a_fit():
    model = gputree.DecisionTreeRegressor().fit([["a"], ["b"]], [0, 1])
    with pytest.raises(ValueError, match="holds 'c'"):
        model.set_params(handle_unknown="error").explain(["c"])
    with pytest.raises(ValueError, match="handle_unknown must be"):
        model.set_params(handle_unknown="raise").predict([["c"]])


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_refit_leaves_nothing_of_the_earlier_fit(name):
    model = small(name, oob_score=True, bootstrap=True, subsample=0.5, n_iter_no_change=2)
    model.fit(pd.DataFrame({"x": X[:, 0]}), LABELS)
    model.set_params(**small(name).get_params()).fit(X, LABELS)
    assert vars(model).keys() == vars(small(name).fit(X, LABELS)).keys()


class Shrunk(gputree.RandomForestRegressor):
    def __init__(self, lambda_=0.5, n_estimators=2):
        super().__init__(n_estimators)
        self.lambda_ = lambda_

    def fit(self, X, y):
        self.first_ = gputree.DecisionTreeRegressor(max_depth=1).fit(X, y)
        self.seen_ = {"rows": range(len(y))}
        return super().fit(X, y - self.lambda_ * self.first_.predict(X))

    def predict(self, X):
        return super().predict(X) + self.lambda_ * self.first_.predict(X)


def test_a_subclass_keeps_its_attributes_and_parameters_through_fit_and_pickle():
    model = Shrunk(lambda_=0.25).fit(X, LABELS).fit(X, LABELS)
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert twin.get_params() == {"lambda_": 0.25, "n_estimators": 2}
        assert list(twin.seen_["rows"]) == list(range(30))
        assert twin.predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["tree.gputree", "forest.pickle", "boosting.gputree"])
def test_a_model_stored_without_handle_unknown_gets_it(name):
    path = FOLDER / name
    model = pickle.loads(path.read_bytes()) if name.endswith(".pickle") else gputree.load(path)
    rows = read_rows()
    text = rows.columns[model.__gputree_model__().schema.n_categories.argmax()]
    assert_array_equal(
        model.predict(rows.assign(**{text: "new"})), model.predict(rows.assign(**{text: None}))
    )
    with pytest.raises(ValueError, match="holds 'new'"):
        model.set_params(handle_unknown="error").predict(rows.assign(**{text: "new"}))
