"""Check y, and encode it as class codes or as floats, one row per output."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import array_module, as_array, device_of
from gputree.data.floats import widened
from gputree.data.inputs import as_frame
from gputree.data.series import (
    Factor,
    Values,
    factorize,
    is_missing,
    is_series,
    read_array,
    read_series,
)
from gputree.data.times import Times
from gputree.typing import Floats, Int32s

_LARGEST_TARGET, _SMALLEST_SCALE = 1e150, 1e-130  # squared differences neither overflow nor vanish
_MISSING = "Input y contains NaN or another missing value. Drop those rows, or fill them in."


def encode_labels(y: object, n_rows: int) -> tuple[Int32s, list[np.ndarray]]:
    """Encode class labels.

    Parameters
    ----------
    y : array-like, series or frame of shape (n_rows,) or (n_rows, n_outputs)
    n_rows : int
        The number of rows of X.

    Returns
    -------
    codes : int32 array of shape (n_outputs, n_rows)
        Each label's index in its output's classes, on y's device.
    classes : list of ndarray
        Each output's sorted labels.
    """
    outputs, dtype = _read_outputs(y, n_rows)
    xp = array_module(outputs[0])
    classes = []
    with device_of(outputs[0]):
        codes = xp.empty((len(outputs), n_rows), np.int32)
        for k, values in enumerate(outputs):
            labels, indices = _factorize_labels(values)
            codes[k] = indices.astype(np.int32, copy=False)
            classes.append(labels if dtype is None else labels.astype(dtype))
    return codes, classes


def encode_targets(y: object, n_rows: int) -> Floats:
    """Encode regression targets.

    Parameters
    ----------
    y : array-like, series or frame of shape (n_rows,) or (n_rows, n_outputs)
    n_rows : int
        The number of rows of X.

    Returns
    -------
    C-contiguous float64 array of shape (n_outputs, n_rows)
        A new array, on y's device.
    """
    outputs, _ = _read_outputs(y, n_rows)
    xp = array_module(outputs[0])
    with device_of(outputs[0]):
        targets = xp.empty((len(outputs), n_rows), np.float64)
        for k, values in enumerate(outputs):
            targets[k] = as_float64(values, "y")
        targets += 0.0  # turns -0.0 into 0.0
        low, high = float(targets.min()), float(targets.max())
    if np.isnan(high):
        raise ValueError(_MISSING)
    if max(-low, high) > _LARGEST_TARGET:
        raise ValueError(f"Input y contains infinity or a magnitude above {_LARGEST_TARGET:g}. Rescale it.")
    if 0 < max(-low, high) < _SMALLEST_SCALE:
        raise ValueError(f"All of y is smaller than {_SMALLEST_SCALE:g} in magnitude. Rescale it.")
    return targets


def as_float64(values: Values, name: str) -> Floats:
    """A column of real numbers as float64, with NaN for missing."""
    if isinstance(values, Times):
        raise ValueError(f"{name} must hold numbers, but holds dates or durations.")
    if not isinstance(values, Factor):
        return widened(values)
    try:
        floats = [np.nan if is_missing(value) else float(value) for value in values.values]
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    return np.array([*floats, np.nan])[values.codes]


def _read_outputs(y: Any, n_rows: int) -> tuple[list[Values], np.dtype | None]:
    """Each output's values, and the dtype of y if it is a NumPy array of text."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_series(y):
        _check_shape((len(y),), n_rows)
        return [read_series(y, "y")], None
    if frame := as_frame(y, "y"):
        _check_shape(frame.shape, n_rows)
        return [frame.read(k) for k in range(frame.shape[1])], None
    array = as_array(y, "y")
    _check_shape(array.shape, n_rows)
    with device_of(array):
        columns = [array] if array.ndim == 1 else [array[:, k] for k in range(array.shape[1])]
    if array.dtype.kind in "US":
        return [*columns], None
    outputs = [read_array(column, "y") for column in columns]
    # A list of strings was read as objects, so that a NaN among them did not become "nan".
    is_text = isinstance(y, list | tuple) and all(
        isinstance(each, Factor) and all(isinstance(v, str) for v in each.values) for each in outputs
    )
    return outputs, np.dtype(str) if is_text else None


def _check_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"y must have shape (n_samples,) or (n_samples, n_outputs), but has shape {shape}.")
    if shape[0] != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows}, y has {shape[0]}.")


def _factorize_labels(values: Values) -> tuple[np.ndarray, NDArray[np.integer]]:
    if isinstance(values, Factor):
        return _sort_labels(values)
    array = values.values if isinstance(values, Times) else values
    if array.dtype.kind in "fmM" and bool((array != array).any()):
        raise ValueError(_MISSING)
    # The first rows give away most continuous targets, before all of them are sorted.
    if array.dtype.kind == "f" and array.size > 64:
        _refuse_continuous(factorize(array[:64])[0])
    labels, codes = factorize(array)
    _refuse_continuous(labels)
    return labels, codes


def _sort_labels(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    if factor.codes.min() < 0:
        raise ValueError(_MISSING)
    used = np.flatnonzero(np.bincount(factor.codes.astype(np.intp, copy=False)))
    found = [factor.values[code] for code in used.tolist()]
    if any(map(is_missing, found)):
        raise ValueError(_MISSING)
    try:
        ordered = sorted(set(found))
    except TypeError as error:
        raise ValueError(f"Unknown label type: the labels in y cannot be sorted ({error}).") from None
    labels = np.fromiter(ordered, object, len(ordered))
    if all(isinstance(label, numbers.Real | Decimal | np.bool_) for label in ordered):
        _refuse_continuous(labels.astype(np.float64))
        if (typed := np.array(ordered)).tolist() == ordered:
            labels = typed
    index = {label: code for code, label in enumerate(ordered)}
    recode = np.zeros(len(factor.values), np.int32)
    recode[used] = [index[label] for label in found]
    return labels, recode[factor.codes]


def _refuse_continuous(labels: np.ndarray) -> None:
    if labels.dtype.kind != "f":
        return
    if np.isinf(labels).any():
        raise ValueError("Input y contains infinity.")
    if (labels != np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes in y; use a regressor "
            "for continuous targets."
        )
