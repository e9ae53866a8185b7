"""Objectives, one a file. Each turns a level's targets into the nodes' values, and a scorer of candidates."""

from gputree.engine.objectives.absolute_error import AbsoluteError
from gputree.engine.objectives.base import Objective, Regression
from gputree.engine.objectives.classification import Classification
from gputree.engine.objectives.entropy import Entropy
from gputree.engine.objectives.gamma import Gamma
from gputree.engine.objectives.gini import Gini
from gputree.engine.objectives.newton import Newton
from gputree.engine.objectives.poisson import Poisson
from gputree.engine.objectives.squared_error import SquaredError

CLASSIFICATION_CRITERIA: dict[str, type[Classification]] = {
    "gini": Gini,
    "entropy": Entropy,
    "log_loss": Entropy,
}
REGRESSION_CRITERIA: dict[str, type[Regression]] = {
    "squared_error": SquaredError,
    "poisson": Poisson,
    "gamma": Gamma,
    "absolute_error": AbsoluteError,
}
"""The objective that each value of the ``criterion`` parameter stands for."""

__all__ = [
    "CLASSIFICATION_CRITERIA",
    "REGRESSION_CRITERIA",
    "AbsoluteError",
    "Entropy",
    "Gamma",
    "Gini",
    "Newton",
    "Objective",
    "Poisson",
    "SquaredError",
]
