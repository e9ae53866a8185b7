"""Draw the README's tree: python examples/draw_tree.py [tree.png]

The wine data (Aeberhard and Forina, UCI Machine Learning Repository) ships with scikit-learn.
"""

import sys

from matplotlib import pyplot
from sklearn.datasets import load_wine

from gputree import DecisionTreeClassifier, plot_tree

wine = load_wine()
model = DecisionTreeClassifier(max_leaf_nodes=5).fit(wine.data, wine.target)
plot_tree(
    model,
    feature_names=[name.replace("_of_diluted_wines", "").replace("_", " ") for name in wine.feature_names],
    class_names=["cultivar 1", "cultivar 2", "cultivar 3"],
    filled=True,
    rounded=True,
    impurity=False,
)
pyplot.savefig(sys.argv[1] if len(sys.argv) > 1 else "tree.png", dpi=150)
