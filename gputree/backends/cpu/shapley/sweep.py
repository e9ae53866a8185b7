"""One pass down some trees and one up, a level at a time. model/attributions.py has the formulas."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Floats, Integers, Mask


class Sweep:
    """Splits that hang together from their trees' roots down, in the order of their depths.

    The rows run along the last axis of every array, so that a gather of nodes copies long runs.

    Attributes
    ----------
    splits : (splits,), the router's numbers.
    tips : (tips,), the children that are not among the splits. Their worths are given.
    """

    def __init__(self, router: Router, game: Game, splits: Integers) -> None:
        nodes, self.game = game.nodes, game
        self.splits = splits = splits[nodes.depths[splits].argsort(kind="stable")]
        counts = np.bincount(nodes.depths[splits])
        self.levels = [slice(*ends) for ends in pairwise([0, *counts.cumsum().tolist()])]

        children, first = router.children[splits].T, splits.min()
        place = np.full(children.max() + 1 - first, -1)
        place[splits - first] = np.arange(len(splits))
        self.tips = np.sort(children[place[children - first] < 0])
        place[self.tips - first] = len(splits) + np.arange(len(self.tips))
        self._children = place[children - first]

        # A level's sides are numbered left ones first. Each split of the next level hangs from one of them.
        parents, depths = np.maximum(nodes.parents[splits], first), nodes.depths[splits]
        is_right = splits == router.children[parents, 1]
        self._sides = place[parents - first] - (counts.cumsum() - counts)[depths - 1]
        self._sides += is_right * counts[depths - 1]

        # The same for all levels at once, with a last entry that stands for no earlier split.
        earlier = nodes.earlier[splits]
        is_right = splits >= router.children[earlier, 1]
        side = place[np.maximum(earlier - first, 0)] + is_right * len(splits)
        self._earlier_sides = np.where(earlier < 0, 2 * len(splits), side)
        self._left_shares = nodes.left_shares[splits, None]

        t, covers = game.points[:, None, None], nodes.covers[splits, None]
        inverse = 1.0 / (t + covers * (1.0 - t))
        self._known, self._slopes = t * inverse, game.weights[:, None, None] * covers * inverse * inverse

    def leaf_worths(self, n_rows: int) -> Floats:
        """Room for the worths (width, points, splits + tips, rows), with those of the leaves filled in."""
        game, n_splits = self.game, len(self.splits)
        worths = np.empty((game.width, len(game.points), n_splits + len(self.tips), n_rows))
        worths[:, :, n_splits:] = game.nodes.values[:, None, self.tips, None]
        return worths

    def _pulls(self, goes_left: Mask) -> Floats:
        n_splits = len(self.splits)
        follows = np.concatenate([goes_left, ~goes_left, np.ones_like(goes_left[:1])])
        sides = follows[:-1].reshape(2, n_splits, -1)
        for level in self.levels[1:]:
            sides[:, level] &= follows.take(self._earlier_sides[level], axis=0)
        pulls = goes_left - self._left_shares
        pulls *= sides[0] | sides[1]
        return pulls

    def run(self, goes_left: Mask, worths: Floats) -> Integers:
        """The terms (splits, width, rows), from the rows' sides (splits, rows).

        ``worths`` is (width, points, splits + tips, rows). It holds the tips', and is given the splits'.
        """
        known, slopes, pulls = self._known, self._slopes, self._pulls(goes_left)
        width, n_points, _, n_rows = worths.shape
        lefts, reaches = [], [np.ones((n_points, self.levels[0].stop, n_rows))]
        for level, below in zip(self.levels, [*self.levels[1:], None], strict=True):
            left, reach = known[:, level] * pulls[level], reaches[-1]
            left += self._left_shares[level]
            lefts.append(left)
            if below:
                sides = np.empty((n_points, 2, *reach.shape[1:]))
                np.subtract(reach, np.multiply(reach, left, out=sides[:, 0]), out=sides[:, 1])
                reaches.append(sides.reshape(n_points, -1, n_rows).take(self._sides[below], axis=1))
            reach *= slopes[:, level]

        terms = np.empty((width, len(self.splits), n_rows))
        for level in reversed(self.levels):
            gap, right = (worths.take(own[level], axis=2) for own in self._children)
            gap -= right
            np.add(right, lefts.pop() * gap, out=worths[:, :, level])
            gap *= reaches.pop()
            total = gap[:, 0]
            for point in range(1, n_points):  # ``sum`` would choose its order by the arrays' shapes
                total += gap[:, point]
            np.multiply(total, pulls[level], out=terms[:, level])
        return np.rint(terms, out=terms).transpose(1, 0, 2).astype(np.int64, order="C")
