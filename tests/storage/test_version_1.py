"""Models stored in format 1 open, whole, in this release. If this fails, mend the reader, not the files."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import gputree
from tests.storage.support import assert_same, saved_and_loaded
from tests.storage.write_version_1 import FOLDER, outputs, read_rows

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def stored(name):
    path = FOLDER / name
    return pickle.loads(path.read_bytes()) if name.endswith(".pickle") else gputree.load(path)


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_the_same_bits(name):
    model, expected = stored(name), EXPECTED[name]
    assert type(model) is getattr(gputree, expected["estimator"])
    assert {key: repr(getattr(model, key)) for key in expected["parameters"]} == expected["parameters"]
    assert outputs(model, read_rows()) == expected["outputs"]


@pytest.mark.parametrize("name", EXPECTED)
def test_it_has_all_that_a_new_fit_has(name, tmp_path):
    model, rows = stored(name), read_rows()
    new = clone(model).fit(rows, model.predict(rows))
    assert vars(new).keys() <= vars(model).keys()
    assert model.feature_importances_.sum() == pytest.approx(1)
    if name != "tree_cv.gputree":  # splitters do not compare equal
        assert_same(saved_and_loaded(model, tmp_path), model)


def test_the_stored_tree_has_categories_and_surrogates():
    rules = stored("tree.gputree").tree_.rules
    assert np.isnan(rules.threshold[0]).any()
    assert (rules.feature[1] >= 0).any()
