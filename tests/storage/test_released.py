"""Models stored by every release open, whole, in this one. If this fails, mend the reader, not the files."""

import json
import pickle
from pathlib import Path

import pytest
from sklearn.base import clone

import gputree
from tests.storage.support import assert_same, saved_and_loaded
from tests.storage.write_version_1 import outputs, read_rows

HERE = Path(__file__).parent
EXPECTED = {
    f"{folder}/{name}": expected
    for folder in ("version_1", "version_2")
    for name, expected in json.loads((HERE / folder / "expected.json").read_text()).items()
}


def stored(name):
    path = HERE / name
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
    if "tree_cv" not in name:  # splitters do not compare equal
        assert_same(saved_and_loaded(model, tmp_path), model)
