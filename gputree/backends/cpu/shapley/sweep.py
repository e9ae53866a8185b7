"""One pass down some trees and one up, a level at a time. model/attributions.py has the formulas."""

from typing import NamedTuple

import numpy as np

from gputree.backends.cpu.shapley.descent import Descent, runs
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Floats, Integers, Mask


class _Layer(NamedTuple):
    """The forks of one depth."""

    forks: slice
    splits: Integers | None
    """Each fork's place in its level of the descent. None if the forks are just those splits."""
    tips: slice
    """Those among the children."""
    children: Integers
    """(2, forks): each child's place in a list of the next layer's forks and then this one's tips."""


class Sweep:
    """Works out the terms of splits that hang together from their trees' roots down.

    A fork or a tip is named by its *key*, ``node * width + output``.

    Attributes
    ----------
    splits : the router's numbers, in the order in which ``run`` takes their sides.
    forks : keys, in the order of their depths.
    lines : (forks,), the line of the sums that each one adds to.
    tips : the keys of the children that are not among the forks.
    tip_values : (1, tips, 1), their worths. They are NaN for a fork that lies beyond these splits.
    """

    def __init__(self, router: Router, game: Game, splits: Integers) -> None:
        self._descent, values, width = Descent(router, game, splits), game.nodes.values, game.width
        self.splits, self._n_points = self._descent.splits, len(game.points)
        places, outputs = np.isnan(values.T[self.splits]).nonzero()
        nodes = self.splits[places]
        self.forks, self.lines = nodes * width + outputs, game.nodes.lines[nodes] * width + outputs
        children = router.children.take(nodes, axis=0) * width + outputs[:, None]

        first = splits[0] * width
        fork_at = np.full(children.max(initial=first) + 1 - first, -1)
        fork_at[self.forks - first] = np.arange(len(nodes))
        child_forks, depths = fork_at[children - first], game.nodes.depths[nodes]
        is_tip, counts = child_forks < 0, np.bincount(depths)
        self.tips = children[is_tip]
        self.tip_values = values[self.tips % width, self.tips // width][None, :, None]

        n_below = np.append(counts, 0)[1:]
        n_tips = 2 * counts - n_below
        tip_places = is_tip.cumsum().reshape(-1, 2) - 1 + (n_below + n_tips - n_tips.cumsum())[depths, None]
        child_places = np.where(is_tip, tip_places, child_forks - counts.cumsum()[depths, None]).T.copy()
        self._layers = []
        for forks, tips, level in zip(runs(counts), runs(n_tips), self._descent.levels, strict=False):
            is_whole = width == 1 and forks.stop - forks.start == level.stop - level.start
            own = None if is_whole else places[forks] - level.start
            self._layers.append(_Layer(forks, own, tips, child_places[:, forks]))

    def run(self, goes_left: Mask, tip_worths: Floats, fork_worths: Floats | None = None) -> Integers:
        """The terms (forks, rows), from the rows' sides (splits, rows).

        Worths have the shape (points, tips or forks, rows). ``fork_worths`` is filled in, if it is given.
        """
        pulls, n_rows = self._descent.pulls(goes_left), goes_left.shape[1]
        noted, terms = self._descent.run(pulls), np.empty((len(self.forks), n_rows))
        worths = tip_worths[:, self._layers[-1].tips] if self._layers else tip_worths
        for depth, (forks, splits, _, children) in reversed(list(enumerate(self._layers))):
            (left, scale), pull = noted[depth], pulls[self._descent.levels[depth]]
            if splits is not None:
                left, scale, pull = (array.take(splits, axis=-2) for array in (left, scale, pull))
            gap, right = worths.take(children[0], axis=1), worths.take(children[1], axis=1)
            gap -= right

            count, tips = len(pull), tip_worths[:, self._layers[depth - 1].tips if depth else slice(0)]
            worths = np.empty((self._n_points, count + tips.shape[1], n_rows))
            np.add(np.multiply(left, gap, out=left), right, out=worths[:, :count])
            worths[:, count:] = tips
            if fork_worths is not None:
                fork_worths[:, forks] = worths[:, :count]

            scale *= gap
            total = scale[0]
            for product in scale[1:]:  # ``sum`` would choose its order by the arrays' shapes
                total += product
            np.multiply(total, pull, out=terms[forks])
        return np.rint(terms, out=terms).astype(np.int64)
