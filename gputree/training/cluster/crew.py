"""The client's hold on the workers of one attempt at a fit. None of its calls can wait for a dead worker."""

from __future__ import annotations

import asyncio
import concurrent.futures
import gc
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from distributed import Client, Future

from gputree.backends.base import Result
from gputree.training.cluster.mailbox import Mailbox, Post, WorkerLostError
from gputree.training.cluster.workers import check_running

_CHECK_SECONDS = 0.25
"""How often the client looks at the workers while it waits."""
_PAUSE_SECONDS = 15
"""Dask starts no task on a worker that is nearly out of memory. A fit waits this long for it to recover."""


class Crew:
    """The workers at these ``addresses``, one for each shard.

    Attributes
    ----------
    minds_pauses : whether a paused worker holds the fit up. It does not once all the tasks are running.
    """

    def __init__(self, client: Client, addresses: Sequence[str]) -> None:
        self.client, self.minds_pauses = client, True
        self.post = Post(tuple(addresses), tuple(self.new_key("mailbox") for _ in addresses))
        self._futures: list[Future] = []
        self._all_ran_at, self._is_closed = time.monotonic(), False

    def __len__(self) -> int:
        return len(self.post.addresses)

    @staticmethod
    def new_key(name: str) -> str:
        return f"gputree-{name}-{uuid.uuid4().hex}"

    def open(self) -> None:
        """Give each worker its mailbox."""
        places = zip(self.post.addresses, self.post.keys, strict=True)
        mailboxes = [self.client.submit(Mailbox, key=key, workers=[at], actor=True) for at, key in places]
        self._futures += mailboxes
        for mailbox in mailboxes:
            if error := self.wait_for(mailbox.exception):
                raise error

    def close(self) -> None:
        """Stop every task, and free all that the workers hold."""
        self._is_closed = True
        if self.client.status == "running":
            self.client.cancel(self._futures)
        self._futures = []

    def compute(self, graph: dict, keys: list) -> list:
        """The results of these tasks, which may run on any worker. Their keys must be new ones."""
        return self._results(self.client.get(graph, keys, sync=False))

    def on_each(self, task: Callable, *arguments: Any, meanwhile: Callable[[], None] | None = None) -> list:
        """The results of ``task(post, number, *arguments)`` on the worker of each shard."""
        return self._results(
            [self._submit(task, number, *arguments) for number in range(len(self))], meanwhile
        )

    def hand_over(self, number: int, parcel: object, task: Callable, *arguments: Any) -> None:
        """Run ``task(post, number, parcel, *arguments)`` on one worker. The parcel may be large."""

        async def scatter() -> Future:
            (sent,) = await self.client.scatter([parcel], workers=[self.post.addresses[number]], hash=False)
            self._futures.append(sent)
            if self._is_closed:  # while the parcel was on its way
                sent.release()
            return sent

        try:
            sent = self.wait_for(scatter)
        except OSError as error:
            raise WorkerLostError from error
        self._results([self._submit(task, number, sent, *arguments)])
        sent.release()

    def ask(self, n_workers: int, function: Callable[..., Result], *arguments: Any) -> dict[str, Result]:
        """By address, the results of ``Client.run`` on the first few workers, less those where it fails."""
        workers = list(self.post.addresses[:n_workers])
        return self.wait_for(
            partial(self.client.run, function, *arguments, workers=workers, on_error="ignore")
        )

    def _submit(self, task: Callable, number: int, *arguments: Any) -> Future:
        workers, key = [self.post.addresses[number]], self.new_key(task.__name__.strip("_"))
        return self.client.submit(_run_task, task, self.post, number, *arguments, workers=workers, key=key)

    def _results(self, futures: list[Future], meanwhile: Callable[[], None] | None = None) -> list:
        n_earlier = len(self._futures)
        self._futures += futures
        results = self.wait_for(lambda: self.client.gather(futures), meanwhile)
        for future in futures:
            future.release()
        del self._futures[n_earlier:]
        return results

    def wait_for(
        self, call: Callable[[], Awaitable[Result]], meanwhile: Callable[[], None] | None = None
    ) -> Result:
        """Make a call of the client's on its event loop, and watch the workers until it returns.

        A call that is abandoned ends by itself, when ``close`` cancels the tasks that it waits for.
        """

        async def awaited() -> Result:
            return await call()

        check_running(self.client)
        pending = asyncio.run_coroutine_threadsafe(awaited(), self.client.loop.asyncio_loop)  # type: ignore[union-attr]
        try:
            while not concurrent.futures.wait([pending], _CHECK_SECONDS).done:
                self._check_workers()
                if meanwhile:
                    meanwhile()
            return pending.result()
        except Exception:
            self._check_workers()  # the loss of a worker may show as any kind of error
            raise

    def _check_workers(self) -> None:
        check_running(self.client)
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        if any(address not in workers for address in self.post.addresses):
            raise WorkerLostError
        held_up = [address for address in self.post.addresses if workers[address]["status"] != "running"]
        if not (held_up and self.minds_pauses):
            self._all_ran_at = time.monotonic()
        elif time.monotonic() - self._all_ran_at > _PAUSE_SECONDS:
            if workers[held_up[0]]["status"] != "paused":  # it is being retired
                raise WorkerLostError
            raise MemoryError(
                f"Dask has paused the worker at {held_up[0]}, which is nearly at its memory_limit. "
                "Add workers, or give them more memory."
            )


def _run_task(task: Callable[..., Result], *arguments: Any) -> Result:
    """The frames of an error would keep the fit's arrays on the worker, so its traceback goes as text."""
    try:
        return task(*arguments)
    except Exception as error:
        error.add_note(f"\nOn the worker:\n{traceback.format_exc()}")
        error.__traceback__ = error.__cause__ = error.__context__ = None
        gc.collect()  # frames that handled another error on the way may refer to themselves
        raise error
