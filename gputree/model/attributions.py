"""The game whose Shapley values explain a model's trees, laid out for the backends to solve.

Given a set of known columns, a row walks down a tree. At a split on a known column it takes its own side,
whether the split, a surrogate or the default chose that. At any other split it takes both sides, in
proportion to their *covers*: the training weight that went there. The set's worth is the mean leaf value.

Let each column be known with probability ``t``. A column's Shapley value is the slope of the expected worth
in that column's own probability, integrated over ``t`` from 0 to 1. The slope is a polynomial in ``t``, so
Gauss-Legendre quadrature gives the integral from a few *points*. At each point, and for each split::

    pull   = goes_left - left_share, or 0 if the row strayed from this path at an earlier split on the column
    known  = t / (t + cover * (1 - t))     the chance that the column is known, given that the walk came here
    left   = left_share + pull * known     the chance of going left
    reach  = the parent's reach, times its chance of coming this way
    gap    = the left child's worth - the right child's worth
    worth  = the right child's worth + left * gap

The split's *term* is ``pull * sum(reach * slope * gap)`` over the points, where ``slope`` is the derivative
of ``known`` times the point's weight. A column's value is the sum of its splits' terms. Every factor is a
probability or a mean of leaf values, so depth costs no precision. Terms are rounded to integers, and their
sum is the same in any order and on any device.

A *fork* is a split together with an output in which the leaves below it differ. Only forks have terms: most
subtrees of a classifier hold few of its classes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from gputree.model.ensemble import Ensemble
from gputree.model.router import Router
from gputree.typing import ArrayModule, Floats, Integers

_SUM_BITS = 62


class Nodes(NamedTuple):
    """What the game adds to each node of the router. All but ``values`` have the shape (nodes,)."""

    depths: Integers
    n_splits: Integers
    """The number of splits in the node's subtree, its own included."""
    parents: Integers
    """-1 at a root."""
    earlier: Integers
    """The nearest split above on the same column, or -1."""
    left_shares: Floats
    """The left child's share of the two children's covers."""
    covers: Floats
    """The product of the shares of the sides that lead here, over the earlier splits on the same column."""
    lines: Integers
    """The line of the sums that a split's terms go to. Each used column has one for each boosted score."""
    values: Floats
    """(width, nodes): what the node's leaves add to the result, less a constant for each tree, in ``units``.
    It is NaN at a fork."""


@dataclass(frozen=True, eq=False)
class Game:
    """All that the Shapley values of one ensemble need, besides its router and the rows."""

    nodes: Nodes
    points: Floats
    weights: Floats
    """(points,): those of the quadrature."""
    features: Integers
    """The columns that some split uses. The others get zeros."""
    n_splits: int
    n_lines: int
    units: Floats
    """(width,): what 1 stands for in the sums."""
    is_mirrored: bool
    """Whether only the second of two classes is worked out, as the first one's values are their negatives."""
    n_scores: int
    """The length of the ensemble's raw score."""

    @property
    def width(self) -> int:
        """The number of outputs that each tree's terms are worked out for."""
        return len(self.units)

    @cached_property
    def n_steps(self) -> int:
        """The work for one row: a step for each fork and point."""
        return int(np.isnan(self.nodes.values).sum()) * len(self.points)

    def values_from(self, xp: ArrayModule, sums: Integers) -> Floats:
        """From the sums of terms (lines, width, rows) to Shapley values (rows, used columns, scores)."""
        values = sums * xp.asarray(self.units)[:, None]
        if self.is_mirrored:
            values = xp.stack([0.0 - values, values], axis=2)
        return values.reshape(len(self.features), self.n_scores, sums.shape[2]).transpose(2, 0, 1)


def game_of(ensemble: Ensemble) -> Game:
    """The ensemble's game, which is laid out once."""
    prepared = ensemble.router.prepared
    if Game not in prepared:
        prepared[Game] = _lay_out(ensemble)
    return prepared[Game]


def expected_worth(ensemble: Ensemble) -> Floats:
    """That of the empty set, in shape (scores,). A notebook shows it for any model, so it needs no game."""
    router, start = ensemble.router, ensemble.start
    if expected_worth not in router.prepared:
        worths, left_shares = ensemble.values.copy(), _left_shares(ensemble)
        for level in reversed(_levels(ensemble)[1]):
            left, right = worths.take(router.children[level].T, axis=0)
            worths[level] = right + left_shares[level, None] * (left - right)
        router.prepared[expected_worth] = worths[router.roots]
    of_trees = router.prepared[expected_worth]
    return of_trees.mean(axis=0) if start is None else start + of_trees.reshape(-1, len(start)).sum(axis=0)


def n_points_for(n_columns: int) -> int:
    """The points for paths with up to so many distinct columns.

    Half as many points as columns are exact. On a long path, far fewer leave only rounding errors.
    """
    return max(1, min((n_columns + 1) // 2, math.ceil(4.25 * math.sqrt(n_columns))))


def _lay_out(ensemble: Ensemble) -> Game:
    router, trees, start = ensemble.router, ensemble.trees, ensemble.start
    feature, (left, right) = router.rules.feature[0], router.children.T
    splits = np.flatnonzero(feature >= 0)
    parents = np.full(len(feature), -1)
    parents[left[splits]] = parents[right[splits]] = splits
    depths, levels = _levels(ensemble)
    earlier, left_shares = _earlier_splits(feature, parents, splits), _left_shares(ensemble)

    covers, n_columns = np.ones(len(feature)), np.zeros_like(depths)
    for level in levels:
        above = earlier[level]
        share_above = np.where(level < right[above], left_shares[above], 1.0 - left_shares[above])
        covers[level] = np.where(above < 0, 1.0, covers[above] * share_above)
        n_columns[left[level]] = n_columns[right[level]] = n_columns[level] + (above < 0)

    # Each tree's values are taken from its root's, so that a large offset of y costs no digits.
    tree_of = (depths == 0).cumsum() - 1
    values = ensemble.values - ensemble.values[router.roots[tree_of]]
    values[splits] = 0.0
    if start is None:
        values /= len(trees)
    is_mirrored = trees[0].max_n_classes == 2
    values = values[:, 1::2] if is_mirrored else values
    units = _units(router, values)
    values = values / units
    for level in reversed(levels):
        values[level] = np.where(values[left[level]] == values[right[level]], values[left[level]], np.nan)

    features, n_parts = np.unique(feature[splits]), 1 if start is None else len(start)
    lines = features.searchsorted(feature) * n_parts + tree_of % n_parts
    n_splits = np.concatenate([(tree.subtree_ends - np.arange(tree.node_count)) // 2 for tree in trees])
    nodes = Nodes(depths, n_splits, parents, earlier, left_shares, covers, lines, values.T.copy())
    points, weights = roots_sh_legendre(n_points_for(int(n_columns.max())))
    n_lines, n_scores = len(features) * n_parts, ensemble.values.shape[1] * n_parts
    return Game(nodes, points, weights, features, len(splits), n_lines, units, is_mirrored, n_scores)


def _levels(ensemble: Ensemble) -> tuple[Integers, list[Integers]]:
    """Each node's depth, and the splits at each depth."""
    depths = np.concatenate([tree.node_depths for tree in ensemble.trees])
    splits = np.flatnonzero(ensemble.router.rules.feature[0] >= 0)
    by_depth = splits[depths[splits].argsort()]
    return depths, np.split(by_depth, np.bincount(depths[splits]).cumsum()[:-1])


def _left_shares(ensemble: Ensemble) -> Floats:
    """A boosted tree's weights are sums of Hessians, so its rows are counted instead, as LightGBM does."""
    name = "weighted_n_node_samples" if ensemble.start is None else "n_node_samples"
    covers = np.concatenate([getattr(tree, name) for tree in ensemble.trees])
    # Weights may have overflowed or vanished, and their sum must do neither.
    left, right = np.clip(covers, np.finfo(float).tiny, np.finfo(float).max / 2)[ensemble.router.children.T]
    return left / (left + right)


def _earlier_splits(feature: Integers, parents: Integers, splits: Integers) -> Integers:
    """For each split, the nearest one above it on the same column. All climb together until they find it."""
    earlier, above = np.full(len(feature), -1), parents[splits]
    while len(splits):
        is_found = (above < 0) | (feature[above] == feature[splits])
        earlier[splits[is_found]] = above[is_found]
        splits, above = splits[~is_found], parents[above[~is_found]]
    return earlier


def _units(router: Router, values: Floats) -> Floats:
    """Powers of two in which any Shapley value fits an int64: none exceeds the sum of the trees' ranges."""
    highest, lowest = np.maximum.reduceat(values, router.roots), np.minimum.reduceat(values, router.roots)
    _, exponents = np.frexp((highest - lowest).sum(axis=0))
    return np.ldexp(1.0, np.maximum(exponents - _SUM_BITS, np.finfo(float).minexp))
