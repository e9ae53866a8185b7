"""Learn what the columns of X mean at fit, and encode any later X in the same way."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from gputree.caching import PicklesFieldsOnly
from gputree.data.arrays import array_module, device_of, to_host
from gputree.data.columns import NUMBER, Column, learn_column
from gputree.data.floats import narrowed, refuse_infinite, to_floats, widened
from gputree.data.inputs import Frame, Input, as_input, column_label
from gputree.data.names import align
from gputree.data.sparse import count_missing, encode_sparse, refuse_infinite_entries
from gputree.data.sparse_matrix import SparseMatrix
from gputree.data.survey import Survey, survey
from gputree.data.text import numerals_error
from gputree.memory import require_host_memory
from gputree.typing import Integers, Reals


@dataclass(frozen=True)
class Schema(PicklesFieldsOnly):
    """The columns that a model was fitted on.

    Attributes
    ----------
    names : tuple of str or None
        The column names, if X had any.
    columns : tuple of Column
        The meaning of each column.
    float32_columns : tuple of int, or None
        The columns that came as float32 or narrower floats; None in a model stored without this record.
    keys : tuple of str or None
        The ``repr`` of column names that were not strings, such as the tuples of a MultiIndex.
    empty_columns : frozenset of int
        The columns that had no value in fit. No split reads them, so later they may hold anything.
    survey : Survey or None
        Which columns had gaps, and which only two values; None in a model stored without this record.
    """

    names: tuple[str, ...] | None
    columns: tuple[Column, ...]
    float32_columns: tuple[int, ...] | None = field(default=None, compare=False)
    keys: tuple[str, ...] | None = None
    empty_columns: frozenset[int] = field(default=frozenset(), compare=False)
    survey: Survey | None = field(default=None, compare=False)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def n_categories(self) -> Integers:
        """For each column, its number of categories if it is categorical, else 0."""
        counts = np.zeros(self.n_features, np.int64)
        for j, column in self._special.items():
            counts[j] = len(column.categories) if column.kind == "categorical" else 0
        return counts

    def label(self, j: int) -> str:
        """Column ``j`` as error messages name it."""
        return column_label(self.names, self.keys, j, "X")

    @cached_property
    def _special(self) -> dict[int, Column]:
        """The columns that are not plain numbers, by position."""
        return {j: column for j, column in enumerate(self.columns) if column.kind != "number"}

    def encode(
        self,
        X: object,
        *,
        check_input: bool = True,
        handle_unknown: str = "missing",
        owner: str = "the model",
    ) -> Reals:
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
        data = self.align(X, owner)

        def encode_column(j: int) -> Reals:
            try:
                return self.columns[j].encode(data.read(j), data.label(j), handle_unknown == "error")
            except (TypeError, ValueError):
                if j not in self.empty_columns:
                    raise
                return array_module(data.data).full(data.shape[0], np.nan, np.float32)

        return _encode(data, self._special, encode_column, check_input)

    def align(self, X: object, owner: str = "the model") -> Input:
        """X with the columns of fit, in their order."""
        data = align(as_input(X), self.names, self.keys)
        if data.shape[1] != self.n_features:
            raise ValueError(
                f"X has {data.shape[1]} features, but {owner} is expecting {self.n_features} features "
                "as input."
            )
        return data

    def to_state(self) -> dict:
        """The schema as plain data for JSON. Columns of plain numbers are left out."""
        optional = {
            "keys": list(self.keys or ()),
            "empty_columns": sorted(self.empty_columns),
            "survey": self.survey and self.survey.to_state(),
        }
        return {key: items for key, items in optional.items() if items} | {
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
        _expect(isinstance(state, dict), "type")
        optional = {"keys", "empty_columns", "survey"}
        _expect(set(state) - optional == {"names", "n_features", "columns"}, "entries")
        names, n_features, entries = state["names"], state["n_features"], state["columns"]
        _expect(type(n_features) is int and 0 < n_features < 2**31, "n_features")
        keys, empty = state.get("keys"), state.get("empty_columns", [])
        for each in (names, keys):
            _expect(each is None or (_is_distinct_list(each, {str}) and len(each) == n_features), "names")
        _expect(_are_positions(empty, n_features), "empty_columns")
        _expect(isinstance(entries, list), "columns")
        require_host_memory(16 * n_features, "The schema")
        columns = [NUMBER] * n_features
        for entry in entries:
            _expect(
                isinstance(entry, dict) and set(entry) == {"index", "kind", "levels", "aware", "of_times"},
                "columns",
            )
            j, kind, categories, aware = entry["index"], entry["kind"], entry["levels"], entry["aware"]
            _expect(type(j) is int and 0 <= j < n_features and columns[j] is NUMBER, "column index")
            _expect(kind in ("datetime", "duration", "ordered", "categorical"), "column kind")
            _expect(_is_distinct_list(categories, {str, int, float, bool}), "categories")
            _expect(all(math.isfinite(each) for each in categories if type(each) is float), "categories")
            _expect(not categories or kind in ("ordered", "categorical"), "categories")
            of_times = entry["of_times"]
            _expect(
                of_times is False or (of_times is True and kind in ("ordered", "categorical")), "of_times"
            )
            _expect(aware is False or (aware is True and (kind == "datetime" or of_times)), "time zone flag")
            columns[j] = Column(kind, tuple(categories), aware=aware, of_times=of_times)
        return cls(
            names and tuple(names),
            tuple(columns),
            keys=keys and tuple(keys),
            empty_columns=frozenset(empty),
            survey=_read_survey(state["survey"], n_features) if "survey" in state else None,
        )


def learn_schema(
    X: object, categorical_features: object = "from_dtype", check_finite: bool = True
) -> tuple[Reals, Schema]:
    """Learn what each column of the training data means, and encode it.

    Parameters
    ----------
    X : array-like, sparse matrix or frame of shape (n_rows, n_features)
    categorical_features : "from_dtype", None, or array-like of str, int or bool, default="from_dtype"
        The columns to treat as unordered categories.
    check_finite : bool, default=True
        Whether to scan for infinities. A fit leaves that to its device.

    Returns
    -------
    matrix : NumPy or CuPy array of shape (n_rows, n_features)
        Native, aligned, C- or F-contiguous float32 or float64, on X's device. NaN is missing, and a
        category is its code. It may be X's own memory, so never write to it. A sparse X gives a
        ``SparseMatrix``, which may stand for the array in all the code that follows.
    schema : Schema
    """
    data = as_input(X)
    listed = listed_columns(categorical_features, data)
    columns = [NUMBER] * data.shape[1]

    def learn(j: int) -> Reals:
        columns[j], floats = learn_column(
            data.read(j), None if listed is None else j in listed, data.label(j)
        )
        if (
            listed is None
            and not (data.names or isinstance(data, Frame))
            and _are_numerals(columns[j].categories)
        ):
            # One word in a NumPy array turns all its numbers into text.
            raise numerals_error(data.label(j), columns[j].categories[0])
        return floats

    matrix = _encode(data, listed or (), learn, check_finite)
    held = survey(data, matrix, [j for j, column in enumerate(columns) if column.kind != "number"])
    return matrix, Schema(
        data.names, tuple(columns), data.float32_columns(), data.keys, empty_columns(matrix), held
    )


def empty_columns(matrix: Reals) -> frozenset[int]:
    """The positions of the columns that hold only NaN."""
    with device_of(matrix):
        if isinstance(matrix, SparseMatrix):
            return frozenset(np.flatnonzero(count_missing(matrix) == len(matrix)).tolist())
        suspects = np.flatnonzero(np.isnan(to_host(matrix[:64])).all(axis=0)).tolist()
        return frozenset(j for j in suspects if not bool((matrix[:, j] == matrix[:, j]).any()))


def _encode(
    data: Input,
    special: Collection[int],
    encode_column: Callable[[int], Reals],
    check_finite: bool,
) -> Reals:
    """The float matrix. ``special`` columns, and all that are not numbers, go through ``encode_column``."""
    matrix: Any
    with device_of(data.data):
        if isinstance(data.data, SparseMatrix):
            matrix = encode_sparse(data.data, data.label, special, encode_column)
        elif special or isinstance(data, Frame) or data.data.dtype.kind not in "biufc":
            matrix = _assemble(data, special, encode_column)
        else:
            matrix = to_floats(data.data, data.label)
        if check_finite:
            refuse = refuse_infinite_entries if isinstance(matrix, SparseMatrix) else refuse_infinite
            refuse(matrix, data.label)
    return matrix


def _assemble(data: Input, special: Collection[int], encode_column: Callable[[int], Reals]) -> Reals:
    """Build the matrix from blocks of numbers and single columns, as float32 if that loses nothing."""
    n_rows, n_columns = data.shape
    xp = array_module(data.data)
    parts: list[tuple[Any, Reals]] = []  # where in the transposed matrix, and what
    remaining = set(range(n_columns))
    for positions, block in data.number_blocks(special):
        floats = narrowed(to_floats(block, lambda i, at=positions: data.label(at[i])))  # type: ignore[misc]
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


def listed_columns(categorical_features: object, data: Input) -> set[int] | None:
    """The positions that ``categorical_features`` gives, or None if the dtypes decide."""
    given, n_columns = categorical_features, data.shape[1]
    if given is None:
        return set()
    if isinstance(given, str) and given == "from_dtype":
        return None
    if not isinstance(given, str) and isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1:
        items = to_host(given).tolist() if hasattr(given, "shape") else list(given)
        if all(isinstance(item, str) for item in items):
            positions = {name: j for j, name in enumerate(data.names or ())}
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


def _are_numerals(categories: tuple) -> bool:
    try:
        return bool([float(each) for each in categories])
    except ValueError:
        return False


def _read_survey(state: Any, n_features: int) -> Survey:
    _expect(isinstance(state, dict) and set(state) == {item.name for item in fields(Survey)}, "survey")
    _expect(all(_are_positions(each, n_features) for each in state.values()), "survey")
    return Survey(**{name: frozenset(positions) for name, positions in state.items()})


def _are_positions(items: Any, n_features: int) -> bool:
    return _is_distinct_list(items, {int}) and all(0 <= j < n_features for j in items)


def _is_distinct_list(items: object, types: set[type]) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= types and len(set(items)) == len(items)


def _expect(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"The schema has invalid {what}.")
