"""When to stop adding rounds, and how many to keep."""

import math
from collections.abc import Sequence


class EarlyStopping:
    """The held-out loss after each round, and the decisions that follow from it.

    Both decisions depend on ``losses`` alone, so a warm start decides as one long fit would. With no
    ``patience``, the losses are only recorded. A loss may be negative, since it can be minus a score.

    Attributes
    ----------
    losses : list of float
        One for each round so far; NaN where it was not measured on the present held-out rows.
    """

    def __init__(self, patience: int | None, tol: float) -> None:
        self.patience, self.tol = patience, tol
        self.losses: list[float] = []
        self._n_earlier = 0

    def resume(self, recorded: Sequence[float], current: float) -> None:
        """Go on from a fitted model, with its loss for each round and its loss on the present rows.

        If the last recorded loss is not the present one, the data has changed. The record then says
        nothing about these rows, and the patience starts afresh.
        """
        self._n_earlier = len(recorded)
        if math.isclose(recorded[-1], current, rel_tol=1e-12):
            self.losses = list(recorded)
        else:
            self.losses = [math.nan] * (len(recorded) - 1) + [current]

    @property
    def has_stalled(self) -> bool:
        """Whether the last ``patience`` rounds failed to lower the best loss by the share ``tol`` of it."""
        if self.patience is None:
            return False
        before = [loss for loss in self.losses[: -self.patience] if not math.isnan(loss)]
        if not before:
            return False
        best = min(before)
        return min(self.losses[-self.patience :]) >= (1 - math.copysign(self.tol, best)) * best

    @property
    def n_best_rounds(self) -> int:
        """The number of rounds with the least loss. A warm start never drops the earlier fit's rounds."""
        if self.patience is None:
            return len(self.losses)
        counts = range(max(self._n_earlier, 1), len(self.losses) + 1)
        return min(counts, key=lambda count: self.losses[count - 1])
