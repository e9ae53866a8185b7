"""Keeps each level's nodes on the device, and turns them into depth-first trees at the end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.routing import LEAF, Rules
from gputree.engine.level import Root
from gputree.tree.structure import Tree
from gputree.typing import Array


class Record:
    """Nodes are numbered level by level. A level holds the left children of its parents, then the right."""

    def __init__(self, backend: Backend, n_ranks: int) -> None:
        self.backend, self.n_ranks, self.n_nodes = backend, n_ranks, 0
        self._nodes: list[tuple[Array, Array, Array, Array | None]] = []
        self._splits: list[tuple[Array, ...]] = []
        self._rules: list[Rules] = []

    def add_nodes(self, sizes: Array, weight: Array, value: Array, impurity: Array | None) -> Array:
        """Returns the nodes' numbers."""
        self._nodes.append((sizes, weight, value, impurity))
        self.n_nodes, self.has_impurity = self.n_nodes + len(sizes), impurity is not None
        return self.backend.xp.arange(self.n_nodes - len(sizes), self.n_nodes)

    def add_splits(
        self, numbers: Array, rules: Rules, gain: Array, neighbours: Array, has_default: Array
    ) -> None:
        """A split without a default side of its own sends missing values to the heavier child."""
        self._splits.append((numbers, gain, neighbours, has_default))
        self._rules.append(rules)

    def _gather(self, arrays: Sequence[Array]) -> Array:
        return self.backend.get(self.backend.xp.concatenate(arrays, axis=-1))

    def trees(
        self, roots: Sequence[Root], n_features: int, n_classes: Sequence[int] | None, kept: Array | None
    ) -> list[Tree]:
        """``kept``, if given, numbers the nodes whose splits are to stay."""
        xp = self.backend.xp
        none = np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros((2, 0)), np.zeros(0, dtype=bool)
        parents, split_gain, neighbours, has_default = (
            map(self._gather, zip(*self._splits, strict=True)) if self._splits else none
        )
        place, extent = _depth_first(len(roots), parents, [len(level[0]) for level in self._splits])
        order = np.empty_like(place)
        order[place] = np.arange(len(place))
        extent, inner = extent.take(order), place.take(parents)
        left, right = inner + 1, inner + 1 + extent.take(inner + 1)

        def of_nodes(index: int) -> Array:
            return self._gather([level[index] for level in self._nodes]).take(order)

        def of_splits(values: Array, at_leaves: object) -> Array:
            result = np.full(len(place), at_leaves, dtype=values.dtype)
            result[inner] = values
            return result

        sizes, weight = of_nodes(0), of_nodes(1)
        impurity = of_nodes(3) if self.has_impurity else np.zeros(len(place))
        rules = Rules.concatenate(xp, [*self._rules, Rules.blank(xp, self.n_ranks, 1)]).convert(
            self.backend.get
        )
        rules.missing_left[:-1] = np.where(
            has_default, rules.missing_left[:-1], weight.take(left) > weight.take(right)
        )
        merged = np.equal(*neighbours.astype(np.float32)) & np.isfinite(rules.threshold[0, :-1])
        gain, needs_float64 = of_splits(split_gain, 0.0), of_splits(merged, False)
        left, right, rule_of = (
            of_splits(left, LEAF),
            of_splits(right, LEAF),
            of_splits(np.arange(len(inner)), len(inner)),
        )
        is_undone = (left != LEAF) & (kept is not None)
        if kept is not None:
            is_undone[place.take(kept)] = False
        value = self._values(place)
        n_classes = n_classes or [1] * value.shape[1]

        def tree(root: Root, first: int) -> Tree:
            own = slice(first, first + extent[first])
            whole = Tree(
                n_features=n_features,
                n_classes=np.array(n_classes, dtype=np.int64),
                children_left=np.maximum(left[own] - first, LEAF),
                children_right=np.maximum(right[own] - first, LEAF),
                rules=rules.take(np, rule_of[own]),
                value=value[own].reshape(extent[first], len(n_classes), -1),
                impurity=impurity[own],
                n_node_samples=sizes[own],
                weighted_n_node_samples=weight[own] * root.weight_unit,
                gain=gain[own],
                needs_float64=needs_float64[own],
            )
            return whole.collapse(is_undone[own]) if is_undone[own].any() else whole

        return list(map(tree, roots, place[: len(roots)].tolist()))

    def _values(self, place: Array) -> Array:
        """With many classes this is the largest array of a fit, so it moves a level at a time."""
        values = [level[2] for level in self._nodes]
        self._nodes.clear()
        if len(values[0]) < 8:
            values = [self.backend.xp.concatenate(values, axis=1)]
        result = np.empty((self.n_nodes, len(values[0])))
        stop = self.n_nodes
        while values:
            value = self.backend.get(values.pop())
            result[place[stop - value.shape[1] : stop]] = value.T
            stop -= value.shape[1]
        return result


def _depth_first(n_roots: int, parents: Array, widths: Sequence[int]) -> tuple[Array, Array]:
    """Each node's depth-first number and the size of its subtree, given each level's number of splits."""
    steps, first_split = [], 0
    for width in widths:
        left = n_roots + 2 * first_split
        sides = slice(left, left + width), slice(left + width, left + 2 * width)
        steps.append((parents[first_split : first_split + width], *sides))
        first_split += width
    extent = np.ones(n_roots + 2 * len(parents), dtype=np.int64)
    for above, lefts, rights in reversed(steps):
        extent[above] = 1 + extent[lefts] + extent[rights]
    place = np.empty_like(extent)
    place[:n_roots] = extent[:n_roots].cumsum() - extent[:n_roots]
    for above, lefts, rights in steps:
        place[lefts] = place.take(above) + 1
        place[rights] = place[lefts] + extent[lefts]
    return place, extent


def with_impurity_from_gains(tree: Tree) -> Tree:
    """For a criterion with no impurity: the loss that a node's subtree removes, over its weight."""
    removed = tree.subtree_sums(tree.gain) * tree.weighted_n_node_samples[0]
    return replace(tree, impurity=removed / tree.weighted_n_node_samples)
