import threading
import time

import pytest

from gputree.backends.cpu import threads
from gputree.backends.cpu.threads import Workers


@pytest.mark.parametrize("n_allowed", [0, 1, 2])
def test_work_goes_on_when_no_more_threads_can_start(n_allowed, monkeypatch):
    started, start = [], threading.Thread.start

    def limited(thread):
        if len(started) == n_allowed:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))

    monkeypatch.setattr(threading.Thread, "start", limited)
    workers = Workers(8)
    for _ in range(2):
        assert workers.map(lambda item: time.sleep(0.002) or item, range(20)) == list(range(20))
    workers.close()


def test_an_error_in_another_thread_reaches_the_caller():
    workers, both = Workers(2), threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(item)

    with pytest.raises(KeyError):
        workers.map(work, range(2))
    workers.close()


def test_threads_leave_most_of_a_capped_address_space_to_the_arrays(monkeypatch):
    monkeypatch.setattr(threads, "address_headrooms", lambda: [2**31])
    assert 1 < Workers(64).count < 2**30 / (72 * 2**20)
