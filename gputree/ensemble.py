"""Forests and boosted trees, where ``sklearn.ensemble`` keeps its own."""

from gputree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputree.estimators.boosting_hist import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from gputree.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
