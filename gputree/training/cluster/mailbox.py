"""How the tasks of one fit reach each other: each worker has a mailbox, which is a Dask actor."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

from distributed import Worker, get_worker
from distributed.core import Status
from distributed.protocol import to_serialize

from gputree.typing import Array

_CHECK_SECONDS = 0.1
"""How often a task that waits looks whether it is still wanted."""

Letter = tuple[int, str, bytes]
"""The number of the shard that it goes to, its label, and its contents."""


class WorkerLostError(Exception):
    """A worker of the fit has died, or cannot be reached."""


class Mailbox:
    """All that a worker holds for one fit. Dask frees it when the client lets go of it, or disappears.

    Attributes
    ----------
    matrices : the worker's columns of each table, by the table's number, until the job takes them.
    job : the job and its shard of X, from when they are received until they run.
    link : the running job's link to the other workers, from which the client reads how far it has come.
    """

    def __init__(self) -> None:
        self.matrices: dict[int, Array] = {}
        self.job: Any = None
        self.link: Any = None
        self._letters: dict[str, bytes] = {}
        self._arrival = threading.Condition()
        worker = get_worker()
        worker.handlers.setdefault("gputree_receive", MethodType(_receive, worker))

    def put(self, label: str, contents: bytes) -> None:
        with self._arrival:
            self._letters[label] = contents
            self._arrival.notify_all()

    def take(self, label: str) -> bytes:
        """Wait for a letter, and remove it."""
        with self._arrival:
            while not self._arrival.wait_for(lambda: label in self._letters, _CHECK_SECONDS):
                stop_if_cancelled()
            return self._letters.pop(label)


def _receive(worker: Any, key: str, label: str, contents: bytes) -> bool:
    """Handles a letter from another worker. False if the fit has ended, and its mailbox is gone."""
    if mailbox := worker.state.actors.get(key):
        mailbox.put(label, contents)
    return mailbox is not None


def stop_if_cancelled() -> None:
    """Dask cannot stop a running task, so the task must notice for itself that it is no longer wanted."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
        raise WorkerLostError


@dataclass(frozen=True)
class Post:
    """Where the mailboxes are: for each shard, its worker's address and its actor's key."""

    addresses: tuple[str, ...]
    keys: tuple[str, ...]

    def own_mailbox(self, worker: Worker) -> Mailbox:
        try:
            return worker.state.actors[self.keys[self.addresses.index(worker.address)]]  # type: ignore[return-value]
        except KeyError:
            raise WorkerLostError from None

    def send(self, letters: Sequence[Letter]) -> None:
        """From a task on any worker, deliver the letters, all at once."""
        stop_if_cancelled()
        worker, outgoing = get_worker(), []
        for number, label, contents in letters:
            if self.addresses[number] == worker.address:
                self.own_mailbox(worker).put(label, contents)
            else:
                outgoing.append((number, label, contents))
        if not outgoing:
            return
        loop = worker.loop.asyncio_loop  # type: ignore[attr-defined]
        sending = asyncio.run_coroutine_threadsafe(self._deliver(worker, outgoing), loop)
        try:
            while not concurrent.futures.wait([sending], _CHECK_SECONDS).done:
                stop_if_cancelled()
            if sending.cancelled() or not sending.result():
                raise WorkerLostError("Another worker of the fit has gone.")
        finally:
            sending.cancel()

    async def _deliver(self, worker: Worker, letters: Sequence[Letter]) -> bool:
        """Whether all arrived. Dask may keep a broken connection's error, so that must not pass through the
        task's frames, whose arrays it would keep too.
        """
        # These go over Dask's own connections. Its proxy of an actor would wait forever for a dead worker.
        calls = [
            worker.rpc(self.addresses[number]).gputree_receive(
                key=self.keys[number], label=label, contents=to_serialize(contents)
            )
            for number, label, contents in letters
        ]
        try:
            return all(await asyncio.gather(*calls))
        except OSError:
            return False
