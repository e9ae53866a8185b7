"""The cross-validated loss along the pruning path, drawn with matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gputree.reading.axes import PRUNING, TREE, current_axes, holds
from gputree.reading.boxes import LINE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE, _CHOICE = "#2f6fad", "#d9730d"
_DECADES, _LEAF_TICKS, _MOST_DOTS = 6, 8, 100


class CrossValidated(Protocol):
    """The public attributes in which a tree reports how it was pruned."""

    ccp_alpha_: float
    cv_results_: dict[str, np.ndarray]


def plot_pruning(model: CrossValidated, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated loss against ``ccp_alpha``, and mark the choice. Needs the ``plot`` extra.

    Parameters
    ----------
    model : fitted DecisionTreeClassifierCV or DecisionTreeRegressorCV
        Its ``cv_results_`` are drawn.
    ax : matplotlib Axes, default=None
        Cleared if they hold a tree. By default the current axes or, if those hold a tree, a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.tree import DecisionTreeClassifierCV, plot_pruning
    >>> model = DecisionTreeClassifierCV().fit(*load_iris(return_X_y=True))
    >>> plot_pruning(model).figure.savefig("pruning.png")
    """
    check_is_fitted(model)
    if not hasattr(model, "ccp_alpha_"):
        raise TypeError(
            f"plot_pruning needs a DecisionTreeClassifierCV or DecisionTreeRegressorCV, "
            f"not a {type(model).__name__}."
        )
    if ax is None:
        from matplotlib import pyplot

        ax = current_axes(unless_holding=TREE) or pyplot.subplots()[1]
    elif holds(ax, TREE):
        ax.clear()
    alphas, leaves, loss, error = (
        np.asarray(model.cv_results_[key]) for key in ("ccp_alpha", "n_leaves", "mean_loss", "std_error")
    )
    chosen, best = alphas.searchsorted(model.ccp_alpha_, side="right") - 1, loss.argmin()
    end = 2 * alphas[-1] or 1.0
    # Logarithmic, but for a linear stretch that holds 0 and any alphas too small to matter.
    smallest = max(alphas[alphas > 0].min(initial=end), min(end / 10**_DECADES, model.ccp_alpha_ or np.inf))
    linear_end = 10 ** np.floor(np.log10(smallest))
    ax.set_xscale("symlog", linthresh=linear_end, linscale=0.6)

    marker = "." if len(alphas) <= _MOST_DOTS else ""
    ax.plot(alphas, loss, marker=marker, color=_CURVE, label="mean loss", gid=PRUNING)
    ax.fill_between(
        alphas, loss - error, loss + error, color=_CURVE, alpha=0.18, lw=0, label="standard error"
    )
    ax.axhline(loss[best] + error[best], color=LINE, ls=":", lw=1, label="lowest loss + standard error")
    choice = (
        f"chosen: {model.ccp_alpha_:.3g}, {leaves[chosen]:,} {'leaf' if leaves[chosen] == 1 else 'leaves'}"
    )
    ax.plot(model.ccp_alpha_, loss[chosen], "o", color=_CHOICE, label=choice, clip_on=False, zorder=3)
    ax.set(xlim=(alphas[0], end), xlabel="ccp_alpha", ylabel="cross-validated loss")
    ax.legend(frameon=False, loc="best")
    _show_leaves(ax, alphas, leaves)
    return ax


def _show_leaves(ax: Axes, alphas: np.ndarray, leaves: np.ndarray) -> None:
    """Use the minor ticks for the sizes of some subtrees, far enough apart to be read."""
    scale = ax.xaxis.get_transform()
    places, gap = scale.transform(alphas), np.ptp(scale.transform(np.array(ax.get_xlim()))) / _LEAF_TICKS
    shown = [len(alphas) - 1]
    while further := places.searchsorted(places[shown[0]] - gap, side="right"):
        shown.insert(0, further - 1)
    ax.xaxis.remove_overlapping_locs = False
    ax.set_xticks(alphas[shown], [f"{count:,}" for count in leaves[shown]], minor=True)
    ax.tick_params(axis="x", which="minor", top=True, labeltop=True, bottom=False, labelbottom=False)
    ax.set_title("leaves", fontsize="medium")
