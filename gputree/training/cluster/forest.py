"""Shares out a forest's trees among the workers, each of which gets the whole table."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from typing import Any

from distributed import as_completed

from gputree.backends.base import Backend, even_slices
from gputree.backends.devices import run_fit
from gputree.data import to_host
from gputree.model.tree import Tree
from gputree.training.cluster.workers import (
    MOST_LOSSES,
    Placement,
    check_running,
    gpu_turns,
    outside_thread_pool,
    visible_gpus,
    wait_for_a_worker,
)
from gputree.training.forest import ForestPlan, Grower, require_room_for_trees
from gputree.training.jobs import Report
from gputree.training.problem import Problem

TASKS_PER_WORKER = 4
"""More tasks lose less when a worker dies; fewer fill a GPU better."""
_EXPECTED_WORKERS = 4
"""The trees are divided for this many workers if the cluster has none yet."""


class Shipment:
    """The training data and the plan, as each worker gets them.

    A worker's first task sorts the table and keeps it here, so it is freed when Dask releases the shipment.
    """

    def __init__(self, problem: Problem, plan: ForestPlan, n_trees: int) -> None:
        self.problem, self.plan, self.n_trees = problem, plan, n_trees
        self._lock = threading.Lock()
        self._grower: Grower | None = None

    def __reduce__(self) -> tuple:
        return Shipment, (self.problem, self.plan, self.n_trees)

    def __sizeof__(self) -> int:
        """Dask reads this to account for a worker's memory and for the cost of a transfer."""
        arrays = self.problem.X, self.problem.targets, self.problem.weights, self.plan.bag.edges
        return object.__sizeof__(self) + sum(array.nbytes for array in arrays if array is not None)

    def __del__(self) -> None:
        backend = self._grower and self._grower.table.backend
        self._grower = None
        if backend:
            with backend:
                backend.release_memory()

    def grow(self, seeds: Sequence[int], placement: Placement) -> tuple[str, list[Tree]]:
        """The device used, and the trees. Tasks take turns, as each uses the whole GPU or all the threads."""

        def job(backend: Backend) -> tuple[str, list[Tree]]:
            if self._grower is None or self._grower.table.backend.name != backend.name:
                self._grower = Grower(backend, self.problem, self.plan)
            return backend.name, self._grower.grow(backend, seeds, lambda done: None)

        with self._lock, placement.taken() as n_jobs:
            return run_fit(placement.device, n_jobs, self.problem.X, self.n_trees, job)


class _TableLostError(Exception):
    """The only worker that held the table died, or the table did not reach it."""


def grow_on_cluster(
    client: Any,
    problem: Problem,
    plan: ForestPlan,
    seeds: Sequence[int],
    device: str,
    n_jobs: int | None,
    report: Report,
) -> tuple[str, list[Tree]]:
    """The workers' device (a GPU, if any used one), and one tree for each seed."""
    check_running(client)
    weights = None if problem.weights is None else to_host(problem.weights)
    problem = replace(problem, X=to_host(problem.X), targets=to_host(problem.targets), weights=weights)
    n_tasks = TASKS_PER_WORKER * (len(client.nthreads()) or _EXPECTED_WORKERS)
    waiting = dict(enumerate(seeds[part] for part in even_slices(len(seeds), -(-len(seeds) // n_tasks))))
    grown: dict[int, list[Tree]] = {}
    devices, n_losses = set(), 0
    while waiting:
        shipment = Shipment(problem, plan, len(seeds))
        try:
            with (
                outside_thread_pool(),
                closing(_run_tasks(client, shipment, waiting.copy(), device, n_jobs)) as results,
            ):
                for index, used, trees in results:
                    if not grown:
                        require_room_for_trees(trees[0], len(seeds) - len(trees))
                    grown[index], n_losses = trees, 0
                    del waiting[index]
                    devices.add(used)
                    report(sum(map(len, grown.values())))
        except _TableLostError as error:
            check_running(client)
            if (n_losses := n_losses + 1) == MOST_LOSSES:
                raise RuntimeError(
                    f"The cluster lost the table {MOST_LOSSES} times. Its workers may be short of memory."
                ) from error.__cause__
    return max(devices), [tree for index in sorted(grown) for tree in grown[index]]


def _run_tasks(
    client: Any, shipment: Shipment, seeds: dict[int, Sequence[int]], device: str, n_jobs: int | None
) -> Generator[tuple[int, str, list[Tree]], None, None]:
    """Send the table, and yield each task's index, device and trees as it finishes."""
    futures = []
    try:
        try:
            futures.append(wait_for_a_worker(client))
            placement = Placement(device, n_jobs, gpu_turns(client.run(visible_gpus, on_error="ignore")))
            # Dask's memory manager would drop the copies of a broadcast. Each worker fetches its own instead.
            futures.append(table := client.scatter(shipment, hash=False))
            # Left to itself, Dask would put the tasks on the one worker that has the table.
            workers = cycle(list(client.nthreads()) or [None])
            tasks = {
                client.submit(
                    Shipment.grow,
                    table,
                    own,
                    placement,
                    pure=False,
                    workers=worker,
                    allow_other_workers=bool(worker),
                ): index
                for (index, own), worker in zip(seeds.items(), workers, strict=False)
            }
        except (OSError, CancelledError) as error:
            raise _TableLostError from error
        futures += tasks
        # Dask reruns a dead worker's tasks, but cancels them if no worker is left with the table.
        for task in as_completed(tasks, loop=client.loop):
            if task.cancelled():
                raise _TableLostError
            used, trees = task.result()
            yield tasks[task], used, trees
    finally:
        if client.status == "running":
            client.cancel(futures)
