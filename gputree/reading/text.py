"""A tree as indented text."""

from numbers import Integral

import numpy as np
from sklearn.utils._param_validation import Interval, validate_params

from gputree.docstrings import documented
from gputree.model.fitted import HasFittedModel
from gputree.reading.values import joined, rounded_text
from gputree.reading.wording import Names, Wording

COUNT = Interval(Integral, 0, None, closed="left")


@documented(Wording)
@validate_params(
    {
        "max_depth": [COUNT, None],
        "spacing": [Interval(Integral, 1, None, closed="left")],
        "decimals": [COUNT],
    },
    prefer_skip_nested_validation=True,
)
def export_text(
    decision_tree: HasFittedModel,
    *,
    feature_names: Names = None,
    class_names: Names | bool = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
    float32: bool = False,
) -> str:
    """Write out a tree's rules, one branch a line.

    Parameters
    ----------
    max_depth : int or None
        Splits deeper than this are replaced by a line that says so. None shows them all.
    spacing : int
        The indentation of each level of the tree.
    decimals : int
        The digits of values and weights. Thresholds are never rounded.
    show_weights : bool
        Whether a classifier's leaves show the weight of each class.

    Returns
    -------
    str

    Examples
    --------
    >>> from gputree.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["low", "low", "high"])
    >>> print(export_text(model, feature_names=["age"]), end="")
    |--- age <= 2.5 or missing
    |   |--- class: low
    |--- age > 2.5
    |   |--- class: high
    """
    words = Wording(decision_tree, feature_names, class_names, float32=float32)
    tree = words.tree
    depths = tree.node_depths
    last = tree.max_depth if max_depth is None else max_depth
    shown = np.flatnonzero(depths <= last + 1)
    indent, twig = "|" + " " * spacing, "|" + "-" * spacing + " "
    lines = []
    waiting: list[str] = []  # the lines of branches yet to come; nodes come depth first, so a stack
    for node, depth, end in zip(
        *(a.tolist() for a in (shown, depths[shown], tree.subtree_ends[shown])), strict=True
    ):
        if node:
            lines.append(indent * (depth - 1) + twig + waiting.pop())
        if end == node + 1:
            lines.append(indent * depth + twig + _leaf(words, node, decimals, show_weights))
        elif depth > last:
            height = depths[node:end].max() - depth + 1
            lines.append(f"{indent * depth}{twig}truncated branch of depth {height}")
        else:
            waiting += reversed(_branches(words, node))
    return "\n".join(lines) + "\n"


def _branches(words: Wording, node: int) -> list[str]:
    branches, undecided = list(words.sides(node)), words.undecided(node)
    if words.surrogates(node):
        pairs = zip(branches, words.fallbacks(node, words.sides), strict=True)
        return [f"{branch} [if {undecided}: {fallback}]" for branch, fallback in pairs]
    if undecided:
        branches[words.default_answers(node).index("yes")] += f" or {undecided}"
    return branches


def _leaf(words: Wording, node: int, decimals: int, show_weights: bool) -> str:
    prediction = words.prediction(node, decimals)
    if words.classes is None:
        return f"value: [{prediction}]"
    if not show_weights:
        return f"class: {prediction}"
    weight = words.tree.weighted_n_node_samples.item(node)
    totals = words.class_totals(node, weight, lambda own: joined([rounded_text(x, decimals) for x in own]))
    return f"weights: {totals} class: {prediction}"
