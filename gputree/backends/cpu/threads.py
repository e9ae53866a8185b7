"""Threads over blocks of cells. NumPy releases the GIL inside each call on a block."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property

import joblib
import numpy as np

from gputree.backends.base import Item, Result, even_slices
from gputree.memory import address_headrooms

BLOCK_CELLS = 2**18
"""Large enough that threads seldom wait for the GIL, small enough that temporaries stay in cache."""
_ROOM_FOR_A_THREAD = 2**29
"""A thread reserves 72 MiB of addresses for its stack and heap. Under a cap, most must be left for arrays."""


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that ``n_jobs`` stands for."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(limit), _usable_cores()) if limit.isdigit() and int(limit) else _usable_cores()
    return n_jobs if n_jobs > 0 else max(_usable_cores() + 1 + n_jobs, 1)


class Workers:
    """A pool of threads that starts with the first job large enough to share. The caller is one of them.

    No result depends on the number of threads, so work goes on with fewer if the system is short of them.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None

    @cached_property
    def count(self) -> int:
        affordable = [1 + max(room, 0) // _ROOM_FOR_A_THREAD for room in address_headrooms()]
        return min([thread_count(self._n_jobs), *affordable])

    def chunks(self, count: int, cells_each: int) -> list[slice]:
        return even_slices(count, BLOCK_CELLS // max(cells_each, 1))

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], most_threads: int | None = None
    ) -> list[Result]:
        items = list(items)
        if len(items) < 2 or self.count == 1:
            return [function(item) for item in items]
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count, "gputree")
        results: list = [None] * len(items)
        waiting = list(enumerate(items))[::-1]
        errors = np.geterr()

        def work() -> None:
            try:
                with np.errstate(**errors):
                    while job := _pop(waiting):
                        results[job[0]] = function(job[1])
            finally:
                waiting.clear()  # an error or Ctrl-C stops the other threads too

        helpers: list[Future] = []
        for _ in range(min(self.count, len(items), most_threads or self.count) - 1):
            # Our own future, because a pool that cannot start a thread keeps the job and returns none.
            helpers.append(Future())
            try:
                self._pool.submit(_run_into, helpers[-1], work)
            except RuntimeError:  # can't start new thread
                self.count = len(helpers)
                break
        work()
        for helper in helpers:
            # A helper that has not started, perhaps because this is a nested call, has nothing left to do.
            if not helper.cancel():
                helper.result()
        return results

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


def _run_into(future: Future, work: Callable[[], None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            work()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)


def _pop(waiting: list[Item]) -> Item | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
