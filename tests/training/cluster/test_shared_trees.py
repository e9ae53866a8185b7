"""A forest on a table in memory shares out its trees."""

import gc
import os
import pickle

import distributed
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gputree import DeviceError, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gputree.training.cluster import forest as cluster
from tests.clusters import eventually, local_cluster
from tests.helpers import assert_same_tree, messy_frame


@pytest.fixture
def client(processes):
    return processes


def assert_equals_local(model, X, y):
    local = clone(model).set_params(client=None, device="cpu").fit(X, y)
    for ours, theirs in zip(model, local, strict=True):
        assert_same_tree(ours.tree_, theirs.tree_)
    assert_array_equal(model.predict(X), local.predict(X))
    assert_array_equal(getattr(model, "oob_score_", 0), getattr(local, "oob_score_", 0))


def test_the_forest_is_the_local_one_from_one_table_on_each_worker(client):
    def count_tables():
        make = cluster.Grower
        cluster.tables_made = []
        cluster.Grower = lambda *arguments: cluster.tables_made.append(1) or make(*arguments)

    def tables_and_leftovers(dask_worker):
        kept = sum(type(each).__name__ in ("Shipment", "Table") for each in gc.get_objects())
        return len(cluster.tables_made), kept + len(dask_worker.data)

    X, y = messy_frame()
    client.run(count_tables)
    model = RandomForestClassifier(24, class_weight="balanced", oob_score=True, random_state=0, client=client)
    assert_equals_local(model.fit(X, y > 4), X, y > 4)
    assert eventually(lambda: list(client.run(tables_and_leftovers).values()) == [(1, 0)] * 2)


def test_a_worker_uses_its_gpu_and_frees_it(emulator):
    X, y = messy_frame(n_rows=100)
    live = emulator.memory.live
    with local_cluster(n_workers=1, processes=False) as local, distributed.Client(local) as client:
        model = RandomForestRegressor(4, max_depth=2, random_state=0, device="cuda", client=client).fit(X, y)
        assert eventually(lambda: emulator.memory.live <= live < emulator.memory.peak)
    assert model.device_ == "cuda:0"
    assert_equals_local(model, X, y)


def test_a_client_is_cloned_but_never_pickled(client):
    X, y = messy_frame()
    model = ExtraTreesRegressor(3, random_state=0, client=client)
    assert clone(model).client is client
    restored = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert restored.client is None and model.client is client
    assert_equals_local(restored, X, y)


def test_workers_of_many_threads_all_get_trees_and_dask_knows_the_tables_size(monkeypatch):
    seen, grow = {}, cluster.Grower.grow

    def watched(*arguments):
        worker = distributed.get_worker()
        seen[worker.address] = max(task.nbytes or 0 for task in list(worker.state.tasks.values()))
        return grow(*arguments)

    monkeypatch.setattr(cluster.Grower, "grow", watched)
    X = np.random.default_rng(0).normal(size=(5000, 10))
    with local_cluster(16, n_workers=2, processes=False) as local, distributed.Client(local) as client:
        RandomForestRegressor(8, max_depth=1, client=client).fit(X, X[:, 0])
    assert len(seen) == 2 and min(seen.values()) > X.nbytes


def test_an_adaptive_cluster_starts_from_no_workers_and_a_closed_client_is_named():
    X, y = messy_frame(n_rows=100)
    with local_cluster(n_workers=0, processes=False) as local, distributed.Client(local) as client:
        local.adapt(minimum=0, maximum=1, interval="20ms")
        model = RandomForestRegressor(3, random_state=0, client=client).fit(X, y)
    assert_equals_local(model, X, y)
    with pytest.raises(RuntimeError, match="Dask client is closed"):
        model.fit(X, y)


def test_a_table_that_never_arrives_ends_the_fit(client, monkeypatch):
    def broken(*arguments, **options):
        raise distributed.comm.CommClosedError

    monkeypatch.setattr(client, "scatter", broken)
    with pytest.raises(RuntimeError, match="lost the table 3 times"):
        RandomForestRegressor(2, client=client).fit(np.eye(3), np.arange(3))


def test_a_worker_that_dies_while_it_receives_the_table_does_not_change_the_forest(client, tmp_path):
    def die_on_receipt(dask_worker):
        def receive(**message):
            if not (tmp_path / "one has died").exists():
                (tmp_path / "one has died").touch()
                os._exit(1)
            return dask_worker.update_data(**message)

        dask_worker.handlers["update_data"] = receive

    victims = list(client.nthreads())
    client.run(die_on_receipt)
    X, y = messy_frame(n_rows=100)
    model = RandomForestRegressor(4, random_state=0, client=client).fit(X, y)
    assert set(victims) - set(client.nthreads())
    assert_equals_local(model, X, y)


def test_a_workers_error_reaches_the_caller(client):
    model = RandomForestRegressor(2, device="cuda:999", client=client)
    with pytest.raises(DeviceError):
        model.fit(np.eye(3), np.arange(3))
    assert not hasattr(model, "estimators_")


@pytest.mark.parametrize("n_killed", [1, 2])
def test_workers_that_die_mid_fit_do_not_change_the_forest(client, n_killed):
    def die_in_first_task():
        cluster.Grower = lambda *arguments: os._exit(1)

    victims = list(client.nthreads())[:n_killed]
    client.run(die_in_first_task, workers=victims)
    X, y = messy_frame()
    model = RandomForestRegressor(16, random_state=0, client=client).fit(X, y)
    assert not set(victims) & set(client.nthreads())
    assert_equals_local(model, X, y)
