"""Dask clusters on loopback, and what their tests ask of them."""

import gc
import os
import signal
import time
from contextlib import contextmanager

import dask
import distributed


def local_cluster(threads_per_worker=1, **options):
    return distributed.LocalCluster(
        threads_per_worker=threads_per_worker,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **{"memory_limit": 0} | options,
    )


@contextmanager
def client_of_threads(n_workers, **options):
    """The workers run in this process. The client is not the current one, so no other test can meet it."""
    with (
        local_cluster(n_workers=n_workers, processes=False, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def client_of_processes(n_workers, **options):
    """The workers are forked from a server that has done the imports, so one restarts in an instant."""
    settings = {
        "distributed.worker.multiprocessing-method": "forkserver",
        # This long after a loss, the cluster drops that worker if it is absent, even through a later loss.
        "distributed.deploy.lost-worker-timeout": "10 minutes",
    }
    with dask.config.set(settings):
        imported = ["dask.dataframe", "pyarrow.parquet", "gputree", "gputree.training.cluster.fit"]
        distributed.utils.get_mp_context().set_forkserver_preload(imported)
        with (
            local_cluster(n_workers=n_workers, **options) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client
            wait_until_settled(client)


def wait_until_settled(client):
    """A nanny does not replace a worker that dies while it starts, and may hang if it is closed meanwhile."""
    nannies = client.cluster.workers.values()
    client.wait_for_workers(len(nannies), timeout=60)
    assert eventually(lambda: all(nanny.process.status.name == "running" for nanny in nannies))


def killed_at(fatal_call):
    """A function of a count of calls, which kills its process at that one."""
    return lambda n_calls: n_calls == fatal_call and os.kill(os.getpid(), signal.SIGKILL)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def holds_nothing(client):
    """Whether no task, result or actor is left, and no worker has a part of a fit in its memory."""

    def on_worker(dask_worker):
        names = {"Mailbox", "Shard", "Table", "Shipment"}
        kept = (
            [each for each in gc.get_objects() if type(each).__name__ in names] if dask_worker.nanny else []
        )
        state = dask_worker.state
        return len(kept) + len(state.tasks) + len(state.actors) + len(dask_worker.data)

    n_tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not n_tasks and not any(client.run(on_worker).values())
