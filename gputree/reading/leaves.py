"""A tree's leaves as a table."""

from typing import Any

import numpy as np

from gputree.model.fitted import HasFittedModel
from gputree.model.rules import LEAF
from gputree.reading.conditions import leaf_rules
from gputree.reading.wording import Names, Wording


def leaf_table(estimator: HasFittedModel, feature_names: Names, float32: bool) -> dict[str, Any]:
    """The columns by name. Python objects come in lists, as Polars infers no type for an object array."""
    words = Wording(estimator, feature_names, float32=float32)
    tree, classes = words.tree, words.model.classes
    leaves = np.flatnonzero(tree.children_left == LEAF)
    table = {
        "leaf": leaves,
        "rule": leaf_rules(words),
        "samples": tree.n_node_samples[leaves],
        "weight": tree.weighted_n_node_samples[leaves],
    }
    for output in range(tree.n_outputs):
        suffix, values = f"_{output}" * (tree.n_outputs > 1), tree.value[leaves, output]
        if classes is None or words.classes is None:
            table[f"prediction{suffix}"] = values[:, 0]
            continue
        labels = classes[output].take(values.argmax(axis=1))
        table[f"prediction{suffix}"] = labels.tolist() if labels.dtype == object else labels
        for index, name in enumerate(words.classes[output]):
            table[f"probability{suffix}_{name}"] = values[:, index].copy()
    return table
