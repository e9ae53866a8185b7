"""Receives a job on a worker, and runs it on that worker's shards."""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

from distributed import Worker, get_worker, secede

from gputree.backends.base import Backend
from gputree.backends.devices import run_fit
from gputree.data.shard import Shard, Share
from gputree.training.cluster.link import Link, News
from gputree.training.cluster.mailbox import Post
from gputree.training.cluster.packing import Unpacker
from gputree.training.cluster.workers import Placement


class Outcome(NamedTuple):
    """How a job ended on one worker. All have the same ``result``, so only the first sends it."""

    device: str
    result: Any
    done: int


def receive_job(post: Post, number: int, parcel: tuple[bytes, bytes], n_features: int) -> None:
    """Leave the job in the mailbox. The parcel has it packed, and the pickled trees of an earlier run."""
    mailbox, share = post.own_mailbox(get_worker()), Share(n_features, number, len(post.addresses))
    mailbox.link = Link(post, number, pickle.loads(parcel[1]))
    shards = {table: Shard(matrix, share, mailbox.link) for table, matrix in mailbox.matrices.items()}
    mailbox.job, mailbox.matrices = (Unpacker(parcel[0], shards).load(), shards[0]), {}


def do_job(post: Post, number: int, placement: Placement, n_trees: int) -> Outcome:
    secede()  # the job waits for other workers, whose tasks may in turn wait for a thread of this one
    mailbox = post.own_mailbox(get_worker())
    (job, X), link, mailbox.job = mailbox.job, mailbox.link, None

    def on_device(backend: Backend) -> Outcome:
        if link.has_taken_part:  # it ran out of memory on a GPU, and the others cannot start again with it
            raise MemoryError("A worker's GPU ran out of memory. Add workers, or use device='cpu'.")
        result = job(backend, link.report)
        backend.release_memory()
        return Outcome(backend.name, None if number else result, link.done)

    link.begin()
    with placement.taken() as n_jobs:
        outcome = run_fit(placement.device, n_jobs, X, n_trees, on_device)
    link.finish()
    return outcome


def read_news(post: Post, n_known: int, dask_worker: Worker) -> News:
    """For ``Client.run``, which unlike a task also reaches a worker that Dask has paused."""
    return post.own_mailbox(dask_worker).link.news(n_known)
