"""Wrote the files in version_1/, with ``python -m tests.storage.write_version_1``.

Once a release has written format 1, never run it again: the old files are the test.
"""

import json
import pickle
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

import gputree
from tests.helpers import messy_frame

FOLDER = Path(__file__).with_name("version_1")


def models():
    X, y = messy_frame(0, 300)
    labels = np.array(["low", "middle", "très haut"])[np.digitize(y, [3, 6])]
    common = {"random_state": 0, "device": "cpu"}
    tree = gputree.DecisionTreeClassifier(
        max_depth=5, missing="surrogate", max_surrogates=2, class_weight={"low": 2.0}, **common
    )
    cv = gputree.DecisionTreeRegressorCV(cv=KFold(3, shuffle=True, random_state=1), max_depth=4, **common)
    forest = gputree.RandomForestClassifier(3, max_depth=3, **common)
    boosted = gputree.GradientBoostingClassifier(n_estimators=2, max_depth=2, subsample=0.8, **common)
    return {
        "tree.gputree": tree.fit(X, labels),
        "tree_cv.gputree": cv.fit(X, y),
        "forest.gputree": forest.fit(X, labels),
        "boosting.gputree": boosted.fit(X, labels),
        "forest.pickle": gputree.ExtraTreesRegressor(2, max_depth=3, **common).fit(X, y),
    }


def outputs(model, rows):
    methods = [name for name in ("predict", "predict_proba", "apply") if hasattr(model, name)]
    return {name: getattr(model, name)(rows).tolist() for name in methods}


def read_rows():
    import pandas as pd

    return pd.read_csv(FOLDER / "rows.csv", parse_dates=["felled"])


def write(folder, models):
    """Store the models, and beside them their parameters and their outputs for the rows."""
    expected = {}
    for name, model in models.items():
        if name.endswith(".pickle"):
            (folder / name).write_bytes(pickle.dumps(model, protocol=5))
        else:
            model.save(folder / name)
        parameters = {key: repr(value) for key, value in model.get_params(deep=False).items()}
        expected[name] = {
            "estimator": type(model).__name__,
            "parameters": parameters,
            "outputs": outputs(model, read_rows()),
        }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    rows = messy_frame(1, 40)[0].round({"size": 2, "weight": 2})
    rows.loc[:2, "wood"] = "oak"  # not seen at fit
    rows.to_csv(FOLDER / "rows.csv", index=False)
    write(FOLDER, models())
