"""The nodes of one depth and their rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.fused import fused
from gputree.backends.segments import Segments
from gputree.engine.node_state import NodeState, take_nodes
from gputree.portable_math import mix
from gputree.typing import Array, ArrayModule, Floats, Integers, Mask

_MAX_WHOLE_WEIGHT, _MAX_WHOLE_TOTAL = 2**8, 2**26
"""Whole weights within these limits are kept exact. Larger ones would leave the targets too few bits."""


def relative_weights(xp: ArrayModule, weights: Floats) -> tuple[Floats | None, float]:
    """Positive weights as shares of the heaviest, or None if all are equal, and that heaviest weight."""
    heaviest = float(weights.max())
    return None if float(weights.min()) == heaviest else xp.maximum(weights / heaviest, 1e-280), heaviest


@fused
def _tallies(backend: Backend, counts: Integers) -> Integers:
    """(3, trees): each tree's number of rows, and the sum and the greatest of their counts."""
    xp, n_rows = backend.xp, counts.shape[1]
    all_rows = backend.segments(xp.full(1, n_rows), n_rows)
    return xp.stack([all_rows.sum(counts > 0), all_rows.sum(counts), all_rows.max(counts)])[..., 0]


@fused
def _counted_rows(backend: Backend, targets: Array, counts: Integers, n_slots: int) -> tuple[Array, ...]:
    """The rows of all the trees, end to end, with their targets and counts."""
    entries = backend.select(counts.reshape(-1) > 0, n_slots)
    rows = entries if counts.shape[0] == 1 else entries % counts.shape[1]
    return rows, targets.take(rows, axis=1), counts.take(entries)


@dataclass(frozen=True)
class Root:
    """The rows of one tree, ascending, with their targets (outputs, rows) and weights."""

    rows: Integers
    targets: Array
    weights: Array | None
    """None if all are equal, int64 if they are exact, otherwise float64 up to 1."""
    weight_unit: float
    """What a weight of 1 stands for."""
    seed: int
    copies: Integers | None = None
    """How many equal rows each row stands for, once they have been merged. They then need not ascend."""

    @classmethod
    def of(
        cls, backend: Backend, targets: Array, weights: Array | None, seed: int, rows: Integers | None = None
    ) -> Root:
        """A root for all of a table's rows, or for ``rows``, less those of zero weight."""
        xp = backend.xp
        if weights is not None and not bool(weights.all()):
            rows = xp.flatnonzero(weights) if rows is None else rows[weights.take(rows) > 0]
        if rows is None:
            rows = xp.arange(targets.shape[1])
        elif not len(rows):
            raise ValueError(
                "sample_weight is zero for all the rows of a tree: at least one must be positive."
            )
        else:
            targets = targets.take(rows, axis=1)
            weights = None if weights is None else weights.take(rows)
        unit = 1.0
        if weights is not None:
            whole = xp.minimum(weights, _MAX_WHOLE_WEIGHT).astype(np.int64)
            n_inexact, total = backend.counts(whole != weights, whole)
            if not n_inexact and total <= _MAX_WHOLE_TOTAL:
                weights = None if total == len(rows) else whole
            else:
                weights, unit = relative_weights(xp, weights)
        return cls(rows, targets, weights, unit, seed)

    @classmethod
    def of_counts(
        cls, backend: Backend, targets: Array, counts: Integers, seeds: Sequence[int]
    ) -> list[Root]:
        """What ``of`` gives for each line of whole weights (trees, rows), with the same few calls for all."""
        tallies = backend.get(_tallies(backend, counts)).T.tolist()
        rows, own_targets, weights = _counted_rows(backend, targets, counts, sum(own[0] for own in tallies))
        roots, stop = [], 0
        for tree, (seed, (size, total, most)) in enumerate(zip(seeds, tallies, strict=True)):
            own = slice(stop, stop := stop + size)
            if size and most <= _MAX_WHOLE_WEIGHT and total <= _MAX_WHOLE_TOTAL:
                roots.append(
                    cls(rows[own], own_targets[:, own], None if total == size else weights[own], 1.0, seed)
                )
            else:
                roots.append(cls.of(backend, targets, counts[tree].astype(np.float64), seed))
        return roots

    @property
    def has_real_weights(self) -> bool:
        return self.weights is not None and self.weights.dtype == np.float64


class Level(NamedTuple):
    """The nodes of one depth, in all the trees that grow together. Each owns one segment of slots.

    Below the roots, all the left children come first, in their parents' order, and then all the right ones.
    """

    backend: Backend
    segments: Segments
    rows: Integers
    """(slots,): the table's row in each slot."""
    targets: Array
    """(outputs, slots)."""
    weights: Array | None
    """(slots,), as in ``Root``."""
    nodes: NodeState
    old_slots: Integers | None = None
    """Each slot's number in the level above; None at the roots."""
    n_left: int = 0
    """How many slots belong to left children."""
    parents: Integers | None = None
    """The nodes of the level above that were split; None at the roots, and once nodes have been dropped."""

    @classmethod
    def of_roots(cls, backend: Backend, roots: Sequence[Root]) -> Level:
        xp = backend.xp

        fields = [[root.rows for root in roots], [root.targets for root in roots]]
        if any(root.weights is not None for root in roots):
            fields.append(
                [xp.ones_like(root.rows) if root.weights is None else root.weights for root in roots]
            )
        rows, targets, *weights = backend.join(fields) if len(roots) > 1 else [own[0] for own in fields]
        sizes = np.array([len(root.rows) for root in roots])
        seeds = mix(np.array([root.seed for root in roots], dtype=np.uint64), 0)
        segments = backend.segments(backend.put(sizes), int(sizes.sum()))
        if any(root.copies is not None for root in roots):
            copies = [xp.ones_like(root.rows) if root.copies is None else root.copies for root in roots]
            segments = segments.with_copies(xp.concatenate(copies))
        return cls(
            backend, segments, rows, targets, weights[0] if weights else None, NodeState(backend.put(seeds))
        )

    def _gathered(self, segments: Segments, nodes: NodeState, slots: Integers) -> Level:
        weights = None if self.weights is None else self.weights.take(slots)
        return Level(
            self.backend, segments, self.rows.take(slots), self.targets.take(slots, axis=1), weights, nodes
        )

    def without_units(self) -> Level:
        """Makes each node choose its own. In a deviance, a light row of a small target can decide a gain."""
        return self._replace(nodes=self.nodes._replace(units=None))

    def take(self, segments: Segments, nodes: Integers, slots: Integers) -> Level:
        """Some whole nodes of this level, which then have these ``segments``."""
        level = self._gathered(segments, take_nodes(self.nodes, nodes), slots)
        if self.old_slots is None:
            return level._replace(old_slots=slots, n_left=len(slots))
        return level._replace(
            old_slots=self.old_slots.take(slots), n_left=int(slots.searchsorted(self.n_left))
        )

    @fused
    def children(
        self, is_split: Mask, goes_left: Mask, sizes: list[Integers], n_split: int, n_left: int, n_right: int
    ) -> Level:
        """The next level, given the slots on each side of each node and in all, and the number of splits."""
        backend, xp, segments, goes_right = self.backend, self.backend.xp, self.segments, ~goes_left
        # A GPU would compile a second kernel to skip this step.
        if not backend.tuning.waits_are_free or n_split < segments.count:
            stays = segments.spread(is_split)
            goes_left, goes_right = goes_left & stays, goes_right & stays
        parents = backend.select(is_split, n_split)
        slots = xp.concatenate([backend.select(goes_left, n_left), backend.select(goes_right, n_right)])
        nodes = take_nodes(self.nodes, xp.concatenate([parents, parents]))
        nodes = nodes._replace(seed=mix(nodes.seed, xp.arange(2 * n_split) // n_split))
        children = backend.segments(xp.concatenate([side.take(parents) for side in sizes]), slots.size)
        if segments.copies is not None:
            children = children.with_copies(segments.copies.take(slots))
        level = self._gathered(children, nodes, slots)
        return level._replace(old_slots=slots, n_left=n_left, parents=parents)
