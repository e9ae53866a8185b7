"""ONNX operators that take each row to its leaves."""

import numpy as np
from onnx import TensorProto, helper

from gputree.backends.base import SLOT_MASK
from gputree.backends.routing import Router
from gputree.export.columns import has_surrogates
from gputree.export.onnx_graph import Graph, declare


def reach_leaves(graph: Graph, router: Router, X: str) -> str:
    """The router's leaf numbers, as int64 (rows, trees), for a matrix of doubles."""
    needs_loop = router.rules.level_keys.size or has_surrogates(router.rules)
    return (_loop if needs_loop else _tree_ensemble)(graph, router, X)


def _tree_ensemble(graph: Graph, router: Router, X: str) -> str:
    """The standard operator, with each tree's leaf number as a target of its own."""
    rules = router.rules
    is_leaf = rules.feature[0] < 0
    is_split = ~is_leaf
    is_split[router.roots] = True  # a lone leaf is written as a split with itself on both sides
    leaves, split_number = np.flatnonzero(is_leaf), is_split.cumsum() - 1
    left, right = router.children[is_split].T
    number = np.where(is_leaf, is_leaf.cumsum() - 1, split_number)
    reached = graph(
        "TreeEnsemble",
        X,
        n_targets=len(router.roots),
        tree_roots=split_number[router.roots].tolist(),
        nodes_modes=graph.tensor(np.zeros(len(left), np.uint8)),  # x <= threshold
        nodes_featureids=np.maximum(rules.feature[0][is_split], 0).tolist(),
        nodes_splits=graph.tensor(rules.threshold[0][is_split]),
        nodes_missing_value_tracks_true=rules.missing_left[is_split].astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=(router.roots.searchsorted(leaves, side="right") - 1).tolist(),
        leaf_weights=graph.tensor(leaves.astype(np.float64)),
    )
    return graph("Cast", reached, to=TensorProto.INT64)


def _loop(graph: Graph, router: Router, X: str) -> str:
    """Step all rows down a level at a time, for rules that look up a level or pass to a surrogate."""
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
    """Each row's next node. Rules are applied last to first, so the first that decides prevails."""
    rules, (left, right) = router.rules, router.children.T
    listed_node, listed_rank = np.divmod(rules.level_keys >> 32, len(rules.feature))
    codes = rules.level_keys & SLOT_MASK
    listed_child = np.where(rules.level_left, left[listed_node], right[listed_node])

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
            stride = codes[listed].max() + 2.0  # the spare key takes NaN and every higher code
            is_categorical = exists & np.isnan(rules.threshold[rank])
            first_key = np.where(is_categorical, np.arange(len(left)) * stride, np.nan)
            code = graph("Where", graph("Less", x, stride), x, stride - 1)
            keys = first_key[listed_node[listed]] + codes[listed]
            found = graph.look_up(graph("Add", of_node(first_key), code), keys, listed_child[listed], -1)
            child = graph("Where", graph("Less", found, 0), child, found)
    return child
