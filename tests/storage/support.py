"""Comparing models, and editing saved files with nothing but zipfile, json and NumPy."""

import json
import zipfile

import numpy as np

import gputree
from gputree.model.tree import Tree
from tests.helpers import assert_same_tree, messy_frame


def contents(model):
    """All that an estimator holds, with its record spelled out."""
    held = dict(sorted(vars(model).items()))
    if record := held.pop("_fit_record", None):
        used = dict(sorted(model.__gputree_model__().parameters.items()))
        held["record"] = vars(record) | {"parameters": used}
    return held


def assert_same(actual, expected):
    """Equal in type, dtype and value, all the way down."""
    assert type(actual) is type(expected)
    if isinstance(expected, Tree):
        assert_same_tree(actual, expected)
    elif hasattr(expected, "get_params"):
        assert_same(contents(actual), contents(expected))
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype == object:
        assert actual.dtype == object
        assert_same(actual.tolist(), expected.tolist())
    elif isinstance(expected, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


def fitted(name, n_rows=150, **parameters):
    """A small model with categories and surrogates, and its rows."""
    X, y = messy_frame(0, n_rows)
    if "Classifier" in name:
        y = np.array(["low", "mid", "top"])[np.digitize(y, [3, 6])]
    model = getattr(gputree, name)(missing="both", max_surrogates=2, random_state=0)
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=3, max_depth=3)
    return model.set_params(**parameters).fit(X, y), X


def saved_and_loaded(model, folder):
    model.save(folder / "model.gputree")
    return gputree.load(folder / "model.gputree")


def read_parts(path):
    with np.load(path) as archive:
        parts = dict(archive)
    return json.loads(parts.pop("model.json")), parts


def write_parts(path, header, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.save(entry, array)
