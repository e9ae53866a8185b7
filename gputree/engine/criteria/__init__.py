"""Criteria: each turns a level's targets into node statistics and the integer scores that searches use."""

from gputree.engine.criteria.base import Criterion, Summary
from gputree.engine.criteria.classification import Entropy, Gini
from gputree.engine.criteria.newton import Newton
from gputree.engine.criteria.regression import AbsoluteError, Poisson, SquaredError

__all__ = ["AbsoluteError", "Criterion", "Entropy", "Gini", "Newton", "Poisson", "SquaredError", "Summary"]
