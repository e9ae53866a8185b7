"""ONNX operators that take each row to its leaves."""

import numpy as np
from onnx import TensorProto, helper

from gputree.export.columns import has_surrogates
from gputree.export.onnx_graph import Graph, declare
from gputree.model.router import Router
from gputree.model.rules import CODE_MASK


def reach_leaves(graph: Graph, router: Router, X: str) -> str:
    """Each row's leaf in each tree, as int64 (rows, trees), in the router's numbering. X holds doubles."""
    needs_loop = router.rules.category_keys.size or has_surrogates(router.rules)
    return (_loop if needs_loop else _tree_ensemble)(graph, router, X)


def _tree_ensemble(graph: Graph, router: Router, X: str) -> str:
    """The standard operator. Each tree is a target of its own, and a leaf's weight is its node's number.

    The operator lists splits and leaves apart. Older versions of onnxruntime take a root for a leaf if its
    two children have the same position, even in different lists. So the positions are kept different:
    - two unused leaves come first, which puts a root's leaf child beyond its split child;
    - a tree that is a lone leaf is written as a split between two copies of that leaf.
    """
    rules = router.rules
    is_leaf = rules.feature[0] < 0
    is_split = ~is_leaf
    is_split[router.roots] = True
    is_lone = is_leaf & is_split
    n_copies = is_leaf.astype(np.int64) + is_lone
    unused = np.zeros(2, np.int64)
    leaves = np.concatenate([unused, np.arange(len(is_leaf)).repeat(n_copies)])
    split_position = is_split.cumsum() - 1
    position = np.where(is_leaf, len(unused) + n_copies.cumsum() - n_copies, split_position)
    left, right = router.children[is_split].T
    reached = graph(
        "TreeEnsemble",
        X,
        n_targets=len(router.roots),
        tree_roots=graph.integers(split_position[router.roots]),
        nodes_modes=graph.tensor(np.zeros(len(left), np.uint8)),  # x <= threshold
        nodes_featureids=graph.integers(np.maximum(rules.feature[0][is_split], 0)),
        nodes_splits=graph.tensor(rules.threshold[0][is_split]),
        nodes_missing_value_tracks_true=graph.integers(rules.missing_left[is_split]),
        nodes_truenodeids=graph.integers(position[left]),
        nodes_trueleafs=graph.integers(is_leaf[left]),
        nodes_falsenodeids=graph.integers(position[right] + is_lone[right]),
        nodes_falseleafs=graph.integers(is_leaf[right]),
        leaf_targetids=graph.integers(router.roots.searchsorted(leaves, side="right") - 1),
        leaf_weights=graph.tensor(leaves.astype(np.float64)),
    )
    return graph("Cast", reached, to=TensorProto.INT64)


def _loop(graph: Graph, router: Router, X: str) -> str:
    """Move all rows down one level at a time. This serves splits on categories, and surrogates."""
    shape = graph("Concat", graph("Shape", X, end=1), [len(router.roots)], axis=0)
    roots = graph("Expand", router.roots, shape)
    outer, graph.nodes = graph.nodes, []
    depth, go_on, nodes = graph.name(), graph.name(), graph.name()
    children = _step(graph, router, X, nodes)
    state: list[int | str] = ["rows", len(router.roots)]
    outputs = [declare(graph("Identity", go_on), bool, []), declare(children, np.int64, state)]
    inputs = [declare(depth, np.int64, []), declare(go_on, bool, []), declare(nodes, np.int64, state)]
    body, graph.nodes = helper.make_graph(graph.nodes, "level", inputs, outputs), outer
    return graph("Loop", router.depths.max(), True, roots, body=body)


def _step(graph: Graph, router: Router, X: str, nodes: str) -> str:
    """Each row's next node.

    Start from the default side, and let each surrogate, last to first, and then the split overwrite the
    answer wherever it can decide.
    """
    rules, (left, right) = router.rules, router.children.T
    listed_node, listed_rank = np.divmod(rules.category_keys >> 32, len(rules.feature))
    codes = rules.category_keys & CODE_MASK
    listed_child = np.where(rules.category_left, left[listed_node], right[listed_node])

    def of_node(values: np.ndarray) -> str:
        return graph("Gather", values, nodes)

    child = of_node(np.where(rules.missing_left, left, right))
    for rank in reversed(range(len(rules.feature))):
        exists, flipped = rules.feature[rank] >= 0, rules.flipped[rank] & (rank > 0)
        if not exists.any():
            continue
        x = graph("GatherElements", X, of_node(np.maximum(rules.feature[rank], 0)), axis=1)
        threshold = of_node(np.where(exists, rules.threshold[rank], np.nan))
        for test, goes_left in (("LessOrEqual", ~flipped), ("Greater", flipped)):
            child = graph(
                "Where", graph(test, x, threshold), of_node(np.where(goes_left, left, right)), child
            )
        if (listed := listed_rank == rank).any():
            # One table serves all nodes, with the key node * stride + code. Each node's last key is not
            # in the table, and stands for NaN and for every higher code.
            stride = codes[listed].max() + 2.0
            is_categorical = exists & np.isnan(rules.threshold[rank])
            first_key = np.where(is_categorical, np.arange(len(left)) * stride, np.nan)
            code = graph("Where", graph("Less", x, stride), x, stride - 1)
            keys = first_key[listed_node[listed]] + codes[listed]
            found = graph.look_up(graph("Add", of_node(first_key), code), keys, listed_child[listed], -1)
            child = graph("Where", graph("Less", found, 0), child, found)
    return child
