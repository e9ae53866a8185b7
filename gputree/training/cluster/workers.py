"""Gives a task the threads, the GPU and the memory that belong to its worker."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import dask
from distributed import Client, Future, get_worker, worker_client
from distributed.threadpoolexecutor import thread_state

from gputree.backends.devices import gpu_in_turn
from gputree.memory import resident_limit
from gputree.training.cluster.allocator import reusing_freed_memory

MOST_LOSSES = 3
"""How often in a row a fit may lose a worker or its table without finishing a tree."""


def check_running(client: Client) -> None:
    if client.asynchronous:
        raise ValueError("The Dask client is asynchronous. Use one made with asynchronous=False.")
    if client.status != "running":
        raise RuntimeError(
            f"The Dask client is {client.status}. Set client to a running one, or to None to fit locally."
        )


def outside_thread_pool() -> AbstractContextManager:
    """A fit that is called from a task must give up that task's thread, which its own tasks may need."""
    return worker_client() if getattr(thread_state, "proceed", False) else nullcontext()


def wait_for_a_worker(client: Client) -> Future:
    """An adaptive cluster starts a worker for a waiting task, and keeps it while it holds the result."""
    future = client.submit(int, pure=False)
    try:
        future.result()
    except BaseException:
        future.release()
        raise
    return future


def visible_gpus() -> tuple[str, str | None]:
    """Equal for two processes that number the same GPUs alike."""
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def gpu_turns(visible: dict[str, tuple]) -> dict[str, int]:
    """By address, each worker's place among those with the same ``visible_gpus``."""
    n_seen: Counter = Counter()
    turns = {}
    for address, gpus in sorted(visible.items()):
        turns[address] = n_seen[gpus]
        n_seen[gpus] += 1
    return turns


def worker_memory() -> AbstractContextManager:
    """Refuses work for which the worker's nanny would kill it, with a message that gives the size."""
    worker, fatal_share = get_worker(), dask.config.get("distributed.worker.memory.terminate")
    limit = worker.nanny and fatal_share and worker.memory_manager.memory_limit
    return resident_limit(int(limit * fatal_share) if limit else None)


@dataclass(frozen=True)
class Placement:
    """The estimator's ``device`` and ``n_jobs``, and the workers' ``gpu_turns``."""

    device: str
    n_jobs: int | None
    turns: dict[str, int]

    @contextmanager
    def taken(self) -> Iterator[int]:
        """On a worker, make its own GPU the current one. Yields the number of threads to use."""
        worker = get_worker()
        turn = self.turns.get(worker.address, 0) if self.device in ("auto", "cuda") else 0
        with gpu_in_turn(turn), worker_memory(), reusing_freed_memory():
            yield self.n_jobs or worker.state.nthreads
