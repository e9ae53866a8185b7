"""The user's 2-D data before it is encoded: an array, a list of dicts, or a pandas, Polars or Arrow frame."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from gputree.data.arrays import array_module, as_array, has_large_values, is_sparse
from gputree.data.series import Values, is_missing, read_array, read_series
from gputree.data.sparse import read_sparse

_TALL = 20_000  # from this many rows on, a call per column costs less than gathering columns into blocks
_FLOAT32_NAME = re.compile(r"[fF]loat(16|32)|float\b")  # Arrow's names are "float" and "halffloat"


def column_label(names: Sequence[str] | None, keys: Sequence[str] | None, j: int, argument: str) -> str:
    return f"Column {repr(names[j]) if names else keys[j] if keys else j} of {argument}"


class Input:
    """A 2-D array or a SparseMatrix that is read column by column. Frames and records are its subclasses.

    Attributes
    ----------
    data
        The array or frame. It may be the user's own, so it is never written to.
    argument : str
        Its name in error messages, such as "X".
    headers : sequence
        The column names as they were given, if any.
    names : tuple of str or None
        The same, if they are strings.
    keys : tuple of str or None
        Otherwise their ``repr``, if they are distinct: numbers, say, or the tuples of a MultiIndex.
    """

    names: tuple[str, ...] | None = None
    keys: tuple[str, ...] | None = None

    def __init__(self, data: Any, argument: str, headers: Sequence = ()) -> None:
        self.data, self.argument, self.headers = data, argument, headers
        self.shape: tuple[int, int] = data.shape
        is_text = {issubclass(each, str) for each in set(map(type, headers))}
        if len(is_text) > 1:
            raise TypeError(
                f"Only some column names of {argument} are strings. Make them all strings, for example with "
                f"{argument}.columns = {argument}.columns.astype(str)."
            )
        if is_text == {True}:
            self.names = tuple(map(str, headers))
            if len(set(headers)) < len(headers):
                repeated = [each for each, count in Counter(self.names).items() if count > 1]
                raise ValueError(f"{argument} has duplicate column names: {repeated}. Make them unique.")
        elif is_text:
            keys = tuple(map(_key, headers))
            self.keys = keys if len(set(keys)) == len(keys) else None

    def label(self, j: int) -> str:
        """Column ``j`` as error messages name it."""
        return column_label(self.names, self.keys, j, self.argument)

    def select(self, positions: list[int]) -> "Input":
        """These columns, in this order."""
        return type(self)(self.data[:, positions], self.argument, [self.headers[j] for j in positions])

    def read(self, j: int) -> Values:
        """The values of column ``j``."""
        return read_array(self.data[:, j], self.label(j))

    def float32_columns(self) -> tuple[int, ...]:
        """The positions of the columns of float32 or float16."""
        return tuple(range(self.shape[1])) if self.data.dtype.char in "ef" else ()

    def boolean_columns(self, among: frozenset[int]) -> frozenset[int]:
        """Which of these columns of zeros and ones hold them as False and True."""
        if self.data.dtype.kind == "O":
            return frozenset(j for j in among if _are_booleans(self.data[:, j]))
        return among if self.data.dtype.kind == "b" else frozenset()

    def number_blocks(self, skip: Collection[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Numeric columns that are faster to convert together than to ``read``, as (positions, matrix)."""
        positions = [j for j in range(self.shape[1]) if j not in skip]
        if positions and self.data.dtype.kind in "biuf":
            yield positions, self.data.take(array_module(self.data).asarray(np.array(positions)), axis=1)


class Records(Input):
    """A list of dicts, one for each row, held as an array of objects. A key that a row lacks is missing."""

    @classmethod
    def of(cls, rows: Sequence[Mapping], argument: str) -> "Records":
        headers = list(dict.fromkeys(chain.from_iterable(rows)))
        cells = np.fromiter((row.get(header) for row in rows for header in headers), object)
        return cls(cells.reshape(len(rows), len(headers)), argument, headers)


class Frame(Input):
    """A pandas, Polars or Arrow frame, in which each column has its own dtype. narwhals reads the dtypes."""

    def select(self, positions: list[int]) -> "Frame":
        return Frame(self._take(positions), self.argument, [self.headers[j] for j in positions])

    def read(self, j: int) -> Values:
        return read_series(self._series(j), self.label(j))

    def float32_columns(self) -> tuple[int, ...]:
        narrow = [group for dtype, group in self._by_dtype.items() if _FLOAT32_NAME.search(str(dtype))]
        return tuple(sorted(chain.from_iterable(narrow)))

    def boolean_columns(self, among: frozenset[int]) -> frozenset[int]:
        found: list[int] = []
        for dtype, group in self._by_dtype.items() if among else ():
            if "bool" in str(dtype).lower():
                found += group
            elif str(dtype) == "object":  # how pandas reads booleans with gaps
                found += [j for j in group if j in among and _are_booleans(self._series(j))]
        return among.intersection(found)

    def number_blocks(self, skip: Collection[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        for own_dtype, group in self._by_dtype.items():
            positions = [j for j in group if j not in skip]
            is_whole = len(positions) == self.shape[1]
            is_nullable = hasattr(own_dtype, "na_value")  # pandas would make a block of Python objects
            if not positions or is_nullable or (self.shape[0] >= _TALL and not is_whole):
                continue
            dtype = nw.from_native(self._series(positions[0]), series_only=True).dtype
            is_integer = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
            if dtype.is_float() or is_integer or dtype == nw.Boolean:
                block = _to_numpy(self.data if is_whole else self._take(positions))
                # Nulls turn booleans into objects, and integers into floats that may be rounded.
                may_be_rounded = is_integer and block.dtype.kind == "f" and has_large_values(block)
                if block.dtype.kind != "O" and not may_be_rounded:
                    yield positions, block

    @cached_property
    def _by_dtype(self) -> dict[Any, list[int]]:
        """The positions of the columns of each dtype. narwhals' own schema is slow on wide frames."""
        groups = defaultdict(list)
        dtypes = self.data.dtypes if hasattr(type(self.data), "dtypes") else self.data.schema.types
        for j, dtype in enumerate(dtypes):
            groups[dtype].append(j)
        return groups

    def _series(self, j: int) -> Any:
        """A name is quicker than a position. Only pandas has columns without one."""
        return self.data[self.names[j]] if self.names else self.data.iloc[:, j]

    def _take(self, positions: list[int]) -> Any:
        if dependencies.is_pandas_dataframe(self.data):
            return self.data.take(positions, axis=1)
        return nw.from_native(self.data, eager_only=True)[:, positions].to_native()


def _are_booleans(objects: Iterable) -> bool:
    """Judged by the first value that is not missing."""
    return isinstance(next(each for each in objects if not is_missing(each)), bool | np.bool_)


def _to_numpy(frame: Any) -> np.ndarray:
    """A frame of one dtype as a matrix. Unlike narwhals' ``to_numpy``, this keeps each column contiguous."""
    if hasattr(type(frame), "to_numpy"):
        return frame.to_numpy()
    return np.array([column.to_numpy() for column in frame.columns]).T


def as_frame(x: object, argument: str) -> Frame | None:
    """``x`` as a frame, or None if it is something else."""
    if isinstance(x, nw.DataFrame | nw.LazyFrame):
        x = x.to_native()
    if dependencies.is_polars_lazyframe(x):
        raise TypeError(f"{argument} is a LazyFrame: pass {argument}.collect().")
    if dependencies.is_pandas_dataframe(x):
        return Frame(x, argument, np.asarray(x.columns, object).tolist())
    if dependencies.is_polars_dataframe(x):
        return Frame(x, argument, x.columns)
    if (pa := dependencies.get_pyarrow()) and isinstance(x, pa.Table | pa.RecordBatch):
        return Frame(pa.table(x) if isinstance(x, pa.RecordBatch) else x, argument, x.schema.names)
    return None


def as_input(X: object) -> Input:
    """The features, checked to have two dimensions and at least one row and one column."""
    if isinstance(X, Input):
        data = X
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        data = Records.of(X, "X")
    elif is_sparse(X) and getattr(X, "ndim", 0) == 2:
        data = Input(read_sparse(X), "X")
    else:
        data = (None if type(X) is np.ndarray else as_frame(X, "X")) or Input(as_array(X, "X"), "X")
    shape = data.shape
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D array or a frame, but is a {len(shape)}D {type(X).__name__} of shape {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one sample."
        )
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    return data


def _key(header: object) -> str:
    if isinstance(header, tuple):
        return f"({', '.join(map(_key, header))})"
    return repr(header.item() if isinstance(header, np.generic) else header)
