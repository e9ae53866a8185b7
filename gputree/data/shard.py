"""The columns of X that one process holds, when several processes grow the same trees together."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gputree.data.partial_matrix import PartialMatrix
from gputree.typing import Array, Integers

Message = TypeVar("Message")


class Share(NamedTuple):
    """Which features a shard holds. They are dealt out in turn, since neighbours tend to cost alike.

    By default there is one shard, with all of them.
    """

    n_features: int
    number: int = 0
    n_shards: int = 1

    @property
    def features(self) -> Integers:
        return np.arange(self.number, self.n_features, self.n_shards)

    def owners(self, features: Integers) -> Integers:
        """The number of the shard that holds each of these features."""
        return features % self.n_shards

    def positions(self, features: Integers) -> Integers:
        """Where these features lie in the shard's matrix. Its first column stands in for the others."""
        if self.n_shards == 1:
            return features
        return features // self.n_shards * (self.owners(features) == self.number)


class Peers(Protocol):
    """A shard's link to the others. All of them must make the same calls, in the same order."""

    def exchange(self, message: Message) -> list[Message]:
        """Send host objects to all the other shards, and return every shard's message, by its number."""

    def recall(self, n_trees: int) -> list:
        """As many of the next ``n_trees`` trees as an interrupted run of this same fit has finished."""

    def remember(self, trees: list) -> None:
        """Keep the trees that were grown next, in case this run is interrupted."""


class Shard(PartialMatrix):
    """All the rows of a ``share`` of the features. ``values`` is their matrix; ``shape`` is all X's."""

    def __init__(self, values: Array, share: Share, peers: Peers) -> None:
        self.values, self.share, self.peers = values, share, peers
        self.shape, self.size, self.nbytes = (len(values), share.n_features), values.size, values.nbytes

    def moved(self, move: Callable[[Array], Array]) -> Shard:
        return Shard(move(self.values), self.share, self.peers)

    def take(self, rows: Integers, axis: int) -> Shard:
        assert axis == 0
        return self[rows]

    def __getitem__(self, rows: Integers) -> Shard:
        # A shard lies column by column, and so does this copy.
        return self.moved(lambda values: values.T.take(rows, axis=1).T)


def share_of(X: Array) -> Share:
    return X.share if isinstance(X, Shard) else Share(X.shape[1])


def of_all_shards(X: Array, value: Message) -> list[Message]:
    """Every shard's value, or just this one if X is whole. Shards decide by this where they may differ."""
    return X.peers.exchange(value) if isinstance(X, Shard) else [value]
