"""Keeps a tree and a pruning curve off each other's matplotlib axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TREE, PRUNING = "gputree-tree", "gputree-pruning"
"""The ``gid`` of one artist in each kind of picture."""


def holds(ax: Axes, picture: str) -> bool:
    return any(artist.get_gid() == picture for artist in ax.get_children())


def current_axes(unless_holding: str) -> Axes | None:
    """pyplot's current axes, or None if no figure is open or they hold that kind of picture."""
    from matplotlib import pyplot

    return pyplot.gca() if pyplot.get_fignums() and not holds(pyplot.gca(), unless_holding) else None
