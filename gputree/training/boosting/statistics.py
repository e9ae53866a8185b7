"""Weighted means and quantiles whose bits depend on neither the device nor the order of the rows.

Sums are taken over integers, because the last digits of a floating-point sum depend on its order. Results
stay on the device, so that computing one does not make the host wait.
"""

import numpy as np
from numpy.typing import NDArray

from gputree.backends.base import SLOT_MASK, Backend
from gputree.data.arrays import count_each
from gputree.engine.quantiles import values_reaching
from gputree.portable_math import SUM_BITS, quantise, scale_below
from gputree.typing import ArrayModule, Floats, Integers

_ROUNDING = 2.0**-40
"""Weights of 0.1 must give the same quantile as weights of 1, so a sum this near its goal has reached it."""


def _fixed_point(xp: ArrayModule, values: Floats) -> tuple[Integers, Floats]:
    """The values as integers whose sum cannot overflow, and the factor, of shape (1,), that made them."""
    scale = scale_below(xp, abs(values).max(keepdims=True), SUM_BITS - values.size.bit_length())
    return quantise(xp, values, scale), scale


def mean(xp: ArrayModule, values: Floats, weights: Floats | None) -> Floats:
    """The weighted mean, in shape (1,)."""
    if weights is not None:
        return mean(xp, values * weights, None) / mean(xp, weights, None)
    integers, scale = _fixed_point(xp, values)
    return integers.sum(keepdims=True).astype(np.float64) / values.size / scale


def quantile(backend: Backend, values: Floats, weights: Floats | None, share: float) -> Floats:
    """The least value with this share of the weight at or below it, in shape (1,)."""
    return ValuesByLeaf(backend, values, weights).quantiles(share)


class ValuesByLeaf:
    """One weighted value for each row, sorted by the row's leaf and then by size.

    ``leaves`` holds each row's node in a tree of ``n_nodes`` nodes. Without it, all rows are in one leaf.

    Attributes
    ----------
    leaves : host array of shape (leaves,)
        The nodes that hold rows, ascending. Every result has one entry for each of them.
    segments : Segments
        Where each leaf's rows lie in ``values`` and ``weights``.
    values, weights : arrays of shape (rows,)
        The weights are integers, in a unit of each leaf's own, or None if they are all equal.
    """

    def __init__(
        self,
        backend: Backend,
        values: Floats,
        weights: Floats | None,
        leaves: NDArray[np.integer] | None = None,
        n_nodes: int = 1,
    ) -> None:
        xp = self.xp = backend.xp
        order = backend.presort(values[:, None], np.zeros(1, dtype=np.int64))[0] & SLOT_MASK
        sizes = np.array([len(values)])
        if leaves is not None:
            sizes = backend.get(count_each(leaves, n_nodes))
            narrow = leaves.astype(np.min_scalar_type(n_nodes))  # NumPy sorts short integers much faster
            order = order.take(narrow.take(order).argsort(kind="stable"))
        self.leaves = np.flatnonzero(sizes)
        self.segments = segments = backend.segments(backend.put(sizes[self.leaves]), len(values))
        self.values = values.take(order)
        self.weights, self._totals = None, segments.sizes
        self._scales: Floats | float = 1.0
        if weights is not None:
            weights = weights.take(order)
            self._scales = scale_below(xp, segments.max(weights) * len(values))
            self.weights = quantise(xp, weights, segments.spread(self._scales))
            self._totals = segments.sum(self.weights)

    def total_weights(self) -> Floats:
        """Each leaf's weight, in the unit of the weights that were given."""
        return self._totals / self._scales

    def quantiles(self, share: float) -> Floats:
        """Each leaf's least value with this share of the leaf's weight at or below it."""
        needed = self.xp.ceil(self._totals * (share * (1 - _ROUNDING))).astype(np.int64)
        return values_reaching(self.segments, self.values, self.weights, needed)[0]

    def means(self, others: Floats) -> Floats:
        """Each leaf's weighted mean of ``others``, whose rows are in the order of ``values``."""
        shares = (1 if self.weights is None else self.weights) / self.segments.spread(self._totals)
        integers, scale = _fixed_point(self.xp, others * shares)
        return self.segments.sum(integers) / scale
