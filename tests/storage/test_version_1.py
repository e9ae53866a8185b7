"""What only format 1 stored opens, whole, in this release. If this fails, mend the reader, not the files."""

import pickle

import numpy as np
import pytest

import gputree
from tests.helpers import assert_same_tree
from tests.storage import write_version_1_pickles
from tests.storage.support import assert_same
from tests.storage.write_version_1 import FOLDER, read_rows


def test_the_stored_tree_has_categories_and_surrogates():
    rules = gputree.load(FOLDER / "tree.gputree").tree_.rules
    assert np.isnan(rules.threshold[0]).any()
    assert (rules.feature[1] >= 0).any()


@pytest.fixture(scope="module")
def old():
    return pickle.loads(write_version_1_pickles.PATH.read_bytes())


def test_a_bare_tree_opens_with_its_categories(old):
    bare, whole = old[0]["tree_"], old[0]["tree"].tree_
    assert_same_tree(bare, whole)
    assert vars(bare.rules).keys() == vars(whole.rules).keys()
    assert bare.rules.category_keys.size


@pytest.mark.parametrize("name", ["subclass", "changed", "member"])
def test_other_pickled_models_predict_the_same_bits_even_when_stored_again(old, name):
    objects, gave = old
    for model in (objects[name], pickle.loads(pickle.dumps(objects[name]))):
        assert model.predict(read_rows()).tolist() == gave[name]


def test_a_subclass_keeps_its_own_attributes(old):
    model, tree = old[0]["subclass"], old[0]["tree"]
    assert (model.get_params(), model.note) == ({"factor": 0.25}, "mine")
    assert_same_tree(model.stump, tree.tree_)
    assert_same(model.guide_, tree)


def test_a_booster_remembers_the_parameters_of_its_fit(old):
    model = old[0]["changed"]
    assert (model.loss, model.__gputree_model__().loss) == ("poisson", "huber")
    with pytest.raises(ValueError, match="loss and learning_rate must stay"):
        pickle.loads(pickle.dumps(model)).set_params(warm_start=True).fit(*write_version_1_pickles.data())


def test_an_explanation_and_public_names_open(old):
    objects, gave = old
    assert repr(objects["explanation"]) == gave["explanation"]
    assert objects["explanation"].steps[0].node == 0
    assert objects["names"] == [getattr(gputree, each.__name__) for each in objects["names"]]
