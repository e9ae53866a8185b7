"""One view of 2-D input, whether it is an array or a pandas, Polars or Arrow frame."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from gputree.data.arrays import array_module, as_array, has_large_values
from gputree.data.series import Values, read_array, read_series
from gputree.typing import Array

_TALL = 20_000  # from this many rows on, a call per column costs less than gathering columns into blocks
_FLOAT32_NAME = re.compile(r"[fF]loat(16|32)|float\b")  # Arrow's names are "float" and "halffloat"


class Table:
    """A 2-D array, and the base of the frames. ``name`` is the argument's, for error messages."""

    names: tuple[str, ...] | None = None

    def __init__(self, data: Any, name: str) -> None:
        self.data, self.name = data, name
        self.shape: tuple[int, int] = data.shape

    def label(self, j: int) -> str:
        """Column ``j`` as error messages name it."""
        return f"Column {self.names[j] if self.names else j!r} of {self.name}"

    def read(self, j: int) -> Values:
        """The values of column ``j``."""
        return read_array(self.data[:, j], self.label(j))

    def float32_columns(self) -> tuple[int, ...]:
        """The positions of the columns of float32 or float16."""
        return tuple(range(self.shape[1])) if self.data.dtype.char in "ef" else ()

    def number_blocks(self, skip: Collection[int]) -> Iterator[tuple[list[int], Array]]:
        """Positions and values of numeric columns that can be had many at a time; ``read`` gets the rest."""
        positions = [j for j in range(self.shape[1]) if j not in skip]
        if positions and self.data.dtype.kind in "biuf":
            yield positions, self.data.take(array_module(self.data).asarray(np.array(positions)), axis=1)


class Frame(Table):
    """A table whose columns each have a name and a dtype."""

    def __init__(self, data: Any, name: str) -> None:
        super().__init__(data, name)
        names = self._column_names()
        is_text = {issubclass(each, str) for each in set(map(type, names))}
        if len(is_text) > 1:
            raise TypeError(
                f"Only some column names of {name} are strings. Make them all strings, for example with "
                f"{name}.columns = {name}.columns.astype(str)."
            )
        if is_text == {True}:
            self.names = tuple(map(str, names))
            if len(set(names)) < len(names):
                repeated = [each for each, count in Counter(self.names).items() if count > 1]
                raise ValueError(f"{name} has duplicate column names: {repeated}. Make them unique.")

    def select(self, positions: list[int]) -> "Frame":
        """The frame of these columns, in this order."""
        return type(self)(self._take(positions), self.name)

    def read(self, j: int) -> Values:
        return read_series(self._series(j), self.label(j))

    def float32_columns(self) -> tuple[int, ...]:
        dtypes = [dtype or self._series(j).dtype.name for j, dtype in enumerate(self._dtypes())]
        narrow = {dtype for dtype in set(dtypes) if _FLOAT32_NAME.search(str(dtype))}
        return tuple(j for j, dtype in enumerate(dtypes) if dtype in narrow)

    def number_blocks(self, skip: Collection[int]) -> Iterator[tuple[list[int], Array]]:
        groups = defaultdict(list)
        for j, dtype in enumerate(self._dtypes()):
            if j not in skip:
                groups[dtype].append(j)
        for dtype, positions in groups.items():
            whole, kind = len(positions) == self.shape[1], self._kind(dtype)
            if kind not in "biuf" or (self.shape[0] >= _TALL and not whole):
                continue
            block = self._to_numpy(self.data if whole else self._take(positions))
            # Nulls turn booleans into objects, and integers into floats that may be rounded.
            if block.dtype.kind == kind or (block.dtype.kind == "f" and not has_large_values(block)):
                yield positions, block

    def _column_names(self) -> list:
        raise NotImplementedError

    def _dtypes(self) -> list:
        raise NotImplementedError

    def _kind(self, dtype: Any) -> str:
        """NumPy's letter for one of ``_dtypes``; "O" will do for all but plain numbers."""
        raise NotImplementedError

    def _take(self, positions: list[int]) -> Any:
        raise NotImplementedError

    def _series(self, j: int) -> Any:
        raise NotImplementedError

    def _to_numpy(self, data: Any) -> np.ndarray:
        return data.to_numpy()


class _PandasFrame(Frame):
    def _column_names(self) -> list:
        return np.asarray(self.data.columns).tolist()

    def _dtypes(self) -> list:
        return [dtype if isinstance(dtype, np.dtype) else None for dtype in self.data.dtypes.tolist()]

    def _kind(self, dtype: Any) -> str:
        return "O" if dtype is None else dtype.kind

    def _take(self, positions: list[int]) -> Any:
        return self.data.take(positions, axis=1)

    def _series(self, j: int) -> Any:
        return self.data[self.names[j]] if self.names else self.data.iloc[:, j]


class _PolarsFrame(Frame):
    def _column_names(self) -> list:
        return self.data.columns

    def _dtypes(self) -> list:
        return [type(dtype).__name__ for dtype in self.data.dtypes]

    def _kind(self, dtype: str) -> str:
        plain = dtype.startswith(("Int", "UInt", "Float", "Boolean")) and not dtype.endswith("128")
        return dtype[0].lower() if plain else "O"

    def _take(self, positions: list[int]) -> Any:
        return type(self.data)([self.data.to_series(j) for j in positions])

    def _series(self, j: int) -> Any:
        return self.data.to_series(j)


class _ArrowFrame(Frame):
    def _column_names(self) -> list:
        return self.data.schema.names

    def _dtypes(self) -> list:
        return list(map(str, self.data.schema.types))

    def _kind(self, dtype: str) -> str:
        if dtype in ("float", "double"):
            return "f"
        return dtype[0] if dtype.rstrip("123468") in ("int", "uint", "bool") else "O"

    def _take(self, positions: list[int]) -> Any:
        return self.data.select(positions)

    def _series(self, j: int) -> Any:
        return self.data.column(j)

    def _to_numpy(self, data: Any) -> np.ndarray:
        return np.array([column.to_numpy(zero_copy_only=False) for column in data.columns]).T


def as_frame(x: Any, name: str) -> Frame | None:
    """``x`` as a frame, or None if it is something else."""
    if isinstance(x, nw.DataFrame | nw.LazyFrame):
        x = x.to_native()
    if dependencies.is_pandas_dataframe(x):
        return _PandasFrame(x, name)
    if dependencies.is_polars_dataframe(x):
        return _PolarsFrame(x, name)
    if (pa := dependencies.get_pyarrow()) and isinstance(x, pa.Table | pa.RecordBatch):
        return _ArrowFrame(x, name)
    if dependencies.is_polars_lazyframe(x):
        raise TypeError(f"{name} is a LazyFrame: pass {name}.collect().")
    return None


def as_table(X: Any) -> Table:
    """The features as a table with at least one row and one column."""
    table = (None if type(X) is np.ndarray else as_frame(X, "X")) or Table(as_array(X, "X"), "X")
    shape = table.shape
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D array or a frame, but is a {len(shape)}D {type(X).__name__} of shape {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one sample."
        )
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    return table
