"""The fitted tree: flat host arrays, numbered depth first and left first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from gputree.caching import PicklesFieldsOnly
from gputree.data.arrays import array_module, device_of, to_host
from gputree.model.paths import path_matrix
from gputree.model.rules import LEAF, Rules
from gputree.typing import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Tree(PicklesFieldsOnly):
    """A binary tree with the attribute names and shapes of scikit-learn's ``tree_``.

    Its arrays are read-only, because prediction works from cached copies that an edit would not reach.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        -1 at a leaf.
    feature, threshold : ndarray of shape (node_count,)
        ``x[feature] <= threshold`` goes left; both are -2 at a leaf. The threshold is NaN for a split on
        categories, and infinite for a split on whether the value is missing.
    missing_go_to_left : ndarray of shape (node_count,)
        The side of a row that neither the split nor a surrogate decides.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        Class shares, or the predicted value.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    gain : ndarray of shape (node_count,)
        The split's decrease in weighted impurity over the root's weight; 0 at a leaf.
    needs_float64 : ndarray of shape (node_count,)
        Whether the split lies between training values that are one and the same in float32.
    rules : Rules
        The splits with their categories and surrogates.
    """

    n_features: int
    n_classes: Integers
    children_left: Integers
    children_right: Integers
    rules: Rules
    value: Floats
    impurity: Floats
    n_node_samples: Integers
    weighted_n_node_samples: Floats
    gain: Floats
    needs_float64: Mask

    _find_leaves: ClassVar[Callable[[Tree, object], Integers]]
    """Set by ``gputree.tree.structure``, since the walk belongs to the backends, a layer above."""

    def __post_init__(self) -> None:
        for array in self._arrays():
            read_only(array)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Unpickled and deep-copied arrays arrive writable."""
        vars(self).update(state)
        self.__post_init__()

    def __sizeof__(self) -> int:
        """Counts the arrays, so that ``sys.getsizeof`` and Dask see the tree's real size."""
        return object.__sizeof__(self) + sum(array.nbytes for array in self._arrays())

    def _arrays(self) -> list[np.ndarray]:
        held = [*vars(self).values(), *vars(self.rules).values()]
        return [array for array in held if isinstance(array, np.ndarray)]

    @property
    def feature(self) -> Integers:
        return self.rules.feature[0]

    @property
    def threshold(self) -> Floats:
        return self.rules.threshold[0]

    @property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        return self.rules.missing_left.view(np.uint8)

    @property
    def node_count(self) -> int:
        return len(self.children_left)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    @cached_property
    def max_depth(self) -> int:
        return int(self.node_depths.max())

    @cached_property
    def subtree_ends(self) -> Integers:
        """The subtree of node ``i`` is ``range(i, subtree_ends[i])``."""
        # A subtree ends at its rightmost leaf. Following ``last`` from ``last`` doubles the steps each time.
        last = np.where(self.children_right == LEAF, np.arange(self.node_count), self.children_right)
        while not np.array_equal(further := last.take(last), last):
            last = further
        return read_only(last + 1)

    @cached_property
    def node_depths(self) -> Integers:
        """The number of splits above each node."""
        return read_only(self._count_ancestors(self.children_left != LEAF))

    @cached_property
    def parents(self) -> Integers:
        """Each node's parent; -1 for the root."""
        inner = np.flatnonzero(self.children_left != LEAF)
        parents = np.full(self.node_count, -1)
        parents[self.children_left[inner]] = parents[self.children_right[inner]] = inner
        return read_only(parents)

    def apply(self, X: object) -> Integers:
        """The number of the leaf that each row of X reaches, on the device where X lies.

        X holds the numbers that the thresholds are compared with, and its columns are taken by position. A
        category is given as its code, which is its index among the column's sorted categories. The model's
        own ``apply`` takes X as ``fit`` did.
        """
        return self._find_leaves(X)

    def predict(self, X: object) -> Floats:
        """The ``value`` of each row's leaf, without the outputs' axis if there is only one. See ``apply``."""
        leaves = self.apply(X)
        with device_of(leaves):
            values = array_module(leaves).asarray(self.value).take(leaves, axis=0)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: object) -> csr_matrix:
        """The indicator (rows, nodes) of the nodes that each row passes through. See ``apply``."""
        return path_matrix(self, to_host(self.apply(X)))

    def subtree_sums(self, values: Floats) -> Floats:
        """For each node, the sum of the values in its subtree, its own included."""
        running = np.concatenate([[0.0], values.cumsum()])
        return running.take(self.subtree_ends) - running[:-1]

    def _count_ancestors(self, among: Mask) -> Integers:
        """For each node, how many marked nodes lie above it: those before it whose subtree has not ended."""
        closed = np.bincount(self.subtree_ends[among], minlength=self.node_count + 1)[:-1]
        return (among - closed).cumsum() - among

    def collapse(self, to_leaf: Mask) -> Tree:
        """The tree in which the marked nodes are leaves."""
        survives = self._count_ancestors(to_leaf) == 0
        kept, renumbered = np.flatnonzero(survives), survives.cumsum() - 1
        is_inner = (~to_leaf & (self.children_left != LEAF))[kept]
        with_blank = Rules.concatenate(np, [self.rules, Rules.blank(np, len(self.rules.feature), 1)])
        return replace(
            self,
            children_left=np.where(is_inner, renumbered[self.children_left[kept]], LEAF),
            children_right=np.where(is_inner, renumbered[self.children_right[kept]], LEAF),
            rules=with_blank.take(np, np.where(is_inner, kept, self.node_count)),
            value=self.value[kept],
            impurity=self.impurity[kept],
            n_node_samples=self.n_node_samples[kept],
            weighted_n_node_samples=self.weighted_n_node_samples[kept],
            gain=np.where(is_inner, self.gain[kept], 0.0),
            needs_float64=is_inner & self.needs_float64[kept],
        )

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """The total gain of each feature's splits."""
        inner = self.children_left != LEAF
        totals = np.bincount(self.feature[inner], self.gain[inner], self.n_features).astype(np.float64)
        return as_shares(totals) if normalize else totals


def as_shares(totals: Floats) -> Floats:
    return totals / totals.sum() if totals.any() else totals


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
