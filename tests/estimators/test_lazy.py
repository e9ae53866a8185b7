"""The predictions for a Dask collection are lazy, and equal those for its rows in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    RandomForestRegressor,
)
from gputree.backends import devices
from tests.clusters import client_of_threads
from tests.helpers import messy_frame

X, Y = messy_frame(n_rows=120)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [3, 6])]
METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "apply", "shap_values"


def with_empty_partition(frame):
    lazy = dd.from_pandas(frame.assign(row=np.arange(len(frame))), npartitions=4)
    return lazy[(lazy["row"] < 30) | (lazy["row"] >= 60)].drop(columns="row")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(max_depth=3, handle_unknown="error"), LABELS),
        (DecisionTreeClassifier(max_depth=3), np.column_stack([Y > 3, Y // 3])),
        (RandomForestRegressor(3, max_depth=3), Y),
        (GradientBoostingClassifier(n_estimators=2), LABELS),
    ],
    ids=["tree", "two outputs", "forest", "boosting"],
)
def test_each_method(model, y):
    model.fit(X, y)
    frame = with_empty_partition(X[X.columns[::-1]])
    rows = frame.compute()
    array = da.from_array(rows[list(X)].to_numpy(), chunks=((50, 0, 40), (4, 2)))
    for method in filter(None, (getattr(model, name, None) for name in METHODS)):
        for theirs, of_frame, of_array in zip(
            *(listed(method(each)) for each in (rows, frame, array)), strict=True
        ):
            assert (of_array.dtype, of_array.shape) == (theirs.dtype, theirs.shape)
            assert_array_equal(of_array.compute(), theirs, strict=True)
            assert isinstance(of_frame, [dd.Series, dd.DataFrame, da.Array][theirs.ndim - 1])
            assert_array_equal(computed := of_frame.compute(), theirs)
            assert theirs.ndim == 3 or computed.index.equals(rows.index)


def listed(result):
    return result if isinstance(result, list) else [result]


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.loc[20:90],
        lambda frame: frame.shuffle("weight"),
        lambda frame: frame.set_index("row"),
        lambda frame: frame.merge(frame[["row"]], on="row", broadcast=False),
        lambda frame: dd.concat([frame, frame]),
    ],
    ids=["loc", "shuffle", "set_index", "merge", "concat"],
)
def test_predictions_stay_with_their_rows(change):
    frame = change(dd.from_pandas(X.assign(y=Y, row=np.arange(len(X))), npartitions=4))
    model = DecisionTreeRegressor().fit(X, Y)
    scored = frame.assign(predicted=model.predict(frame)).compute()
    assert_array_equal(scored["predicted"], scored["y"])
    assert DecisionTreeClassifier(max_depth=1).fit(X, Y > 4).shap_values(frame).compute().shape == (
        len(scored),
        6,
        2,
    )


@pytest.mark.parametrize(("model", "y"), [(DecisionTreeClassifier(), Y > 4), (DecisionTreeRegressor(), Y)])
def test_a_score(model, y):
    model.set_params(max_depth=2).fit(X, y)
    frame = with_empty_partition(X.assign(y=y, w=np.arange(len(X))))
    lazy = frame[list(X)], frame["y"], frame["w"]
    assert model.score(*lazy) == model.score(*dask.compute(*lazy))


def test_an_array_keeps_its_chunks_of_rows():
    matrix = np.random.default_rng(0).normal(size=(50, 4))
    model = DecisionTreeRegressor().fit(matrix, matrix[:, :2])
    lazy = model.predict(da.from_array(matrix, chunks=(20, 3)))
    assert lazy.chunks == ((20, 20, 10), (2,))
    assert_array_equal(lazy.compute(), matrix[:, :2])


def test_sparse_chunks():
    model = DecisionTreeRegressor().fit(np.eye(6), np.arange(6))
    assert_array_equal(model.predict(da.eye(6, chunks=3).map_blocks(sparse.csr_matrix)).compute(), range(6))


def test_predictions_become_a_column_of_a_frame_from_parquet(tmp_path):
    dd.from_pandas(X.assign(unused=X["size"], spare=1.0), npartitions=6).to_parquet(tmp_path)
    frame, model = dd.read_parquet(tmp_path), DecisionTreeRegressor().fit(X[["size"]], Y)
    frame["predicted"] = model.predict(frame[["size"]])
    assert_array_equal(frame["predicted"].compute(), model.predict(X[["size"]]))


def test_nothing_is_computed_yet_and_a_later_fit_changes_nothing():
    calls, model = [], DecisionTreeRegressor(max_depth=2).fit(X, Y)
    lazy_X = dd.from_pandas(X, npartitions=2).map_partitions(lambda part: calls.append(1) or part, meta=X[:0])
    lazy, expected = model.predict(lazy_X), model.predict(X)
    with pytest.raises(ValueError, match="yet now missing:\n- dry"):
        model.predict(lazy_X.drop(columns="dry"))
    assert not calls
    model.fit(X, -Y)
    assert_array_equal(lazy.compute(), expected)


def test_a_model_predicts_after_its_client_has_closed():
    lazy_X = dd.from_pandas(X, npartitions=2)
    with client_of_threads(1) as client:
        model = DecisionTreeRegressor(max_depth=2, client=client).fit(lazy_X, Y)
    assert_array_equal(model.predict(lazy_X).compute(), model.predict(X))
    assert model.score(lazy_X, Y) == model.score(X, Y)


def test_a_subclass_changes_the_predictions_once():
    class Doubling(DecisionTreeRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    model = Doubling().fit(X, Y)
    assert_array_equal(model.predict(dd.from_pandas(X, npartitions=2)).compute(), model.predict(X))


def test_each_worker_predicts_on_its_own_gpu(emulator, monkeypatch):
    matrix, used, open_gpu = np.arange(40.0)[:, None], set(), devices.open_gpu
    model = DecisionTreeRegressor(max_depth=1).fit(matrix, matrix[:, 0])
    expected, model.device_ = model.predict(matrix), "cuda:0"
    monkeypatch.setattr(devices, "AUTO_PREDICT_WALKS", 2)
    monkeypatch.setattr(devices, "open_gpu", lambda index: used.add((gpu := open_gpu(index)).name) or gpu)
    with client_of_threads(2) as client:
        for address in client.nthreads():
            lazy = model.set_params(client=client).predict(da.from_array(matrix))
            assert_array_equal(client.compute(lazy, workers=[address]).result(), expected)
    assert used == {"cuda:0", "cuda:1"}
