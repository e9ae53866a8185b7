"""How the tasks of one fit reach each other: each worker has a mailbox, which is a Dask actor."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Sequence
from dataclasses import dataclass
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
    link : the running job's link to the other workers, from which the client reads how far it has come.
    """

    def __init__(self) -> None:
        self.matrices: dict[int, Array] = {}
        self.job: Any = None
        self.link: Any = None
        self._letters: dict[str, bytes] = {}
        self._arrival = threading.Condition()

    async def deliver(self, label: str, contents: bytes) -> None:
        """As a coroutine, Dask runs this at once on the worker's event loop."""
        self.put(label, contents)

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
        sending = asyncio.run_coroutine_threadsafe(self._deliver(worker, outgoing), worker.loop.asyncio_loop)  # type: ignore[attr-defined]
        try:
            while not concurrent.futures.wait([sending], _CHECK_SECONDS).done:
                stop_if_cancelled()
            sending.result()
        except (OSError, KeyError, concurrent.futures.CancelledError) as error:  # no worker, or no mailbox
            raise WorkerLostError from error
        finally:
            sending.cancel()

    async def _deliver(self, worker: Worker, letters: Sequence[Letter]) -> None:
        # This is the call behind Dask's Actor proxy. The proxy itself waits forever if the worker has died.
        calls = [
            worker.rpc(self.addresses[number]).actor_execute(
                actor=self.keys[number], function="deliver", args=[label, to_serialize(contents)]
            )
            for number, label, contents in letters
        ]
        for reply in await asyncio.gather(*calls):
            if reply["status"] != "OK":
                raise reply["exception"]
