"""Weighted means and quantiles whose bits depend on neither the device nor the order of the rows."""

import math

import numpy as np

from gputree.backends.base import SLOT_MASK, Backend
from gputree.data.arrays import count_each
from gputree.portable_math import SUM_BITS, scale_below
from gputree.typing import Array, ArrayModule

_ROUNDING = 2.0**-40
"""A running weight this close to a quantile's has reached it, so that the weights' unit decides nothing."""


def _fixed_point(xp: ArrayModule, values: Array) -> tuple[Array, float]:
    """The values as integers that can be summed without overflow, and their scale."""
    exponent = SUM_BITS - math.frexp(float(abs(values).max()))[1] - len(values).bit_length()
    scale = math.ldexp(1.0, min(exponent, 1022))
    return xp.rint(values * scale).astype(np.int64), scale


def mean(xp: ArrayModule, values: Array, weights: Array | None) -> float:
    if weights is not None:
        return mean(xp, values * weights, None) / mean(xp, weights, None)
    integers, scale = _fixed_point(xp, values)
    return int(integers.sum()) / len(values) / scale


class Groups:
    """Values sorted within groups of rows, such as leaves. Results cover the groups that are ``present``."""

    def __init__(
        self, backend: Backend, values: Array, weights: Array | None, labels: Array | None = None
    ) -> None:
        xp = self.xp = backend.xp
        order = backend.presort(values[:, None], np.zeros(1, dtype=np.int64))[0] & SLOT_MASK
        sizes = np.array([len(values)])
        if labels is not None:
            sizes = backend.get(count_each(labels, int(labels.max()) + 1))
            narrow = labels.astype(np.min_scalar_type(len(sizes)))  # short keys get a radix sort
            order = order.take(narrow.take(order).argsort(kind="stable"))
        self.present = np.flatnonzero(sizes)
        self.segments = segments = backend.segments(backend.put(sizes[self.present]), len(values))
        self.values = values.take(order)
        if weights is None:
            self.weights = xp.ones(len(values), dtype=np.int64)
        else:
            weights = weights.take(order)
            scale = scale_below(xp, segments.max(weights) * len(values))
            self.weights = xp.rint(weights * segments.spread(scale)).astype(np.int64)
        self.totals = segments.sum(self.weights)

    def quantiles(self, share: float) -> Array:
        """Each group's least value with this share of the weight at or below it."""
        xp, segments = self.xp, self.segments
        needed = xp.ceil(self.totals * (share * (1 - _ROUNDING))).astype(np.int64)
        needed += self.totals.cumsum() - self.totals
        reached = xp.searchsorted(self.weights.cumsum(), needed)
        return self.values.take(xp.clip(reached, segments.starts, segments.ends - 1))

    def means(self, values: Array) -> Array:
        """Each group's weighted mean of other values, which are in the order of the sorted ones."""
        shares = self.weights / self.segments.spread(self.totals)
        integers, scale = _fixed_point(self.xp, values * shares)
        return self.segments.sum(integers) / scale


def quantile(backend: Backend, values: Array, weights: Array | None, share: float) -> float:
    return float(Groups(backend, values, weights).quantiles(share)[0])
