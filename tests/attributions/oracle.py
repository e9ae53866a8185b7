"""Shapley values from their definition: the worth of every set of columns, one row and one node at a time."""

import math

import numpy as np
from scipy.special import roots_sh_legendre


def goes_left(rules, node, x):
    for rank, feature in enumerate(rules.feature[:, node]):
        if feature < 0 or np.isnan(x[feature]):
            continue
        if not np.isnan(threshold := rules.threshold[rank, node]):
            return (float(x[feature]) <= threshold) != (rank > 0 and rules.flipped[rank, node])
        left, right = rules.categories(node, rank)
        if x[feature] in left or x[feature] in right:
            return x[feature] in left
    return rules.missing_left[node]


def tree_worths(tree, covers, x, is_known):
    """The tree's worth (sets, outputs) for each line of ``is_known`` (sets, columns)."""
    worths = {}
    for node in reversed(range(tree.node_count)):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            worths[node] = np.tile(tree.value[node].ravel(), (len(is_known), 1))
            continue
        own = worths[left if goes_left(tree.rules, node, x) else right]
        both = (covers[left] * worths[left] + covers[right] * worths[right]) / (covers[left] + covers[right])
        worths[node] = np.where(is_known[:, [tree.feature[node]]], own, both)
    return worths[0]


def model_worths(model, x, is_known):
    if not hasattr(model, "start_"):
        trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
        return np.mean([tree_worths(own, own.weighted_n_node_samples, x, is_known) for own in trees], axis=0)
    total = np.tile(model.start_, (len(is_known), 1))
    for (_, score), member in np.ndenumerate(model.estimators_):
        tree = member.tree_
        total[:, score] += model.learning_rate * tree_worths(tree, tree.n_node_samples, x, is_known)[:, 0]
    return total


def brute_force(model, X):
    """The Shapley values (rows, columns, outputs), and the worth of the empty set."""
    matrix = model.__gputree_model__().schema.encode(X)
    n = matrix.shape[1]
    sets = np.arange(2**n)
    is_known = (sets[:, None] >> np.arange(n) & 1).astype(bool)
    weights = np.array([1 / (n * math.comb(n - 1, min(size, n - 1))) for size in is_known.sum(axis=1)])
    values = []
    for x in matrix:
        worths = model_worths(model, x, is_known)
        values.append([weights @ (worths[sets | 1 << j] - worths) for j in range(n)])
    return np.array(values), worths[0]


def leaf_by_leaf(tree, x):
    """One regression tree's Shapley values (columns,), for paths too long for brute force.

    A leaf's game is a product over the columns of its path. Its Shapley values are integrals of polynomials,
    and these points are enough to make them exact.
    """
    points, weights = roots_sh_legendre(len(x))
    values, covers = np.zeros(len(x)), tree.weighted_n_node_samples
    waiting = [(0, np.ones(len(x)), np.ones(len(x)))]
    while waiting:
        node, if_known, if_not = waiting.pop()
        if tree.children_left[node] < 0:
            factors = if_not + points[:, None] * (if_known - if_not)
            others = factors.prod(axis=1, keepdims=True) / factors
            values += tree.value[node].item() * (if_known - if_not) * (weights @ others)
            continue
        is_own = np.arange(len(x)) == tree.feature[node]
        for child, is_left in (tree.children_left[node], True), (tree.children_right[node], False):
            follows, share = goes_left(tree.rules, node, x) == is_left, covers[child] / covers[node]
            waiting.append(
                (child, if_known * np.where(is_own, follows, 1), if_not * np.where(is_own, share, 1))
            )
    return values
