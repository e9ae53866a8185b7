"""Exact CART decision trees on the GPU, and the very same trees from NumPy."""

from gputree.backends.devices import DeviceError
from gputree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputree.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputree.estimators.persistence import load
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.estimators.tree_cv import DecisionTreeClassifierCV, DecisionTreeRegressorCV
from gputree.reading import export_graphviz, export_text, plot_pruning, plot_tree
from gputree.versions import show_versions

__version__ = "0.1.0"

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeClassifierCV",
    "DecisionTreeRegressor",
    "DecisionTreeRegressorCV",
    "DeviceError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "export_graphviz",
    "export_text",
    "load",
    "plot_pruning",
    "plot_tree",
    "show_versions",
]
