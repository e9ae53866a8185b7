"""Find splits that are lost when X is cast to float32.

A tree keeps its thresholds but not the values beside them, so the thresholds show only some such splits.
The rows show all of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.backends.devices import run_predict
from gputree.export.columns import column_names
from gputree.tree.structure import Tree

_FLOAT32 = np.finfo(np.float32)


def check_thresholds(trees: Sequence[Tree], names: Sequence[str], has_rows: bool) -> None:
    for tree in trees:
        nodes = np.flatnonzero((tree.feature >= 0) & np.isfinite(tree.threshold))
        feature, threshold = tree.feature[nodes], tree.threshold[nodes]
        size = abs(threshold)
        is_lost = (size > _FLOAT32.max) | ((size > 0) & (size < float(_FLOAT32.smallest_subnormal) / 2))
        if not is_lost.any():
            below = threshold.astype(np.float32)
            below = np.where(below > threshold, np.nextafter(below, -_FLOAT32.max), below)
            # Two splits on one path with no float32 between them enclose rows that the cast moves.
            order = np.lexsort((below, feature))
            upper, lower = order[:-1], order[1:]
            is_lost[lower] = (
                (feature[upper] == feature[lower])
                & (below[upper] == below[lower])
                & (nodes[lower] < tree.subtree_ends[nodes[upper]])
            )
        if is_lost.any():
            raise _lost_error(names[feature[is_lost.argmax()]], threshold[is_lost.argmax()])
        # From 2**24 on, float32 skips whole numbers, as in ids and Unix times. A midpoint of nearby float32
        # values has at most 25 significant bits, so a longer threshold suggests values that the cast moves.
        is_doubtful = (size > 2**24) & (np.frexp(size)[0] * 2**25 % 1 > 0)
        if is_doubtful.any() and not has_rows:
            first = is_doubtful.argmax()
            raise ValueError(
                f"scikit-learn casts X to float32, which skips whole numbers near the split of column "
                f"{names[feature[first]]!r} at {float(threshold[first])!r}. Call to_sklearn(X) with the "
                "training rows, to check that each keeps its leaf."
            )


def check_rows(model: Any, X: np.ndarray) -> None:
    """Refuse if the cast sends a row of the encoded X to another leaf."""
    with np.errstate(over="ignore"):
        narrow = X.astype(np.float32, copy=False)
    if narrow is X:
        return
    ensemble = model._ensemble
    before, after = (
        run_predict("cpu", model.n_jobs, rows, len(ensemble.trees), ensemble.leaves) for rows in (X, narrow)
    )
    if (moved := before != after).any():
        row, index = np.unravel_index(moved.argmax(), moved.shape)
        tree, (first, last) = ensemble.trees[index], sorted((before[row, index], after[row, index]))
        fork = np.flatnonzero(tree.subtree_ends[:first] > last)[-1]
        raise _lost_error(column_names(model._schema)[tree.feature[fork]], tree.threshold[fork])


def _lost_error(name: str, threshold: float) -> ValueError:
    return ValueError(
        f"scikit-learn casts X to float32, which cannot make the split of column {name!r} at "
        f"{float(threshold)!r}. Fit on float32 values, or use to_onnx or to_sql."
    )
