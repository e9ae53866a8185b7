"""Places boxes of any size in a tidy tree, so that no two touch."""

from dataclasses import dataclass

import numpy as np

from gputree.model.tree import Tree

GAP_ACROSS = 1.0
STEM, DROP = 0.8, 0.2
"""An edge runs down by ``STEM``, then across, then down through its label and on by ``DROP``."""


@dataclass(frozen=True)
class Layout:
    """Lengths are multiples of the font size, and y runs down from the top of the root."""

    centres: dict[int, tuple[float, float]]
    bends: np.ndarray
    """For each depth, the y at which the edges into it run across."""
    label_middles: np.ndarray
    """For each depth, the y of those edges' labels."""
    width: float
    height: float


def lay_out(tree: Tree, sizes: dict[int, np.ndarray], labels: dict[int, np.ndarray]) -> Layout:
    """Arrange the top of a tree, given the (width, height) of its boxes, parents first.

    ``labels`` has the size of the text on the edge above each box but the root's.
    """
    offsets = {0: 0.0}  # how far each node lies to the right of its parent
    # For each subtree, its left and right edge at each depth, measured from its root. Two siblings are moved
    # together until their outlines are a gap apart.
    outlines: dict[int, np.ndarray] = {}
    for node in reversed(sizes):
        own = np.array([[-0.5, 0.5]]) * max(sizes[node][0], labels[node][0] if node else 0)
        first, second = int(tree.children_left[node]), int(tree.children_right[node])
        if first not in sizes:
            outlines[node] = own
            continue
        left, right = outlines.pop(first), outlines.pop(second)
        shared = min(len(left), len(right))
        reach = ((left[:shared, 1] - right[:shared, 0]).max() + GAP_ACROSS) / 2
        offsets[first], offsets[second] = -reach, reach
        left, right = left - reach, right + reach
        both = np.column_stack([left[:shared, 0], right[:shared, 1]])
        outlines[node] = np.concatenate([own, both, left[shared:], right[shared:]])

    row_heights, label_heights = np.zeros((2, len(outlines[0])))
    for heights, own_sizes in ((row_heights, sizes), (label_heights, labels)):
        np.maximum.at(
            heights, tree.node_depths.take(list(own_sizes)), [each for _, each in own_sizes.values()]
        )
    gaps = STEM + label_heights + DROP
    tops = (row_heights + gaps).cumsum() - row_heights - gaps[0]
    centres: dict[int, tuple[float, float]] = {}
    for node, (_, height) in sizes.items():
        x = centres[tree.parents[node]][0] + offsets[node] if node else -outlines[0].min()
        centres[node] = x, tops[tree.node_depths[node]] + height / 2
    bends, label_middles = tops - gaps + STEM, tops - DROP - label_heights / 2
    return Layout(
        centres, bends, label_middles, float(np.ptp(outlines[0])), float(tops[-1] + row_heights[-1])
    )
