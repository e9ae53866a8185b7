"""The class of ``tree_``, joined to the devices that walk rows down it.

Pickles of a bare ``tree_`` from format version 1 look for its class here.
"""

import numpy as np

from gputree.backends.devices import run_predict
from gputree.data import Schema, learn_schema
from gputree.data.columns import NUMBER, Column
from gputree.model.ensemble import Ensemble
from gputree.model.rules import CODE_MASK
from gputree.model.tree import Tree
from gputree.typing import Integers

__all__ = ["Tree"]


def _encoded(tree: Tree, X: object) -> np.ndarray:
    """X as a float matrix, with NaN for any value of a categorical feature that is not one of its codes."""
    matrix, given = learn_schema(X)
    rules = tree.rules
    categorical = set(rules.feature[np.isnan(rules.threshold)].tolist())
    for j, column in enumerate(given.columns):
        # A frame holds the categories themselves, and those that are numbers would pass for codes.
        if column.kind != "number" or (given.names and j in categorical):
            raise ValueError(
                f"tree_ reads only numbers and the codes of categories, so it cannot read column "
                f"{given.names[j] if given.names else j!r}. Call the model's own method, which encodes X."
            )
    coded = Column("categorical", tuple(range((rules.category_keys & CODE_MASK).max(initial=0) + 1)))
    columns = tuple(coded if j in categorical else NUMBER for j in range(tree.n_features))
    return Schema(None, columns).encode(matrix, check_input=False, owner="the tree")


def _find_leaves(tree: Tree, X: object) -> Integers:
    return run_predict("cpu", None, _encoded(tree, X), 1, Ensemble((tree,)).leaves)[:, 0]


Tree._find_leaves = _find_leaves
