"""Places boxes of any size in a tidy tree, so that no two touch."""

from dataclasses import dataclass

import numpy as np

from gputree.model.tree import Tree

GAP_ACROSS, GAP_DOWN = 1.0, 2.8


@dataclass(frozen=True)
class Layout:
    """Lengths are multiples of the font size, and y runs down from the top of the root."""

    centres: dict[int, tuple[float, float]]
    row_bottoms: np.ndarray
    width: float
    height: float


def lay_out(tree: Tree, sizes: dict[int, np.ndarray]) -> Layout:
    """Arrange the top of a tree, given the (width, height) of its nodes, parents first."""
    offsets = {0: 0.0}  # how far each node lies to the right of its parent
    # For each subtree, its left and right edge at each depth, measured from its root. Two siblings are moved
    # together until their outlines are a gap apart.
    outlines: dict[int, np.ndarray] = {}
    for node in reversed(sizes):
        own = np.array([[-0.5, 0.5]]) * sizes[node][0]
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

    row_heights = np.zeros(len(outlines[0]))
    np.maximum.at(row_heights, tree.node_depths[list(sizes)], [height for _, height in sizes.values()])
    bottoms = (row_heights + GAP_DOWN).cumsum() - GAP_DOWN
    centres: dict[int, tuple[float, float]] = {}
    for node, (_, height) in sizes.items():
        x = centres[tree.parents[node]][0] + offsets[node] if node else -outlines[0].min()
        row = tree.node_depths[node]
        centres[node] = x, bottoms[row] - row_heights[row] + height / 2
    return Layout(centres, bottoms, float(np.ptp(outlines[0])), float(bottoms[-1]))
