"""The folds on which pruning is cross-validated."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from gputree.data import is_device_array
from gputree.data.arrays import off_device
from gputree.data.series import is_missing
from gputree.tree.pruning import Integers


class Fold(NamedTuple):
    """Row numbers, in any order and perhaps repeated."""

    train: Integers
    held_out: Integers


def make_folds(
    cv: Any, X: Any, y: Any, groups: Any, labels: np.ndarray | None, has_weight: np.ndarray, seed: int
) -> list[Fold]:
    """The folds that ``cv`` stands for.

    Parameters
    ----------
    X, y, groups : as the user gave them, for a splitter to read.
    labels : (outputs, rows) class indices to stratify by, or None.
    has_weight : (rows,) whether each row has any weight.
    """
    rows, groups = np.arange(len(has_weight)), off_device(groups)
    if isinstance(cv, Integral):
        dealt = _deal(int(cv), groups, labels, has_weight, seed)
        return [Fold(rows[dealt != fold], rows[dealt == fold]) for fold in range(int(cv))]
    if is_device_array(X):
        X = np.broadcast_to(0.0, (len(rows), 1))  # scikit-learn's splitters only count its rows
    folds = [
        Fold(*(_rows_at(rows, part) for part in split))
        for split in check_cv(cv).split(X, off_device(y), groups)
    ]
    if not any(has_weight[fold.held_out].any() for fold in folds):
        raise ValueError("cv holds out no row of positive weight. If it is a generator, it may be used up.")
    if not all(has_weight[fold.train].any() for fold in folds):
        raise ValueError("cv has a fold with no training row of positive weight.")
    return folds


def _rows_at(rows: Integers, indices: Any) -> Integers:
    indices = np.asarray(off_device(indices))
    try:
        return rows[indices].reshape(-1) if indices.size else rows[:0]
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {len(rows)} rows of X: {error}") from None


def _deal(
    n_folds: int, groups: Any, labels: np.ndarray | None, has_weight: np.ndarray, seed: int
) -> Integers:
    """Each row's fold, or -1 if it has no weight.

    Rows or groups are shuffled, ordered by class and dealt in turn. Unlike scikit-learn's stratified
    splitters, this takes rare classes and several outputs, and has no loop over the groups.
    """
    rows = np.flatnonzero(has_weight)
    group_of = np.arange(len(rows))
    if groups is not None:
        groups = check_array(
            groups, input_name="groups", ensure_2d=False, dtype=None, ensure_all_finite=False
        )
        if groups.dtype.kind in "Of" and any(map(is_missing, set(groups.ravel().tolist()))):
            raise ValueError("groups has missing values. Give every row a group.")
        if groups.shape != has_weight.shape:
            raise ValueError(f"groups has shape {groups.shape}, but X has {len(has_weight)} rows.")
        group_of = np.unique(groups[rows], return_inverse=True)[1]
    sizes = np.bincount(group_of)
    if len(sizes) < n_folds:
        found = f"{'n_samples' if groups is None else 'n_groups'}={len(sizes)}"
        raise ValueError(f"cv={n_folds} is more folds than the data can fill: {found} of positive weight.")
    mean_labels = [] if labels is None else [np.bincount(group_of, own[rows]) / sizes for own in labels]
    order = np.lexsort([np.random.RandomState(seed).permutation(len(sizes)), sizes, *mean_labels])
    turns, dealt = np.empty(len(sizes), dtype=np.int64), np.full(len(has_weight), -1)
    turns[order] = np.arange(len(sizes)) % n_folds
    dealt[rows] = turns.take(group_of)
    return dealt
