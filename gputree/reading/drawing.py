"""Puts a tree's boxes on matplotlib axes, and keeps their text small enough to fit."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from gputree.model.tree import Tree
from gputree.reading.axes import PRUNING, TREE, current_axes
from gputree.reading.boxes import INK, LINE, Boxes
from gputree.reading.layout import GAP_ACROSS, Layout, lay_out

_PAD, _MARGIN, _CAPTION_HEIGHT = 0.55, 0.6, 2.2
"""In multiples of the font size, which is also the unit of the axes' data coordinates."""
_SMALLEST_FONT, _LEGIBLE_FONT, _CAPTION_FONT, _NEW_FIGURE_FONT, _LARGEST_FONT = 1.5, 4.0, 8.0, 10.0, 14.0
_LARGEST_FIGURE = 40 * 72
"""In points."""
_PLAIN: dict[str, Any] = {
    "parse_math": False,
    "usetex": False,
    "ha": "center",
    "va": "center",
    "linespacing": 1.3,
}


class FontFitter(Artist):
    """An invisible artist that sets the font size just before the text is drawn.

    The text then still fits after a resize, a zoom or a change of renderer. ``rooms`` has the width and
    height that each text may fill, and ``enlarged`` a factor for those that are larger than the rest.
    """

    zorder = -1

    def __init__(self, rooms: dict[Text, np.ndarray], largest: float, enlarged: dict[Text, float]) -> None:
        super().__init__()
        self.rooms, self.largest, self.enlarged = rooms, largest, enlarged
        self.fitted_for: tuple | None = None
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        axes: Any = self.axes
        pixels = np.abs(np.diff(axes.transData.transform([(0, 0), (1, 1)]), axis=0)[0])
        state = (*pixels, axes.figure.dpi, type(renderer))
        if state == self.fitted_for:
            return
        self.fitted_for = state
        point = axes.figure.dpi / 72
        size = min(self.largest, pixels.min() / point)
        # Small glyphs snap to whole pixels, so a text's width is not proportional to its font size.
        while size >= 1 and not self._fits(size, pixels, point, renderer):
            size *= 0.95
        for text in self.rooms:
            text.set_visible(size >= 1)  # matplotlib has no smaller font
            if patch := text.get_bbox_patch():
                patch.set_linewidth(_line_width(size))
        axes.collections[0].set_linewidth(_line_width(size))

    def _fits(self, size: float, pixels: np.ndarray, point: float, renderer: RendererBase) -> bool:
        for text, room in self.rooms.items():
            text.set(fontsize=min(size * self.enlarged.get(text, 1), self.largest), visible=True)
            padding = 2 * _PAD * size * point if text.get_bbox_patch() else 0
            if np.any(np.add(Text.get_window_extent(text, renderer).size, padding) > room * pixels):
                return False
        return True


def _line_width(fontsize: float) -> float:
    return min(1.0, fontsize / 10)


def draw(
    boxes: Boxes, max_depth: int, legible: bool, rounded: bool, ax: Axes | None, fontsize: float | None
) -> list:
    """Draw as many levels as there is room for, up to ``max_depth``.

    With ``legible``, stop before the text gets hard to read. Without, go on while it can be drawn at all.
    """
    ax = ax or current_axes(unless_holding=PRUNING)
    if is_own_figure := ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(layout="none")
        ax = figure.add_axes((0, 0, 1, 1))
    ax.clear()
    ax.set_axis_off()
    largest = FontProperties(
        size=fontsize or (_NEW_FIGURE_FONT if is_own_figure else _LARGEST_FONT)
    ).get_size()
    room = np.full(2, _LARGEST_FIGURE) if is_own_figure else np.array(ax.bbox.size) * 72 / ax.figure.dpi
    smallest = (_NEW_FIGURE_FONT if is_own_figure else _LEGIBLE_FONT) if legible else _SMALLEST_FONT
    probe = Text(fontsize=20, figure=ax.figure, **_PLAIN)

    @cache
    def measure(text: str) -> np.ndarray:
        probe.set_text(text)
        return np.array(probe.get_window_extent().size) * 72 / ax.figure.dpi / 20 + 2 * _PAD

    labels = cache(boxes.edge_label)

    def arrange(depth: int) -> tuple[dict[int, str], Layout, np.ndarray, float]:
        """The texts, their places, the picture's size, and how much larger the caption's font is."""
        texts = {node: boxes.text(node, boxes.is_cut(node, depth)) for node in boxes.shown(depth)}
        sizes = {node: measure(text) for node, text in texts.items()}
        layout = lay_out(boxes.words.tree, sizes, {node: measure(labels(node)) for node in texts if node})
        size, zoom = np.array([layout.width, layout.height]), 1.0
        if caption := boxes.caption(depth):  # stays legible however small the boxes get
            width = measure(caption)[0]
            zoom = max(1.0, min(_CAPTION_FONT / (room / size).min(), layout.width / width, size[1] / 15))
            size = np.array([max(layout.width, width), layout.height + zoom * _CAPTION_HEIGHT])
        return texts, layout, size + 2 * _MARGIN, zoom

    depth, (texts, layout, size, zoom) = 0, arrange(0)
    while depth < max_depth and (room / (deeper := arrange(depth + 1))[2]).min() >= smallest:
        depth, (texts, layout, size, zoom) = depth + 1, deeper
    font = min(largest, (room / size).min())
    if is_own_figure:
        figure.set_size_inches(size * font / 72)
    left = (layout.width - size[0]) / 2
    ax.set(xlim=(left, left + size[0]), ylim=(size[1] - _MARGIN, -_MARGIN))

    _connect(ax, boxes.words.tree, layout)
    rooms: dict[Text, np.ndarray] = {}
    for node in list(texts)[1:]:
        place = layout.centres[node][0], layout.label_middles[boxes.words.tree.node_depths[node]]
        blank = {"boxstyle": "square,pad=0.15", "facecolor": "white", "edgecolor": "none"}
        rooms[ax.annotate(labels(node), place, bbox=blank, color=INK, **_PLAIN)] = (
            measure(labels(node)) + GAP_ACROSS / 2
        )
    annotations = []
    for node, text in texts.items():
        frame = {
            "boxstyle": f"{'round' if rounded else 'square'},pad={_PAD}",
            "facecolor": boxes.colour(node),
            "edgecolor": LINE,
            "linestyle": "--" if boxes.is_cut(node, depth) else "-",
        }
        annotations.append(ax.annotate(text, layout.centres[node], bbox=frame, color=INK, **_PLAIN))
        rooms[annotations[-1]] = measure(text) + GAP_ACROSS / 2
    enlarged: dict[Text, float] = {}
    if caption := boxes.caption(depth):
        place = layout.width / 2, layout.height + zoom * _CAPTION_HEIGHT * 0.65
        note = ax.annotate(caption, place, color=LINE, **_PLAIN)
        rooms[note], enlarged[note] = zoom * np.array([measure(caption)[0], _CAPTION_HEIGHT * 0.8]), zoom
    for artist in rooms:
        artist.set(in_layout=False, fontsize=font)
    ax.add_artist(FontFitter(rooms, largest, enlarged))
    return annotations


def _connect(ax: Axes, tree: Tree, layout: Layout) -> None:
    """Draw the edges, which run behind their labels and end behind the boxes."""
    edges = []
    for node, (x, y) in list(layout.centres.items())[1:]:
        (parent_x, parent_y), bend = layout.centres[tree.parents[node]], layout.bends[tree.node_depths[node]]
        edges.append([(parent_x, parent_y), (parent_x, bend), (x, bend), (x, y)])
    ax.add_collection(LineCollection(edges, colors=LINE, zorder=1, gid=TREE), autolim=False)
