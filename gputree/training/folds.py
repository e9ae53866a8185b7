"""The folds on which pruning is cross-validated."""

from __future__ import annotations

import warnings
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_array

from gputree.data import is_device_array
from gputree.data.arrays import off_device
from gputree.data.series import is_missing
from gputree.memory import require_host_memory
from gputree.training.cluster.spread import SpreadTable
from gputree.typing import Integers, Mask

_MOST_GROUPS = 1000
"""``StratifiedGroupKFold`` takes 0.3 ms a group, so more groups than this are merged at random for it."""


class Fold(NamedTuple):
    """The rows that grow one tree and the rows that score it, in any order and perhaps repeated."""

    train: Integers
    held_out: Integers


def make_folds(
    cv: object, X: object, y: object, groups: object, labels: np.ndarray | None, has_weight: Mask, seed: int
) -> list[Fold]:
    """The folds that ``cv`` stands for.

    Parameters
    ----------
    X, y, groups : as the user gave them, for a splitter to read.
    labels : (outputs, rows) class indices to stratify by, or None.
    has_weight : (rows,) whether each row has any weight. Numbered folds leave out the other rows.
    """
    groups = off_device(groups)
    if not isinstance(cv, Integral):
        return _given_folds(check_cv(cv), X, off_device(y), groups, has_weight)
    n_folds, rows = int(cv), np.flatnonzero(has_weight)
    group_of = None if groups is None else _number_groups(groups, has_weight)
    n_units = len(rows) if group_of is None else group_of.max() + 1
    if n_units < n_folds:
        found = f"{'n_samples' if groups is None else 'n_groups'}={n_units}"
        raise ValueError(f"cv={n_folds} is more folds than the data can fill: {found} of positive weight.")
    require_host_memory(n_folds * rows.nbytes, f"Listing the rows of {n_folds} folds")
    if labels is None:
        fold_of = _assign_folds(n_folds, len(rows), None, group_of, seed)
    else:
        # Each output's classes get numbers of their own.
        n_classes = labels.max(axis=1, keepdims=True) + 1
        classes = labels.take(rows, axis=1) + (n_classes.cumsum(axis=0) - n_classes)
        fold_of = _assign_folds(n_folds, len(rows), _rarest_class(classes), group_of, seed)
        _spread_classes(fold_of, n_folds, classes, np.arange(len(rows)) if group_of is None else group_of)
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(n_folds)]


def _given_folds(splitter: Any, X: Any, y: Any, groups: Any, has_weight: Mask) -> list[Fold]:
    rows = np.arange(len(has_weight))
    if is_device_array(X) or isinstance(X, SpreadTable):
        X = np.empty((len(rows), 0))  # scikit-learn's splitters only count its rows
    folds: list[Fold] = []
    for split in splitter.split(X, y, groups):
        folds.append(Fold(*(_rows_at(rows, part) for part in split)))
        if len(folds) == 1 and hasattr(splitter, "get_n_splits"):
            n_folds, bytes_each = splitter.get_n_splits(X, y, groups), sum(part.nbytes for part in folds[0])
            require_host_memory(n_folds * bytes_each, f"Listing the rows of {n_folds} folds")
    if not any(has_weight[fold.held_out].any() for fold in folds):
        raise ValueError("cv holds out no row of positive weight. If it is a generator, it may be used up.")
    if not all(has_weight[fold.train].any() for fold in folds):
        raise ValueError("cv has a fold with no training row of positive weight.")
    return folds


def _rows_at(rows: Integers, indices: object) -> Integers:
    indices = np.asarray(off_device(indices))
    try:
        return rows[indices].reshape(-1) if indices.size else rows[:0]
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {len(rows)} rows of X: {error}") from None


def _number_groups(groups: Any, has_weight: Mask) -> Integers:
    """The group of each row that has weight, numbered from 0."""
    groups = check_array(groups, input_name="groups", ensure_2d=False, dtype=None, ensure_all_finite=False)
    if groups.dtype.kind in "OfmM" and any(map(is_missing, set(groups.ravel().tolist()))):
        raise ValueError("groups has missing values. Give every row a group.")
    if groups.shape != has_weight.shape:
        raise ValueError(f"groups has shape {groups.shape}, but X has {len(has_weight)} rows.")
    return np.unique(groups[has_weight], return_inverse=True)[1]


def _rarest_class(classes: Integers) -> Integers:
    """Of each row's classes (outputs, rows), the rarest. A splitter can stratify by only one."""
    rarest = np.bincount(classes.ravel()).take(classes).argmin(axis=0, keepdims=True)
    return np.take_along_axis(classes, rarest, axis=0)[0]


def _assign_folds(
    n_folds: int, n_rows: int, strata: Integers | None, group_of: Integers | None, seed: int
) -> Integers:
    """The fold that holds out each row, from the splitter of scikit-learn's that suits the data."""
    if strata is not None and np.bincount(strata).max() < n_folds:
        strata = None  # the stratified splitters refuse when no class has a row for every fold
    if group_of is None:
        splitter = (KFold if strata is None else StratifiedKFold)(n_folds, shuffle=True, random_state=seed)
    else:
        # The groups are shuffled here, because GroupKFold(shuffle=True) does not even out the folds' sizes.
        shuffled = np.random.RandomState(seed).permutation(group_of.max() + 1)
        group_of = shuffled.take(group_of) % max(_MOST_GROUPS, n_folds)
        splitter = (GroupKFold if strata is None else StratifiedGroupKFold)(n_folds)
    fold_of = np.empty(n_rows, dtype=np.int64)
    # They warn of a class with fewer rows than folds, which does no harm to a loss pooled over all folds.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold, (_, held_out) in enumerate(splitter.split(np.empty((n_rows, 0)), strata, group_of)):
            fold_of[held_out] = fold
    return fold_of


def _spread_classes(fold_of: Integers, n_folds: int, classes: Integers, group_of: Integers) -> None:
    """Change ``fold_of`` so that fewer classes lie wholly in one fold, whose tree would never see them.

    The splitters even out the classes on average, and now and then put both groups of a rare class in one
    fold. One of those groups then moves to another fold, unless that confines another class.
    """

    def in_one_fold(fold_of: Integers) -> Integers:
        counts = np.bincount((classes * n_folds + fold_of).ravel(), minlength=(classes.max() + 1) * n_folds)
        return np.flatnonzero(np.count_nonzero(counts.reshape(-1, n_folds), axis=1) == 1)

    confined = in_one_fold(fold_of)
    for label in confined.tolist():
        groups = np.unique(group_of[(classes == label).any(axis=0)])
        if label not in confined or len(groups) == 1:
            continue
        for group, fold in product(groups, np.bincount(fold_of, minlength=n_folds).argsort(kind="stable")):
            moved = np.where(group_of == group, fold, fold_of)
            if len(fewer := in_one_fold(moved)) < len(confined):
                fold_of[:], confined = moved, fewer
                break
