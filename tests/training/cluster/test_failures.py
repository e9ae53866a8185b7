"""Real worker processes, reading Parquet files, that die, fail, run out of memory or are interrupted."""

import asyncio
import os
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.base import clone

from gputree import DecisionTreeRegressor, DeviceError, GradientBoostingRegressor, RandomForestRegressor
from gputree.engine.team import Team
from gputree.training.cluster import crew, fit, loading
from tests.clusters import client_of_processes, client_of_threads, eventually, holds_nothing, killed_at
from tests.helpers import assert_same_model, messy_frame

X_LOCAL, Y_LOCAL = messy_frame()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number in range(4):
        X_LOCAL.assign(y=Y_LOCAL)[100 * number : 100 * (number + 1)].to_parquet(folder / f"{number}.parquet")
    frame = dd.read_parquet(folder)
    return frame.drop(columns="y"), frame["y"]


@pytest.fixture
def intercept(processes):
    """Has some workers call ``action(n_calls)`` before each call of a function, until the test ends."""

    def install(owner, name, action, n_workers=1):
        def on_worker():
            original, calls = getattr(owner, name), []
            patch = os.test_patch = pytest.MonkeyPatch()
            patch.setattr(
                owner, name, lambda *given: (calls.append(1), action(len(calls)), original(*given))[2]
            )

        victims = sorted(processes.nthreads())[:n_workers]
        processes.run(on_worker, workers=victims)
        return set(victims)

    yield install
    processes.run(lambda: getattr(os, "test_patch", pytest.MonkeyPatch()).undo(), on_error="ignore")


def assert_recovers(client, model, files, victims):
    fitted = clone(model).set_params(client=client).fit(*files)
    assert not victims & set(client.nthreads())
    assert_same_model(fitted, clone(model).fit(X_LOCAL, Y_LOCAL))
    assert eventually(lambda: holds_nothing(client))


@pytest.mark.parametrize(
    ("step", "fatal_call"), [("plain", 1), ("_received", 2)], ids=["dealing", "encoding"]
)
def test_a_worker_is_killed_during_loading(processes, intercept, files, step, fatal_call):
    victims = intercept(loading, step, killed_at(fatal_call))
    assert_recovers(processes, DecisionTreeRegressor(max_depth=4), files, victims)


@pytest.mark.parametrize("n_killed", [1, 2])
def test_workers_are_killed_during_a_level(processes, intercept, files, n_killed):
    victims = intercept(Team, "sides", killed_at(2), n_killed)
    assert_recovers(processes, RandomForestRegressor(3, max_depth=4, random_state=0), files, victims)


def test_the_fit_goes_on_from_the_last_finished_tree(processes, intercept, files, tmp_path, monkeypatch):
    """The worker dies in the fourth stump, once the client has had the chance to hear of the third."""
    heard, n_recalled, ask, attempt = (
        tmp_path / "heard",
        [],
        crew.Crew.ask,
        fit.ClusterFit._attempt,
    )

    def asking(self, n_workers, function, *arguments):
        if arguments[1:] == (3,):
            heard.touch()
        return ask(self, n_workers, function, *arguments)

    def attempting(self, *arguments):
        n_recalled.append(len(self._trees))
        return attempt(self, *arguments)

    def die_in_fourth(n_calls):
        while n_calls == 4 and not heard.exists():
            time.sleep(0.01)
        killed_at(4)(n_calls)

    monkeypatch.setattr(crew.Crew, "ask", asking)
    monkeypatch.setattr(fit.ClusterFit, "_attempt", attempting)
    victims = intercept(Team, "sides", die_in_fourth)
    model = GradientBoostingRegressor(n_estimators=6, max_depth=1, subsample=0.5, random_state=0)
    assert_recovers(processes, model, files, victims)
    assert n_recalled == [0, 3]


def test_rows_that_come_back_different_are_not_mixed_with_the_first(processes, intercept):
    intercept(Team, "sides", killed_at(1))
    X = da.zeros((50, 2)).map_blocks(lambda block: np.random.default_rng().random(block.shape))
    with pytest.raises(RuntimeError, match="got other rows"):
        DecisionTreeRegressor(client=processes).fit(X, np.arange(50))
    assert eventually(lambda: holds_nothing(processes))


def test_an_error_on_one_worker_is_the_error_of_the_fit(processes, intercept, files, tmp_path):
    intercept(Team, "sides", lambda n_calls: 1 / (n_calls - 2))
    model = DecisionTreeRegressor(client=processes)
    with pytest.raises(ZeroDivisionError):
        model.fit(*files)
    with pytest.raises(DeviceError):
        clone(model).set_params(device="cuda:999").fit(*files)
    with pytest.raises(FileNotFoundError):
        model.fit(da.from_delayed(dask.delayed(np.load)(tmp_path / "absent"), (9, 2), float), np.arange(9))
    assert not hasattr(model, "tree_")
    assert eventually(lambda: holds_nothing(processes))


def test_ctrl_c_stops_the_workers(processes, intercept, files):
    client_process = os.getpid()
    intercept(Team, "sides", lambda n_calls: n_calls == 2 and os.kill(client_process, signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    try:
        with pytest.raises(KeyboardInterrupt):
            GradientBoostingRegressor(n_estimators=10**6, client=processes).fit(*files)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert eventually(lambda: holds_nothing(processes))


def test_ctrl_c_while_a_parcel_is_on_its_way(threads, monkeypatch):
    scatter, has_stopped, sent = threads.scatter, threading.Event(), []

    async def slow_scatter(*arguments, **options):
        await asyncio.to_thread(has_stopped.wait)
        sent.extend(await scatter(*arguments, **options))
        return sent

    def interrupt(self):
        raise KeyboardInterrupt

    def hand_over(self, *arguments, original=crew.Crew.hand_over):
        monkeypatch.setattr(crew.Crew, "_check_workers", interrupt)
        original(self, *arguments)

    monkeypatch.setattr(threads, "scatter", slow_scatter)
    monkeypatch.setattr(crew.Crew, "hand_over", hand_over)
    with pytest.raises(KeyboardInterrupt):
        DecisionTreeRegressor(client=threads).fit(X_LOCAL, Y_LOCAL)
    has_stopped.set()
    assert eventually(lambda: sent and holds_nothing(threads))


def test_a_fit_past_the_workers_memory_limit_is_refused_with_its_size():
    X = da.random.default_rng(0).random((4_000_000, 1), dtype=np.float32, chunks=10**6)
    with (
        client_of_processes(1, memory_limit="700MB") as client,
        pytest.raises(MemoryError, match=r"needs .* MiB"),
    ):
        DecisionTreeRegressor(client=client).fit(X, X[:, 0])


def test_a_worker_that_stays_paused_ends_the_fit(files, monkeypatch):
    from distributed.core import Status

    monkeypatch.setattr(crew, "_PAUSE_SECONDS", 0.1)
    with client_of_threads(2) as client:
        client.cluster.workers[0].loop.add_callback(
            setattr, client.cluster.workers[0], "status", Status.paused
        )
        with pytest.raises(MemoryError, match="paused the worker"):
            DecisionTreeRegressor(client=client).fit(*files)
        assert eventually(lambda: holds_nothing(client))


@pytest.mark.parametrize(
    ("n_workers", "n_lost", "message"),
    [(2, 1, None), (2, 2, "lost all its workers"), (4, 3, "3 times without finishing a tree")],
)
def test_workers_that_are_not_replaced(files, monkeypatch, n_workers, n_lost, message):
    """One leaves at the start of each attempt."""
    attempt, model = fit.ClusterFit._attempt, DecisionTreeRegressor(max_depth=3)

    def with_fewer_workers(self, *arguments):
        if leaving:
            client.sync(leaving.pop().close)
        return attempt(self, *arguments)

    monkeypatch.setattr(fit.ClusterFit, "_attempt", with_fewer_workers)
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"})
    with impatient, client_of_threads(n_workers) as client:
        leaving = list(client.cluster.workers.values())[:n_lost]
        if message:
            with pytest.raises(RuntimeError, match=message):
                model.set_params(client=client).fit(*files)
        else:
            fitted = clone(model).set_params(client=client).fit(*files)
            assert_same_model(fitted, model.fit(X_LOCAL, Y_LOCAL))
        assert eventually(lambda: holds_nothing(client))
