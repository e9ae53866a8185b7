"""Single trees and the functions that show them, where ``sklearn.tree`` keeps its own."""

from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.estimators.tree_cv import DecisionTreeClassifierCV, DecisionTreeRegressorCV
from gputree.reading import export_graphviz, export_text, plot_pruning, plot_tree

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeClassifierCV",
    "DecisionTreeRegressor",
    "DecisionTreeRegressorCV",
    "export_graphviz",
    "export_text",
    "plot_pruning",
    "plot_tree",
]
