"""Wrote version_1_objects.pickle, when run by gputree 0.1.0. Never write it again with a later release.

It holds what users could pickle besides a plain estimator, and what each of those then gave.
"""

import pickle
from pathlib import Path

import gputree
from tests.storage.write_version_1 import read_rows

PATH = Path(__file__).with_name("version_1_objects.pickle")


class Damped(gputree.GradientBoostingRegressor):
    def __init__(self, factor=0.5):
        super().__init__(n_estimators=2, max_depth=2, subsample=0.8, random_state=3)
        self.factor = factor

    def predict(self, X):
        return self.factor * super().predict(X)


def data():
    rows = read_rows()
    return rows, rows.isna().sum(axis=1) + rows.index % 3 + 2 * (rows["wood"] == "oak")


def write():
    rows, y = data()
    tree = gputree.DecisionTreeRegressor(max_depth=3, missing="both", max_surrogates=1).fit(rows, y)
    damped = Damped(0.25).fit(rows, y)
    damped.note, damped.stump, damped.guide_ = "mine", tree.tree_, tree
    boosted = gputree.GradientBoostingRegressor(n_estimators=2, loss="huber").fit(rows, y)
    explanation = tree.explain(rows.iloc[:1])
    objects = {
        "tree": tree,
        "tree_": tree.tree_,
        "subclass": damped,
        "changed": boosted.set_params(learning_rate=0.9, loss="poisson"),
        "member": boosted.estimators_[1, 0],
        "explanation": explanation,
        "names": [gputree.DecisionTreeClassifierCV, gputree.export_text, gputree.load, gputree.DeviceError],
    }
    gave = {name: objects[name].predict(rows).tolist() for name in ("subclass", "changed", "member")}
    PATH.write_bytes(pickle.dumps((objects, gave | {"explanation": repr(explanation)})))
