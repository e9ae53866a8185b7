"""The pass down some trees, which all outputs share. model/attributions.py has the formulas."""

from itertools import pairwise

import numpy as np

from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Floats, Integers, Mask


def runs(counts: Integers) -> list[slice]:
    """Slices of these lengths, end to end."""
    return [slice(*ends) for ends in pairwise([0, *counts.cumsum().tolist()])]


class Descent:
    """Splits that hang together from their trees' roots down.

    The rows run along the last axis of every array, so that a gather of splits copies long runs.

    Attributes
    ----------
    splits : the router's numbers, in the order of their depths.
    levels : the run of ``splits`` at each depth.
    """

    def __init__(self, router: Router, game: Game, splits: Integers) -> None:
        nodes, first = game.nodes, splits[0]
        self.splits = splits = splits[nodes.depths[splits].argsort(kind="stable")]
        depths = nodes.depths[splits]
        counts = np.bincount(depths)
        self.levels, self._left_shares = runs(counts), nodes.left_shares[splits, None]
        place = np.empty(splits.max() + 1 - first, dtype=np.int64)
        place[splits - first] = np.arange(len(splits))

        def sides_from(above: Integers, n_lefts: Integers | int) -> Integers:
            """The sides that lead from these splits to ours. Left sides are numbered before right ones."""
            return place[np.maximum(above - first, 0)] + (splits >= router.children[above, 1]) * n_lefts

        # A parent's side is numbered within its level, and an earlier split's within all the splits.
        level_starts = counts.cumsum() - counts
        self._parent_sides = sides_from(nodes.parents[splits], counts[depths - 1]) - level_starts[depths - 1]
        earlier = nodes.earlier[splits]
        self._earlier_sides = np.where(earlier < 0, -1, sides_from(earlier, len(splits)))

        t, covers = game.points[:, None, None], nodes.covers[splits, None]
        inverse = 1.0 / (t + covers * (1.0 - t))
        self._known, self._slopes = t * inverse, game.weights[:, None, None] * covers * inverse * inverse

    def pulls(self, goes_left: Mask) -> Floats:
        """In the shape of the rows' sides, (splits, rows)."""
        # Whether a row has followed a column's splits as far as each side. The last line is for no split.
        follows = np.concatenate([goes_left, ~goes_left, np.ones_like(goes_left[:1])])
        sides = follows[:-1].reshape(2, len(self.splits), -1)
        for level in self.levels[1:]:
            sides[:, level] &= follows.take(self._earlier_sides[level], axis=0)
        pulls = goes_left - self._left_shares
        pulls *= sides[0] | sides[1]
        return pulls

    def run(self, pulls: Floats) -> list[tuple[Floats, Floats]]:
        """For each level, ``left`` and ``reach * slope``, in shape (points, splits, rows)."""
        n_points, n_rows, noted = len(self._known), pulls.shape[1], []
        reach = np.ones((n_points, self.levels[0].stop, n_rows))
        for level, below in zip(self.levels, [*self.levels[1:], None], strict=True):
            left = self._known[:, level] * pulls[level]
            left += self._left_shares[level]
            noted.append((left, own := reach))
            if below:
                sides = np.empty((n_points, 2, *own.shape[1:]))
                np.subtract(own, np.multiply(own, left, out=sides[:, 0]), out=sides[:, 1])
                reach = sides.reshape(n_points, -1, n_rows).take(self._parent_sides[below], axis=1)
            own *= self._slopes[:, level]
        return noted
