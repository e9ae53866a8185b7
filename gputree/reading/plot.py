"""A tree drawn with matplotlib."""

from typing import Any, Literal

from sklearn.utils._param_validation import StrOptions, validate_params

from gputree.reading.boxes import PICTURE_CONSTRAINTS, Boxes, picture_wording
from gputree.reading.text import COUNT

_AUTO_DEPTH = 6


@validate_params(
    PICTURE_CONSTRAINTS | {"max_depth": [COUNT, None, StrOptions({"auto"})]},
    prefer_skip_nested_validation=True,
)
def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | Literal["auto"] | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    float32: bool = False,
) -> list:
    """Draw a tree, with boxes that never overlap. Needs the ``plot`` extra.

    Parameters
    ----------
    decision_tree : fitted tree estimator
    max_depth : int, "auto" or None, default="auto"
        Deeper nodes are left out, and the picture says so. So are levels for which the axes have no room.
        "auto" goes as deep as the text stays legible, and to depth 6 at most.
    feature_names : list of str, default=None
        By default, the column names seen in ``fit``.
    class_names : list of str, default=None
        In the order of ``classes_``, which is the default. With several outputs, a list for each.
    label : {"all", "root", "none"}, default="all"
        The boxes in which statistics are named.
    filled : bool, default=False
        Whether to colour boxes by class, by value or, with several outputs, by purity.
    impurity, node_ids : bool, default=True, False
        Whether to show each node's impurity, and its number.
    proportion : bool, default=False
        Whether to show shares of rows and of classes, rather than counts.
    rounded : bool, default=False
        Whether boxes have round corners.
    precision : int, default=3
        The digits of values and impurities. Thresholds are never rounded.
    ax : matplotlib Axes, default=None
        Cleared first. By default the current axes. If there are none, or they hold a pruning curve, a new
        figure of the tree's size.
    fontsize : float, default=None
        The largest size to use. Text shrinks to fit whenever the figure is drawn.
    float32 : bool, default=False
        Whether to shorten thresholds, so that they hold for every float32 value rather than every float64.

    Returns
    -------
    list of matplotlib.text.Annotation
        The boxes, in the order of their nodes.
    """
    from gputree.reading.drawing import draw  # imports matplotlib

    words = picture_wording(decision_tree, feature_names, class_names, float32)
    boxes = Boxes(words, label, filled, impurity, node_ids, proportion, precision)
    limit = _AUTO_DEPTH if max_depth == "auto" else max_depth
    depth = words.tree.max_depth if limit is None else min(limit, words.tree.max_depth)
    return draw(boxes, depth, max_depth == "auto", rounded, ax, fontsize)
