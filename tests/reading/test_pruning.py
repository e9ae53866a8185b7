from itertools import pairwise

import numpy as np
import pytest

from gputree import DecisionTreeRegressor, DecisionTreeRegressorCV, plot_pruning, plot_tree
from tests.helpers import messy_frame


def test_thousands_of_alphas(pyplot):
    model = DecisionTreeRegressorCV(cv=3).fit(*messy_frame(n_rows=3000))
    results, ax = model.cv_results_, plot_pruning(model)
    ax.figure.canvas.draw()
    curve, _, choice = ax.lines
    assert len(results["ccp_alpha"]) > 1000
    np.testing.assert_array_equal(curve.get_xydata().T, [results["ccp_alpha"], results["mean_loss"]])
    assert choice.get_xdata() == [model.ccp_alpha_]
    assert choice.get_label().endswith(f"{model.get_n_leaves()} leaves")
    assert ax.get_xlim()[0] == 0
    labels = ax.get_xticklabels(minor=True)
    leaves = dict(zip(results["ccp_alpha"], results["n_leaves"], strict=True))
    assert len(labels) > 4
    assert all(label.get_text() == f"{leaves[label.get_position()[0]]:,}" for label in labels)
    assert all(a.get_window_extent().x1 < b.get_window_extent().x0 for a, b in pairwise(labels))


@pytest.mark.filterwarnings("error")
def test_a_path_of_alpha_zero_alone(pyplot):
    ax = pyplot.subplots()[1]
    assert plot_pruning(DecisionTreeRegressorCV().fit(np.arange(20)[:, None], np.ones(20)), ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.lines[-1].get_label() == "chosen: 0, 1 leaf"


def test_a_plain_tree_is_refused():
    with pytest.raises(TypeError, match="DecisionTreeRegressorCV"):
        plot_pruning(DecisionTreeRegressor().fit([[0]], [0]))


def test_a_curve_and_a_tree_keep_off_each_others_axes(pyplot):
    model = DecisionTreeRegressorCV(cv=2, max_depth=2).fit(*messy_frame(n_rows=100))
    first = plot_tree(model)[0]
    curve = plot_pruning(model)
    second = plot_tree(model)[0]
    assert len({first.axes.figure, curve.figure, second.axes.figure}) == 3
    assert (len(first.axes.lines), len(curve.lines), len(curve.texts)) == (0, 3, 0)
    current = second.axes
    assert plot_tree(model)[0].axes is current  # a tree replaces a tree, as in scikit-learn


def test_given_axes_lose_the_other_picture(pyplot):
    model = DecisionTreeRegressorCV(cv=2, max_depth=2).fit(*messy_frame(n_rows=100))
    ax = pyplot.subplots()[1]
    plot_tree(model, ax=ax)
    plot_pruning(model, ax=ax)
    assert ax.axison and not ax.texts and not ax.yaxis_inverted()
    plot_tree(model, ax=ax)
    assert not ax.lines and not ax.get_title() and ax.get_xscale() == "linear"
