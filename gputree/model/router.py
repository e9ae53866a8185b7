"""The nodes of one or more trees, laid out for walking rows down them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree, read_only
from gputree.typing import Integers


@dataclass(frozen=True, eq=False)
class Router:
    """The trees' nodes as host arrays, numbered on from one tree to the next."""

    rules: Rules
    children: Integers
    """(nodes, 2), left then right. A leaf is its own child."""
    roots: Integers
    depths: Integers
    prepared: dict[Hashable, Any] = field(default_factory=dict)
    """What each backend has derived from this router, kept for its next call."""


def router_of(trees: Sequence[Tree]) -> Router:
    counts = np.array([tree.node_count for tree in trees])
    roots = counts.cumsum() - counts
    children = np.concatenate([np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees])
    children = np.where(
        children == LEAF, np.arange(len(children))[:, None], children + roots.repeat(counts)[:, None]
    )
    rules = trees[0].rules if len(trees) == 1 else Rules.concatenate(np, [tree.rules for tree in trees])
    depths = np.array([tree.max_depth for tree in trees])
    return Router(rules, read_only(children), read_only(roots), read_only(depths))
