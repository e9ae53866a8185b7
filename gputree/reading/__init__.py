"""Show a fitted tree as text or as a picture, and say why a model gives one row its prediction."""

from gputree.reading.explanation import Explanation, Step, Surrogate
from gputree.reading.graphviz import export_graphviz
from gputree.reading.plot import plot_tree
from gputree.reading.pruning import plot_pruning
from gputree.reading.reasons import Reason, Reasons
from gputree.reading.text import export_text

__all__ = [
    "Explanation",
    "Reason",
    "Reasons",
    "Step",
    "Surrogate",
    "export_graphviz",
    "export_text",
    "plot_pruning",
    "plot_tree",
]
