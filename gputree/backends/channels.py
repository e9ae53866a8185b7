"""The integers that each row adds to the sums of a set of rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gputree.backends.segments import Segments
from gputree.typing import Int32s, Integers, Mask


class Totals(NamedTuple):
    """The channels of some sets of rows, by name. The sets lie along the last axes of each array."""

    n_rows: Integers
    weight: Integers
    """The same as ``n_rows``, if the rows are not weighted."""
    sums: Any
    """One array for each line of ``Channels.amounts``."""
    classes: list[Any]
    """For each output, the weight of each class: (classes, ...)."""


@dataclass
class Channels:
    """A set of rows is summed up in *channels*, which are stacked on the first axis of one array: the
    number of rows, their weight (if they are weighted), the sum of each line of ``amounts``, and the weight
    of each class of each output. The passes add them all alike; others read them through ``named``.
    """

    totals: Integers
    """(channels, nodes)."""
    weights: Integers | None
    """(slots,)."""
    amounts: Integers
    """(any number, slots), already multiplied by the weights. In regression, the fixed-point targets."""
    labels: Int32s | None = None
    """(outputs, slots), each under ``n_classes``."""
    n_classes: int = 0

    def __post_init__(self) -> None:
        self._first_sum = 1 + (self.weights is not None)
        self._first_class = self._first_sum + len(self.amounts)

    @property
    def of_nodes(self) -> Totals:
        return self.named(self.totals)

    @property
    def node_weights(self) -> Integers:
        return self.totals[int(self.weights is not None)]

    @property
    def summands(self) -> list[Integers]:
        """The per-slot values of the channels between the number of rows and the classes."""
        amounts = [self.amounts[line] for line in range(len(self.amounts))]
        return amounts if self.weights is None else [self.weights, *amounts]

    @property
    def outcomes(self) -> slice:
        """The channels that tell of the targets: the classes if there are any, and otherwise the sums."""
        return slice(self._first_sum if self.labels is None else self._first_class, None)

    def named(self, stacked: Integers | Sequence[Integers]) -> Totals:
        first_sum, first_class, width = self._first_sum, self._first_class, self.n_classes
        classes = [stacked[i : i + width] for i in range(first_class, len(stacked), width)] if width else []
        return Totals(stacked[0], stacked[first_sum - 1], stacked[first_sum:first_class], classes)

    def take(self, nodes: Integers, slots: Integers) -> Channels:
        """The channels of some whole nodes."""
        return Channels(
            self.totals.take(nodes, axis=1),
            None if self.weights is None else self.weights.take(slots),
            self.amounts.take(slots, axis=1),
            None if self.labels is None else self.labels.take(slots, axis=1),
            self.n_classes,
        )

    def of_runs(self, runs: Segments, slots: Integers) -> Integers:
        """Sum up runs of the sequence ``slots``, into shape (channels, runs)."""
        summands = [values.take(slots) for values in self.summands]
        channels = [runs.sizes[None], *(runs.sum(values)[None] for values in summands)]
        if self.labels is not None:
            weights = None if self.weights is None else summands[0]
            channels += [
                runs.sum_by_class(labels.take(slots), weights, self.n_classes) for labels in self.labels
            ]
        return runs.xp.concatenate(channels)

    def where(self, nodes: Segments, masks: Mask) -> Integers:
        """Sum up the slots in each of ``masks`` (masks, slots), into shape (channels, masks, nodes)."""
        channels = [nodes.sum(masks)[None], *(nodes.sum_where(masks, own)[None] for own in self.summands)]
        if self.labels is not None:
            channels += [
                nodes.sum_by_class_where(masks, own, self.weights, self.n_classes) for own in self.labels
            ]
        return nodes.xp.concatenate(channels)


def stack_totals(nodes: Segments, weight: Integers | None, *others: Integers) -> Integers:
    """``Channels.totals`` from the nodes' weight (None if unweighted), and their sums and classes."""
    return nodes.xp.concatenate([nodes.n_rows[None], *([] if weight is None else [weight[None]]), *others])
