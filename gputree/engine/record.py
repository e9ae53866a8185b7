"""Keeps each level's nodes on the device, and turns them into depth-first trees at the end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.engine.level import Root
from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree
from gputree.typing import Array, Floats, Integers, Mask


class NodeRecord(NamedTuple):
    """One level's nodes, as ``Summary`` describes them."""

    size: Integers
    weight: Floats
    value: Floats
    impurity: Floats | None


class SplitRecord(NamedTuple):
    """One level's splits."""

    node: Integers
    """The number that ``add_nodes`` gave."""
    gain: Floats
    neighbours: Floats
    """(2, splits): the values that the threshold was put between."""
    has_default: Mask
    """Whether the rules' ``missing_left`` was chosen. If not, missing values go to the heavier child."""


class Record:
    """Nodes are numbered level by level. A level holds the left children of its parents, then the right."""

    def __init__(self, backend: Backend, n_rules: int) -> None:
        self.backend, self.n_rules, self.n_nodes = backend, n_rules, 0
        self._nodes: list[NodeRecord] = []
        self._splits: list[SplitRecord] = []
        self._rules: list[Rules] = []

    def add_nodes(self, nodes: NodeRecord) -> Integers:
        """Returns the nodes' numbers."""
        self._nodes.append(nodes)
        self.n_nodes += len(nodes.size)
        return self.backend.xp.arange(self.n_nodes - len(nodes.size), self.n_nodes)

    def add_splits(self, splits: SplitRecord, rules: Rules) -> None:
        self._splits.append(splits)
        self._rules.append(rules)

    def _gather(self, arrays: Sequence[Array]) -> Array:
        return self.backend.get(self.backend.xp.concatenate(arrays, axis=-1))

    def trees(
        self, roots: Sequence[Root], n_features: int, n_classes: Sequence[int] | None, kept: Integers | None
    ) -> list[Tree]:
        """``kept``, if given, numbers the nodes whose splits are to stay."""
        xp = self.backend.xp
        none = np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros((2, 0)), np.zeros(0, dtype=bool)
        parents, split_gain, neighbours, has_default = (
            map(self._gather, zip(*self._splits, strict=True)) if self._splits else none
        )
        place, extent = _depth_first(len(roots), parents, [len(level.node) for level in self._splits])
        # From here on nodes are numbered depth first; ``inner`` has those of the splits.
        order = np.empty_like(place)
        order[place] = np.arange(len(place))
        extent, inner = extent.take(order), place.take(parents)
        left, right = inner + 1, inner + 1 + extent.take(inner + 1)

        def of_splits(values: Array, at_leaves: object) -> Array:
            result = np.full(len(place), at_leaves, dtype=values.dtype)
            result[inner] = values
            return result

        sizes = self._gather([level.size for level in self._nodes]).take(order)
        weight = self._gather([level.weight for level in self._nodes]).take(order)
        impurities = [level.impurity for level in self._nodes if level.impurity is not None]
        impurity = self._gather(impurities).take(order) if impurities else np.zeros(len(place))
        rules = Rules.concatenate(xp, [*self._rules, Rules.blank(xp, self.n_rules, 1)]).convert(
            self.backend.get
        )
        rules.missing_left[:-1] = np.where(
            has_default, rules.missing_left[:-1], weight.take(left) > weight.take(right)
        )
        # A cut needs float64 if the values on its two sides are the same in float32.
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
            pruned = whole.collapse(is_undone[own]) if is_undone[own].any() else whole
            return pruned if impurities else _with_impurity_from_gains(pruned)

        return list(map(tree, roots, place[: len(roots)].tolist()))

    def _values(self, place: Integers) -> Floats:
        """With many classes this is the largest array of a fit, so it moves a level at a time."""
        values = [level.value for level in self._nodes]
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


def _depth_first(n_roots: int, parents: Integers, widths: Sequence[int]) -> tuple[Integers, Integers]:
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


def _with_impurity_from_gains(tree: Tree) -> Tree:
    """For an objective with no impurity: the loss that a node's subtree removes, over its weight."""
    removed = tree.subtree_sums(tree.gain) * tree.weighted_n_node_samples[0]
    return replace(tree, impurity=removed / tree.weighted_n_node_samples)
