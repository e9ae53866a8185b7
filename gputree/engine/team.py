"""What the shards of a table tell each other while they grow the same trees.

Every shard has all the targets, so each can describe a level by itself. It lacks only the other shards'
candidates, and the sides that their features send rows to.

Shards may carry different closed nodes, and pad their arrays differently, as suits their devices. So a
message covers only nodes and rows that all of them are sure to have, and a call that would cover none is
skipped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputree.backends.base import Backend
from gputree.backends.segments import Segments
from gputree.data.shard import Shard
from gputree.engine.node_state import take_nodes
from gputree.engine.sources.base import Listing
from gputree.model.rules import Decide, Rules
from gputree.typing import Array, Integers, Mask


class Team:
    """One shard's part in the exchanges. Arrays go in and come out on the backend's device."""

    def __init__(self, backend: Backend, shard: Shard) -> None:
        self.backend, self.xp = backend, backend.xp
        self.matrix, self.share, self.peers = shard.values, shard.share, shard.peers

    def gathered(self, *arrays: Array) -> list[Array]:
        """Each of these arrays from all the shards, stacked along a new first axis."""
        messages = self.peers.exchange([self.backend.get(array) for array in arrays])
        return [self.backend.put(np.stack(own)) for own in zip(*messages, strict=True)]

    def from_owners(
        self, feature: Integers, chosen: Mask, arrays: Sequence[Array], listings: Sequence[Listing]
    ) -> tuple[list[Array], list[Listing]]:
        """For each chosen node, what the shard that holds its ``feature`` has in the arrays and listings.

        The arrays have the nodes on their last axis, and the others keep their values. The listings come back
        with the chosen nodes' categories alone.
        """
        xp, backend, nodes = self.xp, self.backend, self.xp.flatnonzero(chosen)
        if not len(nodes):
            return list(arrays), []
        owners = self._owners(feature, chosen)
        is_own = xp.append(owners == self.share.number, False)  # a listing may be padded with one more node
        own, place = xp.flatnonzero(is_own), (chosen.cumsum() - 1).astype(np.int32)
        own_listings = [take_nodes(each, xp.flatnonzero(is_own.take(each.node))) for each in listings]
        messages = self.peers.exchange(
            (
                [backend.get(array.take(own, axis=-1)) for array in arrays],
                [
                    tuple(map(backend.get, each._replace(node=place.take(each.node))))
                    for each in own_listings
                    if len(each.node)
                ],
            )
        )
        by_owner, results = owners.argsort(kind="stable")[: len(nodes)], [array.copy() for array in arrays]
        for index, result in enumerate(results):
            result[..., by_owner] = backend.put(np.concatenate([sent[index] for sent, _ in messages], -1))
        received = [Listing(*map(backend.put, each)) for _, listed in messages for each in listed]
        return results, [each._replace(node=nodes.take(each.node)) for each in received]

    def sides(self, rules: Rules, is_split: Mask, segments: Segments, rows: Integers, has_gaps: bool) -> Mask:
        """``Backend.sides`` for rules with no surrogates. It costs one bit for each row of a split node."""
        xp, owners = self.xp, self._owners(rules.feature[0], is_split)
        is_own, goes_left = owners == self.share.number, xp.zeros(segments.length, dtype=bool)
        n_split, n_slots, n_own_slots = self.backend.counts(
            is_split, segments.sizes * is_split, segments.sizes * is_own
        )
        if not n_split:
            return goes_left
        own_sides = goes_left[:0]
        if n_own_slots:
            nodes = xp.flatnonzero(is_own)
            own, slots = segments.pack(nodes, n_own_slots)
            own_rules = self._for_own_matrix(rules.take(xp, nodes))
            own_sides = self.backend.sides(self.matrix, own_rules, own, rows.take(slots), has_gaps)
        slots = segments.pack(owners.argsort(kind="stable")[:n_split], n_slots)[1]
        goes_left[slots] = self._joined(own_sides[None])[0]
        return goes_left

    def decider(self, rules: Rules, is_split: Mask) -> Decide:
        """``Rules.decide`` by the shards that hold the features. It costs two bits for each row.

        A row of a node that is not split counts as decided, and a rule that does not exist decides nothing.
        """
        xp, own_rules = self.xp, self._for_own_matrix(rules)
        owners = self._owners(rules.feature, is_split & (rules.feature >= 0))

        def decide(rows: Integers, nodes: Integers, rank: int) -> tuple[Mask, Mask]:
            owner = owners[rank].take(nodes)
            left, decided = xp.zeros(len(rows), dtype=bool), ~is_split.take(nodes)
            first, n_own, n_asked = self.backend.counts(
                owner < self.share.number, owner == self.share.number, owner < self.share.n_shards
            )
            if n_asked:
                asked, answers = owner.argsort(kind="stable")[:n_asked], xp.zeros((2, n_own), dtype=bool)
                if n_own:
                    own = asked[first : first + n_own]
                    where = self.matrix, rows.take(own), nodes.take(own)
                    answers[0], answers[1] = own_rules.decide(self.backend, *where, rank)
                left[asked], decided[asked] = self._joined(answers)
            return left, decided

        return decide

    def _owners(self, features: Integers, is_asked: Mask) -> Integers:
        """Each feature's shard, or else the number after the last. NumPy sorts a narrow type fastest."""
        n_shards = self.share.n_shards
        owners = self.xp.where(is_asked, self.share.owners(features), n_shards)
        return owners.astype(np.min_scalar_type(n_shards))

    def _for_own_matrix(self, rules: Rules) -> Rules:
        return replace(rules, feature=self.share.positions(self.xp.maximum(rules.feature, 0)))

    def _joined(self, masks: Mask) -> Mask:
        """Every shard's masks (lines, any length), end to end. They travel as bits."""
        xp, backend, (n_lines, n_own) = self.xp, self.backend, masks.shape
        own_bits = backend.get(xp.packbits(masks.reshape(-1))) if n_own else None
        parts = [
            xp.unpackbits(backend.put(bits))[: n_lines * length].reshape(n_lines, length)
            for length, bits in self.peers.exchange((n_own, own_bits))
            if bits is not None
        ]
        return xp.concatenate(parts, axis=1).view(bool)
