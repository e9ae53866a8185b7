"""The rules that send a row left or right, shared by fitting and prediction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Protocol

import numpy as np

from gputree.typing import ArrayModule, Floats, Integers, Mask

UNDEFINED = -2
"""The feature and threshold of a rule that does not exist, as in scikit-learn's leaves."""
LEAF = -1
CODE_MASK = 2**32 - 1

Decide = Callable[[Integers, Integers, int], tuple[Mask, Mask]]
"""``Rules.decide`` for given rules and a given X."""


class MatrixReader(Protocol):
    """The part of a backend that applying a rule takes."""

    xp: ArrayModule

    def values(self, X: np.ndarray, rows: Integers, features: Integers) -> Floats: ...


@dataclass(frozen=True)
class Rules:
    """Each node's rules in the order that they are tried: the split, then its surrogates.

    A rule's place in that order is its *rank*, which is 0 for the split. A numeric rule sends
    ``x <= threshold`` left, or right if it is flipped. A categorical rule has a NaN threshold and lists its
    categories. A missing value or an unlisted category passes to the next rule, and after the last one
    follows ``missing_left``.
    """

    feature: Integers
    """(rules, nodes)."""
    threshold: Floats
    """(rules, nodes)."""
    flipped: Mask
    """(rules, nodes)."""
    agreement: Floats
    """(rules, nodes): the share of the weight on which a surrogate agrees with the split."""
    missing_left: Mask
    """(nodes,)."""
    category_keys: Integers
    """Ascending: ``(node * rules + rank) << 32 | code`` for each listed category."""
    category_left: Mask
    """The side of each of ``category_keys``."""

    def __setstate__(self, state: dict[str, np.ndarray]) -> None:
        """Pickles of a bare tree from format version 1 call the last two fields ``level_keys`` and so on."""
        vars(self).update({name.replace("level_", "category_"): array for name, array in state.items()})

    @classmethod
    def blank(cls, xp: ArrayModule, n_rules: int, n_nodes: int) -> Rules:
        shape = n_rules, n_nodes
        return cls(
            feature=xp.full(shape, UNDEFINED, dtype=np.int64),
            threshold=xp.full(shape, UNDEFINED, dtype=np.float64),
            flipped=xp.zeros(shape, dtype=bool),
            agreement=xp.zeros(shape, dtype=np.float64),
            missing_left=xp.zeros(n_nodes, dtype=bool),
            category_keys=xp.zeros(0, dtype=np.int64),
            category_left=xp.zeros(0, dtype=bool),
        )

    @classmethod
    def of_splits(cls, xp: ArrayModule, feature: Integers, threshold: Floats, missing_left: Mask) -> Rules:
        """One rule for each node, with no category listed yet."""
        shape, no_keys, no_sides = (1, feature.size), xp.empty(0, dtype=np.int64), xp.empty(0, dtype=bool)
        flipped, agreement = xp.zeros(shape, dtype=bool), xp.zeros(shape)
        return cls(feature[None], threshold[None], flipped, agreement, missing_left, no_keys, no_sides)

    @classmethod
    def concatenate(cls, xp: ArrayModule, parts: Sequence[Rules]) -> Rules:
        """Join the rules of consecutive runs of nodes, which have the same number of rules each."""
        arrays = {item.name: [getattr(part, item.name) for part in parts] for item in fields(cls)}
        first_rule = 0
        for index, part in enumerate(parts):
            if part.category_keys.size:
                arrays["category_keys"][index] = part.category_keys + (first_rule << 32)
            first_rule += part.feature.size
        return cls(**{name: xp.concatenate(pieces, axis=-1) for name, pieces in arrays.items()})

    def convert(self, function: Callable[[np.ndarray], np.ndarray]) -> Rules:
        return Rules(**{item.name: function(getattr(self, item.name)) for item in fields(self)})

    def take(self, xp: ArrayModule, nodes: Integers) -> Rules:
        """The rules of the given nodes. Only a node that lists no category may be taken twice."""
        keys, sides = self.category_keys, self.category_left
        if keys.size:
            n_rules, n_nodes = self.feature.shape
            renumbered = xp.full(n_nodes, -1, dtype=np.int64)
            renumbered[nodes] = xp.arange(len(nodes))
            old = (keys >> 32) // n_rules
            new = renumbered.take(old)
            kept = xp.flatnonzero(new >= 0)
            keys = (keys + (((new - old) * n_rules) << 32)).take(kept)
            order = keys.argsort(kind="stable")
            keys, sides = keys.take(order), sides.take(kept.take(order))
        per_node: list = [self.feature, self.threshold, self.flipped, self.agreement, self.missing_left]
        return Rules(*[array.take(nodes, axis=-1) for array in per_node] + [keys, sides])

    def first_categories(self, count: int) -> Rules:
        """With only so many of the listed categories. The others' memory is let go."""
        keys, sides = self.category_keys[:count].copy(), self.category_left[:count].copy()
        return replace(self, category_keys=keys, category_left=sides)

    def part(self, nodes: slice) -> Rules:
        """The rules of a run of nodes, on the host. They share memory where they can."""
        keys, sides, n_rules = self.category_keys, self.category_left, len(self.feature)
        if keys.size:
            first_key = nodes.start * n_rules << 32
            listed = slice(*keys.searchsorted([first_key, nodes.stop * n_rules << 32]))
            keys, sides = keys[listed] - first_key, sides[listed]
        per_node: list = [self.feature, self.threshold, self.flipped, self.agreement, self.missing_left]
        return Rules(*[np.ascontiguousarray(array[..., nodes]) for array in per_node] + [keys, sides])

    def categories(self, node: int, rank: int = 0) -> tuple[Integers, Integers]:
        """The codes that one categorical rule sends left, and those that it sends right."""
        rule = int(node) * len(self.feature) + rank
        listed = slice(*self.category_keys.searchsorted([rule << 32, (rule + 1) << 32]))
        codes, left = self.category_keys[listed] & CODE_MASK, self.category_left[listed]
        return codes[left], codes[~left]

    def decide(
        self, backend: MatrixReader, X: np.ndarray, rows: Integers, nodes: Integers, rank: int
    ) -> tuple[Mask, Mask]:
        """Whether each row's rule of this rank sends it left, and whether it decides at all."""
        xp = backend.xp
        feature, threshold = self.feature[rank].take(nodes), self.threshold[rank].take(nodes)
        x = backend.values(X, rows, xp.maximum(feature, 0))
        left = x <= threshold
        decided = left | (x > threshold)
        if self.category_keys.size:
            asked = xp.flatnonzero(xp.isnan(threshold) & ~xp.isnan(x))
            rule = nodes.take(asked).astype(np.int64) * len(self.feature) + rank
            keys = rule << 32 | x.take(asked).astype(np.int64)
            found = xp.minimum(xp.searchsorted(self.category_keys, keys), self.category_keys.size - 1)
            decided[asked] = self.category_keys.take(found) == keys
            left[asked] = self.category_left.take(found)
        if rank:
            left ^= self.flipped[rank].take(nodes)
            decided &= feature >= 0
        return left, decided

    def fall_back(
        self,
        backend: MatrixReader,
        X: np.ndarray,
        rows: Integers,
        nodes: Integers,
        left: Mask,
        decided: Mask,
        decide: Decide | None = None,
    ) -> Mask:
        """Complete what the splits have decided with the surrogates, and then the default side.

        ``decide`` applies the surrogates if X lacks some of their features.
        """
        xp, decide = backend.xp, decide or partial(self.decide, backend, X)
        left = (left & decided) | (self.missing_left.take(nodes) & ~decided)
        if len(self.feature) > 1:
            waiting = xp.flatnonzero(~decided)
            for rank in range(1, len(self.feature)):
                if not waiting.size:
                    break
                side, decided = decide(rows.take(waiting), nodes.take(waiting), rank)
                left[waiting] = xp.where(decided, side, left.take(waiting))
                waiting = waiting[~decided]
        return left
