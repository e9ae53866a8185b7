"""The nodes that rows pass through."""

from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix

from gputree.typing import Integers


class Ancestry(Protocol):
    """The part of a tree that tracing a path takes."""

    @property
    def parents(self) -> Integers: ...

    @property
    def node_depths(self) -> Integers: ...


def path_matrix(tree: Ancestry, leaves: Integers) -> csr_matrix:
    """The indicator (rows, nodes) of the paths that end in ``leaves``."""
    n_nodes = len(tree.parents)
    is_reached = np.zeros(n_nodes, dtype=bool)
    is_reached[leaves] = True
    nodes = np.flatnonzero(is_reached)
    # Each distinct path is traced once, and SciPy copies it for the rows that share it.
    pointers = np.concatenate([[0], (tree.node_depths.take(nodes) + 1).cumsum()])
    indices, places = np.empty(pointers[-1], dtype=np.int64), pointers[1:] - 1
    while len(nodes):
        indices[places] = nodes
        below_root = np.flatnonzero(nodes)
        nodes, places = tree.parents.take(nodes.take(below_root)), places.take(below_root) - 1
    paths = csr_matrix(
        (np.ones(len(indices), dtype=np.int64), indices, pointers), shape=(len(pointers) - 1, n_nodes)
    )
    return paths[(is_reached.cumsum() - 1).take(leaves)]
