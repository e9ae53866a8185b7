"""The sums of the terms of a few trees, for a block of rows at a time."""

import numpy as np

from gputree.backends.cpu.shapley.sweep import Sweep
from gputree.backends.cpu.shapley.tables import Tables, adder
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Integers, Mask


class TreeBatch:
    """Some whole trees, with tables for patterns of ``n_bits`` unless that is 0.

    Attributes
    ----------
    splits : the router's numbers, ascending.
    lines : those of the sums that the trees add to.
    n_steps : about the work for one row.
    """

    def __init__(self, router: Router, game: Game, splits: Integers, n_bits: int) -> None:
        self.splits = splits
        self.tables = tables = Tables(router, game, splits, n_bits) if n_bits else None
        self.sweep = sweep = tables.crown if tables else Sweep(router, game, splits)
        looked_up, swept = tables.lines if tables else splits[:0], sweep.lines if sweep else splits[:0]
        self.lines = np.flatnonzero(np.bincount(np.concatenate([looked_up, swept])))
        self.n_steps = len(looked_up) // 2 + 1
        if tables:
            self._table_adder = adder(self.lines.searchsorted(looked_up), len(self.lines))
        if sweep:
            self._sweep_adder = adder(self.lines.searchsorted(swept), len(self.lines))
            self._swept = splits.searchsorted(sweep.splits)
            self.n_steps += max(len(sweep.splits), len(sweep.forks)) * len(game.points)

    def sums(self, goes_left: Mask) -> Integers:
        """In shape (lines, rows), from the rows' sides (splits, rows)."""
        tables, sweep = self.tables, self.sweep
        sums = np.zeros((len(self.lines), goes_left.shape[1]), dtype=np.int64)
        if tables:
            patterns = tables.patterns(goes_left)
            sums += self._table_adder @ tables.terms(patterns)
        if sweep:
            worths = tables.worths(patterns) if tables else sweep.tip_values
            sums += self._sweep_adder @ sweep.run(goes_left.take(self._swept, axis=0), worths)
        return sums
