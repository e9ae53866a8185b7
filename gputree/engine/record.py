"""Keeps each level's nodes on the device, and turns them into depth-first trees at the end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend, join_on_host
from gputree.engine.level import Root
from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree
from gputree.typing import Array, ArrayModule, Floats, Integers, Mask

_FEW_NODES = 2**13
"""The host assembles up to this many nodes in less time than a GPU takes to start the calls."""
_MANY_VALUES = 8
"""With this many a node, the values are the largest array of a fit, and are not copied more than once."""


class NodeRecord(NamedTuple):
    """One level's nodes, as ``Summary`` describes them."""

    size: Integers
    weight: Floats
    value: Floats
    impurity: Floats | None


class SplitRecord(NamedTuple):
    """The best split of each node that one level searched, whether or not it was made."""

    node: Integers
    """The node's number in the record."""
    gain: Floats
    neighbours: Floats
    """(2, splits): the values that the threshold was put between."""
    has_default: Mask
    """Whether the rules' ``missing_left`` was chosen. If not, missing values go to the heavier child."""


class _Assembled(NamedTuple):
    """The nodes of all the trees, depth first. Children are numbered across the trees."""

    firsts: Integers
    """(trees,): the number of each root."""
    left: Integers
    right: Integers
    size: Integers
    weight: Floats
    gain: Floats
    needs_float64: Mask
    impurity_or_end: Array
    """For an objective with no impurity, the number that follows each node's subtree."""


class Record:
    """Nodes are numbered level by level. A level holds the left children of its parents, then the right.

    Adding a level copies nothing. Each field is kept as a list of the levels' arrays, and joined at the end.
    """

    def __init__(self, backend: Backend, n_rules: int) -> None:
        self.backend, self.n_rules, self.n_nodes, self._n_searched = backend, n_rules, 0, 0
        self._nodes: list[tuple[Array, ...]] = []
        self._values: list[Floats] = []
        self._searched: list[tuple[Array, ...]] = []
        self._widths: list[int] = []

    def add_nodes(self, nodes: NodeRecord) -> None:
        """Their numbers run on from ``n_nodes``."""
        self._nodes.append((nodes.size, nodes.weight) + (() if nodes.impurity is None else (nodes.impurity,)))
        self._values.append(nodes.value)
        self.n_nodes += len(nodes.size)

    def add_splits(self, splits: SplitRecord, rules: Rules, made: Integers) -> None:
        """``made`` lists the splits that have children, in the order of the children."""
        *per_node, keys, sides = vars(rules).values()
        if self._n_searched:
            made = made + self._n_searched
            keys = keys + (self._n_searched * self.n_rules << 32) if keys.size else keys
        self._searched.append((made, *splits, *per_node, keys, sides))
        self._widths.append(len(made))
        self._n_searched += len(splits.node)

    def trees(
        self, roots: Sequence[Root], n_features: int, n_classes: Sequence[int] | None, kept: Integers | None
    ) -> list[Tree]:
        """Empties the record. ``kept``, if given, is a host array of the nodes whose splits are to stay."""
        backend, xp, has_impurity = self.backend, self.backend.xp, len(self._nodes[0]) > 2
        if xp is not np and self.n_nodes <= _FEW_NODES:
            self._download()
            xp = np
        nodes, rules, value = self._assemble(xp, len(roots), kept)
        if xp is not np:
            arrays = backend.join([[array] for array in (*nodes, *vars(rules).values())], to_host=True)
            nodes, rules, value = (
                _Assembled(*arrays[: len(nodes)]),
                Rules(*arrays[len(nodes) :]),
                backend.get(value),
            )
        n_classes = n_classes or [1] * value.shape[1]

        def tree(root: Root, first: int, stop: int) -> Tree:
            own = slice(first, stop)
            left, right, gain, weight = nodes.left[own], nodes.right[own], nodes.gain[own], nodes.weight[own]
            if first:
                for children in (left, right):
                    children -= first
                    np.maximum(children, LEAF, out=children)
            weight *= root.weight_unit
            impurity = nodes.impurity_or_end[own]
            return Tree(
                n_features=n_features,
                n_classes=np.array(n_classes, dtype=np.int64),
                children_left=left,
                children_right=right,
                rules=rules.part(own),
                value=value[own].reshape(stop - first, len(n_classes), -1),
                impurity=impurity if has_impurity else _impurity_from_gains(gain, weight, impurity - first),
                n_node_samples=nodes.size[own],
                weighted_n_node_samples=weight,
                gain=gain,
                needs_float64=nodes.needs_float64[own],
            )

        edges = pairwise([*nodes.firsts.tolist(), len(value)])
        return [tree(root, *own) for root, own in zip(roots, edges, strict=True)]

    def _download(self) -> None:
        """Move the record to the host in one copy, with each field as if it had a single level."""
        n_fields, fields = (
            len(self._nodes[0]),
            [*zip(*self._nodes, strict=True), *zip(*self._searched, strict=True)],
        )
        value, *arrays = self.backend.join([self._values, *fields], to_host=True)
        self._values, self._nodes = [value], [tuple(arrays[:n_fields])]
        self._searched = [tuple(arrays[n_fields:])] if self._searched else []

    def _join(self, xp: ArrayModule, levels: list[tuple[Array, ...]]) -> list[Array]:
        """Each field of all the levels. The list is emptied, to free them."""
        fields = list(zip(*levels, strict=True))
        levels.clear()
        return join_on_host(fields) if xp is np else self.backend.join(fields)

    def _assemble(
        self, xp: ArrayModule, n_roots: int, kept: Integers | None
    ) -> tuple[_Assembled, Rules, Floats]:
        # One more entry after the searched nodes holds what a leaf has in place of a split.
        of_leaf = xp.zeros(1, dtype=np.int64), xp.zeros(1), xp.zeros((2, 1)), xp.zeros(1, dtype=bool)
        self._searched.append((of_leaf[0][:0], *of_leaf, *vars(Rules.blank(xp, self.n_rules, 1)).values()))
        made, searched, gain, neighbours, has_default, *of_rules = self._join(xp, self._searched)
        rules, parents, stays = Rules(*of_rules), searched.take(made), None
        if kept is not None and len(kept) < len(parents):
            is_kept = xp.zeros(self.n_nodes, dtype=bool)
            is_kept[xp.asarray(kept)] = True
            stays = is_kept.take(parents)
        n_nodes = self.n_nodes if kept is None else n_roots + 2 * len(kept)
        place, span = _depth_first(xp, n_roots, parents, self._widths, stays, n_nodes)
        if stays is not None:
            made, parents = made[stays], parents[stays]
        value = self._placed_values(xp, place, n_nodes)

        # From here on nodes are numbered depth first; ``inner`` has those of the splits.
        order = xp.empty(n_nodes + 1, dtype=np.int64)
        order[place] = xp.arange(len(place))
        order, inner = order[:n_nodes], place.take(parents)
        span, size, weight, *impurity = (own.take(order) for own in (span, *self._join(xp, self._nodes)))
        left = inner + 1
        right = inner + span.take(left)

        def of_splits(values: Integers, at_leaves: int) -> Integers:
            result = xp.full(n_nodes, at_leaves, dtype=np.int64)
            result[inner] = values
            return result

        rules.missing_left[made] = xp.where(
            has_default.take(made), rules.missing_left.take(made), weight.take(left) > weight.take(right)
        )
        needs_float64 = _same_in_float32(xp, neighbours) & xp.isfinite(rules.threshold[0])
        needs_float64[-1] = False
        entry = of_splits(made, self._n_searched)
        nodes = _Assembled(
            place[:n_roots],
            of_splits(left, LEAF),
            of_splits(right, LEAF),
            size,
            weight,
            gain.take(entry),
            needs_float64.take(entry),
            impurity[0] if impurity else xp.arange(-1, n_nodes - 1) + span,
        )
        return nodes, rules.take(xp, entry), value

    def _placed_values(self, xp: ArrayModule, place: Integers, n_nodes: int) -> Floats:
        """(nodes, values), depth first."""
        values, stop = self._values, self.n_nodes
        self.backend.require_entries(n_nodes * len(values[0]), f"The values of {n_nodes} nodes")
        result = xp.empty((n_nodes + 1, len(values[0])))
        if len(values[0]) < _MANY_VALUES:
            values[:] = self._join(xp, [(value,) for value in values])
        while values:
            value = values.pop()
            result[place[stop - value.shape[1] : stop]] = value.T
            stop -= value.shape[1]
        return result[:n_nodes]


def _depth_first(
    xp: ArrayModule, n_roots: int, parents: Integers, widths: Sequence[int], stays: Mask | None, n_nodes: int
) -> tuple[Integers, Integers]:
    """Each node's depth-first number, and its *span*: one more than the size of its subtree.

    ``widths`` counts each level's splits. ``stays`` is False for a split that is undone, and the nodes below
    it all get the spare number ``n_nodes``. A span is twice the number of leaves, so two children's add up.
    """
    steps, first = [], 0
    for width in widths:
        left = n_roots + 2 * first
        steps.append(
            (slice(first, first + width), slice(left, left + width), slice(left + width, left + 2 * width))
        )
        first += width
    span = xp.full(n_roots + 2 * len(parents), 2, dtype=np.int64)
    for splits, lefts, rights in reversed(steps):
        both = span[lefts] + span[rights]
        span[parents[splits]] = both if stays is None else xp.where(stays[splits], both, 2)
    place, sizes = xp.empty_like(span), span[:n_roots] - 1
    place[:n_roots] = sizes.cumsum() - sizes
    for splits, lefts, rights in steps:
        above = place.take(parents[splits])
        above = above if stays is None else xp.where(stays[splits], above, n_nodes)
        xp.add(above, 1, out=place[lefts])
        xp.add(above, span[lefts], out=place[rights])
    return place if stays is None else xp.minimum(place, n_nodes), span


def _same_in_float32(xp: ArrayModule, pairs: Floats) -> Mask:
    """Whether two values round to one float32, so that a cut between them needs float64."""
    single = pairs.astype(np.float32)
    same = single[0] == single[1]
    if xp is np:
        return same
    # CuPy flushes float32's smallest numbers to zero. Up to 2**-125 they are the multiples of 2**-149.
    multiples, is_tiny = xp.rint(pairs * 2.0**149), abs(pairs) < 2.0**-125
    return xp.where(is_tiny[0] & is_tiny[1], multiples[0] == multiples[1], same)


def _impurity_from_gains(gain: Floats, weight: Floats, ends: Integers) -> Floats:
    """For an objective with no impurity: the loss that a node's subtree removes, over its weight."""
    running = np.concatenate([[0.0], gain.cumsum()])
    return (running.take(ends) - running[:-1]) * weight[0] / weight
