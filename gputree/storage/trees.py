"""All the trees of a model as one table of nodes, and the checks that make it safe to walk."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from gputree.data import Schema
from gputree.model.rules import Rules
from gputree.model.tree import Tree, read_only
from gputree.storage.state import expect

# The format has its own constants, so that a change in the engine cannot change what a file means.
_NO_CHILD, _NO_RULE, _CODE_BITS = -1, -2, 32

# Each array's dtype and axes. In the stored names, "level" means a category that a rule lists.
FIELDS = {
    "node_counts": ("<i8", "trees"),
    "level_counts": ("<i8", "trees"),
    "n_classes": ("<i8", "outputs"),
    "children_left": ("<i8", "nodes"),
    "children_right": ("<i8", "nodes"),
    "value": ("<f8", "nodes outputs width"),
    "impurity": ("<f8", "nodes"),
    "n_node_samples": ("<i8", "nodes"),
    "weighted_n_node_samples": ("<f8", "nodes"),
    "gain": ("<f8", "nodes"),
    "needs_float64": ("|b1", "nodes"),
    "feature": ("<i8", "ranks nodes"),
    "threshold": ("<f8", "ranks nodes"),
    "flipped": ("|b1", "ranks nodes"),
    "agreement": ("<f8", "ranks nodes"),
    "missing_left": ("|b1", "nodes"),
    "level_keys": ("<i8", "categories"),
    "level_left": ("|b1", "categories"),
}
_OF_RULES = "feature", "threshold", "flipped", "agreement", "missing_left"
_OF_TREE = [name for name, (_, axes) in FIELDS.items() if "nodes" in axes and name not in _OF_RULES]

Part = TypeVar("Part", Tree, Rules)
PackedTrees = Mapping[str, np.ndarray]


def layout_of(tree: Tree) -> tuple:
    """What the trees of one table have in common."""
    return tree.n_features, len(tree.rules.feature), tree.n_classes.tolist()


def pack(trees: Sequence[Tree]) -> PackedTrees:
    """Nodes keep the numbers that they have in their own tree."""

    def joined(parts: list[np.ndarray], axis: int) -> np.ndarray:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)

    table = {
        "node_counts": [tree.node_count for tree in trees],
        "level_counts": [len(tree.rules.category_keys) for tree in trees],
        "n_classes": trees[0].n_classes,
        **{name: joined([getattr(tree, name) for tree in trees], 0) for name in _OF_TREE},
        **{name: joined([getattr(tree.rules, name) for tree in trees], -1) for name in _OF_RULES},
        "level_keys": joined([tree.rules.category_keys for tree in trees], 0),
        "level_left": joined([tree.rules.category_left for tree in trees], 0),
    }
    return {name: np.ascontiguousarray(table[name], dtype) for name, (dtype, _) in FIELDS.items()}


def unpack(table: PackedTrees, schema: Schema) -> list[Tree]:
    """The trees of a table that has passed ``check``, as views of it."""

    def runs(counts: np.ndarray) -> list[slice]:
        ends = counts.cumsum().tolist()
        return list(map(slice, [0, *ends], ends))

    def built(cls: type[Part], **fields: object) -> Part:
        """Without the constructor, which would spend half of a load on making each view read-only."""
        vars(part := object.__new__(cls)).update(fields)
        return part

    table = {name: read_only(array.view()) for name, array in table.items()}
    return [
        built(
            Tree,
            n_features=schema.n_features,
            n_classes=table["n_classes"],
            rules=built(
                Rules,
                **{name: table[name][..., nodes] for name in _OF_RULES},
                category_keys=table["level_keys"][listed],
                category_left=table["level_left"][listed],
            ),
            **{name: table[name][nodes] for name in _OF_TREE},
        )
        for nodes, listed in zip(runs(table["node_counts"]), runs(table["level_counts"]), strict=True)
    ]


def check(table: PackedTrees, schema: Schema) -> None:
    """Raise ``ValueError`` unless every walk ends at a leaf and reads only what exists."""
    _check_shapes(table)
    _check_children(table["children_left"], table["children_right"], table["node_counts"])
    _check_rules(table, schema.n_categories)
    _check_categories(table, schema.n_categories)
    _check_values(table["value"], table["n_classes"])
    for name in ("n_node_samples", "weighted_n_node_samples"):
        expect(table[name].min() >= 0, f"{name} is negative or NaN")
    for name in ("impurity", "gain", "agreement"):
        expect(not np.isnan(table[name].min()), f"{name} holds NaN")


def _check_shapes(table: PackedTrees) -> None:
    sizes: dict[str, int] = {}
    for name, (dtype, axes) in FIELDS.items():
        expect(name in table, f"the array {name} is missing")
        array = table[name]
        expect(array.dtype == dtype, f"{name} has dtype {array.dtype.str} instead of {dtype}")
        expect(array.ndim == len(axes.split()), f"{name} has {array.ndim} dimensions")
        for axis, size in zip(axes.split(), array.shape, strict=True):
            expect(size or axis == "categories", f"{name} has no {axis}")
            expect(sizes.setdefault(axis, size) == size, f"{name} has {size} {axis} instead of {sizes[axis]}")
        if array.dtype == bool:
            expect(array.view(np.uint8).max(initial=0) <= 1, f"{name} holds more than 0 and 1")
    for name, least, axis in (("node_counts", 1, "nodes"), ("level_counts", 0, "categories")):
        counts = table[name].tolist()  # Python's sum cannot wrap around
        expect(min(counts) >= least and sum(counts) == sizes[axis], f"{name} does not add up to the {axis}")


def _check_children(left: np.ndarray, right: np.ndarray, counts: np.ndarray) -> None:
    is_leaf, roots = left == _NO_CHILD, counts.cumsum() - counts
    expect(np.array_equal(is_leaf, right == _NO_CHILD), "a node has only one child")
    inner = np.flatnonzero(~is_leaf)
    n_inner = np.diff(inner.searchsorted(roots), append=len(inner))
    root, left, right = roots.repeat(n_inner), left.take(inner), right.take(inner)
    size = counts.repeat(n_inner)
    in_range = (np.minimum(left, right) >= 0) & (np.maximum(left, right) < size)
    expect(in_range.all(), "a child index is out of range")
    fault = "the nodes do not form a tree numbered depth first (a cycle, or a shared or stray node)"
    expect((left + root == inner + 1).all() and (right > left).all(), fault)
    # The node after a leaf is a root, or the right child of exactly one split.
    right += root
    follows_leaf = np.zeros(len(is_leaf) + 1, dtype=bool)
    follows_leaf[right] = follows_leaf[roots + counts] = True
    expect(np.array_equal(2 * n_inner + 1, counts) and np.array_equal(follows_leaf[1:], is_leaf), fault)
    # A split and its left subtree hold as many splits as leaves. If not, two subtrees are interleaved.
    splits_before = np.empty(len(is_leaf), dtype=np.int64)
    leaves = np.flatnonzero(is_leaf)
    splits_before[leaves] = leaves - np.arange(len(leaves))
    expect(np.array_equal(2 * (splits_before.take(right - 1) - np.arange(len(inner))), right - inner), fault)


def _check_rules(table: PackedTrees, n_categories: np.ndarray) -> None:
    feature, threshold = table["feature"], table["threshold"]
    is_absent, is_leaf = feature == _NO_RULE, table["children_left"] == _NO_CHILD
    in_range = feature.max() < len(n_categories) and np.array_equal(feature < 0, is_absent)
    expect(in_range, "a feature index is out of range")
    expect(not (is_leaf & ~is_absent).any(), "a leaf has a rule")
    expect(not (is_absent[0] & ~is_leaf).any(), "a node has children but no split")
    expect(not (is_absent & (threshold != _NO_RULE)).any(), "a threshold has no feature")
    expect(n_categories.take(feature[np.isnan(threshold)]).all(), "a threshold is NaN on an ordered column")
    if n_categories.any():
        is_cut = ~is_absent & np.isfinite(threshold)
        expect(
            not n_categories.take(feature[is_cut]).any(), "a threshold is a number on a categorical column"
        )


def _check_categories(table: PackedTrees, n_categories: np.ndarray) -> None:
    keys, counts, n_listed = table["level_keys"], table["node_counts"], table["level_counts"]
    if not keys.size:
        return
    n_ranks = len(table["feature"])
    expect(table["feature"].size <= 2 ** (63 - _CODE_BITS), "there are too many rules for level_keys")
    node, rank = np.divmod(keys >> _CODE_BITS, n_ranks)
    expect(((node >= 0) & (node < counts.repeat(n_listed))).all(), "a category's node is out of range")
    root = (counts.cumsum() - counts).repeat(n_listed)
    expect((np.diff(keys + (root * n_ranks << _CODE_BITS)) > 0).all(), "level_keys is not sorted")
    rule = rank * len(table["children_left"]) + root + node
    expect(np.isnan(table["threshold"].take(rule)).all(), "a category belongs to no categorical rule")
    codes = keys & (2**_CODE_BITS - 1)
    expect(
        (codes < n_categories.take(table["feature"].take(rule))).all(), "a category's code is out of range"
    )


def _check_values(value: np.ndarray, n_classes: np.ndarray) -> None:
    width, low, high = value.shape[2], value.min(), value.max()
    expect(n_classes.min() >= 1 and n_classes.max() == width, "the shape of value does not match n_classes")
    expect(np.isfinite(low) and np.isfinite(high), "value holds NaN or infinity")
    if width > 1:
        expect(low >= 0 and high <= 1 + 1e-9, "a class share is outside 0 to 1")
        is_padding = np.arange(width) >= n_classes[:, None]
        expect(not value[:, is_padding].any(), "a class that does not exist has a share")
