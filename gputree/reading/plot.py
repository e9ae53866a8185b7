"""A tree drawn with matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from sklearn.utils._param_validation import StrOptions, validate_params

from gputree.docstrings import documented
from gputree.model.fitted import HasFittedModel
from gputree.reading.boxes import PICTURE_CONSTRAINTS, Boxes, picture_wording
from gputree.reading.text import COUNT
from gputree.reading.wording import Names, Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AUTO_DEPTH = 6


@documented(Wording, Boxes)
@validate_params(
    PICTURE_CONSTRAINTS | {"max_depth": [COUNT, None, StrOptions({"auto"})]},
    prefer_skip_nested_validation=True,
)
def plot_tree(
    decision_tree: HasFittedModel,
    *,
    max_depth: int | Literal["auto"] | None = "auto",
    feature_names: Names = None,
    class_names: Names | bool = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Axes | None = None,
    fontsize: float | None = None,
    float32: bool = False,
) -> list:
    """Draw a tree, with boxes that never overlap. Needs the ``plot`` extra.

    Parameters
    ----------
    max_depth : int, "auto" or None
        Deeper nodes are left out, and the picture says so. So are levels for which the axes have no room.
        "auto" goes as deep as the text stays legible, and to depth 6 at most.
    ax : matplotlib Axes
        Cleared first. By default the current axes. If there are none, or they hold a pruning curve, a new
        figure of the tree's size.
    fontsize : float
        The largest size to use. Text shrinks to fit whenever the figure is drawn.

    Returns
    -------
    list of matplotlib.text.Annotation
        The boxes, in the order of their nodes.

    Examples
    --------
    >>> from gputree.tree import DecisionTreeClassifier, plot_tree
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["low", "low", "high"])
    >>> boxes = plot_tree(model, feature_names=["age"], filled=True)
    >>> boxes[0].figure.savefig("tree.png")
    """
    from gputree.reading.drawing import draw  # imports matplotlib

    words = picture_wording(decision_tree, feature_names, class_names, float32)
    boxes = Boxes(words, label, filled, impurity, node_ids, proportion, precision)
    limit = _AUTO_DEPTH if max_depth == "auto" else max_depth
    depth = words.tree.max_depth if limit is None else min(limit, words.tree.max_depth)
    return draw(boxes, depth, max_depth == "auto", rounded, ax, fontsize)
