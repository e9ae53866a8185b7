"""Launches the scan for splits."""

import numpy as np

from gputree.backends.base import PickedCells, even_slices
from gputree.backends.channels import Channels
from gputree.backends.cuda.kernels import CLASS_TILE, SIZES, SUM_TILE, THREADS, blocks, launch
from gputree.backends.cuda.prefilled import Prefilled
from gputree.backends.cuda.segments import DeviceSegments
from gputree.backends.cuda.structs import Struct
from gputree.backends.gains import NO_GAIN, ClassGain, GainInputs, Missing
from gputree.typing import Floats, Integers

_NO_GAIN_BITS = int(np.float64(NO_GAIN).view(np.int64))
_MAX_TERMS = SIZES["MAX_TERMS"]
_SCRATCH_WORDS = 2**22
"""Lines are scanned in parts whose scratch takes no more than this, or than an eighth of the cells."""


def _n_outputs(channels: Channels) -> int:
    return 0 if channels.labels is None else len(channels.labels)


def channels_struct(channels: Channels) -> Struct:
    return Struct(
        "Channels",
        weights=channels.weights,
        amounts=channels.amounts,
        labels=channels.labels,
        n_slots=channels.amounts.shape[1],
        n_sums=len(channels.amounts),
        n_outputs=_n_outputs(channels),
        n_classes=channels.n_classes,
    )


def _options(inputs: GainInputs, missing: Missing) -> str:
    """The leanest variant of the kernel that will do."""
    channels = inputs.channels
    if inputs.directions is not None or len(channels.amounts) + _n_outputs(channels) > 1:
        return "any"
    if missing != Missing.RIGHT:
        return "missing"
    return "none" if channels.weights is None and inputs.limits.min_weight is None else "weights"


class ScanLaunch:
    """One call of ``Backend.scan``: one launch, after one for any missing rows and one for any classes."""

    def __init__(
        self, prefilled: Prefilled, segments: DeviceSegments, inputs: GainInputs, missing: Missing
    ) -> None:
        self.xp, self.prefilled, self.segments = prefilled.xp, prefilled, segments
        self.inputs, self.channels, self.missing = inputs, inputs.channels, missing
        self.name, self.by_class = type(inputs.formula).__name__, isinstance(inputs.formula, ClassGain)
        self.rows, self.formula = channels_struct(self.channels), Struct(self.name, **vars(inputs.formula))
        self.n_tiles = blocks(segments.length, CLASS_TILE if self.by_class else SUM_TILE)
        # Each output has a chain for the weight, for each term and for each class. A constraint adds two.
        n_outputs = _n_outputs(self.channels) or len(self.channels.amounts)
        n_chains = n_outputs * (1 + _MAX_TERMS + self.channels.n_classes if self.by_class else 2)
        self.chain_words = self.n_tiles * (n_chains + 2 * (inputs.directions is not None))

    def run(self, cells: Integers | PickedCells, per_cut: bool) -> Floats:
        segments, n_lines = self.segments, len(cells.columns if isinstance(cells, PickedCells) else cells)
        if per_cut:
            gains = self.xp.empty((n_lines, segments.length))
        else:
            gains = self.prefilled.full((n_lines, segments.count), _NO_GAIN_BITS).view(np.float64)
        scratch = self.chain_words
        if self.missing != Missing.RIGHT:
            scratch += self.channels.totals.size + 2 * _MAX_TERMS * _n_outputs(self.channels) * segments.count
        for part in even_slices(n_lines, max(_SCRATCH_WORDS, n_lines * segments.length // 8) // scratch):
            self._scan_lines(cells, part, Struct("ScanResult", gains=gains[part], per_cut=per_cut))
        return gains

    def _scan_lines(self, cells: Integers | PickedCells, part: slice, out: Struct) -> None:
        inputs, nodes, n_lines = self.inputs, self.segments.struct, part.stop - part.start
        own, picked = (
            (cells.cells, cells.columns[part]) if isinstance(cells, PickedCells) else (cells[part], None)
        )
        columns = Struct("SortedColumns", cells=own, picked=picked, n_lines=n_lines)
        directions = None if inputs.directions is None else inputs.directions[part]
        # No node has more rows than the level, so this bound refuses what a larger one would.
        limits = inputs.limits._replace(min_rows=min(inputs.limits.min_rows, self.segments.length))
        launch(
            self.xp,
            f"scan<{self.name}, Options::{_options(inputs, self.missing)}>",
            n_lines * self.n_tiles,
            columns,
            nodes,
            self.rows,
            self._node_sums(columns, n_lines),
            self.formula,
            Struct("Limits", **limits._asdict(), directions=directions),
            out,
            self.prefilled.chains(n_lines * self.chain_words),
            self.chain_words,
        )

    def _node_sums(self, columns: Struct, n_lines: int) -> Struct:
        xp, segments, totals = self.xp, self.segments, self.channels.totals
        absent = terms = None
        if self.missing == Missing.RIGHT:
            n_lines = 1  # all lines have the same sums
        else:
            absent = self.prefilled.full((n_lines, *totals.shape), 0)
            n_blocks = n_lines * blocks(segments.length)
            launch(xp, "sum_missing", n_blocks, columns, segments.struct, self.rows, absent)
        if self.by_class:
            terms = xp.empty((n_lines, _n_outputs(self.channels), 2 * _MAX_TERMS, segments.count), np.int64)
        goes_left = self.missing == Missing.LEFT
        sums = Struct("NodeSums", totals=totals, missing=absent, terms=terms, missing_left=goes_left)
        if self.by_class:
            arguments = segments.struct, self.rows, sums, self.formula, n_lines
            launch(xp, f"sum_terms<{self.name}>", n_lines * blocks(segments.count, THREADS), *arguments)
        return sums
