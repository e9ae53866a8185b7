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
        self._splits: list[tuple[Array, Array, Array]] = []
        self._rules: list[Rules] = []

    def add_nodes(self, sizes: Array, weight: Array, value: Array, impurity: Array | None) -> Array:
        """Returns the nodes' numbers."""
        self._nodes.append((sizes, weight, value, impurity))
        self.n_nodes += len(sizes)
        return self.backend.xp.arange(self.n_nodes - len(sizes), self.n_nodes)

    def add_splits(self, numbers: Array, rules: Rules, gain: Array, has_default: Array) -> None:
        """A split without a default side of its own sends missing values to the heavier child."""
        self._splits.append((numbers, gain, has_default))
        self._rules.append(rules)

    def _gather(self, arrays: Sequence[Array]) -> Array:
        return self.backend.get(self.backend.xp.concatenate(arrays, axis=-1))

    def trees(self, roots: Sequence[Root], n_features: int, n_classes: Sequence[int] | None) -> list[Tree]:
        xp, n_roots, n_nodes = self.backend.xp, len(roots), self.n_nodes
        widths = [len(numbers) for numbers, _, _ in self._splits]
        parents, split_gain, has_default = np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros(0, dtype=bool)
        if widths:
            parents, split_gain, has_default = map(self._gather, zip(*self._splits, strict=True))
        sizes, weight = (self._gather([level[index] for level in self._nodes]) for index in (0, 1))

        steps, first_split, first_child = [], 0, n_roots
        for width in widths:
            sides = (
                slice(first_child, first_child + width),
                slice(first_child + width, first_child + 2 * width),
            )
            steps.append((parents[first_split : first_split + width], *sides))
            first_split, first_child = first_split + width, first_child + 2 * width
        extent = np.ones(n_nodes, dtype=np.int64)
        for above, left, right in reversed(steps):
            extent[above] = 1 + extent[left] + extent[right]
        place = np.empty(n_nodes, dtype=np.int64)
        place[:n_roots] = extent[:n_roots].cumsum() - extent[:n_roots]
        for above, left, right in steps:
            place[left] = place.take(above) + 1
            place[right] = place[left] + extent[left]

        order = np.empty(n_nodes, dtype=np.int64)
        order[place] = np.arange(n_nodes)
        sizes, weight, extent, inner = (
            sizes.take(order),
            weight.take(order),
            extent.take(order),
            place.take(parents),
        )
        right = inner + 1 + extent.take(inner + 1)
        gain, split_of = np.zeros(n_nodes), np.full(n_nodes, len(parents))
        gain[inner], split_of[inner] = split_gain, np.arange(len(parents))
        children = np.full((2, n_nodes), LEAF)
        children[0, inner], children[1, inner] = inner + 1, right
        rules = Rules.concatenate(xp, [*self._rules, Rules.blank(xp, self.n_ranks, 1)]).convert(
            self.backend.get
        )
        rules.missing_left[:-1] = np.where(
            has_default, rules.missing_left[:-1], weight.take(inner + 1) > weight.take(right)
        )
        impurity = (
            None
            if self._nodes[0][3] is None
            else self._gather([level[3] for level in self._nodes]).take(order)
        )
        value = self._values(place)

        trees = []
        n_outputs = value.shape[1] if n_classes is None else len(n_classes)
        for root, first in zip(roots, place[:n_roots].tolist(), strict=True):
            own = slice(first, first + extent[first])
            own_children = np.maximum(children[:, own] - first, LEAF)
            tree = Tree(
                n_features=n_features,
                n_classes=np.array(n_classes or [1] * n_outputs, dtype=np.int64),
                children_left=own_children[0],
                children_right=own_children[1],
                rules=rules.take(np, split_of[own]),
                value=value[own].reshape(extent[first], n_outputs, -1),
                impurity=np.zeros(0) if impurity is None else impurity[own],
                n_node_samples=sizes[own],
                weighted_n_node_samples=weight[own] * root.weight_unit,
                gain=gain[own],
            )
            trees.append(tree)
        return trees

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


def with_impurity_from_gains(tree: Tree) -> Tree:
    """For a criterion with no impurity of its own: the loss that a node's subtree removes, over its weight."""
    running = np.concatenate([[0.0], tree.gain.cumsum()])
    removed = (running.take(tree.subtree_ends) - running[:-1]) * tree.weighted_n_node_samples[0]
    return replace(tree, impurity=removed / tree.weighted_n_node_samples)
