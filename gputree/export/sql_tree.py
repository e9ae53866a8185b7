"""One tree as a CASE expression that stays shallow, however deep the tree is."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gputree.export.sql_fields import Field
from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree

_MAX_NESTING = 5
"""SQLite's parser holds about 16 nested CASEs. The rest is left for the SQL around a tree."""


def _goes(rules: Rules, node: int, to_left: bool, fields: Mapping[int, Field]) -> str:
    """A test that is true for the rows that take one side, and false or NULL for the others."""
    tests: list[tuple[str, bool]] = []
    for rank in np.flatnonzero(rules.feature[:, node] >= 0).tolist():
        field, threshold = fields[rules.feature[rank, node]], float(rules.threshold[rank, node])
        if math.isnan(threshold):
            left, right = map(field.is_among, rules.categories(node, rank))
        else:
            left, right = field.sides(threshold)
            if rank and rules.flipped[rank, node]:
                left, right = right, left
        tests += [(left, to_left), (right, not to_left)]
    default = bool(rules.missing_left[node]) == to_left
    # One of the last rule's two tests gives the same answer as the ELSE, and can go.
    del tests[-1 if tests[-1][1] == default else -2]
    if len(tests) == 1 and not default:
        return tests[0][0]
    return (
        f"CASE {' '.join(f'WHEN {test} THEN {answer:d}' for test, answer in tests)} ELSE {default:d} END = 1"
    )


class TreeCase:
    """A tree's SQL, with a gap for each leaf's result.

    One CASE inside another for each split would soon be too deep for a database. So a split adds a WHEN for
    its smaller child, and its larger child carries on in the same CASE::

        CASE WHEN x <= 1 THEN 10 WHEN x <= 2 THEN 20 ELSE 30 END

    A step to the smaller child is a "turn". It at least halves the tree, so a path has at most log2(leaves)
    turns. Only some turns open a new CASE. The others add their test to the WHENs below them, with AND.
    """

    def __init__(self, tree: Tree, fields: Mapping[int, Field]) -> None:
        self._leaves: list[int] = []
        self._pieces = ["CASE"] if tree.node_count > 1 else [""]
        sizes = tree.subtree_ends - np.arange(tree.node_count)
        turns_per_case = math.ceil(math.log2(tree.n_leaves) / _MAX_NESTING)
        # Each entry is a node, the number of turns above it, and their tests since the last new CASE.
        waiting: list[tuple[int, int, tuple[str, ...]]] = [(0, 0, ())]
        while waiting:
            node, turns, tests = waiting.pop()
            left, right = tree.children_left[node], tree.children_right[node]
            if left == LEAF:
                self._add_leaf(node, tests)
                continue
            to_left = bool(sizes[left] <= sizes[right])
            smaller, larger = (left, right) if to_left else (right, left)
            waiting.append((larger, turns, tests))
            tests = (*tests, _goes(tree.rules, node, to_left, fields))
            if sizes[smaller] > 1 and (turns + 1) % turns_per_case == 0:
                self._pieces[-1] += f"\nWHEN {' AND '.join(tests)} THEN CASE"
                tests = ()
            waiting.append((smaller, turns + 1, tests))

    def _add_leaf(self, node: int, tests: tuple[str, ...]) -> None:
        self._leaves.append(int(node))
        if node:
            self._pieces[-1] += f"\nWHEN {' AND '.join(tests)} THEN " if tests else "\nELSE "
        self._pieces.append(" END" if node and not tests else "")

    def giving(self, literal: Callable[..., str], values: np.ndarray) -> str:
        """The expression whose result is the leaf's entry of ``values``."""
        literals = [*map(literal, values[self._leaves].tolist()), ""]
        return "".join(piece + value for piece, value in zip(self._pieces, literals, strict=True))
