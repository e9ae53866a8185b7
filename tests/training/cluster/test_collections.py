"""A fit on a Dask collection gives the model that the same rows give in memory."""

import pickle
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

import gputree
from gputree import (
    DecisionTreeClassifier,
    DecisionTreeClassifierCV,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputree.training.cluster import job, loading
from gputree.training.cluster.mailbox import Post
from tests.clusters import client_of_threads, eventually, holds_nothing
from tests.helpers import assert_same_model, messy_frame

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def partitioned(frame, *stops):
    """The frame cut at these rows. A stop that is repeated gives an empty partition."""
    parts = [frame.iloc[start:stop] for start, stop in zip((0, *stops), (*stops, len(frame)), strict=True)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0], verify_meta=False)


def assert_same_as_in_memory(client, model, X, y, **beside):
    """Fit on the collections, and on what ``compute`` makes of them."""
    on_cluster = clone(model).set_params(client=client).fit(X, y, **beside)
    X, y, *values = (
        each.compute() if dask.is_dask_collection(each) else each for each in (X, y, *beside.values())
    )
    assert_same_model(on_cluster, clone(model).fit(X, y, **dict(zip(beside, values, strict=True))))
    return on_cluster


@pytest.fixture
def table():
    X, y = messy_frame()
    rng = np.random.default_rng(0)
    return X.assign(y=y, label=np.where(y > 4, "sound", "rotten"), w=rng.integers(0, 4, len(X)) / 3)


FEATURES = ["size", "weight", "wood", "grade", "felled", "dry"]


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DecisionTreeRegressor(max_depth=6, missing="both"), ["y", "w"]),
        (DecisionTreeClassifierCV(cv=3, max_depth=3, max_bins=16, class_weight="balanced"), "label"),
        (RandomForestClassifier(3, max_depth=3, oob_score=True, random_state=0), "label"),
        (
            GradientBoostingClassifier(n_estimators=3, subsample=0.7, n_iter_no_change=2, random_state=0),
            "label",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_family_with_empty_partitions_and_weights(threads, table, model, target):
    frame = partitioned(table, 0, 1, 150, 150, 399, 400)
    fitted = assert_same_as_in_memory(
        threads, model, frame[FEATURES], frame[target], sample_weight=frame["w"]
    )
    assert eventually(lambda: holds_nothing(threads))
    assert clone(fitted).client is threads and pickle.loads(pickle.dumps(fitted)).client is None
    assert all(member.client is None for member in np.ravel(getattr(fitted, "estimators_", [])))


def test_partitions_that_disagree_on_dtypes_and_categories(threads):
    """Each Parquet file has categories of its own, and only some have gaps."""
    rng, parts = np.random.default_rng(0), []
    for number, towns in enumerate((["Oslo", "Bonn"], ["Graz", "Bonn", "Acre"], ["Oslo"])):
        count = rng.integers(0, 9, 50)
        parts.append(
            pd.DataFrame(
                {
                    "town": pd.Categorical(rng.choice(towns, 50)),
                    "count": np.where(count == 3, np.nan, count) if number == 1 else count,
                    "note": rng.choice(["a", "b"], 50) if number else None,
                    "blank": np.nan,
                    "flag": rng.integers(0, 2, 50),
                    "share": rng.random(50, dtype=np.float32),
                }
            )
        )
    X = dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[1].iloc[:0], verify_meta=False)
    model = assert_same_as_in_memory(threads, DecisionTreeRegressor(max_depth=4), X, rng.normal(size=150))
    assert model._fit_record.schema.columns[0].categories == ("Acre", "Bonn", "Graz", "Oslo")


@pytest.mark.parametrize("chunks", [(70, -1), (-1, 2), ((0, 100, 0, 100), (3, 1, 26))])
def test_arrays_with_chunks_of_rows_or_of_columns(threads, chunks):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (200, 30)).astype(np.float32)
    y = da.from_array(X[:, [4, 29]] > X[:, [0, 11]], chunks=(33, 1))
    model = DecisionTreeClassifier(max_depth=4, categorical_features=[4, 11])
    assert_same_as_in_memory(threads, model, da.from_array(X, chunks=chunks), y)


def test_more_workers_than_columns_and_arrays_of_unknown_length(threads, table):
    frame = dd.from_pandas(table, npartitions=3)
    X, y = frame[["weight"]].to_dask_array(), frame["y"].to_dask_array()
    assert_same_as_in_memory(threads, DecisionTreeRegressor(max_depth=3), X, y)


def test_rows_stay_with_their_targets_through_a_shuffle(threads):
    values = np.random.default_rng(0).permutation(300)
    frame = dd.from_pandas(pd.DataFrame({"a": values, "key": values % 7, "y": values}), npartitions=6)
    with threads.as_current():
        frame = frame.shuffle("key", shuffle_method="p2p")
        model = DecisionTreeRegressor(max_depth=5).fit(frame[["a"]], frame["y"])
        assert (
            model.score(frame[["a"]], frame["y"]) == model.score(pd.DataFrame({"a": values}), values) > 0.99
        )


@pytest.mark.parametrize("arrays", ["X", "y", "w", "Xy", "Xw", "yw"])
def test_frames_and_arrays_together(threads, arrays):
    values = np.random.default_rng(0).random((2, 80))
    frame = dd.from_pandas(pd.DataFrame({"y": values[0], "w": values[1]}), npartitions=8)
    given = {"X": frame[["y"]], "y": frame["y"], "w": frame["w"]}
    X, y, w = (each.values if name in arrays else each for name, each in given.items())
    model = assert_same_as_in_memory(threads, DecisionTreeRegressor(max_depth=1), X, y, sample_weight=w)
    assert model.score(X, y, w) == model.score(values[:1].T, *values)


@pytest.mark.parametrize("method", ["p2p", "disk"])
def test_rows_from_different_shuffles_are_refused(threads, method):
    frame = dd.from_pandas(pd.DataFrame({"a": range(40), "y": range(40)}), npartitions=4)
    shuffled = frame.shuffle("a", shuffle_method=method)
    joined = frame.merge(frame[["a"]], on="a", broadcast=False, shuffle_method=method)
    for X, y in (
        (shuffled[["a"]].values, shuffled["y"].values),
        (joined[["a"]], joined["y"].values),
        (shuffled[["a"]], frame["y"]),
        (frame[["a"]], shuffled["y"]),
        (joined[["a"]], np.arange(40)),
    ):
        with pytest.raises(ValueError, match="same shuffle or join"):
            DecisionTreeRegressor(client=threads).fit(X, y)


def test_an_array_that_is_rechunked_among_the_workers_keeps_its_order(threads):
    X = np.random.default_rng(0).random((40, 4))
    lazy = da.from_array(X, chunks=(-1, 1)).rechunk((10, -1), method="p2p")
    model = DecisionTreeRegressor(max_depth=2, client=threads).fit(lazy, X[:, 0])
    assert_same_model(model, DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0]))


def test_partitions_that_are_not_what_dask_was_told(threads):
    frame, model = pd.DataFrame({"a": [1, 2], "b": [4, 3]}), DecisionTreeRegressor(client=threads)
    with pytest.raises(ValueError, match=r"Partition 0 of X has the columns \['b', 'a'\]"):
        model.fit(dd.from_map(lambda _: frame[["b", "a"]], [0], meta=frame[:0]), [0, 1])
    with pytest.raises(ValueError, match=r"has the shape \(2, 4\)"):
        model.fit(da.eye(2).map_blocks(lambda block: np.hstack([block, block])), [0, 1])


def test_a_persisted_collection_outlives_the_fit(threads, table):
    frame = threads.persist(dd.from_pandas(table, npartitions=3))
    with threads.as_current():
        model = DecisionTreeRegressor(max_depth=2).fit(frame[FEATURES], frame["y"])
    assert_same_model(model, DecisionTreeRegressor(max_depth=2).fit(table[FEATURES], table["y"]))
    assert len(threads.compute(frame).result()) == len(table)
    shuffled = frame.shuffle("weight", shuffle_method="p2p")
    assert_same_model(clone(model).set_params(client=threads).fit(shuffled[FEATURES], shuffled["y"]), model)


def test_groups_and_a_splitter(threads, table):
    frame = dd.from_pandas(table.assign(site=np.arange(len(table)) % 9), npartitions=3)
    model = DecisionTreeClassifierCV(cv=GroupKFold(2), max_depth=2, min_samples_leaf=0.05)
    assert_same_as_in_memory(threads, model, frame[FEATURES], frame["label"], groups=frame["site"])


@pytest.mark.parametrize("is_lazy", [True, False])
def test_validation_rows_with_their_columns_in_another_order(threads, table, is_lazy):
    frame, other = dd.from_pandas(table[:300], npartitions=2), table[300:].replace({"wood": {"ash": "oak"}})
    other = dd.from_pandas(other, npartitions=3) if is_lazy else other
    validation = {"X_val": other[FEATURES[::-1]], "y_val": other["y"], "sample_weight_val": other["w"]}
    model = HistGradientBoostingRegressor(max_iter=2, max_depth=2, scoring="r2")
    assert_same_as_in_memory(threads, model, frame[FEATURES], frame["y"], **validation)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_a_warm_start_on_rows_that_lack_a_category(threads, table, name):
    later = table[table["wood"] != "birch"]
    model = getattr(gputree, name)(n_estimators=1, max_depth=2, warm_start=True, random_state=0)
    model.fit(table[FEATURES], table["y"]).set_params(n_estimators=2)
    expected = pickle.loads(pickle.dumps(model)).fit(later[FEATURES[::-1]], later["y"])
    frame = dd.from_pandas(later, npartitions=2)
    assert_same_model(model.set_params(client=threads).fit(frame[FEATURES[::-1]], frame["y"]), expected)
    frame = dd.from_pandas(table.replace({"wood": {"ash": "oak"}}), npartitions=2)
    with pytest.raises(ValueError, match="categories that the first fit did not see"):
        model.set_params(n_estimators=3).fit(frame[FEATURES], frame["y"])


def test_a_table_in_memory_is_divided_too(threads, table, monkeypatch):
    widths, run_fit = [], job.run_fit
    monkeypatch.setattr(
        job, "run_fit", lambda *given: widths.append(given[2].values.shape[1]) or run_fit(*given)
    )
    assert_same_as_in_memory(threads, DecisionTreeRegressor(max_depth=3), table[FEATURES], table["y"])
    assert widths == [2, 2, 2]


def test_no_worker_receives_the_others_columns(threads, table, monkeypatch):
    received, read = {}, loading._received

    def watched(*arguments):
        data = read(*arguments)
        received.setdefault(distributed.get_worker().address, []).extend(data.names)
        return data

    monkeypatch.setattr(loading, "_received", watched)
    frame = dd.from_pandas(table, npartitions=4)
    RandomForestRegressor(1, max_depth=1, client=threads).fit(frame[FEATURES], frame["y"])
    assert sorted(received.values()) == [["size", "grade"], ["weight", "felled"], ["wood", "dry"]]


def test_long_messages_are_passed_on_in_pieces(monkeypatch):
    """One column decides the root. Its worker sends that level's bits twice, and not once to each other."""
    X = np.random.default_rng(0).random((400_000, 6), dtype=np.float32)
    sent, send = Counter(), Post.send

    def counted(post, letters):
        own = post.addresses.index(distributed.get_worker().address)
        sent[own] += sum(len(contents) for number, _, contents in letters if number != own)
        send(post, letters)

    monkeypatch.setattr(Post, "send", counted)
    with client_of_threads(6) as client:
        assert_same_as_in_memory(client, DecisionTreeRegressor(max_depth=1, max_bins=4), X, X[:, 4])
    assert len(X) / 8 < max(sent.values()) == sent[4] < 2 * len(X) / 8


def test_each_worker_uses_its_own_gpu_and_frees_it(emulator, table, monkeypatch):
    used, run_fit, live = [], job.run_fit, emulator.memory.live

    def watched(device, n_jobs, X, n_trees, fit):
        return run_fit(device, n_jobs, X, n_trees, lambda backend: used.append(backend.name) or fit(backend))

    monkeypatch.setattr(job, "run_fit", watched)
    frame, model = dd.from_pandas(table[:100], npartitions=2), DecisionTreeRegressor(max_depth=2)
    with client_of_threads(2) as client:
        fitted = clone(model).set_params(device="cuda", client=client).fit(frame[FEATURES], frame["y"])
        assert eventually(lambda: emulator.memory.live <= live < emulator.memory.peak)
    assert sorted(used) == ["cuda:0", "cuda:1"]
    assert_same_model(fitted, model.fit(table[FEATURES][:100], table["y"][:100]))


def test_progress_and_warnings_appear_on_the_client(threads, capsys):
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(100)], "y": np.arange(100)})
    frame = dd.from_pandas(frame, npartitions=2)
    with pytest.warns(UserWarning, match="100 distinct in 100 rows"):
        RandomForestRegressor(2, max_depth=1, verbose=1, client=threads).fit(frame[["id"]], frame["y"])
    assert "2/2" in capsys.readouterr().err


def test_bad_data_is_named_as_in_memory(threads):
    X = np.ones((20, 7))
    X[13, 5] = np.inf
    model = DecisionTreeRegressor(client=threads)
    for given in (X, da.from_array(X, chunks=(6, 3))):
        with pytest.raises(ValueError, match="Column 5 of X contains infinity"):
            model.fit(given, np.arange(20))
    with pytest.raises(ValueError, match="X has 13, y has 20"):
        model.fit(da.from_array(X[:13]), np.arange(20))
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(da.from_array(X[:0]), np.arange(0))
    assert eventually(lambda: holds_nothing(threads))


def never_computed(shape):
    return da.from_delayed(dask.delayed(pytest.fail)("It was computed."), shape, dtype=float)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (DecisionTreeRegressor(categorical_features=["age"]), never_computed((9, 2)), "no such column"),
        (DecisionTreeRegressor(max_depth=0), never_computed((9, 2)), "max_depth"),
        (DecisionTreeRegressor(), never_computed((9,)), "DataFrame or a 2D Dask Array"),
        (DecisionTreeRegressor(), never_computed((9, np.nan)), "compute_chunk_sizes"),
        (DecisionTreeRegressor(), sparse.eye(9).tocsr(), "sparse X cannot be divided"),
        (RandomForestRegressor(), da.eye(9).map_blocks(sparse.csr_matrix), "sparse chunks"),
        (HistGradientBoostingRegressor(scoring=lambda *_: 0), never_computed((9, 2)), "make_scorer"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_computed(threads, model, X, message):
    with pytest.raises(ValueError, match=message):
        clone(model).set_params(client=threads).fit(X, np.arange(9))


def test_a_collection_is_never_gathered():
    X, lazy = np.eye(9), never_computed((9, 9))
    with pytest.raises(ValueError, match=r"no Dask client\. Start"):
        DecisionTreeRegressor().fit(lazy, X[0])
    tree, forest = DecisionTreeRegressor().fit(X, X[0]), RandomForestRegressor(1).fit(X, X[0])
    boosted = HistGradientBoostingRegressor(max_iter=1).fit(X, X[0])
    for call in (
        lambda: clone(tree).fit(X, lazy[0]),
        lambda: clone(boosted).fit(X, X[0], X_val=lazy, y_val=X[0]),
        lambda: tree.score(X, lazy[0]),
        lambda: tree.decision_path(lazy),
        lambda: tree.explain(lazy[0]),
        lambda: forest.decision_path(lazy),
        lambda: next(boosted.staged_predict(lazy)),
    ):
        with pytest.raises(TypeError, match=r"is a Dask collection.*\.compute\(\)"):
            call()
    assert_array_equal(tree.predict(X), X[0])
