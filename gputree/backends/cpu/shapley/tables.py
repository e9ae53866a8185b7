"""Terms and worths that are looked up, since all rows with the same sides in a subtree share them.

A subtree's terms depend only on a row's sides at the splits above it and in it. Where those are few, they
are the bits of a *pattern*. One sweep over made-up rows, one for each pattern, fills the tables of all such
subtrees at once. A real row then needs a sweep only over the splits above them, the *crown*, and gets the
very bits that a whole sweep would give it.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csc_array

from gputree.backends.cpu.shapley.sweep import Sweep
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Array, Floats, Integers, Mask

_MOST_BITS = 15
"""A pattern is a uint16."""
_MOST_ENTRIES = 2**22
"""Those of the tables that one thread holds."""
_LOOKUP_STEPS = 0.5
"""Looking up a term or a worth takes about as long as this many steps of a sweep."""


def best_bits(game: Game, splits: Integers, n_rows: int) -> int:
    """The length of pattern that leaves the least work for so many rows. It is 0 if tables do not pay."""
    if n_rows < 2**5:
        return 0
    n_points, lengths = len(game.points), np.arange(_MOST_BITS + 1)
    needed = game.nodes.depths[splits] + game.nodes.n_splits[splits]
    n_tabled = np.bincount(needed, minlength=len(lengths))[: len(lengths)].cumsum()
    n_entries = len(splits) << lengths
    n_subtrees = np.minimum(n_tabled, len(splits) - n_tabled)
    saved = n_tabled * (n_points - _LOOKUP_STEPS) - n_subtrees * n_points * _LOOKUP_STEPS / 2
    gains = n_rows * saved - n_entries * n_points
    return int(np.where(n_entries * game.width * n_points <= _MOST_ENTRIES, gains, 0).clip(0).argmax())


def adder(places: Integers, n_sums: int) -> csc_array:
    """The matrix (sums, items) whose product adds each item to the sum at its place."""
    count = len(places)
    return csc_array((np.ones(count, np.int64), places, np.arange(count + 1)), (n_sums, count))


class Tables:
    """Those of the largest subtrees, among some whole trees, whose patterns have at most ``n_bits``.

    Attributes
    ----------
    crown : the sweep over the splits above the subtrees, or None if there are none.
    lines : for each table of terms, the line of the sums that it adds to.
    """

    def __init__(self, router: Router, game: Game, splits: Integers, n_bits: int) -> None:
        nodes, n_patterns = game.nodes, 2**n_bits
        is_tabled = nodes.depths[splits] + nodes.n_splits[splits] <= n_bits
        self.crown = None if is_tabled.all() else Sweep(router, game, splits[~is_tabled])
        tabled = splits[is_tabled]
        roots = tabled[~np.isin(nodes.parents[tabled], tabled)]
        bits, self._places = _bits(game, splits, is_tabled, roots, n_bits)

        whole = Sweep(router, game, splits)
        goes_left = (np.arange(n_patterns) >> bits[splits.searchsorted(whole.splits), None] & 1).astype(bool)
        worths = np.empty((len(game.points), len(whole.forks), n_patterns))
        terms = whole.run(goes_left, whole.tip_values, worths)

        # The forks of one subtree that add to one line share a table.
        fork_nodes, n_lines = whole.forks // game.width, game.n_lines * game.width
        forks = np.flatnonzero(is_tabled[splits.searchsorted(fork_nodes)])
        subtrees = roots.searchsorted(fork_nodes[forks], "right") - 1
        keys, tables = np.unique(subtrees * n_lines + whole.lines[forks], return_inverse=True)
        self._term_subtrees, self.lines = np.divmod(keys, n_lines)
        self._terms = adder(tables, len(keys)) @ terms[forks]

        if self.crown:
            tips, order = self.crown.tips, whole.forks.argsort()
            self._worth_subtrees = roots[:-1].searchsorted(tips // game.width)
            self._worths = np.empty((len(game.points), len(tips), n_patterns))
            self._worths[:] = self.crown.tip_values
            is_root = np.isnan(self.crown.tip_values.ravel())
            self._worths[:, is_root] = worths[:, order[whole.forks[order].searchsorted(tips[is_root])]]

    def patterns(self, goes_left: Mask) -> Array:
        """Each subtree's pattern (subtrees, rows), from the sides (splits, rows) in the whole trees."""
        sides = np.concatenate([goes_left, np.zeros_like(goes_left[:1])])
        patterns = np.zeros((self._places.shape[1], sides.shape[1]), dtype=np.uint16)
        for places in self._places[::-1]:
            patterns += patterns
            patterns += sides.take(places, axis=0)
        return patterns

    def terms(self, patterns: Array) -> Integers:
        """What goes to each of ``lines``, in shape (tables, rows)."""
        return _look_up(self._terms, patterns[self._term_subtrees])

    def worths(self, patterns: Array) -> Floats:
        """Those of the crown's tips, in shape (points, tips, rows)."""
        return _look_up(self._worths, patterns[self._worth_subtrees])


def _look_up(tables: Array, patterns: Array) -> Array:
    """From tables (..., tables, patterns), and the rows' patterns (tables, rows) for each."""
    *shape, n_tables, n_patterns = tables.shape
    index = patterns + n_patterns * np.arange(n_tables)[:, None]
    return tables.reshape(*shape, n_tables * n_patterns).take(index, axis=-1, mode="wrap")


def _bits(
    game: Game, splits: Integers, is_tabled: Mask, roots: Integers, n_bits: int
) -> tuple[Integers, Integers]:
    """Each split's bit, and for each bit and subtree the place of its split, or one past them if it has none.

    A split of the crown has the bit of its depth. Those of a subtree have the next bits, in turn.
    """
    nodes, tabled = game.nodes, np.flatnonzero(is_tabled)
    subtrees = roots.searchsorted(splits[tabled], "right") - 1
    bits = np.minimum(nodes.depths[splits], n_bits)
    bits[tabled] = tabled + (nodes.depths[roots] - splits.searchsorted(roots))[subtrees]

    places = np.full((n_bits, len(roots)), len(splits))
    places[bits[tabled], subtrees] = tabled
    subtrees, above = np.arange(len(roots)), nodes.parents[roots]
    while (subtrees := subtrees[above >= 0]).size:
        above = above[above >= 0]
        places[nodes.depths[above], subtrees] = splits.searchsorted(above)
        above = nodes.parents[above]
    return bits, places
