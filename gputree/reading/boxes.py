"""What the boxes of a picture say and their colours, for Graphviz and matplotlib alike."""

import colorsys
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from sklearn.utils._param_validation import StrOptions

from gputree.model.fitted import HasFittedModel
from gputree.model.rules import LEAF
from gputree.reading.questions import Question, question
from gputree.reading.text import COUNT
from gputree.reading.values import joined, rounded_text
from gputree.reading.wording import Names, Wording

INK, LINE = "#1f2933", "#7b8794"
_LINE_WIDTH, _EDGE_WIDTH, _CATEGORY_WIDTH, _VALUE_WIDTH = 44, 26, 30, 100
"""In characters: where boxes and edge labels wrap, and where lists of categories and of weights are cut."""
_PALETTE = ("#f2b36b", "#7fcdb0", "#a9a4e6", "#f09aa8", "#84bfe8", "#d9d26e", "#d9a3d4", "#b9c0c7")

PICTURE_CONSTRAINTS = {
    "max_depth": [COUNT, None],
    "label": [StrOptions({"all", "root", "none"})],
    "precision": [COUNT],
}


def picture_wording(
    tree: HasFittedModel, feature_names: Names, class_names: Names | bool, float32: bool
) -> Wording:
    return Wording(
        tree, feature_names, class_names, float32=float32, unnamed="x[{}]", list_width=_CATEGORY_WIDTH
    )


@dataclass(frozen=True)
class Boxes:
    """The contents of each node's box.

    Parameters
    ----------
    label : {"all", "root", "none"}
        The boxes in which statistics are named.
    filled : bool
        Whether to colour boxes by class, by value or, with several outputs, by purity.
    impurity : bool
        Whether to show each node's impurity.
    node_ids : bool
        Whether to show each node's number.
    proportion : bool
        Whether to show shares of rows and of classes, rather than counts.
    rounded : bool
        Whether boxes have round corners.
    precision : int
        The digits of values and impurities. Thresholds are never rounded.
    """

    words: Wording
    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int

    def shown(self, depth: int) -> list[int]:
        """The nodes of a picture that stops at this depth, parents first."""
        return np.flatnonzero(self.words.tree.node_depths <= depth).tolist()

    def is_cut(self, node: int, depth: int) -> bool:
        """Whether a picture that stops at this depth leaves out the node's children."""
        tree = self.words.tree
        return bool(tree.node_depths[node] == depth and tree.children_left[node] != LEAF)

    def caption(self, depth: int) -> str:
        """What a picture that stops at this depth leaves out, if anything."""
        tree = self.words.tree
        if depth >= tree.max_depth:
            return ""
        count = len(self.shown(depth))
        return f"Cut at depth {depth} of {tree.max_depth}: {count:,} of {tree.node_count:,} nodes shown"

    def text(self, node: int, is_cut: bool) -> str:
        tree = self.words.tree
        named = self.label == "all" or (self.label == "root" and node == 0)
        lines = [f"{'node ' * named}#{node}"] * self.node_ids
        if tree.children_left[node] != LEAF:
            condition, *cases = self._question(node).lines
            # A case that is too long breaks after its colon, rather than inside a comparison.
            lines += [condition, *(case.replace(": ", ":\n", len(case) > _LINE_WIDTH) for case in cases)]
        lines += [f"{name} = {value}" if named else value for name, value in self._statistics(node)]
        if is_cut:
            lines.append(f"... {tree.subtree_ends[node] - node - 1:,} more nodes")
        return _wrapped("\n".join(lines), _LINE_WIDTH)

    def edge_label(self, node: int) -> str:
        """The text on the edge that leads to a node."""
        parent = self.words.tree.parents.item(node)
        return _wrapped(self._question(parent).answers[node != parent + 1], _EDGE_WIDTH)

    @cached_property
    def _question(self) -> Callable[[int], Question]:
        """A split's question is asked for thrice: by its box, and by each edge."""
        return cache(partial(question, self.words))

    def _statistics(self, node: int) -> list[tuple[str, str]]:
        words, tree = self.words, self.words.tree
        count = tree.n_node_samples[node]
        rows = [(words.model.loss, self._number(tree.impurity[node]))] * self.impurity
        rows.append(("samples", f"{count / tree.n_node_samples[0]:.1%}" if self.proportion else str(count)))
        prediction = words.prediction(node, self.precision)
        if words.classes is None:
            return [*rows, ("value", prediction)]
        weight = 1.0 if self.proportion else tree.weighted_n_node_samples[node]
        totals = words.class_totals(node, weight, lambda own: joined([*map(self._number, own)], _VALUE_WIDTH))
        return [*rows, ("value", totals), ("class", prediction)]

    def _number(self, number: float) -> str:
        text = rounded_text(number, self.precision)
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text

    def colour(self, node: int) -> str:
        """The predicted class's colour, stronger the further that class leads the next.

        A regressor has one colour, which is stronger for a higher value. With several outputs, it is stronger
        for a purer node.
        """
        if not self.filled:
            return "#ffffff"
        if self.words.classes is None or self.words.tree.n_outputs > 1:
            return _tint(_PALETTE[0], self._strengths[node])
        (shares,) = self.words.shares(node)
        first, second, *_ = sorted([*shares, 0.0], reverse=True)
        return _tint(_class_colour(shares.index(first)), (first - second) / (1 - second))

    @cached_property
    def _strengths(self) -> np.ndarray:
        tree = self.words.tree
        scores = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        return (scores - scores.min()) / (np.ptp(scores) or 1.0)


def _wrapped(text: str, width: int) -> str:
    return "\n".join([line if len(line) <= width else _broken(line, width) for line in text.split("\n")])


def _broken(line: str, width: int) -> str:
    # No-break spaces keep "... 12 more" together. Names hold none, since those are written as escapes.
    line = re.sub(r"\.\.\. ([\d,]+) more", "...\xa0\\1\xa0more", line)
    return textwrap.fill(line, width, break_on_hyphens=False).replace("\xa0", " ")


def _class_colour(index: int) -> str:
    if index < len(_PALETTE):
        return _PALETTE[index]
    return _hex(colorsys.hls_to_rgb(index * 0.618 % 1, 0.72, 0.55))  # the golden ratio keeps hues apart


def _tint(colour: str, strength: float) -> str:
    return _hex([1 - strength * (1 - channel / 255) for channel in bytes.fromhex(colour[1:])])


def _hex(channels: Iterable[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
