"""Pickles a job without its tables, and loads it with a worker's shards in their places."""

import io
import pickle
from collections.abc import Sequence

import cloudpickle
import numpy as np

from gputree.data.arrays import array_module, to_host
from gputree.data.shard import Shard
from gputree.training.jobs import Job


def pack(job: Job, tables: Sequence[object]) -> bytes:
    """The job, pickled with each table's number in its place, and with its arrays on the host."""
    numbers = {id(table): number for number, table in enumerate(tables)}

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> object:
            if id(item) in numbers:
                return numbers[id(item)]
            return None if array_module(item) is np else to_host(item)

    packed = io.BytesIO()
    Packer(packed, pickle.HIGHEST_PROTOCOL).dump(job)
    return packed.getvalue()


class Unpacker(pickle.Unpickler):
    """Loads a packed job, with the shard of each table's number in that table's place."""

    def __init__(self, packed: bytes, shards: dict[int, Shard]) -> None:
        super().__init__(io.BytesIO(packed))
        self.shards = shards

    def persistent_load(self, item: object) -> object:
        return self.shards[item] if isinstance(item, int) else item
