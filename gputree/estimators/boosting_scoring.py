"""Judging the rounds of a fit with a scikit-learn scorer."""

from __future__ import annotations

import math

import numpy as np
from sklearn.metrics import check_scoring, get_scorer

from gputree.estimators.boosting_model import KNOWN_SCORES, BoostedModel, KnownScores
from gputree.estimators.boosting_rows import Rows
from gputree.typing import Floats


def may_read_rows(scoring: object) -> bool:
    """False for a scorer's name and for what ``make_scorer`` gives, which only pass X on to the model."""
    return callable(scoring) and type(scoring) is not type(get_scorer("r2"))


class RoundScorer:
    """Applies a model's ``scoring`` to the same rows after each round.

    The scorer gets a whole fitted model, so it may do with it what it likes. But predictions for the X that
    it is handed walk no trees, or the time of a fit would grow with the square of its rounds.
    """

    def __init__(self, model: BoostedModel, rows: Rows) -> None:
        self.scorer = check_scoring(model, model.scoring)
        self.X = rows.given_X() if may_read_rows(model.scoring) else np.empty((len(rows), 0))
        self.y, weights = rows.given_y(), rows.given_weights()
        self.keywords = {} if weights is None else {"sample_weight": weights}

    def __call__(self, stage: BoostedModel, raw: Floats) -> float:
        """The score of the model so far, given its raw scores on the host, in shape (scores, rows)."""
        record = stage._fit_record
        KNOWN_SCORES[stage] = KnownScores((), link=record.link, X=self.X, scores=raw.T * stage._raw_factor)
        try:
            score = float(self.scorer(stage, self.X, self.y, **self.keywords))
        finally:
            del KNOWN_SCORES[stage]
        if math.isnan(score):
            raise ValueError(f"scoring={stage.scoring!r} gave NaN, so the rounds cannot be compared.")
        return score
