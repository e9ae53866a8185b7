"""A file, a pickle and a deep copy each give back the whole model."""

import copy
import io
import pickle
import pickletools
import subprocess
import sys
import threading
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.storage.state import ESTIMATORS
from tests.storage.support import assert_same, fitted, read_parts, saved_and_loaded

X = np.arange(12.0).reshape(-1, 1)
CODES = np.arange(12) % 2


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def restore(request, tmp_path):
    return {
        "file": lambda model: saved_and_loaded(model, tmp_path),
        "pickle": lambda model: pickle.loads(pickle.dumps(model)),
        "deepcopy": copy.deepcopy,
    }[request.param]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_comes_back_whole(name, restore):
    model, rows = fitted(name)
    expected = model.predict(rows)
    restored = restore(model)
    assert_same(restored, model)
    assert_same(restored.predict(rows), expected)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_unfitted_model_pickles_and_clones_but_is_not_saved(name, tmp_path):
    model = getattr(gputree, name)(max_depth=2)
    assert_same(clone(pickle.loads(pickle.dumps(model))), model)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def objects(*items):
    return np.fromiter(items, object)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["", 'é"\n\U0001f333']),
        np.array([b"a", b"\xff"]),
        np.array([False, True]),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([-1, 1], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2], "m8[ns]"),
        objects("a\0", "\ud800"),
        objects(1, 10**30),
        objects(date(2020, 1, 1), date(2021, 1, 1)),
        objects(datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=ZoneInfo("Europe/Oslo"))),
        objects(time(1), time(2, 3, 4, 5)),
        objects(timedelta(-1, 2, 3), timedelta(1)),
        objects(Decimal(1), Decimal(2)),
        objects(pd.Timestamp(1, tz="Europe/Oslo"), pd.Timestamp(2, tz="UTC")),
        objects(pd.Timestamp(1), pd.Timestamp(2)),
        objects(pd.Timedelta(1), pd.Timedelta(2)),
        objects(pd.Period("2020-01"), pd.Period("2020-02")),
        pd.cut(np.array([0.0, 1.0]), 2),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_keep_their_type(labels, restore):
    model = DecisionTreeClassifier().fit(
        X, pd.Series(labels[CODES]) if labels.dtype == "category" else labels[CODES]
    )
    assert_same(restore(model).predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_outputs_with_unlike_classes(name, restore):
    y = pd.DataFrame({"a": np.array(["x", "y"])[CODES], "b": np.arange(12) % 3})
    model = getattr(gputree, name)(class_weight=[{"x": 2}, {0: 1.5}]).fit(X, y)
    restored = restore(model)
    assert_same(restored, model)
    assert_same(restored.predict_proba(X), model.predict_proba(X))


def test_parameters_keep_their_type(restore):
    model = DecisionTreeClassifier(
        class_weight={np.int8(0): np.float32(0.1), True: 2},
        max_depth=np.int64(3),
        ccp_alpha=np.float16(0.1),
        monotonic_cst=np.array([1], np.int8),
        categorical_features=(False,),
        regularize_categories=np.False_,
    ).fit(X, CODES)
    model.limits_ = {"high": float("inf"), "low": float("-inf"), "unknown": float("nan")}
    assert_same(restore(model), model)


def test_a_file_holds_containers_as_plain_ones(tmp_path):
    frame = pd.DataFrame({"a": CODES})
    model = DecisionTreeClassifier(class_weight=Counter([0, 0, 1]), categorical_features=frame.columns)
    model.set_params(monotonic_cst=np.zeros(1, ">i4"), max_depth=2).fit(frame, CODES)
    loaded = saved_and_loaded(model, tmp_path)
    assert_same(loaded.class_weight, {0: 2, 1: 1})
    assert_same(loaded.categorical_features, objects("a"))
    assert_same(loaded.monotonic_cst, np.zeros(1, "<i4"))
    assert_same(clone(loaded).fit(frame, CODES).tree_, model.tree_)


def test_a_random_state_goes_on_where_it_was(restore):
    model = DecisionTreeRegressor(random_state=np.random.RandomState(3)).fit(X, CODES)
    model.random_state.normal()
    assert_same(restore(model).random_state.normal(size=5), model.random_state.normal(size=5))


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.StratifiedKFold(3, shuffle=True, random_state=1),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=1),
        model_selection.TimeSeriesSplit(2, gap=1),
        model_selection.PredefinedSplit(np.arange(12) % 3),
        model_selection.LeaveOneOut(),
        [(np.arange(8), np.arange(8, 12)), (range(4, 12), range(4))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_splitter_gives_the_same_refit(cv, tmp_path):
    model = gputree.DecisionTreeClassifierCV(cv=cv).fit(X, CODES)
    assert_same(saved_and_loaded(model, tmp_path).fit(X, CODES).cv_results_, model.cv_results_)


def test_a_function_is_left_out_of_a_file_aloud(tmp_path):
    model = gputree.RandomForestRegressor(30, oob_score=lambda actual, predicted: 0.25, random_state=0)
    model.fit(X, CODES)
    with pytest.warns(UserWarning, match="oob_score is not saved") as caught:
        loaded = saved_and_loaded(model, tmp_path)
    assert caught[0].filename.endswith("support.py")
    assert loaded.oob_score_ == 0.25
    assert_same(saved_and_loaded(loaded, tmp_path).predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"oob_score.*NotSaved"):
        loaded.fit(X, CODES)


def test_a_client_is_dropped(restore):
    model, _ = fitted("RandomForestRegressor")
    model.client = client = threading.Lock()  # like a connection, it cannot be pickled
    assert restore(model).client is None
    assert model.client is client


def test_a_warm_start_goes_on_as_if_never_stored(restore):
    model, rows = fitted("RandomForestRegressor", warm_start=True)
    first, second = (
        each.set_params(n_estimators=5).fit(rows, rows["weight"]) for each in (restore(model), model)
    )
    assert_same(first, second)


class Wood(StrEnum):
    ASH = "ash"
    ELM = "elm"


class Tuned(DecisionTreeRegressor):
    def __init__(self, scale=1.0):
        super().__init__(max_depth=2)
        self.scale = scale

    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state


def test_a_pickle_keeps_what_a_file_refuses(tmp_path):
    model = Tuned(scale=np.sqrt).fit(X, CODES)
    model.notes, model.wood_ = {"by": Wood.ASH}, [Wood.ELM]
    model.other_ = DecisionTreeClassifier().fit(np.hstack([X, X]), CODES)
    model.twin_ = DecisionTreeClassifier().fit(X, CODES)
    model.lock = threading.Lock()
    restored = pickle.loads(pickle.dumps(model))
    del model.lock
    assert_same(restored, model)
    with pytest.raises(TypeError, match="subclass Tuned"):
        model.save(tmp_path / "model")


def test_labels_of_an_own_class_need_a_pickle(tmp_path):
    model = DecisionTreeClassifier().fit(X, CODES)
    model.classes_ = objects(*Wood)
    assert pickle.loads(pickle.dumps(model)).predict(X)[0] is Wood.ASH
    with pytest.raises(TypeError, match=r"classes_.*Wood"):
        model.save(tmp_path / "model")


def test_a_pickle_keeps_a_members_extra_attribute():
    model, _ = fitted("RandomForestClassifier")
    model.estimators_[1].note = "best"
    assert_same(pickle.loads(pickle.dumps(model)), model)


def test_a_member_keeps_the_parameters_of_its_fit(restore):
    model, _ = fitted("RandomForestClassifier")
    model.estimators_[0].criterion, model.estimators_[1].max_depth = "entropy", 9
    restored = restore(model)
    assert_same(restored, model)
    used = [member.__gputree_model__().parameters for member in restored.estimators_]
    assert {(each["criterion"], each["max_depth"]) for each in used} == {("gini", 3)}
    assert [each["random_state"] for each in used] == [member.random_state for member in model.estimators_]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_private_entry_of_a_file_is_in_the_format(name, tmp_path):
    fitted(name)[0].set_params(max_depth=1).save(tmp_path / "model")
    private = {key for key in read_parts(tmp_path / "model")[0]["attributes"] if key.startswith("_")}
    page = (Path(__file__).parents[2] / "docs/saving.md").read_text(encoding="utf-8")
    assert "_fitted_with_" in private
    assert [key for key in private if f"\n| `{key}` |" not in page] == []


def test_a_pickle_names_no_internal_class():
    model, _ = fitted("RandomForestClassifier")
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("gputree.")} == {"gputree.storage"}


def test_joblib_maps_a_model_read_only(tmp_path):
    model, rows = fitted("RandomForestClassifier")
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same(saved_and_loaded(mapped, tmp_path).predict_proba(rows), model.predict_proba(rows))


def test_a_shallow_copy_shares_the_tree_but_no_cache():
    model, rows = fitted("DecisionTreeRegressor")
    model.predict(rows)
    twin = copy.copy(model)
    assert twin.tree_ is model.tree_
    assert twin._ensemble is not model._ensemble


def test_what_boosted_members_share_is_stored_once(tmp_path):
    fitted("GradientBoostingClassifier")[0].save(tmp_path / "model")
    (group,) = read_parts(tmp_path / "model")[0]["members"]
    assert "_fitted_with_" in group["attributes"]
    assert [name for name, column in group["attributes"].items() if "each" in column] == ["tree_"]


def test_members_add_no_arrays_and_little_text(tmp_path):
    sizes = []
    for n_estimators in (10, 110):
        fitted("RandomForestClassifier", n_estimators=n_estimators)[0].save(tmp_path / "model")
        header, arrays = read_parts(tmp_path / "model")
        sizes.append((len(str(header)), len(arrays)))
    assert sizes[0][1] == sizes[1][1]
    assert sizes[1][0] - sizes[0][0] < 100 * 80


def test_a_stump_and_a_tree_of_depth_1000(restore):
    rows = np.arange(1001.0).reshape(-1, 1)
    for y, depth in ((np.zeros(1001), 0), (np.arange(1001) % 2, 1000)):
        model = DecisionTreeClassifier().fit(rows, y)
        restored = restore(model)
        assert restored.get_depth() == depth
        assert_same(restored.predict(rows), y)


WITHOUT_CUPY = """
import pickle, sys
sys.modules["cupy"] = None
import gputree, numpy
rows = numpy.arange(12.0).reshape(-1, 1)
models = [*pickle.load(sys.stdin.buffer), *map(gputree.load, sys.argv[1:])]
numpy.save(sys.stdout.buffer, [model.predict(rows).tolist() for model in models])
"""


def test_models_from_a_gpu_work_without_cupy(cuda, tmp_path):
    import cupy

    models = [
        DecisionTreeClassifier(device=cuda, max_depth=3),
        gputree.RandomForestRegressor(2, device=cuda, max_depth=2),
        gputree.GradientBoostingRegressor(n_estimators=2, device=cuda, max_depth=2),
    ]
    expected = [model.fit(cupy.asarray(X), CODES).predict(cupy.asarray(X)).get() for model in models]
    models[0].monotonic_cst = cupy.zeros(1)
    paths = [tmp_path / str(index) for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        assert_same(saved_and_loaded(model, tmp_path).predict(cupy.asarray(X)).get(), model.predict(X))
        model.save(path)
    command = [sys.executable, "-c", WITHOUT_CUPY, *paths]
    done = subprocess.run(command, input=pickle.dumps(models), stdout=subprocess.PIPE, check=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), expected * 2)
