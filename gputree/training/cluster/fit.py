"""One fit on a cluster: its tables, its job, and what happens when a worker is lost."""

from __future__ import annotations

import pickle
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import dask
from dask.utils import parse_timedelta
from distributed import Client

from gputree.backends.base import Result
from gputree.data import Schema
from gputree.model.tree import Tree
from gputree.training.cluster.crew import Crew
from gputree.training.cluster.job import Outcome, do_job, read_news, receive_job
from gputree.training.cluster.loading import Applying, CollectionLoader, Loaded, load_matrix
from gputree.training.cluster.mailbox import WorkerLostError
from gputree.training.cluster.packing import pack
from gputree.training.cluster.spread import SpreadTable
from gputree.training.cluster.workers import (
    MOST_LOSSES,
    Placement,
    check_running,
    gpu_turns,
    outside_thread_pool,
    visible_gpus,
    wait_for_a_worker,
)
from gputree.training.jobs import Job, Report
from gputree.typing import Reals

_NOTICE_SECONDS = 0.1
"""Time for the scheduler to notice that a worker has gone or come."""


class _HeldTable(NamedTuple):
    """What stands for a table in a job, and how a new crew gets the table under a given number."""

    stand_in: object
    reload: Callable[[Crew, int], object]


class ClusterFit:
    """The ``Spreader`` of one fit.

    When a worker is lost, a new crew loads the tables again and reruns the job, which recalls the trees that
    are finished rather than grow them.
    """

    def __init__(self, client: Client, n_features: int, device: str, n_jobs: int | None) -> None:
        check_running(client)
        self.client, self.n_features, self.device, self.n_jobs = client, n_features, device, n_jobs
        self._crew: Crew | None = None
        self._tables: list[_HeldTable] = []
        self._trees: list[Tree] = []
        self._latest: tuple[CollectionLoader, Loaded] | None = None
        self._n_losses = 0

    @contextmanager
    def running(self) -> Iterator[Self]:
        """The workers hold nothing of the fit once this block has ended."""
        try:
            with outside_thread_pool():
                yield self
        except KeyboardInterrupt as interrupt:
            traceback.clear_frames(interrupt.__traceback__)  # they may hold futures that the crew never got
            raise
        finally:
            self._dismiss_crew()
            self._tables, self._trees, self._latest = [], [], None

    def add_matrix(self, matrix: Reals) -> None:
        """Have the columns of an encoded X dealt out, before any other table is loaded."""
        self._tables.append(_HeldTable(matrix, lambda crew, number: load_matrix(crew, number, matrix)))

    def spread(self, loader: CollectionLoader) -> SpreadTable:
        """Load a Dask collection."""
        first = self._despite_losses(lambda crew: loader.load(crew, len(self._tables)))
        table = SpreadTable(self, first.schema, first.n_rows, first.n_missing, first.beside)

        def reload(crew: Crew, number: int) -> None:
            again = loader.load(crew, number)
            _expect_same_rows(again.schema == first.schema and again.fingerprints == first.fingerprints)

        self._tables.append(_HeldTable(table, reload))
        self._latest = loader, first
        return table

    def encode(self, X: Any, beside: list, schema: Schema, handle_unknown: str, owner: str) -> SpreadTable:
        return self.spread(CollectionLoader.applying(X, beside, Applying(schema, handle_unknown, owner)))

    def recode(self, schema: Schema, owner: str) -> SpreadTable:
        assert self._latest
        loader, before = self._latest
        self._dismiss_crew()
        self._tables.clear()
        table = self.encode(loader.X, loader.beside, schema, "missing", owner)
        _expect_same_rows(self._latest[1].fingerprints.beside == before.fingerprints.beside)
        return table

    def run(self, job: Job[Result], n_trees: int, report: Report) -> tuple[str, Result]:
        outcomes = self._despite_losses(lambda crew: self._attempt(crew, job, n_trees, report))
        if len({outcome.device == "cpu" for outcome in outcomes}) > 1:
            message = "Some workers fitted on the CPU, and held up those with a GPU. Their logs may say why."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        report(outcomes[0].done)
        return outcomes[0].device, outcomes[0].result

    def _attempt(self, crew: Crew, job: Job, n_trees: int, report: Report) -> list[Outcome]:
        def follow() -> None:
            for news in crew.ask(1, read_news, crew.post, len(self._trees)).values():
                if news.trees:
                    self._trees, self._n_losses = self._trees + news.trees, 0
                crew.minds_pauses = not news.has_begun
                report(news.done)

        placement = Placement(self.device, self.n_jobs, gpu_turns(crew.ask(len(crew), visible_gpus)))
        parcel = pack(job, [table.stand_in for table in self._tables]), pickle.dumps(self._trees)
        for number in range(len(crew)):
            crew.hand_over(number, parcel, receive_job, self.n_features)
        del parcel
        return crew.on_each(do_job, placement, n_trees, meanwhile=follow)

    def _despite_losses(self, work: Callable[[Crew], Result]) -> Result:
        while True:
            try:
                return work(self._crew or self._new_crew())
            except WorkerLostError as error:
                n_workers = len(self._crew or ())
                self._dismiss_crew()
                check_running(self.client)
                self._n_losses += 1
                if self._n_losses == MOST_LOSSES:
                    raise RuntimeError(
                        f"The fit lost a worker {MOST_LOSSES} times without finishing a tree. The workers "
                        "may be short of memory."
                    ) from error.__cause__
                self._wait_for_replacements(n_workers)

    def _new_crew(self) -> Crew:
        while not (addresses := self._addresses()):
            wait_for_a_worker(self.client)
        crew = self._crew = Crew(self.client, addresses[: self.n_features])
        crew.open()
        for number, table in enumerate(self._tables):
            table.reload(crew, number)
        return crew

    def _dismiss_crew(self) -> None:
        if self._crew is not None:
            self._crew.close()
        self._crew = None

    def _addresses(self) -> list[str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return sorted(address for address, each in workers.items() if each["status"] in ("running", "paused"))

    def _wait_for_replacements(self, n_workers: int) -> None:
        """A nanny restarts its worker within seconds. Without it, the others would have to hold more."""
        seconds = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        deadline = time.monotonic() + seconds
        time.sleep(_NOTICE_SECONDS)
        while len(self._addresses()) < n_workers and time.monotonic() < deadline:
            time.sleep(_NOTICE_SECONDS)
        if not self._addresses():
            raise RuntimeError(f"The fit lost all its workers, and none came back within {seconds} seconds.")


def _expect_same_rows(are_same: bool) -> None:
    if not are_same:
        raise RuntimeError(
            "The fit had to compute X again, and got other rows, or another order of them. Dask's shuffles "
            "and joins keep no order: write their result to Parquet, and fit on that."
        )
