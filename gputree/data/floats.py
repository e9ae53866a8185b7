"""Convert numeric matrices to float32 or float64 without merging distinct values."""

from collections.abc import Callable

import numpy as np

from gputree.data.arrays import EXACT_INTEGERS, array_module
from gputree.memory import require_host_memory
from gputree.typing import Floats, Reals

_SCAN_CELLS = 2**17  # scanning in pieces of this size keeps the temporary booleans in the CPU's cache


def to_floats(matrix: np.ndarray, label: Callable[[int], str]) -> Reals:
    """A numeric matrix as native, aligned, contiguous floats; ``label`` names a column in errors."""
    kind, size = matrix.dtype.kind, matrix.dtype.itemsize
    if kind == "c":
        raise complex_error(label(0))
    if size <= 2 or (kind == "f" and size == 4):
        return _cast(matrix, np.float32)
    if kind == "f":
        with np.errstate(over="ignore"):
            floats = _cast(matrix, np.float64)
        if size > 8:
            _refuse_merged(matrix, floats, label)
        return floats
    magnitude = max(-int(matrix.min()), int(matrix.max()))
    if magnitude <= 2**24:
        return _cast(matrix, np.float32)
    floats = _cast(matrix, np.float64)
    if magnitude > EXACT_INTEGERS:
        _refuse_merged(matrix, floats, label)
    return narrowed(floats)


def narrowed(floats: Reals) -> Reals:
    """``floats`` as float32 if that changes no value, else as they are."""
    if floats.dtype == np.float32:
        return floats
    for rows in (floats[:16], floats):  # most float64 data fails in its first rows
        with np.errstate(over="ignore", under="ignore"):
            narrow = rows.astype(np.float32)
        if not bool(((narrow == rows) | (rows != rows)).all()):
            return floats
    return narrow


def widened(values: np.ndarray) -> Floats:
    """Real numbers as float64."""
    xp = array_module(values)
    with np.errstate(over="ignore"):
        wide = values.astype(np.float64, copy=False)
    if xp is np or values.dtype != np.float32:
        return wide
    # CuPy's cast flushes denormals to zero: rebuild them from their bits.
    bits = xp.ascontiguousarray(values).view(np.int32)
    tiny = (bits & 0x7FFFFF).astype(np.float64) * 2.0**-149
    return xp.where((bits & 0x7F800000) == 0, xp.where(bits < 0, -tiny, tiny), wide)


def refuse_infinite(matrix: np.ndarray, label: Callable[[int], str]) -> None:
    """Raise ``ValueError`` if a contiguous float matrix holds an infinity."""
    xp = array_module(matrix)
    if xp is not np:
        found = bool(xp.isinf(matrix).any())
    elif matrix.size <= _SCAN_CELLS:
        found = bool(np.count_nonzero(np.isinf(matrix)))
    else:
        cells = matrix.ravel(order="K")
        found = any(np.isinf(cells[i : i + _SCAN_CELLS]).any() for i in range(0, cells.size, _SCAN_CELLS))
    if found:
        raise infinity_error(label(int(xp.isinf(matrix).any(axis=0).argmax())))


def infinity_error(label: str) -> ValueError:
    return ValueError(f"{label} contains infinity or a value too large for float64.")


def complex_error(label: str) -> ValueError:
    return ValueError(f"Complex data not supported: {label} holds complex numbers.")


def merged_error(label: str) -> ValueError:
    return ValueError(
        f"{label} holds distinct numbers that float64 cannot tell apart. Subtract an offset, or convert it "
        "to text (to use it as a category) or to float64."
    )


def _cast(matrix: np.ndarray, dtype: type) -> Reals:
    flags = matrix.flags
    on_host = isinstance(matrix, np.ndarray)
    if on_host:
        if matrix.dtype == dtype and flags.aligned and (flags.c_contiguous or flags.f_contiguous):
            return matrix
        require_host_memory(matrix.size * np.dtype(dtype).itemsize, "Converting X to floats")
    elif matrix.dtype == dtype:
        return matrix if flags.f_contiguous else array_module(matrix).ascontiguousarray(matrix)
    return matrix.astype(dtype, order="F" if flags.f_contiguous else "C")


def _refuse_merged(matrix: np.ndarray, floats: Reals, label: Callable[[int], str]) -> None:
    xp = array_module(matrix)
    for j in range(matrix.shape[1]):
        if xp.unique(floats[:, j]).size < xp.unique(matrix[:, j]).size:
            raise merged_error(label(j))
