"""Calls a fitted model's method on each partition of a Dask collection."""

from __future__ import annotations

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
from gputree.training.cluster.allocator import reusing_freed_memory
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
            from gputree.training.cluster.workers import gpu_turns, visible_gpus

            self.caller.turns = gpu_turns(self.client.run(visible_gpus, on_error="ignore"))
            self.caller.model.device_ = model.device_.partition(":")[0]  # the worker's turn gives the number

    def lazy_result(self) -> Any:
        """A Dask collection, or a list of them if the method gives a list."""
        caller, example = dask.delayed(self.caller, traverse=False), self.caller.example
        if isinstance(example, list):
            return [self._mapped(caller, output, like[:0]) for output, like in enumerate(example)]
        return self._mapped(caller, None, example[:0])

    def _mapped(self, caller: Any, output: int | None, empty: np.ndarray) -> Any:
        if is_array(self.X):
            axes = dict(enumerate(empty.shape[1:], start=2))  # X's own axes are 0 and 1
            arguments = self.X, (0, 1), caller, None, output, None
            return dask.array.blockwise(
                _array_for, (0, *axes), *arguments, new_axes=axes, concatenate=True, meta=empty
            )
        if empty.ndim > 2:
            return self.X.map_partitions(_array_for, caller, output, meta=empty, enforce_metadata=False)
        # A frame's results keep its index, so that they can be matched to its rows even after a shuffle.
        return self.X.map_partitions(_frame_for, caller, output, meta=_labelled(empty, self.X._meta.index))

    def computed_beside(self, beside: Sequence) -> tuple:
        """The result and the values beside X, in memory, with their rows in the same order."""
        joint, key = JointGraph(self.X, beside), f"gputree-model-{uuid.uuid4().hex}"
        joint.graph[key] = DataNode(key, self.caller)
        for (tile,) in joint.tiles:
            joint.add(_array_for, tile, TaskRef(key), None)
        compute = get_scheduler(scheduler=self.client, collections=[self.X])
        results, values = joint.divided(compute(joint.graph, joint.keys))
        return joined(results), *values


def _array_for(part: Any, caller: _Caller, output: int | None) -> np.ndarray:
    return caller(part) if output is None else caller(part)[output]


def _frame_for(part: Any, caller: _Caller, output: int | None) -> Any:
    return _labelled(_array_for(part, caller, output), part.index)


def _labelled(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    # pandas would guess the dtype of objects, and differently for an empty partition.
    dtype = object if values.dtype.kind in "OU" else None
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=index, dtype=dtype)


class _Caller:
    """What goes to the workers. ``example`` is the result for one row, which gives the shapes and dtypes."""

    example: Any

    def __init__(self, model: Any, method: Callable, arguments: tuple, keywords: dict) -> None:
        self.model, self.method, self.arguments, self.keywords = model, method, arguments, keywords
        self.turns: dict[str, int] = {}

    def __call__(self, part: Any) -> Any:
        if not part.shape[0]:
            return self._each(self.example, lambda array: array[:0])
        with gpu_in_turn(self._turn()), reusing_freed_memory():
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
