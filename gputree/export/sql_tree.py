"""One tree as a CASE expression that stays shallow, however deep the tree is."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gputree.export.sql_fields import Field, Test
from gputree.model.rules import LEAF, Rules
from gputree.model.tree import Tree

_INDENT = "  "


class TreeCase:
    """A tree's SQL, with a gap for each leaf's result.

    A split adds a WHEN for one child, and its other child carries on in the same CASE::

        CASE WHEN x <= 1 THEN 10 WHEN x <= 2 THEN 20 ELSE 30 END

    A step to the child in the WHEN is a "turn", and opens a new CASE. A shallow tree turns to whichever child
    is easier to read. A deeper one could soon nest too deep for a database, so it turns to the smaller
    child. That at least halves the tree, so a path has at most log2(leaves) turns. If even those are too
    many, only some open a new CASE. The others add their test to the WHENs below them, with AND.
    """

    def __init__(self, tree: Tree, fields: Mapping[int, Field], max_nesting: int) -> None:
        self._rules, self._fields = tree.rules, fields
        self._leaves: list[int] = []
        self._pieces = ["CASE"] if tree.node_count > 1 else [""]
        sizes = tree.subtree_ends - np.arange(tree.node_count)
        is_shallow = tree.max_depth <= max_nesting
        turns_per_case = math.ceil(math.log2(tree.n_leaves) / max_nesting)
        # Each entry is a node, the number of turns above it, and their tests since the last new CASE.
        waiting: list[tuple[int, int, tuple[Test, ...]]] = [(0, 0, ())]
        while waiting:
            node, turns, tests = waiting.pop()
            left, right = tree.children_left[node], tree.children_right[node]
            margin = "\n" + _INDENT * (turns // turns_per_case + 1) if node or left != LEAF else ""
            if left == LEAF:
                self._add_leaf(node, tests, margin)
                continue
            to_left = self._left_reads_better(node) if is_shallow else bool(sizes[left] <= sizes[right])
            turned, straight = (left, right) if to_left else (right, left)
            waiting.append((straight, turns, tests))
            tests = (*tests, _goes(tree.rules, node, to_left, fields, margin))
            if sizes[turned] == 1:
                self._add_leaf(turned, tests, margin)
                continue
            if (turns + 1) % turns_per_case == 0:
                self._pieces[-1] += f"{margin}WHEN {_all_of(tests)} THEN CASE"
                tests = ()
            waiting.append((turned, turns + 1, tests))
        self._pieces[0] = self._pieces[0].replace(f"CASE\n{_INDENT}", "CASE ", 1)

    def _left_reads_better(self, node: int) -> bool:
        """A number is tested with <=. Categories are listed for the side that a missing value leaves."""
        is_categorical = self._fields[self._rules.feature[0, node]].categories is not None
        return not (is_categorical and self._rules.missing_left[node])

    def _add_leaf(self, node: int, tests: tuple[Test, ...], margin: str) -> None:
        self._leaves.append(int(node))
        if node:
            self._pieces[-1] += f"{margin}WHEN {_all_of(tests)} THEN " if tests else f"{margin}ELSE "
        self._pieces.append(" END" if node and not tests else "")

    def giving(self, literal: Callable[..., str], values: np.ndarray) -> str:
        """The expression whose result is the leaf's entry of ``values``."""
        literals = [*map(literal, values[self._leaves].tolist()), ""]
        return "".join(piece + value for piece, value in zip(self._pieces, literals, strict=True))


def _goes(rules: Rules, node: int, to_left: bool, fields: Mapping[int, Field], margin: str) -> Test:
    """A test that is true for the rows that take one side, and false or NULL for the others.

    Surrogates each get a line, further in than the ``margin`` that starts the split's own.
    """

    def sends(rank: int, left: bool, with_missing: bool = False) -> Test:
        field, threshold = fields[rules.feature[rank, node]], float(rules.threshold[rank, node])
        if math.isnan(threshold):
            sides = [codes.tolist() for codes in rules.categories(node, rank)]
            return field.is_among(sides[not left], sides[left], with_missing)
        return field.is_on_side(threshold, left != bool(rank and rules.flipped[rank, node]), with_missing)

    *earlier, last = np.flatnonzero(rules.feature[:, node] >= 0).tolist()
    last_test = sends(last, to_left, with_missing=bool(rules.missing_left[node]) == to_left)
    if not earlier:
        return last_test
    # Each rule decides the rows that it knows, and leaves the others to the next.
    lines = [
        " ".join(f"WHEN {_all_of((sends(rank, left),))} THEN {left == to_left:d}" for left in (True, False))
        for rank in earlier
    ]
    lines.append(f"WHEN {_all_of((last_test,))} THEN 1 ELSE 0 END = 1")
    return ["CASE " + (margin + 2 * _INDENT).join(lines)]


def _all_of(tests: tuple[Test, ...]) -> str:
    if len(tests) == 1:
        return " OR ".join(tests[0])
    return " AND ".join(test[0] if len(test) == 1 else f"({' OR '.join(test)})" for test in tests)
