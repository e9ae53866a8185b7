"""Objectives, one a file. Each turns a level's targets into the nodes' values, and a scorer of candidates."""

from gputree.engine.objectives.absolute_error import AbsoluteError
from gputree.engine.objectives.base import Objective
from gputree.engine.objectives.entropy import Entropy
from gputree.engine.objectives.gini import Gini
from gputree.engine.objectives.newton import Newton
from gputree.engine.objectives.poisson import Poisson
from gputree.engine.objectives.squared_error import SquaredError

__all__ = ["AbsoluteError", "Entropy", "Gini", "Newton", "Objective", "Poisson", "SquaredError"]
