"""Read one column of any library into one of three forms: numbers, ``Times`` or a ``Factor``."""

from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray

from gputree.data.arrays import array_module, count_each, has_large_values, to_host
from gputree.data.floats import complex_error, infinity_error, widened
from gputree.data.times import Times
from gputree.typing import Reals

_NUMBER_TYPES = (int, float, np.bool_, np.integer, np.float16, np.float32, type(None))


class Factor(NamedTuple):
    """A column as its distinct Python values, and a code for each row.

    Row ``i`` holds ``values[codes[i]]``, or nothing if its code is -1. A value may be missing or in no row.
    """

    codes: NDArray[np.integer]
    values: list
    declared: bool = False  # the dtype says that these are categories
    ordered: bool = False

    def used_codes(self) -> list[int]:
        """The codes of the values that some row holds, leaving out missing values."""
        counts = to_host(count_each(self.codes.astype(np.intp, copy=False) + 1, len(self.values) + 1))[1:]
        values = self.values
        return [
            i for i in np.flatnonzero(counts).tolist() if type(values[i]) is str or not is_missing(values[i])
        ]

    def used_values(self) -> list:
        return [self.values[code] for code in self.used_codes()]

    def look_up(self, floats: list[float], dtype: type) -> Reals:
        """Each row's entry in ``floats``, which has one for each value. A row with nothing gets NaN."""
        table = array_module(self.codes).asarray(np.array([np.nan, *floats], dtype))
        return table.take(self.codes.astype(np.intp, copy=False) + 1)


Values: TypeAlias = np.ndarray | Times | Factor
"""One column as it was read. The array is 1-D and numeric."""


def read_array(array: np.ndarray, label: str) -> Values:
    """Read a 1-D NumPy or CuPy array."""
    kind = array.dtype.kind
    if kind in "biuf":
        return array
    if kind == "c":
        raise complex_error(label)
    if kind in "mM":
        return Times(array)
    if kind in "US":
        distinct, codes = factorize(array)
        return Factor(codes, distinct.tolist())
    if kind == "V":
        raise unusable_error(label, array.dtype)
    return _read_objects(array.tolist(), label)


def is_series(x: object) -> bool:
    """Whether ``read_series`` takes ``x``."""
    return (
        dependencies.is_pandas_series(x)
        or dependencies.is_polars_series(x)
        or isinstance(x, getattr(dependencies.get_pyarrow(), "Array", ()))
        or dependencies.is_pyarrow_chunked_array(x)
    )


def read_series(native: object, label: str) -> Values:
    """Read a pandas or Polars series, or an Arrow array."""
    if dependencies.is_pandas_series(native):
        return _read_pandas(native, label)
    if dependencies.is_polars_series(native):
        return _read_polars(native, label)
    return _read_arrow(native, label)


def factorize(array: np.ndarray) -> tuple[np.ndarray, NDArray[np.integer]]:
    """The sorted distinct values of a 1-D array, on the host, and each row's index among them."""
    xp, dtype = array_module(array), array.dtype
    if xp is not np and dtype.kind == "f":
        array = widened(array)
    if xp is np and dtype.kind in "biu":
        low = array.min()
        if int(array.max()) - int(low) <= array.size:
            offsets = np.subtract(array, low, dtype=np.intp, casting="unsafe")
            present = np.bincount(offsets) > 0
            distinct = np.add(np.flatnonzero(present), low, dtype=np.intp, casting="unsafe").astype(dtype)
            return distinct, (np.cumsum(present, dtype=np.int32) - 1).take(offsets)
    if dtype.kind in "US":  # sorting text is slow, and a sample usually shows every value
        distinct = np.unique(array[:: 1 + array.size // 4096])
        codes = np.searchsorted(distinct[:-1], array)
        unseen = array[distinct[codes] != array]
        if not unseen.size:
            return distinct, codes
        distinct = np.union1d(distinct, unseen)
    else:
        distinct = xp.unique(array)
    codes = xp.searchsorted(distinct, array)
    return to_host(distinct).astype(dtype), codes


def is_missing(value: object) -> bool:
    """Whether a Python value is None, NaN, NaT or NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def unusable_error(label: str, what: object) -> TypeError:
    return TypeError(
        f"{label} holds {what}: each value of the argument must be a string, a number or a date. "
        "Convert the column, or drop it."
    )


def _read_objects(items: list, label: str) -> Values:
    types = {str} if type(items[0]) is str else set(map(type, items))  # one string rules out numbers
    if types != {type(None)} and all(issubclass(each, _NUMBER_TYPES) for each in types):
        try:
            floats = np.array(items, dtype=np.float64)
        except OverflowError:
            raise infinity_error(label) from None
        if not has_large_values(floats):
            exact = all(issubclass(each, int | np.integer | np.bool_) for each in types)
            return np.array(items) if exact else floats
    index: dict = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(index.__getitem__, items), np.intp, len(items))
    except TypeError as error:
        raise unusable_error(label, f"an {error}") from None
    return Factor(codes, list(index))


def _read_pandas(native: Any, label: str) -> Values:
    pd, dtype = dependencies.get_pandas(), native.dtype
    if isinstance(dtype, pd.StringDtype):
        codes, distinct = native.array.factorize()
        return Factor(codes, np.asarray(distinct).tolist())
    if dtype == np.dtype(object) and (factor := _read_shared_objects(native.to_numpy(), label)):
        return factor
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return read_array(np.asarray(native.array), label)
    if isinstance(dtype, pd.ArrowDtype):
        return _read_arrow(dependencies.get_pyarrow().array(native.array), label)
    if isinstance(dtype, pd.CategoricalDtype):
        return Factor(native.array.codes, dtype.categories.tolist(), True, bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        return Times(native.dt.to_timestamp().to_numpy())
    return _read_typed(native, label)


def _read_shared_objects(objects: np.ndarray, label: str) -> Factor | None:
    """Text from a file usually repeats a few objects, which are told apart fastest by their addresses."""
    sample = objects[:: len(objects) // 1024 + 1].tolist()
    if len(sample) < 512 or type(sample[0]) is not str or 2 * len(set(map(id, sample))) > len(sample):
        return None
    codes, addresses = dependencies.get_pandas().factorize(np.frombuffer(objects.tobytes(), np.intp))
    a_row_of = np.empty(len(addresses), dtype=np.intp)
    a_row_of[codes] = np.arange(len(codes))
    distinct = _read_objects(objects[a_row_of].tolist(), label)
    assert isinstance(distinct, Factor)  # the first is text
    return distinct._replace(codes=distinct.codes.take(codes))


def _read_polars(native: Any, label: str) -> Values:
    pl, dtype = dependencies.get_polars(), native.dtype
    if dtype in (pl.String, pl.Categorical):
        text = native.cast(pl.String)
        native = text.cast(pl.Enum(text.unique().drop_nulls()))
    elif dtype != pl.Enum:
        return _read_typed(native, label)
    codes = native.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return Factor(codes, native.dtype.categories.to_list(), dtype != pl.String, dtype == pl.Enum)


def _read_arrow(native: Any, label: str) -> Values:
    pa = dependencies.get_pyarrow()
    native = pa.chunked_array([native]) if isinstance(native, pa.Array) else native
    declared = pa.types.is_dictionary(native.type)
    if not declared and native.type not in (pa.string(), pa.large_string()):
        return _read_typed(native, label)
    if declared:  # each chunk's dictionary fits its index type, but all of them together may not
        native = native.cast(pa.dictionary(pa.int32(), native.type.value_type, native.type.ordered))
    encoded = native.dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    return Factor(codes, encoded.dictionary.to_pylist(), declared, declared and native.type.ordered)


def _read_typed(native: Any, label: str) -> Values:
    """Read the dtypes for which narwhals gives the same array from every library."""
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_nested():
        raise unusable_error(label, native.type if hasattr(type(native), "type") else dtype)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return Times(series.to_numpy(), getattr(dtype, "time_zone", None) is not None)
    if dtype == nw.Boolean:
        return (series.cast(nw.Float32) if series.null_count() else series).to_numpy()
    if dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        array = series.to_numpy()
        # Integers beside nulls arrive as floats, rounded if they are large.
        if dtype.is_float() or array.dtype.kind != "f" or not has_large_values(array):
            return read_array(array, label)
    return _read_objects(series.to_list(), label)
