"""Show a fitted tree as text, as a picture, or as the path of one row."""

from gputree.reading.explanation import Explanation, Step, Surrogate
from gputree.reading.graphviz import export_graphviz
from gputree.reading.plot import plot_tree
from gputree.reading.pruning import plot_pruning
from gputree.reading.text import export_text

__all__ = ["Explanation", "Step", "Surrogate", "export_graphviz", "export_text", "plot_pruning", "plot_tree"]
