"""The integer statistics from which the gain of any split of a level's nodes follows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

from gputree.backends.segments import Segments
from gputree.typing import Array, ArrayModule

NO_GAIN = -1.0
"""Stands for "no candidate". A candidate's gain is never negative."""


class Formula(IntEnum):
    QUADRATIC = 0
    NEWTON = 1
    POISSON = 2
    AGREEMENT = 3
    GINI = 4
    ENTROPY = 5
    ABSOLUTE = 6


class Missing(IntEnum):
    """Where a scan puts the rows that lack the column's feature."""

    RIGHT = 0
    LEFT = 1
    IGNORED = 2


_PER_SLOT = ("weights", "sums", "labels", "ranks", "sorted_values")
_PER_NODE = ("totals", "loss", "factors", "majority", "min_weight", "bounds")


@dataclass(frozen=True)
class Scores:
    """A set of rows is summed up in *channels*: the count of rows, their weight (if they are weighted),
    each of ``sums``, and the weight of each class of each output of ``labels``.
    """

    formula: Formula
    totals: Array
    """int64 (channels, nodes)."""
    loss: Array
    """Each node's loss in the units of its gains, which sets how close two gains must be to tie."""
    weights: Array | None
    """int64 (slots,)."""
    sums: Array
    """int64 (any number, slots)."""
    labels: Array | None = None
    """int32 (outputs, slots)."""
    n_classes: int = 0
    factors: Array | None = None
    """(outputs, nodes). For sums, what brings each gain to common units; for classes, their scale."""
    majority: Array | None = None
    """(outputs, nodes): for Gini with real weights, the class kept out of the rounded squares."""
    l2: float = 0.0
    min_rows: int = 1
    min_weight: Array | None = None
    bounds: Array | None = None
    """(2, nodes): the range of the first sum over the weight that is open to a monotonic split's sides."""
    ranks: Array | None = None
    """For absolute error, (outputs, slots): each target's dense rank within its node."""
    sorted_values: Array | None = None
    """For absolute error, (outputs, slots): the target of rank ``r``, at the node's start plus ``r``."""

    @property
    def weight_channel(self) -> int:
        return int(self.weights is not None)

    @property
    def sum_channels(self) -> range:
        first = self.weight_channel + 1
        return range(first, first + len(self.sums))

    @property
    def class_channels(self) -> list[slice]:
        """One slice for each output."""
        first, width = self.sum_channels.stop, self.n_classes
        n_outputs = 0 if self.labels is None else len(self.labels)
        return [slice(first + output * width, first + (output + 1) * width) for output in range(n_outputs)]

    @property
    def summands(self) -> list[Array]:
        """The per-slot values of the channels between the count and the classes."""
        return ([] if self.weights is None else [self.weights]) + [
            self.sums[i] for i in range(len(self.sums))
        ]

    def weighted_signs(self, xp: ArrayModule, outputs: int | slice) -> Array:
        """For absolute error, each slot's weight, signed by its side of the node's median."""
        return xp.sign(self.sums[outputs]) * (1 if self.weights is None else self.weights)

    def take(self, nodes: Array, slots: Array) -> Scores:
        """The scores of some whole nodes."""
        return replace(
            self,
            **{
                name: array.take(index, axis=-1)
                for names, index in ((_PER_SLOT, slots), (_PER_NODE, nodes))
                for name in names
                if (array := getattr(self, name)) is not None
            },
        )

    def channels_of_runs(self, runs: Segments, slots: Array) -> Array:
        """Sum up runs of the sequence ``slots``, into shape (channels, runs)."""
        summands = [values.take(slots) for values in self.summands]
        channels = [runs.sizes[None], *(runs.sum(values)[None] for values in summands)]
        if self.labels is not None:
            weights = None if self.weights is None else summands[0]
            channels += [
                runs.sum_by_class(labels.take(slots), weights, self.n_classes) for labels in self.labels
            ]
        return runs.xp.concatenate(channels)

    def channels_where(self, nodes: Segments, masks: Array) -> Array:
        """Sum up the slots in each of ``masks`` (masks, slots), into shape (channels, masks, nodes)."""
        xp = nodes.xp
        channels = [nodes.sum(masks)[None], *(nodes.sum(masks * values)[None] for values in self.summands)]
        if self.labels is not None:
            weights = masks.astype(xp.int64) if self.weights is None else masks * self.weights
            channels += [
                xp.stack([nodes.sum_by_class(labels, masked, self.n_classes) for masked in weights], axis=1)
                for labels in self.labels
            ]
        return xp.concatenate(channels)
