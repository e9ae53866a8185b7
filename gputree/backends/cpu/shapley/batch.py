"""The sums of the terms of a few trees, for a block of rows at a time."""

import numpy as np
from scipy.sparse import csc_array

from gputree.backends.cpu.shapley.sweep import Sweep
from gputree.backends.cpu.shapley.tables import Tables
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Integers, Mask


class TreeBatch:
    """Some whole trees, with tables for patterns of ``n_bits`` unless that is 0.

    Attributes
    ----------
    splits : the router's numbers, ascending.
    lines : those of the game's lines that the trees add to.
    n_steps : about the work for one row.
    """

    def __init__(self, router: Router, game: Game, splits: Integers, n_bits: int) -> None:
        self.game, self.splits = game, splits
        self.lines = np.flatnonzero(np.bincount(game.nodes.lines[splits]))
        self.tables = Tables(router, game, splits, n_bits) if n_bits else None
        crown = self.tables.crown if self.tables else splits
        self.sweep = Sweep(router, game, crown) if crown.size else None
        self.n_steps = game.width * (len(crown) * len(game.points) + (len(splits) - len(crown)) // 2 + 1)
        if self.tables:
            self._table_adder = self._adder(self.tables.lines)
        if self.sweep:
            self._sweep_adder = self._adder(game.nodes.lines[self.sweep.splits])
            self._swept = splits.searchsorted(self.sweep.splits)

    def _adder(self, lines: Integers) -> csc_array:
        """The matrix that adds up terms, which go to these lines, into the batch's own lines."""
        places, count = self.lines.searchsorted(lines), len(lines)
        return csc_array((np.ones(count, np.int64), places, np.arange(count + 1)), (len(self.lines), count))

    def sums(self, goes_left: Mask) -> Integers:
        """In shape (lines, width, rows), from the rows' sides (splits, rows)."""
        n_rows, tables, sweep = goes_left.shape[1], self.tables, self.sweep
        sums = np.zeros((len(self.lines), self.game.width * n_rows), dtype=np.int64)
        if tables:
            patterns = tables.patterns(goes_left)
            sums += self._table_adder @ tables.terms(patterns).reshape(len(tables.lines), -1)
        if sweep:
            worths = tables.worths(patterns, sweep.tips) if tables else sweep.leaf_worths
            terms = sweep.run(goes_left.take(self._swept, axis=0), worths)
            sums += self._sweep_adder @ terms.reshape(len(sweep.splits), -1)
        return sums.reshape(len(self.lines), -1, n_rows)
