"""The X of a fit, whether it lies in memory or is a Dask collection."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.data import Schema, to_host
from gputree.data.arrays import device_of, is_lazy, refuse_lazy
from gputree.data.sparse import count_missing
from gputree.data.sparse_matrix import SparseMatrix
from gputree.data.survey import Survey
from gputree.estimators.parameters import SharedParameters
from gputree.training.cluster.spread import SpreadTable
from gputree.typing import Integers

_FEW_CATEGORIES = 32
"""A column of up to this many categories is never taken for an id."""


def current_client() -> Any:
    """Dask's current client, or None."""
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


@contextmanager
def loaded(model: SharedParameters, X: object, **beside: object) -> Iterator[tuple]:
    """Yields X, as a ``SpreadTable`` if it is a Dask collection, and the values beside it, in memory."""
    if not is_lazy(X):
        refuse_lazy(beside)
        yield X, *beside.values()
        return
    if (client := model.client or current_client()) is None:
        raise ValueError(
            "X is a Dask collection, and there is no Dask client. Start a distributed.Client and pass it as "
            "client=, or fit on X.compute() if the table fits in memory."
        )
    from gputree.training.cluster.fit import ClusterFit
    from gputree.training.cluster.loading import CollectionLoader

    loader = CollectionLoader.learning(X, list(beside.values()), model.categorical_features)
    with ClusterFit(client, len(loader.columns), model.device, model.n_jobs).running() as cluster:
        table = cluster.spread(loader)
        yield table, *table.beside


def recoded(X: Any, matrix: Any, fresh: Schema, known: Schema, owner: str) -> tuple[Any, Schema]:
    """For a warm start: X in the codes of the ``known`` schema, and that schema brought up to date.

    ``matrix`` is X as the ``fresh`` schema encodes it.
    """
    if fresh == known:
        empty, with_gaps = fresh.empty_columns, fresh.survey.with_gaps if fresh.survey else frozenset()
    else:
        n_missing_before = _count_missing(matrix).sum()
        matrix = (
            X.cluster.recode(known, owner) if isinstance(X, SpreadTable) else known.encode(X, owner=owner)
        )
        n_missing = _count_missing(matrix)
        if n_missing.sum() > n_missing_before:
            raise ValueError("X has categories that the first fit did not see, which warm_start cannot add.")
        empty, with_gaps = (frozenset(np.flatnonzero(n_missing >= n).tolist()) for n in (len(matrix), 1))
    survey = None
    if known.survey and fresh.survey:
        is_in_order = (fresh.names, fresh.keys) == (known.names, known.keys)
        zero_one = known.survey.zero_one & fresh.survey.zero_one if is_in_order else frozenset()
        boolean = zero_one & known.survey.boolean & fresh.survey.boolean
        survey = Survey(known.survey.with_gaps | with_gaps, zero_one, boolean)
    schema = fresh if fresh == known else known
    return matrix, replace(schema, empty_columns=known.empty_columns & empty, survey=survey)


def _count_missing(matrix: Any) -> Integers:
    """How many values each column lacks."""
    if isinstance(matrix, SpreadTable):
        return matrix.n_missing
    with device_of(matrix):
        return (
            count_missing(matrix) if isinstance(matrix, SparseMatrix) else to_host((matrix != matrix).sum(0))
        )


def warn_of_ids(matrix: Any, schema: Schema) -> None:
    """Name, in one warning, the text columns with so few repeats that the guard mostly passes them over."""
    found = []
    for j in np.flatnonzero(schema.n_categories > _FEW_CATEGORIES).tolist():
        column = schema.columns[j]
        if column.of_times or not isinstance(column.categories[-1], str):
            continue
        n_rows, n_distinct = _count_present(matrix, j), len(column.categories)
        if n_distinct > 2 / 3 * n_rows:
            name = schema.names[j] if schema.names else j
            example = column.categories[-1][:40]
            found.append(f"{name!r} ({n_distinct:,} distinct in {n_rows:,} rows, such as {example!r})")
    if found:
        warnings.warn(
            "Text columns in which nearly all values differ say little about new rows, and are mostly "
            f"left unused: {', '.join(found)}. Drop such a column, or convert it to numbers or to "
            "broader categories.",
            stacklevel=4,
        )


def _count_present(matrix: Any, j: int) -> int:
    if isinstance(matrix, SpreadTable):
        return len(matrix) - int(matrix.n_missing[j])
    with device_of(matrix):
        return int((matrix[:, j] == matrix[:, j]).sum())
