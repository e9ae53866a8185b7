"""How well a candidate mimics a split that is already chosen, which is the objective of surrogates."""

import numpy as np

from gputree.backends.channels import Channels, stack_totals
from gputree.backends.gains import Candidates, Limits, real
from gputree.engine.objectives.base import SumGain
from gputree.engine.scorers.base import Scorer
from gputree.engine.scorers.sums import SumScorer
from gputree.typing import Floats, Mask

_MIN_SIDE = 2
"""As in rpart, a numeric surrogate must send this many rows each way."""


class AgreementGain(SumGain):
    """Twice the weight on which a candidate, flipped if that is better, agrees with the split.

    A row's amount is its weight if the split sends it left, and minus its weight if right. The sum over a set
    of rows is the *lead* of the left.
    """

    def score(self, candidates: Candidates, allowed: Mask) -> tuple[Floats, Mask]:
        (lead,) = candidates.sums
        return real(candidates.weight.whole + abs(2 * lead.left - lead.whole)), allowed


def agreement_scorer(scorer: Scorer, goes_left: Mask, decided: Mask | None, real_weights: bool) -> Scorer:
    """Scores agreement with ``goes_left`` in the scorer's nodes. Rows not ``decided`` weigh nothing."""
    segments, weights = scorer.segments, scorer.channels.weights
    least = scorer.backend.xp.full(segments.count, _MIN_SIDE, dtype=np.int64)
    if real_weights and weights is not None:
        least *= segments.min(weights)
    if decided is not None:
        weights = decided.astype(np.int64) if weights is None else weights * decided
    signs = goes_left * 2 - 1
    amounts = (signs if weights is None else signs * weights)[None]
    totals = stack_totals(segments, None if weights is None else segments.sum(weights), segments.sum(amounts))
    channels = Channels(totals, weights, amounts)
    # Sums of whole weights are exact, so they need no allowance for ties.
    loss = real(channels.of_nodes.weight) * real_weights
    return SumScorer(
        scorer.backend, segments, channels, loss, AgreementGain(), limits=Limits(min_weight=least)
    )
