"""Runs a fit's shards on threads, in place of a cluster. It takes milliseconds, where Dask takes a second."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from sklearn.base import clone

from gputree.backends.devices import run_fit
from gputree.data.floats import narrowed
from gputree.data.shard import Shard, Share
from gputree.estimators.base import Model
from gputree.training.cluster.packing import Unpacker, pack


class ThreadPeers:
    """The threads take turns, so that only one at a time uses the emulator."""

    def __init__(self, team, number, earlier):
        self.team, self.number, self.trees, self.n_passed = team, number, list(earlier), 0

    def exchange(self, message):
        team = self.team
        team.messages[self.number] = pickle.dumps(message)
        team.n_bytes += len(team.messages[self.number])
        team.turn.release()
        try:
            team.barrier.wait()
            replies = [*map(pickle.loads, team.messages)]
            team.barrier.wait()
        finally:
            team.turn.acquire()
        return replies

    def recall(self, n_trees):
        trees = self.trees[self.n_passed : self.n_passed + n_trees]
        self.n_passed += len(trees)
        return trees

    def remember(self, trees):
        self.trees += trees
        self.n_passed += len(trees)


class ThreadShards:
    """Fits with a shard on each of the ``devices``.

    ``earlier`` are the trees of an interrupted run. After a fit, ``trees`` has those and the ones it grew.
    """

    def __init__(self, devices, earlier=()):
        self.devices, self.earlier, self.n_bytes = devices, earlier, 0

    def fit(self, model, *arguments, **keywords):
        with mock.patch.object(Model, "_run", self._run):
            return clone(model).fit(*arguments, **keywords)

    def _run(self, problem, job, *progress):
        self.matrix = problem.X
        count = min(len(self.devices), self.matrix.shape[1])
        self.messages, self.barrier, self.turn = [None] * count, threading.Barrier(count), threading.Lock()
        with ThreadPoolExecutor(count) as threads:
            shards = [threads.submit(self._shard, pack(job, [self.matrix]), i, count) for i in range(count)]
        errors = [error for shard in shards if (error := shard.exception())]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, threading.BrokenBarrierError))
        return "cpu", shards[-1].result()

    def _shard(self, packed, number, count):
        share, peers = Share(self.matrix.shape[1], number, count), ThreadPeers(self, number, self.earlier)
        # As on a cluster, a shard is float32 if its own columns allow it.
        X = Shard(narrowed(np.asfortranarray(self.matrix[:, share.features])), share, peers)
        job, self.trees = Unpacker(packed, {0: X}).load(), peers.trees
        try:
            with self.turn:
                result = run_fit(self.devices[number], 1, X, 1, lambda backend: job(backend, lambda _: None))
                assert peers.exchange("done") == ["done"] * count
            return pickle.loads(pickle.dumps(result))
        except BaseException:
            self.barrier.abort()
            raise
