"""Computes the parts of a Dask X in one graph with the collections that go with it, such as y."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dask.base import collections_to_expr
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import Task, TaskRef
from dask.utils import key_split

from gputree.data.arrays import is_lazy, off_device
from gputree.data.inputs import Input


def is_frame(collection: object) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    return hasattr(type(collection), "divisions")


def is_array(collection: object) -> bool:
    return hasattr(type(collection), "numblocks")


def header_of(X: Any) -> Input:
    """X's column names, over one row that holds each column's position. Refuses what is not a table."""
    if not (is_frame(X) or is_array(X)) or X.ndim != 2:
        raise ValueError(f"X must be a Dask DataFrame or a 2D Dask Array, but is a {type(X).__name__}.")
    n_columns = len(X.columns) if is_frame(X) else X.shape[1]
    if np.isnan(n_columns):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    if not n_columns:
        raise ValueError("X has 0 feature(s) while a minimum of 1 is required.")
    return Input(
        np.arange(n_columns)[None], "X", np.asarray(X.columns, object).tolist() if is_frame(X) else ()
    )


def with_whole_rows(collection: Any) -> Any:
    """The collection with no chunk boundary between its columns."""
    return collection.rechunk({1: -1}) if is_array(collection) and collection.ndim > 1 else collection


def plain(part: Any) -> Any:
    """A part of a collection on the host, and without the index of a frame."""
    return part.reset_index(drop=True) if hasattr(part, "reset_index") else off_device(part)


def joined(parts: Sequence) -> Any:
    """Parts of a collection, one below the other, with the dtypes that ``compute`` would give."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if isinstance(parts[0], np.ndarray):
        is_masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
        return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(list(parts), uniform=True, ignore_index=True)


class JointGraph:
    """The tasks of X, and of the Dask collections among the values ``beside`` it.

    Computed together, they read their common source once. Frames then also share their shuffles, which give
    another order of the rows each time that they run.

    Attributes
    ----------
    tiles : for each partition of X's rows, the key of each of its chunks of columns.
    keys : those of the tasks whose results are wanted.
    """

    def __init__(self, X: Any, beside: Sequence) -> None:
        lazy = [with_whole_rows(value) for value in beside if is_lazy(value)]
        if wrong := [value for value in lazy if not (is_frame(value) or is_array(value)) or not value.ndim]:
            raise TypeError(f"A {type(wrong[0]).__name__} cannot go with X. Pass a Dask Series or Array.")
        self.graph, (of_X, *of_others) = _optimised([X, *lazy])
        in_memory = [value for value in beside if not (is_lazy(value) or value is None or np.isscalar(value))]
        _refuse_other_shuffles(self.graph, [of_X, *of_others, *([] for _ in in_memory)])
        self.keys: list[tuple[str, int]] = []
        self.tiles = [keys if isinstance(keys, list) else [keys] for keys in of_X]
        self._beside, self._name = beside, uuid.uuid4().hex
        self._n_parts = [len(keys) for keys in of_others]
        for key in flatten(of_others):
            self.add(plain, key)

    def add(self, function: Callable, source: Any, *arguments: Any) -> None:
        """Want the result of ``function(part, *arguments)``, for the part whose key is ``source``."""
        key = f"gputree-{function.__name__.strip('_')}-{self._name}", len(self.keys)
        self.graph[key] = Task(key, function, TaskRef(source), *arguments)
        self.keys.append(key)

    def divided(self, results: Sequence) -> tuple[list, list]:
        """From the results for ``keys``: those of the added tasks, and the values beside X, in memory."""
        rest, n_parts, beside = list(results), iter(self._n_parts), []
        for value in self._beside:
            if is_lazy(value):
                count = next(n_parts)
                value, rest = joined(rest[:count]), rest[count:]
            beside.append(value)
        return rest, beside


def _optimised(collections: list) -> tuple[dict, list[list]]:
    """One graph, and each collection's keys in it. Dask mixes up frames and arrays if it gets both."""
    graph: dict = {}
    keys: dict[int, list] = {}
    for is_of_kind in (is_frame, is_array):
        if places := [place for place, each in enumerate(collections) if is_of_kind(each)]:
            optimised = collections_to_expr([collections[place] for place in places]).optimize()
            graph.update(optimised.__dask_graph__())
            keys.update(zip(places, optimised.__dask_keys__(), strict=True))
    return graph, [keys[place] for place in range(len(collections))]


def _refuse_other_shuffles(graph: dict, keys_of_each: list[list]) -> None:
    """Two results have their rows in the same order only if they come from the very same shuffles."""
    shuffles = {key for key, task in graph.items() if _marks_a_shuffle(key, task)}
    if (
        shuffles
        and len({frozenset(shuffles.intersection(cull(graph, keys)[0])) for keys in keys_of_each}) > 1
    ):
        raise ValueError(
            "X and y (or the weights or groups) do not come from the same shuffle or join, so their rows "
            "would not match. Pass columns of one Dask DataFrame, without .values or .compute(), or write "
            "it to Parquet first."
        )


def _marks_a_shuffle(key: object, task: object) -> bool:
    """The barrier of a shuffle among workers, or the store of one through the disk."""
    is_barrier = type(getattr(task, "spec", None)).__name__ == "DataFrameShuffleSpec"
    return is_barrier or key_split(key) == "zpartd"
