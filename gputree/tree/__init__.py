"""Single trees and the functions that show them, where ``sklearn.tree`` keeps its own."""

from gputree.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from gputree.estimators.tree_cv import DecisionTreeClassifierCV, DecisionTreeRegressorCV
from gputree.reading import export_graphviz, export_text, plot_pruning, plot_tree
from gputree.tree.structure import Tree as Tree

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeClassifierCV",
    "DecisionTreeRegressor",
    "DecisionTreeRegressorCV",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_text",
    "plot_pruning",
    "plot_tree",
]
