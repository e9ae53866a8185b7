"""One pass down some trees and one up, a level at a time. model/attributions.py has the formulas."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Floats, Integers, Mask


class _Layer(NamedTuple):
    """The splits of one depth, and how they hang together with those of the next."""

    splits: slice
    tips: slice
    """Those among the children."""
    children: Integers
    """(2, splits): each child's place in a list of the next layer's splits and then this one's tips."""
    onward: Integers
    """(next layer's splits,): the place of each in the flattened ``children``."""


def _runs(counts: Integers) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *counts.cumsum().tolist()])]


class Sweep:
    """Splits that hang together from their trees' roots down, in the order of their depths.

    The rows run along the last axis of every array, so that a gather of nodes copies long runs.

    Attributes
    ----------
    splits : (splits,), the router's numbers.
    tips : (tips,), the children that are not among the splits.
    leaf_worths : (width, 1, tips, 1), right for the tips that are leaves.
    """

    def __init__(self, router: Router, game: Game, splits: Integers) -> None:
        nodes, first = game.nodes, splits[0]
        self.splits = splits = splits[nodes.depths[splits].argsort(kind="stable")]
        children = router.children.take(splits, axis=0)
        place = np.full(children.max() + 1 - first, -1)
        place[splits - first] = np.arange(len(splits))
        self._layers, self.tips = _layers(nodes.depths[splits], children, place[children - first])
        self.leaf_worths = nodes.values[:, None, self.tips, None]

        # The sides of all splits are numbered left ones first. A last one stands for no earlier split.
        earlier = nodes.earlier[splits]
        is_right = splits >= router.children[earlier, 1]
        side = place[np.maximum(earlier - first, 0)] + is_right * len(splits)
        self._earlier_sides = np.where(earlier < 0, 2 * len(splits), side)
        self._left_shares = nodes.left_shares[splits, None]

        t, covers = game.points[:, None, None], nodes.covers[splits, None]
        inverse = 1.0 / (t + covers * (1.0 - t))
        self._known, self._slopes = t * inverse, game.weights[:, None, None] * covers * inverse * inverse

    def _pulls(self, goes_left: Mask) -> Floats:
        follows = np.concatenate([goes_left, ~goes_left, np.ones_like(goes_left[:1])])
        sides = follows[:-1].reshape(2, len(self.splits), -1)
        for layer in self._layers[1:]:
            sides[:, layer.splits] &= follows.take(self._earlier_sides[layer.splits], axis=0)
        pulls = goes_left - self._left_shares
        pulls *= sides[0] | sides[1]
        return pulls

    def _descend(self, pulls: Floats) -> list[tuple[Floats, Floats]]:
        """For each layer, ``left`` and ``reach * slope``, in shape (points, splits, rows)."""
        n_points, n_rows, noted = len(self._known), pulls.shape[1], []
        reach = np.ones((n_points, self._layers[0].splits.stop, n_rows))
        for splits, _, _, onward in self._layers:
            left = self._known[:, splits] * pulls[splits]
            left += self._left_shares[splits]
            sides = np.empty((n_points, 2, *reach.shape[1:]))
            if onward.size:
                np.subtract(reach, np.multiply(reach, left, out=sides[:, 0]), out=sides[:, 1])
            reach *= self._slopes[:, splits]
            noted.append((left, reach))
            reach = sides.reshape(n_points, -1, n_rows).take(onward, axis=1)
        return noted

    def run(self, goes_left: Mask, tip_worths: Floats, split_worths: Floats | None = None) -> Integers:
        """The terms (splits, width, rows), from the rows' sides (splits, rows).

        Worths have the shape (width, points, nodes, rows). ``split_worths`` is filled in, if it is given.
        """
        pulls = self._pulls(goes_left)
        noted, width, n_points, n_rows = self._descend(pulls), len(tip_worths), len(self._known), len(pulls.T)
        terms = np.empty((width, len(self.splits), n_rows))

        def room_for(n_splits: int, tips: slice) -> Floats:
            worths = np.empty((width, n_points, n_splits + tips.stop - tips.start, n_rows))
            worths[:, :, n_splits:] = tip_worths[:, :, tips]
            return worths

        worths = tip_worths[:, :, self._layers[-1].tips]
        for depth, (splits, _, children, _) in reversed(list(enumerate(self._layers))):
            (left, scale), count = noted.pop(), splits.stop - splits.start
            gap, right = worths.take(children[0], axis=2), worths.take(children[1], axis=2)
            gap -= right
            if depth or split_worths is not None:
                worths = room_for(count, self._layers[depth - 1].tips if depth else slice(0, 0))
                own = np.multiply(left, gap, out=worths[:, :, :count])
                own += right
                if split_worths is not None:
                    split_worths[:, :, splits] = own
            # Between the deepest leaves, all points and rows share one gap.
            products = np.multiply(gap, scale, out=gap if gap.shape[1:] == scale.shape else None)
            total = products[:, 0]
            for point in range(1, n_points):  # ``sum`` would choose its order by the arrays' shapes
                total += products[:, point]
            np.multiply(total, pulls[splits], out=terms[:, splits])
        return np.rint(terms, out=terms).transpose(1, 0, 2).astype(np.int64, order="C")


def _layers(depths: Integers, children: Integers, places: Integers) -> tuple[list[_Layer], Integers]:
    """The layers and the tips. ``places`` (splits, 2) has each child's place among the splits, or -1."""
    is_tip, counts = places < 0, np.bincount(depths)
    n_below = np.append(counts[1:], 0)
    n_tips = 2 * counts - n_below
    # Within a depth, splits are in the order of their parents. So are the tips.
    tip_places = is_tip.cumsum().reshape(-1, 2) - 1 + (n_below + n_tips - n_tips.cumsum())[depths, None]
    own_places = np.where(is_tip, tip_places, places - counts.cumsum()[depths, None]).T.copy()
    parents, sides = np.divmod(np.flatnonzero(~is_tip), 2)
    onward = parents - (counts.cumsum() - counts)[depths[parents]] + sides * counts[depths[parents]]
    layers = [
        _Layer(splits, tips, own_places[:, splits], onward[below])
        for splits, tips, below in zip(_runs(counts), _runs(n_tips), _runs(n_below), strict=True)
    ]
    return layers, children[is_tip]
