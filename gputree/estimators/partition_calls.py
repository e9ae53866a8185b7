"""Calls a fitted model's method on each partition of a Dask collection."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import DataNode, TaskRef

from gputree.backends.devices import gpu_in_turn
from gputree.data.arrays import off_device
from gputree.estimators.training_data import current_client
from gputree.training.cluster.partitions import JointGraph, header_of, is_array, joined, with_whole_rows


class PartitionCall:
    """A method of the model as it is now: a later fit does not change a result that is yet to be computed."""

    def __init__(self, model: Any, X: Any, method: Callable, arguments: tuple, keywords: dict) -> None:
        model._check_fitted()
        schema, self.client = model._fit_record.schema, model.client
        if self.client is None or self.client.status != "running":  # a model outlives the client of its fit
            self.client = current_client()
        schema.align(header_of(X), type(model).__name__)  # refuses the wrong columns now, not on compute
        self.X, self.caller = with_whole_rows(X), _Caller(copy(model), method, arguments, keywords)
        # Dask already runs a partition on each thread.
        self.caller.model.n_jobs, self.caller.model.verbose = model.n_jobs or 1, False
        self.caller.example = self.caller(np.full((1, schema.n_features), np.nan))
        if model.device in ("auto", "cuda") and self.client is not None:
            from gputree.training.cluster.workers import gpu_turns

            self.caller.turns = gpu_turns(self.client)
            self.caller.model.device_ = model.device_.partition(":")[0]  # the worker's turn gives the number

    def lazy_result(self) -> Any:
        """A Dask array, or a list of them if the method gives a list."""
        X, example = self.X, self.caller.example
        if is_array(X):
            parts, sizes = X.to_delayed().ravel(), X.chunks[0]
        else:
            # Unlike a full optimisation, this keeps the partitions, so the result can become a column of X.
            parts, sizes = X.simplify().to_delayed(optimize_graph=False), [np.nan] * X.npartitions
        caller = dask.delayed(self.caller, traverse=False)
        results = [dask.delayed(operator.call)(caller, part) for part in parts]

        def stacked(chunks: Sequence, like: np.ndarray) -> Any:
            shapes = [(size, *like.shape[1:]) for size in sizes]
            pairs = zip(chunks, shapes, strict=True)
            arrays = [dask.array.from_delayed(chunk, shape, meta=like[:0]) for chunk, shape in pairs]
            return dask.array.concatenate(arrays, allow_unknown_chunksizes=True)

        if isinstance(example, list):
            return [stacked([each[output] for each in results], like) for output, like in enumerate(example)]
        return stacked(results, example)

    def computed_beside(self, beside: Sequence) -> tuple:
        """The result and the values beside X, in memory, with their rows in the same order."""
        joint, key = JointGraph(self.X, beside), f"gputree-model-{uuid.uuid4().hex}"
        joint.graph[key] = DataNode(key, self.caller)
        for (tile,) in joint.tiles:
            joint.add(_call_on, tile, TaskRef(key))
        compute = get_scheduler(scheduler=self.client, collections=[self.X])
        results, values = joint.divided(compute(joint.graph, joint.keys))
        return joined(results), *values


def _call_on(part: Any, caller: _Caller) -> Any:
    return caller(part)


class _Caller:
    """What goes to the workers. ``example`` is the result for one row, which gives the shapes and dtypes."""

    example: Any

    def __init__(self, model: Any, method: Callable, arguments: tuple, keywords: dict) -> None:
        self.model, self.method, self.arguments, self.keywords = model, method, arguments, keywords
        self.turns: dict[str, int] = {}

    def __call__(self, part: Any) -> Any:
        if not len(part):
            return self._each(self.example, lambda array: array[:0])
        with gpu_in_turn(self._turn()):
            return self._each(self.method(self.model, part, *self.arguments, **self.keywords), off_device)

    @staticmethod
    def _each(result: Any, function: Callable) -> Any:
        return [*map(function, result)] if isinstance(result, list) else function(result)

    def _turn(self) -> int:
        if self.turns:
            from distributed import get_worker

            with suppress(ValueError):  # the user chose a scheduler without workers
                return self.turns.get(get_worker().address, 0)
        return 0
