"""Learn what the columns of X mean at fit, and encode any later X in the same way."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from gputree.data.arrays import array_module, device_of, to_host
from gputree.data.columns import NUMBER, Column, learn_column
from gputree.data.floats import narrowed, refuse_infinite, to_floats, widened
from gputree.data.tables import Frame, Table, as_table
from gputree.data.text import numerals_error
from gputree.memory import require_host_memory
from gputree.typing import Array


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on.

    Attributes
    ----------
    names : tuple of str or None
        The column names, if X had any.
    columns : tuple of Column
        The meaning of each column.
    float32_columns : tuple of int, or None
        The columns that came as float32 or narrower floats; None in a model stored without this record.
    """

    names: tuple[str, ...] | None
    columns: tuple[Column, ...]
    float32_columns: tuple[int, ...] | None = field(default=None, compare=False)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def n_levels(self) -> np.ndarray:
        """For each column, its number of levels if it is categorical, else 0."""
        counts = np.zeros(self.n_features, np.int64)
        for j, column in self._special.items():
            counts[j] = len(column.categories) if column.kind == "categorical" else 0
        return counts

    @cached_property
    def _special(self) -> dict[int, Column]:
        """The columns that are not plain numbers, by position."""
        return {j: column for j, column in enumerate(self.columns) if column.kind != "number"}

    def __getstate__(self) -> dict:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # not the cache

    def encode(
        self, X: Any, *, check_input: bool = True, handle_unknown: str = "missing", owner: str = "the model"
    ) -> Array:
        """Encode new rows as ``learn_schema`` encoded the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_rows, n_features)
            Columns are matched by name if both sides have names, else by position.
        check_input : bool, default=True
            Whether to scan for infinities.
        handle_unknown : {"missing", "error"}, default="missing"
            Whether a category not seen at fit is NaN, or raises ``ValueError``.
        owner : str, default="the model"
            The model's name, for error messages.

        Returns
        -------
        NumPy or CuPy array of shape (n_rows, n_features)
            See ``learn_schema``.
        """
        if handle_unknown not in ("missing", "error"):  # set_params after a fit checks nothing
            raise ValueError(f"handle_unknown must be 'missing' or 'error', not {handle_unknown!r}.")
        table = as_table(X)
        if isinstance(table, Frame) and table.names and self.names and table.names != self.names:
            table = table.select(_match_names(self.names, table.names))
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_features} features "
                "as input."
            )

        def encode_column(j: int) -> Array:
            return self.columns[j].encode(table.read(j), table.label(j), handle_unknown == "error")

        return _encode(table, self._special, encode_column, check_input)

    def to_state(self) -> dict:
        """The schema as plain data for JSON. Columns of plain numbers are left out."""
        return {
            "names": None if self.names is None else list(self.names),
            "n_features": self.n_features,
            "columns": [
                {
                    "index": j,
                    "kind": column.kind,
                    "levels": list(column.categories),
                    "aware": column.aware,
                    "of_times": column.of_times,
                }
                for j, column in self._special.items()
            ],
        }

    @classmethod
    def from_state(cls, state: Any) -> "Schema":
        """The inverse of ``to_state``; raises ``ValueError`` if ``state`` is inconsistent."""
        _expect(isinstance(state, dict) and set(state) == {"names", "n_features", "columns"}, "keys")
        names, n_features, entries = state["names"], state["n_features"], state["columns"]
        _expect(type(n_features) is int and 0 < n_features < 2**31, "n_features")
        _expect(names is None or (_is_distinct_list(names, {str}) and len(names) == n_features), "names")
        _expect(isinstance(entries, list), "columns")
        require_host_memory(16 * n_features, "The schema")
        columns = [NUMBER] * n_features
        for entry in entries:
            _expect(
                isinstance(entry, dict) and set(entry) == {"index", "kind", "levels", "aware", "of_times"},
                "columns",
            )
            j, kind, levels, aware = entry["index"], entry["kind"], entry["levels"], entry["aware"]
            _expect(type(j) is int and 0 <= j < n_features and columns[j] is NUMBER, "column index")
            _expect(kind in ("datetime", "duration", "ordered", "categorical"), "column kind")
            _expect(_is_distinct_list(levels, {str, int, float, bool}), "levels")
            _expect(all(math.isfinite(level) for level in levels if type(level) is float), "levels")
            _expect(not levels or kind in ("ordered", "categorical"), "levels")
            of_times = entry["of_times"]
            _expect(
                of_times is False or (of_times is True and kind in ("ordered", "categorical")), "of_times"
            )
            _expect(aware is False or (aware is True and (kind == "datetime" or of_times)), "time zone flag")
            columns[j] = Column(kind, tuple(levels), aware=aware, of_times=of_times)
        return cls(None if names is None else tuple(names), tuple(columns))


def learn_schema(X: Any, categorical_features: Any = "from_dtype") -> tuple[Array, Schema]:
    """Learn what each column of the training data means, and encode it.

    Parameters
    ----------
    X : array-like, sparse matrix or frame of shape (n_rows, n_features)
    categorical_features : "from_dtype", None, or array-like of str, int or bool, default="from_dtype"
        The columns to treat as unordered categories.

    Returns
    -------
    matrix : NumPy or CuPy array of shape (n_rows, n_features)
        Native, aligned, C- or F-contiguous float32 or float64, on X's device. NaN is missing, and a level
        is its code. It may be X's own memory, so never write to it.
    schema : Schema
    """
    table = as_table(X)
    listed = _listed_columns(categorical_features, table)
    columns = [NUMBER] * table.shape[1]

    def learn(j: int) -> Array:
        columns[j], floats = learn_column(
            table.read(j), None if listed is None else j in listed, table.label(j)
        )
        if listed is None and not isinstance(table, Frame) and _are_numerals(columns[j].categories):
            # One word in a NumPy array turns all its numbers into text.
            raise numerals_error(table.label(j), columns[j].categories[0])
        return floats

    matrix = _encode(table, listed or (), learn, True)
    return matrix, Schema(table.names, tuple(columns), table.float32_columns())


def _encode(
    table: Table, special: Collection[int], encode_column: Callable[[int], Array], check_finite: bool
) -> Array:
    with device_of(table.data):
        if special or isinstance(table, Frame) or table.data.dtype.kind not in "biufc":
            matrix = _assemble(table, special, encode_column)
        else:
            matrix = to_floats(table.data, table.label)
        if check_finite:
            refuse_infinite(matrix, table.label)
    return matrix


def _assemble(table: Table, special: Collection[int], encode_column: Callable[[int], Array]) -> Array:
    n_rows, n_columns = table.shape
    xp = array_module(table.data)
    parts: list[tuple[Any, Array]] = []  # where in the transposed matrix, and what
    remaining = set(range(n_columns))
    for positions, block in table.number_blocks(special):
        floats = narrowed(to_floats(block, lambda i, at=positions: table.label(at[i])))  # type: ignore[misc]
        if len(positions) == n_columns:
            return floats
        parts.append((xp.asarray(np.array(positions)), floats.T))
        remaining.difference_update(positions)
    parts += [(j, narrowed(encode_column(j))) for j in sorted(remaining)]
    dtype = np.result_type(*{floats.dtype for _, floats in parts})
    if xp is np:
        require_host_memory(n_rows * n_columns * dtype.itemsize, "Encoding X")
    transposed = xp.empty((n_columns, n_rows), dtype)
    for where, floats in parts:
        transposed[where] = floats if xp is np or floats.dtype == dtype else widened(floats)
    return transposed.T


def _listed_columns(categorical_features: Any, table: Table) -> set[int] | None:
    """The positions that ``categorical_features`` gives, or None if the dtypes decide."""
    given, n_columns = categorical_features, table.shape[1]
    if given is None:
        return set()
    if isinstance(given, str) and given == "from_dtype":
        return None
    if not isinstance(given, str) and isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1:
        items = to_host(given).tolist() if hasattr(given, "shape") else list(given)
        if all(isinstance(item, str) for item in items):
            positions = {name: j for j, name in enumerate(table.names or ())}
            if unknown := [item for item in items if item not in positions]:
                raise ValueError(f"categorical_features names {unknown}, but X has no such column names.")
            return {positions[item] for item in items}
        if all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != n_columns:
                raise ValueError(
                    f"categorical_features is a mask of length {len(items)}, but X has {n_columns} columns."
                )
            return {j for j, item in enumerate(items) if item}
        if all(isinstance(item, int | np.integer) and not isinstance(item, bool) for item in items):
            if outside := [int(item) for item in items if not 0 <= item < n_columns]:
                raise ValueError(f"categorical_features has indices outside 0..{n_columns - 1}: {outside}.")
            return set(map(int, items))
    raise ValueError(
        f'categorical_features must be "from_dtype", None, or a list of names, of indices or of booleans; '
        f"got {given!r}."
    )


def _are_numerals(levels: tuple) -> bool:
    try:
        return bool([float(level) for level in levels])
    except ValueError:
        return False


def _match_names(fitted: tuple[str, ...], given: tuple[str, ...]) -> list[int]:
    positions = {name: j for j, name in enumerate(given)}
    if missing := set(fitted) - set(given):
        # scikit-learn's wording, which callers match on.
        message = "The feature names should match those that were passed during fit.\n"
        unseen = set(given) - set(fitted)
        for title, names in (("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing)):
            if names:
                shown = sorted(names)[:20] + ["..."] * (len(names) > 20)
                message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
        raise ValueError(message)
    return [positions[name] for name in fitted]


def _is_distinct_list(items: Any, types: set[type]) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= types and len(set(items)) == len(items)


def _expect(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"The schema has invalid {what}.")
