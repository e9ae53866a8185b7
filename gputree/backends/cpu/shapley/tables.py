"""Terms and worths that are looked up, since all rows with the same sides in a subtree share them.

A subtree's terms depend only on a row's sides at the splits above it and in it. Where those are few, they
are the bits of a *pattern*. One sweep over made-up rows, one for each pattern, fills the tables of all such
subtrees at once. A real row then needs a sweep only over the splits above them, the *crown*, and gets the
very bits that a whole sweep would give it.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from gputree.backends.cpu.shapley.sweep import Sweep
from gputree.model.attributions import Game
from gputree.model.router import Router
from gputree.typing import Floats, Integers, Mask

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


class Tables:
    """Those of the largest subtrees, among some whole trees, whose patterns have at most ``n_bits``.

    Attributes
    ----------
    crown : the splits above the subtrees.
    splits : those in the subtrees.
    roots : the subtrees' own, ascending.
    lines : for each table of terms, the game's line that it adds to.
    """

    def __init__(self, router: Router, game: Game, splits: Integers, n_bits: int) -> None:
        nodes, n_patterns = game.nodes, 2**n_bits
        is_tabled = nodes.depths[splits] + nodes.n_splits[splits] <= n_bits
        self.crown, self.splits = splits[~is_tabled], splits[is_tabled]
        is_root = ~np.isin(nodes.parents[self.splits], self.splits)
        self.roots, self._subtree_of = self.splits[is_root], is_root.cumsum() - 1

        # A split of the crown has the bit of its depth. Those of a subtree have the next bits, in turn.
        place_in_subtree = np.arange(len(self.splits)) - np.flatnonzero(is_root)[self._subtree_of]
        bits = np.minimum(nodes.depths[splits], n_bits)
        bits[is_tabled] = nodes.depths[self.roots][self._subtree_of] + place_in_subtree

        # For each bit and subtree, the place of its split among ``splits``, or one past them if it has none.
        self._places = np.full((n_bits, len(self.roots)), len(splits))
        self._places[bits[is_tabled], self._subtree_of] = np.flatnonzero(is_tabled)
        subtrees, above = np.arange(len(self.roots)), nodes.parents[self.roots]
        while (subtrees := subtrees[above >= 0]).size:
            above = above[above >= 0]
            self._places[nodes.depths[above], subtrees] = splits.searchsorted(above)
            above = nodes.parents[above]

        whole = Sweep(router, game, splits)
        order = splits.searchsorted(whole.splits)
        goes_left = (np.arange(n_patterns) >> bits[order, None] & 1).astype(bool)
        worths = np.empty((game.width, len(game.points), len(splits), n_patterns))
        terms, place = whole.run(goes_left, whole.leaf_worths, worths), order.argsort()
        self._add_up_by_line(game, terms, place[is_tabled])

        # Each subtree's worths for all patterns, and then one worth for each leaf that hangs from the crown.
        children = router.children[self.crown].ravel()
        self._leaves = np.sort(children[nodes.n_splits[children] == 0])
        shape = game.width, len(game.points)
        of_subtrees = worths.take(place[is_tabled][is_root], axis=2).reshape(*shape, -1)
        of_leaves = np.broadcast_to(nodes.values[:, None, self._leaves], (*shape, len(self._leaves)))
        self._worths, self._n_patterns = np.concatenate([of_subtrees, of_leaves], axis=2), n_patterns

    def _add_up_by_line(self, game: Game, terms: Integers, places: Integers) -> None:
        """Splits of one subtree on one column need only one table between them."""
        pairs, pair_of = np.unique(
            self._subtree_of * game.n_lines + game.nodes.lines[self.splits], return_inverse=True
        )
        self._subtrees, self.lines = np.divmod(pairs, game.n_lines)
        adder = csr_array((np.ones_like(places), (pair_of, places)), (len(pairs), len(terms)))
        self._terms = (adder @ terms.reshape(len(terms), -1)).reshape(len(pairs), *terms.shape[1:])

    def patterns(self, goes_left: Mask) -> Integers:
        """Each subtree's pattern (subtrees, rows), from the sides (splits, rows) in the whole trees."""
        sides = np.concatenate([goes_left, np.zeros_like(goes_left[:1])])
        patterns = np.zeros((len(self.roots), sides.shape[1]), dtype=np.uint16)
        for places in self._places[::-1]:
            patterns += patterns
            patterns += sides.take(places, axis=0)
        return patterns.astype(np.int64)

    def terms(self, patterns: Integers) -> Integers:
        """What goes to each of ``lines``, in shape (tables, width, rows)."""
        n_tables, width, n_patterns = self._terms.shape
        starts = n_patterns * np.arange(n_tables * width).reshape(n_tables, width, 1)
        return self._terms.take(patterns[self._subtrees, None] + starts, mode="wrap")

    def worths(self, patterns: Integers, tips: Integers) -> Floats:
        """Those of the crown's tips, in shape (width, points, tips, rows)."""
        subtrees = self.roots[:-1].searchsorted(tips)
        index = patterns[subtrees] + self._n_patterns * subtrees[:, None]
        leaves = np.flatnonzero(self.roots[subtrees] != tips)
        index[leaves] = self._n_patterns * len(self.roots) + self._leaves.searchsorted(tips[leaves, None])
        return self._worths.take(index, axis=2, mode="wrap")
