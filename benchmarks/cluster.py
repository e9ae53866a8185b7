"""Memory, traffic and time of fits on a local Dask cluster, beside one process and beside xgboost.dask.

python -m benchmarks.cluster [memory] [traffic] [time]

Every figure comes from fresh processes that read Parquet files. It needs Linux and 8 GB of memory.
"""

import logging
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster, get_worker

from benchmarks import datasets
from benchmarks.contenders import xgboost_tree
from gputree import DecisionTreeRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from gputree.training.cluster.link import Link
from gputree.training.cluster.mailbox import Mailbox, Post

DEPTH = 12
MIB = 2**20


def normal_frame(n_rows, n_columns):
    X, y = datasets.normal(n_rows, n_columns)
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(n_columns)]).assign(y=y)


def flights_frame():
    X, y = datasets.flights()
    return X.assign(y=y)


@contextmanager
def parquet(frame, n_files=20):
    with tempfile.TemporaryDirectory() as folder:
        step = -(-len(frame) // n_files)
        for number in range(n_files):
            part = frame[number * step : (number + 1) * step]
            part.to_parquet(Path(folder) / f"{number:02}.parquet", index=False, use_dictionary=False)
        del frame, part
        yield folder


@contextmanager
def workers(count, **options):
    options |= {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        mock.patch.dict(os.environ),  # a nanny sets variables here, which would slow a later local fit
        LocalCluster(n_workers=count, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(peak_bytes)  # imports this module, so that no time goes to imports later
        yield client


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def fit_locally(model, folder, cap=None):
    """The seconds of reading, those of the fit, and the peak memory."""
    start = time.perf_counter()
    X = dd.read_parquet(folder).compute(scheduler="threads")
    y, reading = X.pop("y"), time.perf_counter() - start
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    return reading, seconds_of(lambda: model.fit(X, y)), peak_bytes()


def fit_lazily(model, folder):
    def fit():
        frame = dd.read_parquet(folder)
        if type(model).__module__.startswith("xgboost"):
            frame = frame.persist()  # or Dask gives y other partitions than X, which XGBoost refuses
        model.fit(frame.drop(columns="y"), frame["y"])

    return seconds_of(fit)


def xgboost_on_dask(n_estimators=1, **parameters):
    """Binned, since xgboost.dask has no exact method."""
    from xgboost.dask import DaskXGBRegressor

    settings = xgboost_tree([0.0], DEPTH).get_params() | {"n_estimators": n_estimators} | parameters
    return DaskXGBRegressor(**settings)


def peaks_on_workers(model, folder, cap=None):
    """The peak memory before and after a fit on 4 workers, of the largest one and of the client."""
    with workers(4, **{"memory_limit": cap} if cap else {}) as client:
        if cap:
            client.run(resource.setrlimit, resource.RLIMIT_DATA, (cap, cap))
        before = max(client.run(peak_bytes).values()), peak_bytes()
        fit_lazily(model, folder)
        return before, (max(client.run(peak_bytes).values()), peak_bytes())


def report_memory():
    model, cap = DecisionTreeRegressor(max_depth=DEPTH, device="cpu", n_jobs=1), 2048 * MIB
    with parquet(normal_frame(1_000_000, 200)) as folder:
        local = in_fresh_process(fit_locally, model, folder)[2]
        print(f"1M x 200, one process: peak {local / MIB:.0f} MiB")
        for name, each in (("gputree", model), ("xgboost.dask", xgboost_on_dask())):
            (idle, _), (peak, _) = in_fresh_process(peaks_on_workers, each, folder)
            print(
                f"  {name}: a worker {peak / MIB:.0f} MiB, {peak / local:.0%}; {idle / MIB:.0f} MiB when idle"
            )
        # Arrow's own pool reserves gigabytes that it never touches, and the cap would count them.
        with mock.patch.dict(os.environ, ARROW_DEFAULT_MEMORY_POOL="system"):
            try:
                in_fresh_process(fit_locally, model, folder, cap)
                print(f"  under a cap of {cap / MIB:.0f} MiB, one process succeeds")
            except MemoryError as error:
                print(f"  under a cap of {cap / MIB:.0f} MiB, one process is refused: {error}")
            peak = in_fresh_process(peaks_on_workers, model, folder, cap)[1][0]
            print(f"  under the same cap, the workers succeed, with a peak of {peak / MIB:.0f} MiB")
    with parquet(normal_frame(n_rows := 8_000_000, 4)) as folder:
        before, after = in_fresh_process(peaks_on_workers, model, folder)
        worker, client = ((peak - idle) / n_rows for idle, peak in zip(before, after, strict=True))
        print(f"8M x 4, a column each: {worker:.0f} bytes a row on a worker, {client:.0f} on the client")


TRAFFIC = {}


def count_traffic():
    """From now on, count this worker's letters after loading."""
    begin, send, put = Link.begin, Post.send, Mailbox.put

    def counted_begin(link):
        TRAFFIC.update(sent=0, received=0, swaps=0)
        begin(link)

    def counted_send(post, letters):
        if letters and letters[0][1].startswith("swap"):
            own = post.addresses.index(get_worker().address)
            TRAFFIC["sent"] += sum(len(contents) for number, _, contents in letters if number != own)
            TRAFFIC["received"] -= len(letters[own][2])  # which does not leave the worker
            TRAFFIC["swaps"] += 1
        send(post, letters)

    def counted_put(mailbox, label, contents):
        if label.startswith("swap") and TRAFFIC:
            TRAFFIC["received"] += len(contents)
        put(mailbox, label, contents)

    Link.begin, Post.send, Mailbox.put = counted_begin, counted_send, counted_put


def read_traffic():
    return TRAFFIC


def report_traffic():
    tree = {"max_depth": DEPTH, "device": "cpu"}
    floats, flights = normal_frame(1_000_000, 28), flights_frame()
    works = {
        "1M x 28, tree": (floats, DecisionTreeRegressor(**tree)),
        "1M x 28, tree of depth 4": (floats, DecisionTreeRegressor(max_depth=4, device="cpu")),
        "1M x 28, forest of 2": (
            floats,
            RandomForestRegressor(2, max_features="sqrt", random_state=0, **tree),
        ),
        "1M x 28, boosting, 3 rounds": (
            floats,
            HistGradientBoostingRegressor(max_iter=3, early_stopping=False),
        ),
        "flights, tree": (flights, DecisionTreeRegressor(**tree)),
        "flights, tree with surrogates": (flights, DecisionTreeRegressor(missing="surrogate", **tree)),
    }
    with workers(4) as client:
        client.run(count_traffic)
        for name, (frame, model) in works.items():
            with parquet(frame) as folder:
                fit_lazily(model, folder)
            counts, trees = client.run(read_traffic).values(), model.__gputree_model__().ensemble.trees
            n_levels, n_nodes = sum(t.max_depth for t in trees), sum(t.node_count for t in trees)
            sent, received, swaps = (max(each[key] for each in counts) for key in next(iter(counts)))
            print(
                f"{name}: {n_levels} levels, {n_nodes} nodes, {swaps} rounds of letters. The busiest worker "
                f"sent {sent} bytes and received {received}, together "
                f"{(sent + received) / len(frame) / n_levels:.2f} a row a level"
            )


def report_time():
    floats = normal_frame(2_000_000, 56)
    tree = DecisionTreeRegressor(max_depth=DEPTH, device="cpu")
    boosting = HistGradientBoostingRegressor(
        max_iter=20, max_depth=6, max_leaf_nodes=None, early_stopping=False, device="cpu"
    )
    peer_boosting = xgboost_on_dask(20, max_depth=6, learning_rate=0.1)
    works = {
        "2M x 56, tree": (floats, tree, xgboost_on_dask()),
        "2M x 56, boosting, 20 rounds of depth 6": (floats, boosting, peer_boosting),
        "flights, tree": (flights_frame(), tree, None),
    }
    for name, (frame, model, peer) in works.items():
        with parquet(frame) as folder:
            runs = [in_fresh_process(fit_locally, model.set_params(n_jobs=2), folder) for _ in range(2)]
            reading, fitting, _ = min(runs, key=lambda run: run[0] + run[1])
            print(f"{name}: two threads read in {reading:.2f} s and fit in {fitting:.2f} s")
            with workers(2):
                ours = min(fit_lazily(model.set_params(n_jobs=None), folder) for _ in range(2))
                print(f"  2 workers: {ours:.2f} s, which is {ours / (reading + fitting):.2f}x")
                if peer is not None:
                    print(f"  xgboost.dask: {min(fit_lazily(peer, folder) for _ in range(2)):.2f} s")


REPORTS = {"memory": report_memory, "traffic": report_traffic, "time": report_time}

if __name__ == "__main__":
    from benchmarks import cluster  # so that the workers import the functions, and share their state

    for chosen in sys.argv[1:] or REPORTS:
        cluster.REPORTS[chosen]()
