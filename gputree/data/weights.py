"""Check sample weights, and combine them with class weights."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.data.arrays import array_module, as_array, device_of, on_current_gpu, to_host
from gputree.data.series import is_series, read_array, read_series
from gputree.data.targets import as_float64
from gputree.typing import Floats, Int32s


def encode_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Check sample weights.

    Parameters
    ----------
    sample_weight : None, float or array-like of shape (n_rows,)
    n_rows : int
        The number of rows of X.

    Returns
    -------
    float64 array of shape (n_rows,) or None
        On the weights' device. It may be their own memory, so never write to it.
    """
    if sample_weight is None:
        return None
    name, series = "sample_weight", is_series(sample_weight)
    given = sample_weight if series else as_array(sample_weight, name)
    shape = (len(given),) if series else given.shape
    if shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {shape}, but X has {n_rows} rows: expected ({n_rows},).")
    xp = array_module(given)
    with device_of(given):
        values = read_series(given, name) if series else read_array(given.reshape(-1), name)
        weights = as_float64(values, name)
        weights = xp.ascontiguousarray(weights) if shape else xp.full(n_rows, float(weights[0]), np.float64)
        if xp is np:
            weights = np.require(weights, requirements="A")
        _check_range(weights, name)
    return weights


def class_weights(
    class_weight: object,
    codes: Int32s,
    classes: list[np.ndarray],
    sample_weight: Floats | None,
) -> Floats | None:
    """Multiply each row's sample weight by the weights of its classes.

    Parameters
    ----------
    class_weight : None, "balanced", dict or list of dict
        "balanced" is ``n_rows / (n_classes * rows in the class)``, whatever the sample weights.
    codes, classes
        From ``encode_labels``.
    sample_weight : array or None
        From ``encode_weights``, on any device.

    Returns
    -------
    float64 array of shape (n_rows,) or None
        On the device of ``codes``; None if there are no weights of either kind.
    """
    xp = array_module(codes)
    with device_of(codes):
        if sample_weight is not None:
            sample_weight = to_host(sample_weight) if xp is np else on_current_gpu(sample_weight)
        if class_weight is None:
            return sample_weight
        weights = xp.ones(codes.shape[1], np.float64)
        with np.errstate(over="ignore", invalid="ignore"):  # refused below
            for k, given in enumerate(_per_output(class_weight, len(classes))):
                table = _balanced(codes[k], len(classes[k])) if given is None else _named(given, classes[k])
                weights *= xp.asarray(table).take(codes[k])
            if sample_weight is not None:
                weights *= sample_weight
        _check_range(weights, "class_weight" if sample_weight is None else "class_weight times sample_weight")
    return weights


def _per_output(class_weight: object, n_outputs: int) -> list[Mapping | None]:
    """Each output's dict, or None for balanced weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return [None] * n_outputs
    dicts = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if not isinstance(dicts, list | tuple) or not all(isinstance(each, Mapping) for each in dicts):
        raise ValueError(f'class_weight must be "balanced", a dict or a list of dicts; got {class_weight!r}.')
    if len(dicts) != n_outputs:
        raise ValueError(
            f"class_weight needs a list of dicts, one for each of the {n_outputs} outputs; got {len(dicts)}."
        )
    return list(dicts)


def _balanced(codes: Int32s, n_classes: int) -> np.ndarray:
    counts = to_host(array_module(codes).bincount(codes, minlength=n_classes))
    return codes.size / (np.count_nonzero(counts) * np.maximum(counts, 1).astype(np.float64))


def _named(given: Mapping, classes: np.ndarray) -> np.ndarray:
    labels = list(classes) if classes.dtype.kind in "mM" else classes.tolist()
    unnamed = [label for label in labels if label not in given]
    if unnamed and len(labels) - len(unnamed) < len(given):
        unknown = [key for key in given if key not in labels]
        raise ValueError(f"The classes, {unnamed}, are not in class_weight, which names {unknown} instead.")
    for label, weight in given.items():
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"class_weight[{label!r}] must be a finite number, 0 or more; got {weight!r}.")
    return np.array([given.get(label, 1.0) for label in labels], np.float64)


def _check_range(weights: Floats, name: str) -> None:
    low, high = float(weights.min()), float(weights.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"{name} contains NaN or infinity.")
    if low < 0:
        raise ValueError(f"{name} contains negative values.")
    if not math.isfinite(high * len(weights)):
        raise ValueError(f"{name} is so large that its sum could overflow. Rescale it.")
    if high == 0:
        raise ValueError(f"{name} is zero for every row: at least one weight must be positive.")
