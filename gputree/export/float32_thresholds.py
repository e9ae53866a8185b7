"""Thresholds for scikit-learn's trees, which round X to float32 before they compare.

Take a split at 0.3, midway between 0.2 and 0.4. The model sends 0.3 left. Rounded to float32 it is
0.30000001, and would go right. So the copy's threshold must be 0.30000001 too.
"""

import numpy as np

from gputree.data import Schema
from gputree.model.tree import Tree
from gputree.typing import Floats


def float32_thresholds(tree: Tree, schema: Schema) -> Floats:
    """The tree's thresholds, moved where rounding would carry a short decimal across one of them.

    A column that was float32 at fit is never rounded, so its thresholds stay.
    """
    thresholds = tree.threshold.copy()
    if schema.float32_columns is None:
        # An older file does not say. The midpoint of two float32 values ends in many zero bits.
        is_float32 = thresholds.view(np.int64) & 0xFFFF == 0
    else:
        is_float32 = np.isin(tree.feature, schema.float32_columns)
    is_rounded = ~is_float32 & (tree.feature >= 0) & (abs(thresholds) < np.finfo(np.float32).max)
    distinct, positions = np.unique(thresholds[is_rounded], return_inverse=True)
    thresholds[is_rounded] = _moved(distinct)[positions]
    return thresholds


def _moved(thresholds: Floats) -> Floats:
    # Only the float32 nearest to a threshold stands for values on both sides of it. It goes to the side of
    # the decimal that it most likely came from. No two decimals of six digits share a float32. Those of
    # seven may, so one of them counts only if it is the threshold itself.
    nearest = thresholds.astype(np.float32)
    six, seven = (_to_digits(thresholds, digits) for digits in (6, 7))
    origin = np.where(np.isclose(seven, thresholds, rtol=1e-12, atol=0), seven, nearest)
    origin = np.where(six.astype(np.float32) == nearest, six, origin)
    wanted_left, goes_left = origin <= thresholds, nearest <= thresholds
    moved = np.where(wanted_left, nearest, np.nextafter(nearest, np.float32(-np.inf)))
    return np.where(wanted_left == goes_left, thresholds, moved)


def _to_digits(values: Floats, digits: int) -> Floats:
    """Through text, since arithmetic does not give the very double that a CSV reader would."""
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
