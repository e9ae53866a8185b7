"""Grows a forest's trees on the workers of a Dask cluster."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gputree.backends.base import Backend, even_slices
from gputree.backends.cuda import CudaBackend
from gputree.backends.devices import run_fit
from gputree.data import to_host
from gputree.training.forest import ForestPlan, Grower, Report
from gputree.training.problem import Problem
from gputree.tree.structure import Tree

TASKS_PER_WORKER = 4
"""More tasks lose less when a worker dies; fewer fill a GPU better."""
_MAX_SHIPMENTS = 3


class Shipment:
    """What each worker is sent. The sorted table hangs on it, and so goes when Dask releases it."""

    def __init__(
        self, problem: Problem, plan: ForestPlan, device: str, n_jobs: int | None, n_trees: int
    ) -> None:
        self.problem, self.plan = problem, plan
        self.device, self.n_jobs, self.n_trees = device, n_jobs, n_trees
        self._lock = threading.Lock()
        self._grower: Grower | None = None

    def __reduce__(self) -> tuple:
        return Shipment, (self.problem, self.plan, self.device, self.n_jobs, self.n_trees)

    def __del__(self) -> None:
        backend = self._grower and self._grower.table.backend
        self._grower = None
        if isinstance(backend, CudaBackend):
            with backend:
                backend.release_memory()

    def grow(self, seeds: Sequence[int]) -> tuple[str, list[Tree]]:
        """The device used, and the trees. Tasks take turns, as each uses the whole GPU or all the threads."""
        from distributed import get_worker

        def job(backend: Backend) -> tuple[str, list[Tree]]:
            if self._grower is None or self._grower.table.backend.name != backend.name:
                self._grower = Grower(backend, self.problem, self.plan)
            return backend.name, self._grower.grow(backend, seeds, lambda done: None)

        n_jobs = self.n_jobs or get_worker().state.nthreads
        with self._lock:
            return run_fit(self.device, n_jobs, self.problem.X, self.n_trees, job)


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
    from distributed import as_completed

    weights = None if problem.weights is None else to_host(problem.weights)
    problem = replace(problem, X=to_host(problem.X), targets=to_host(problem.targets), weights=weights)
    n_tasks = TASKS_PER_WORKER * max(len(client.nthreads()), 1)
    parts = even_slices(len(seeds), -(-len(seeds) // n_tasks))
    grown: dict[int, list[Tree]] = {}
    devices = set()
    # Dask reruns a dead worker's tasks, but cancels them all if no worker is left with the table.
    for _ in range(_MAX_SHIPMENTS):
        shipment = client.scatter(
            Shipment(problem, plan, device, n_jobs, len(seeds)), broadcast=True, hash=False
        )
        tasks = {
            client.submit(Shipment.grow, shipment, seeds[part], pure=False): index
            for index, part in enumerate(parts)
            if index not in grown
        }
        try:
            for task in as_completed(tasks, loop=client.loop):
                if not task.cancelled():
                    used, grown[tasks[task]] = task.result()
                    devices.add(used)
                    report(sum(map(len, grown.values())))
        finally:
            client.cancel([shipment, *tasks])
        if len(grown) == len(parts):
            return max(devices), [tree for index in range(len(parts)) for tree in grown[index]]
    raise RuntimeError(
        f"The cluster lost the table {_MAX_SHIPMENTS} times. Its workers may be short of memory."
    )
