"""The training data's class shares in a tree whose ``value`` was clipped by ``monotonic_cst``.

Such a tree has two classes, and its impurities are still the data's. So a node's impurity gives the share
of its smaller class, and it remains to find which class that is.
"""

import numpy as np
from scipy.special import entr

from gputree.model.rules import LEAF
from gputree.model.tree import Tree
from gputree.typing import Floats, Mask

_NOISE = 1e-7
"""Impurity barely changes near shares of one half, so a share found from it has only about 8 good digits."""


def unclipped_shares(tree: Tree, criterion: str) -> tuple[Floats, Mask]:
    """Each node's share of the second class, and whether it is certain. If not, it may be 1 minus that."""
    predicted = tree.value[:, 0, 1]
    lead = 0.5 - _minority_shares(tree.impurity, criterion)
    lead[lead < _NOISE] = 0.0
    signs, group = _signs_within_groups(tree, lead * tree.weighted_n_node_samples)
    lead *= signs
    # Clipping never reverses the order of two siblings' shares. So one pair whose predictions still differ
    # shows whether the signs of its whole group are the right way round.
    is_split = tree.children_left != LEAF
    left, right = tree.children_left[is_split], tree.children_right[is_split]
    agreement = (predicted[left] - predicted[right]) * (lead[left] - lead[right])
    votes = np.bincount(group[left], agreement, tree.node_count).astype(np.float64)
    votes[0] = predicted[0] - 0.5  # the root is never clipped
    shares = 0.5 + np.copysign(1.0, votes[group]) * lead
    is_certain = (abs(votes[group]) > _NOISE**2) | (lead == 0)
    return np.where(abs(shares - predicted) < _NOISE, predicted, shares), is_certain


def _minority_shares(impurity: Floats, criterion: str) -> Floats:
    """By bisection, since entropy has no inverse in closed form."""
    shares = np.zeros(len(impurity))
    for step in 0.5 ** np.arange(2, 54):
        tried = shares + step
        rest = 1 - tried
        reached = 2 * tried * rest if criterion == "gini" else (entr(tried) + entr(rest)) / np.log(2)
        shares = np.where(reached <= impurity, tried, shares)
    return shares


def _signs_within_groups(tree: Tree, surplus: Floats) -> tuple[np.ndarray, np.ndarray]:
    """A sign and a group for each node. Within a group, nodes of the same sign have the same larger class.

    ``surplus`` is the weight by which a node's larger class leads. The children's signed surpluses add up to
    the parent's: a parent at +5 with children of 8 and 3 has them at +8 and -3. A parent at 0 says nothing of
    which child is which, so its children start a group of their own.
    """
    signs, group, sizes = [1] * tree.node_count, [0] * tree.node_count, surplus.tolist()
    for node in np.flatnonzero(tree.children_left != LEAF).tolist():
        children = tree.children_left.item(node), tree.children_right.item(node)
        smaller, larger = sorted(children, key=sizes.__getitem__)
        signs[larger] = signs[node]
        signs[smaller] = signs[node] if sizes[node] > sizes[larger] else -signs[node]
        group[smaller] = group[larger] = group[node] if sizes[node] else larger
    return np.array(signs), np.array(group)
