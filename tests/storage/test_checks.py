"""A well-formed file with inconsistent contents is refused, with the reason."""

import itertools
import pickle

import numpy as np
import pytest

import gputree
from gputree.storage.trees import FIELDS, _check_children
from tests.storage.support import fitted, read_parts, write_parts

WOOD = 2  # the categorical column


@pytest.fixture(scope="module")
def forest():
    return fitted("RandomForestClassifier", max_features=None)[0]


def assert_refused(model, folder, edit, message):
    path = folder / "model"
    model.save(path)
    header, arrays = read_parts(path)
    edit(header, arrays)
    write_parts(path, header, arrays)
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        gputree.load(path)


def first_cut(arrays):
    return 0, np.flatnonzero((arrays["trees/feature"][0] >= 0) & np.isfinite(arrays["trees/threshold"][0]))[0]


@pytest.mark.parametrize(
    ("name", "where", "value", "message"),
    [
        ("children_left", 0, 10**6, "child index is out of range"),
        ("children_right", 0, 16, "child index is out of range"),  # in the next tree
        ("children_right", 0, -3, "child index is out of range"),
        ("children_left", 1, 0, "cycle"),
        ("children_right", 0, 0, "cycle"),
        ("children_right", 0, 2, "shared"),
        ("children_right", 0, -1, "only one child"),
        ("feature", (0, 0), 6, "feature index is out of range"),
        ("feature", (2, 0), 6, "feature index is out of range"),
        ("feature", (1, 0), -1, "feature index is out of range"),
        ("feature", (0, 0), -2, "children but no split"),
        ("feature", (0, -1), 0, "leaf has a rule"),
        ("feature", (1, -1), 0, "leaf has a rule"),
        ("feature", first_cut, WOOD, "number on a categorical column"),
        ("threshold", first_cut, np.nan, "NaN on an ordered column"),
        ("threshold", (1, -1), np.nan, "threshold has no feature"),
        ("level_keys", 0, -1, "category's node is out of range"),
        ("level_keys", -1, 2**60, "category's node is out of range"),
        ("level_keys", 0, lambda arrays: arrays["trees/level_keys"][1], "not sorted"),
        ("level_keys", -1, lambda arrays: arrays["trees/level_keys"][-1] + 5, "code is out of range"),
        (
            "level_keys",
            -1,
            lambda arrays: (arrays["trees/node_counts"][-1] * 3 - 1) << 32,
            "no categorical rule",
        ),
        ("node_counts", 0, 2**63 - 1, "does not add up"),
        ("level_counts", 0, -1, "does not add up"),
        ("n_classes", 0, 2, "does not match n_classes"),
        ("value", 0, np.nan, "NaN or infinity"),
        ("value", 0, -0.5, "class share"),
        ("weighted_n_node_samples", 0, -1, "negative"),
        ("gain", 0, np.nan, "gain holds NaN"),
    ],
)
def test_a_wrong_entry(forest, tmp_path, name, where, value, message):
    def edit(_, arrays):
        index, new = (each(arrays) if callable(each) else each for each in (where, value))
        arrays[f"trees/{name}"][index] = new

    assert_refused(forest, tmp_path, edit, message)


@pytest.mark.parametrize("name", FIELDS)
def test_a_wrong_dtype_shape_or_a_missing_array(forest, tmp_path, name):
    key = f"trees/{name}"
    for edit, message in [
        (lambda _, arrays: arrays.pop(key), f"{name} is missing"),
        (lambda _, arrays: arrays.update({key: arrays[key].astype(np.float32)}), f"{name} has dtype <f4"),
        (lambda _, arrays: arrays.update({key: arrays[key][None]}), f"{name} has . dimensions"),
        (lambda _, arrays: arrays.update({key: arrays[key][1:]}), "(instead of|has no)"),
    ]:
        assert_refused(forest, tmp_path, edit, message)


def members(header):
    return max(header["members"], key=lambda group: group["count"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda h: h.update(estimator="load"), "'load' is not an estimator"),
        (lambda h: h.update(version="1"), "version, '1', is invalid"),
        (lambda h: h.update(schema=None), "not fitted"),
        (lambda h: h.pop("attributes"), "damaged"),
        (lambda h: h["parameters"].update(colour=1), r"has no \['colour'\]"),
        (lambda h: h["parameters"].update(max_depth={"code": []}), "not a kind of value"),
        (
            lambda h: h["parameters"].update(max_depth={"splitter": ["check_cv", {"dict": []}]}),
            "not a splitter",
        ),
        (lambda h: h["parameters"].update(max_depth={"pickled": 0}), "missing"),
        (lambda h: h["attributes"].update(predict=1), r"has no \['predict'\]"),
        (lambda h: h["attributes"].update(n_features_in_=5), "n_features_in_"),
        (lambda h: h["attributes"].update(n_outputs_=2), "classes_"),
        (lambda h: h["attributes"].update(n_classes_=2), "n_classes_"),
        (
            lambda h: h["attributes"].update(classes_={"objects": [[2], [0, 1]]}, n_classes_=2),
            "match the classes",
        ),
        (lambda h: h["attributes"].update(device_="tpu"), "device"),
        (lambda h: h["attributes"].update(estimators_=[]), "trees are missing"),
        (lambda h: h["attributes"].update(estimators_=[{"member": [0, 9]}]), "missing tree or member"),
        (lambda h: h["attributes"].pop("estimators_"), "estimators_"),
        (lambda h: h["schema"]["columns"][0].update(levels=["ash"]), "code is out of range"),
        (lambda h: members(h).update(estimator="DecisionTreeRegressor"), "has no"),
        (lambda h: members(h).update(count=4), "not one value for each"),
        (lambda h: members(h)["attributes"]["tree_"]["each"][1].update(tree=3), "missing tree or member"),
        (lambda h: members(h)["attributes"].update(n_outputs_={"each": [1, 1, 2]}), "classes_"),
    ],
)
def test_a_wrong_header(forest, tmp_path, edit, message):
    assert_refused(forest, tmp_path, lambda header, _: edit(header), message)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda h, a: h["attributes"].update(_link_="logistic"), "link 'logistic'"),
        (lambda h, a: a.update({h["attributes"]["start_"]["array"]: np.zeros(2)}), "match the classes"),
        (
            lambda h, a: a.update({h["attributes"]["start_"]["array"]: np.zeros(3, "f4")}),
            "scores are invalid",
        ),
        (lambda h, a: h["attributes"]["estimators_"]["objects"][0].append(1), "one tree for each score"),
        (lambda h, a: h["attributes"].update(_fixed_={"dict": []}), "learning_rate"),
    ],
)
def test_a_wrong_boosted_model(tmp_path, edit, message):
    assert_refused(fitted("GradientBoostingClassifier", n_estimators=2)[0], tmp_path, edit, message)


def test_a_parameter_added_later_takes_its_default(forest, tmp_path):
    forest.save(tmp_path / "model")
    header, arrays = read_parts(tmp_path / "model")
    del header["parameters"]["max_surrogates"], members(header)["parameters"]["max_surrogates"]
    write_parts(tmp_path / "model", header, arrays)
    loaded = gputree.load(tmp_path / "model")
    assert loaded.max_surrogates == loaded.estimators_[0].max_surrogates == 5


def test_exactly_the_depth_first_trees_pass():
    """All links of 7 nodes with the left child next: the 5 trees of 3 splits pass, and no other."""
    passed = set()
    for inner in itertools.combinations(range(7), 3):
        for rights in itertools.product(range(7), repeat=3):
            left, right = np.full((2, 7), -1)
            left[list(inner)], right[list(inner)] = np.add(inner, 1), rights
            try:
                _check_children(left, right, np.array([7]))
            except ValueError:
                continue
            passed.add((inner, rights))
    assert passed == {
        ((0, 1, 2), (6, 5, 4)),
        ((0, 1, 3), (6, 3, 5)),
        ((0, 1, 4), (4, 3, 6)),
        ((0, 2, 3), (2, 6, 5)),
        ((0, 2, 4), (2, 4, 6)),
    }


def test_what_would_not_load_is_not_stored(tmp_path):
    model, _ = fitted("DecisionTreeRegressor", max_depth=2)
    model.tree_.children_left.setflags(write=True)
    model.tree_.children_left[1] = 0
    for store in (lambda: model.save(tmp_path / "model"), lambda: pickle.dumps(model)):
        with pytest.raises(ValueError, match=r"cannot be stored.*cycle"):
            store()
    assert not list(tmp_path.iterdir())
