"""A tree in Graphviz's DOT language."""

from os import PathLike
from pathlib import Path
from typing import IO

from sklearn.utils._param_validation import validate_params

from gputree.docstrings import documented
from gputree.model.fitted import HasFittedModel
from gputree.model.rules import LEAF
from gputree.reading.boxes import INK, LINE, PICTURE_CONSTRAINTS, Boxes, picture_wording
from gputree.reading.wording import Names, Wording

# Graphviz reads HTML entities even in plain strings.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


@documented(Wording, Boxes)
@validate_params(PICTURE_CONSTRAINTS, prefer_skip_nested_validation=True)
def export_graphviz(
    decision_tree: HasFittedModel,
    out_file: str | PathLike | IO[str] | None = None,
    *,
    max_depth: int | None = 10,
    feature_names: Names = None,
    class_names: Names | bool = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    float32: bool = False,
) -> str | None:
    """Describe a tree in DOT, for ``dot -Tsvg tree.dot -o tree.svg``.

    Parameters
    ----------
    out_file : path or text file
        Where to write; a path gets UTF-8. By default the text is returned.
    max_depth : int or None
        Deeper nodes are left out, and the picture says so. None shows them all.
    leaves_parallel : bool
        Whether to line up the leaves.
    rotate : bool
        Whether the tree grows to the right rather than down.
    special_characters : bool
        Accepted as in scikit-learn. Any character is safe either way.
    fontname : str
        The font of all text.

    Returns
    -------
    str or None
        The DOT text, if there is no ``out_file``.

    Examples
    --------
    >>> from gputree.tree import DecisionTreeClassifier, export_graphviz
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["low", "low", "high"])
    >>> "age <= 2.5" in export_graphviz(model, feature_names=["age"], filled=True)
    True
    """
    words = picture_wording(decision_tree, feature_names, class_names, float32)
    boxes = Boxes(words, label, filled, impurity, node_ids, proportion, precision)
    tree = words.tree
    depth = tree.max_depth if max_depth is None else max_depth
    font = f'fontname={_quoted(fontname)}, fontcolor="{INK}"'
    lines = [
        "digraph Tree {",
        f"graph [{font}, label={_quoted(boxes.caption(depth))}, rankdir={'LR' if rotate else 'TB'}] ;",
        f'node [{font}, shape=box, color="{LINE}"] ;',
        f'edge [{font}, color="{LINE}"] ;',
    ]
    ends = []
    for node in boxes.shown(depth):
        is_cut = boxes.is_cut(node, depth)
        style = "filled" + ",rounded" * rounded + ",dashed" * is_cut
        text = _quoted(boxes.text(node, is_cut))
        lines.append(f'{node} [label={text}, style="{style}", fillcolor="{boxes.colour(node)}"] ;')
        if node:
            answer = _quoted("\n".join(f" {line} " for line in boxes.edge_label(node).split("\n")))
            lines.append(f"{tree.parents[node]} -> {node} [label={answer}] ;")
        if is_cut or tree.children_left[node] == LEAF:
            ends.append(str(node))
    if leaves_parallel:
        lines.append(f"{{rank=same ; {'; '.join(ends)}}} ;")
    dot = "\n".join([*lines, "}\n"])
    if out_file is None:
        return dot
    if isinstance(out_file, str | PathLike):
        Path(out_file).write_text(dot, encoding="utf-8")
    else:
        out_file.write(dot)
    return None


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
