"""The losses that resist outliers: quantile, absolute error and Huber."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.base import Backend
from gputree.training.boosting.losses import Loss, RowLosses, Targets
from gputree.training.boosting.statistics import ValuesByLeaf, mean, quantile
from gputree.typing import ArrayModule, Floats

# These were chosen by held-out loss on real tables, and on tied, skewed and contaminated targets.
_WIDTH_SHARE = 0.2
"""The width of the pinball loss's rounded corner, as a share of the residuals' mean size."""
_MOST_WIDTHS = 16.0
"""A Hessian falls with the distance from the corner, but no further after this many widths."""
_OUTLIER_SIZES = 4.0
"""A residual of more than this many typical sizes is taken for an outlier."""
_OUTLIER_HESSIAN = 0.5
"""With a low Hessian, an outlier would promise a large gain and get a leaf of its own."""
_EXACT_WIDTHS = 2.0**-20
"""A residual of under this many widths is zero but for rounding."""
_EXACT_HESSIAN = 4.0
"""A leaf with many exact rows cannot move, since its quantile is zero. So splits must keep them apart."""

_LEAST_WIDTH = 2.0**-1000


def _least_leaf_rows(n_rows: int, n_different: int) -> int:
    """The rows that a leaf needs, if all but ``n_different`` targets equal the starting quantile.

    Where the start is exact for many rows, the best split is often one that cuts off a single other row.
    Its value says nothing about a quantile, yet the leaf would predict it. Ten rows guard against that.
    Fewer are asked of a small table, or where the few rows that differ could not fill such a leaf.
    """
    if 4 * n_different > 3 * n_rows:
        return 1
    return max(1, min(10, n_rows // 50, n_different // 2 + 1))


class RobustLoss(Loss):
    """A loss that grows only linearly for large residuals.

    A Newton step is of no use where a loss is straight. So the derivatives only choose a tree's splits, and
    its leaves are then refitted to the residuals of their rows.
    """

    @abstractmethod
    def leaf_values(self, residuals: ValuesByLeaf) -> Floats: ...


@dataclass(frozen=True)
class QuantileLoss(RobustLoss):
    """The pinball loss, which predicts the ``alpha`` quantile.

    Its exact gradient only says whether a residual is positive. Trees grown on that stall: a step too short
    to change any sign is followed by the same tree, with a still shorter step. So the splits are chosen as
    in iteratively reweighted least squares:

    - Within ``width`` of zero the gradient shrinks with the residual, so rows that are fitted stop pulling.
    - Beyond it the Hessian is ``width / |residual|``, so a split gains more where its rows have further to
      go, and less where it would disturb rows that are fitted.

    The leaves' values and the reported loss are those of the exact pinball loss.

    Attributes
    ----------
    typical_size : array of shape (1,)
        The median distance from the starting quantile, among the targets that differ from it.
    width : array of shape (1,)
        It follows the residuals down from round to round.
    """

    alpha: float
    typical_size: Floats | float = np.inf
    width: Floats | float = _LEAST_WIDTH
    least_leaf_rows: int = 1

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        return quantile(backend, y, weights, self.alpha)

    def for_fit(self, backend: Backend, y: Targets, weights: Floats | None) -> Loss:
        sizes = abs(y - self.start(backend, y, weights))
        differs = sizes > 0
        counted = backend.xp.where(differs, 1.0 if weights is None else weights, 0.0)
        return replace(
            self,
            typical_size=quantile(backend, sizes, counted, 0.5),
            least_leaf_rows=_least_leaf_rows(len(y), int(differs.sum())),
        )

    def for_round(self, backend: Backend, y: Targets, raw: Floats, weights: Floats | None) -> Loss:
        xp = backend.xp
        size = mean(xp, xp.minimum(abs(y - raw[0]), self.typical_size), weights)  # outliers must not set it
        return replace(self, width=xp.maximum(_WIDTH_SHARE * size, _LEAST_WIDTH))

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        residuals = y - raw
        sizes, slopes = abs(residuals), xp.where(residuals > 0, self.alpha, self.alpha - 1.0)
        widths_away = xp.minimum(sizes, _MOST_WIDTHS * self.width) / self.width
        is_outlier = sizes > _OUTLIER_SIZES * self.typical_size
        hessians = xp.where(is_outlier, _OUTLIER_HESSIAN, 1.0 / xp.maximum(widths_away, 1.0))
        hessians = xp.where(widths_away < _EXACT_WIDTHS, _EXACT_HESSIAN, hessians)
        return RowLosses(abs(slopes[0]) * sizes[0], slopes * xp.minimum(widths_away, 1.0), hessians)

    def leaf_values(self, residuals: ValuesByLeaf) -> Floats:
        return residuals.quantiles(self.alpha)


@dataclass(frozen=True)
class AbsoluteErrorLoss(QuantileLoss):
    """Half the absolute residual, which is the pinball loss of the median."""

    alpha: float = 0.5
    score_factor = 2.0


@dataclass(frozen=True)
class HuberLoss(RobustLoss):
    """Half the squared residual up to a size of ``delta``, and linear beyond it.

    Each round sets ``delta`` to the ``alpha`` quantile of the residuals' sizes. The loss shrinks with
    ``delta`` even if no prediction improves, so held-out rows are always scored with the first round's.
    """

    alpha: float
    delta: float = np.inf

    def start(self, backend: Backend, y: Targets, weights: Floats | None) -> Floats:
        return quantile(backend, y, weights, 0.5)

    def for_fit(self, backend: Backend, y: Targets, weights: Floats | None) -> Loss:
        return self.for_round(backend, y, self.start(backend, y, weights)[:, None], weights)

    def for_round(self, backend: Backend, y: Targets, raw: Floats, weights: Floats | None) -> Loss:
        sizes = abs(y - raw[0])
        delta = float(quantile(backend, sizes, weights, self.alpha)[0])
        if delta == 0:  # the loss would be 0 everywhere, so take the smallest size that is not
            delta = float(backend.xp.where(sizes > 0, sizes, sizes.max()).min())
        return replace(self, delta=delta)

    def evaluate(self, xp: ArrayModule, y: Targets, raw: Floats) -> RowLosses:
        residuals = y - raw
        descents = xp.clip(residuals, -self.delta, self.delta)
        return RowLosses(descents[0] * (residuals[0] - 0.5 * descents[0]), descents)

    def leaf_values(self, residuals: ValuesByLeaf) -> Floats:
        medians = residuals.quantiles(0.5)
        deviations = residuals.values - residuals.segments.spread(medians)
        return medians + residuals.means(residuals.xp.clip(deviations, -self.delta, self.delta))
