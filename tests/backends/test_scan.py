"""The CUDA scan gives NumPy's bits for every formula, over several tiles."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.backends.base import MISSING_ORDINAL, SLOT_MASK, PickedCells
from gputree.backends.channels import Channels
from gputree.backends.cpu import CpuBackend
from gputree.backends.devices import open_gpu
from gputree.backends.gains import GainInputs, Limits, Missing
from gputree.engine.objectives.entropy import EntropyGain
from gputree.engine.objectives.gini import GiniGain, RoundedGiniGain
from gputree.engine.objectives.newton import NewtonGain
from gputree.engine.objectives.squared_error import QuadraticGain

# Nodes that span tiles, end with a tile or a warp's part of one, or share a thread with others.
SIZES = np.array([1280, 512, 2900, *[1, 2, 3, 7, 1, 40] * 6, 104, 160, 900])
STARTS, LENGTH = SIZES.cumsum() - SIZES, int(SIZES.sum())
HOST = CpuBackend(1)


@pytest.fixture
def gpu(cuda):
    with open_gpu() as backend:
        yield backend


def sorted_columns(rng, n_columns=2, share_missing=0.1):
    ordinals = rng.integers(0, LENGTH, (n_columns, LENGTH), dtype=np.int32)
    ordinals[rng.random(ordinals.shape) < share_missing] = MISSING_ORDINAL
    return HOST.sort_segments(HOST.segments(SIZES, LENGTH), ordinals)


def channels_of(weights, amounts=(), labels=None, n_classes=0):
    lines = [np.ones(LENGTH, dtype=np.int64), *([] if weights is None else [weights]), *amounts]
    for own in [] if labels is None else labels:
        lines += [(own == label) * lines[weights is not None] for label in range(n_classes)]
    amounts = np.array(amounts, dtype=np.int64).reshape(-1, LENGTH)
    return Channels(np.add.reduceat(lines, STARTS, axis=1), weights, amounts, labels, n_classes)


def scan(backend, cells, inputs, missing, per_cut):
    def put(value):
        return backend.put(value) if isinstance(value, np.ndarray) else value

    own, formula = inputs.channels, inputs.formula
    inputs = GainInputs(
        Channels(*map(put, (own.totals, own.weights, own.amounts, own.labels, own.n_classes))),
        type(formula)(**{name: put(value) for name, value in vars(formula).items()}),
        Limits(*map(put, inputs.limits)),
    )
    cells = PickedCells(*map(put, cells)) if isinstance(cells, PickedCells) else put(cells)
    with np.errstate(all="ignore"):
        return backend.get(
            backend.scan(cells, backend.segments(put(SIZES), LENGTH), inputs, missing, per_cut)
        )


def assert_same_gains(gpu, cells, inputs, missing=Missing.RIGHT):
    for per_cut in (False, True):
        expected = scan(HOST, cells, inputs, missing, per_cut)
        assert (expected > 0).any()
        assert_array_equal(scan(gpu, cells, inputs, missing, per_cut), expected)


@pytest.mark.parametrize(
    ("formula", "n_outputs", "n_classes", "heaviest", "missing"),
    [
        ("gini", 1, 3, None, Missing.RIGHT),
        ("gini", 1, 600, None, Missing.RIGHT),
        ("gini", 1, 7, 256, Missing.RIGHT),
        ("gini", 1, 300, 9, Missing.LEFT),
        ("gini", 1, 4, None, Missing.IGNORED),
        ("gini", 2, 5, 9, Missing.LEFT),
        ("rounded", 1, 40, 2**47, Missing.RIGHT),
        ("entropy", 1, 5, 2**47, Missing.LEFT),
    ],
)
def test_classes(gpu, formula, n_outputs, n_classes, heaviest, missing):
    rng = np.random.default_rng(0)
    weights = heaviest and rng.integers(1, heaviest, LENGTH)
    labels = rng.integers(0, n_classes, (n_outputs, LENGTH), dtype=np.int32)
    channels = channels_of(weights, (), labels, n_classes)
    scale, majority = 1 / channels.of_nodes.weight, channels.of_nodes.classes[0].argmax(axis=0)
    formulas = {
        "gini": GiniGain(),
        "rounded": RoundedGiniGain(2**29 * scale[None], majority[None]),
        "entropy": EntropyGain(scale),
    }
    assert_same_gains(gpu, sorted_columns(rng), GainInputs(channels, formulas[formula]), missing)


@pytest.mark.parametrize(
    ("formula", "mean"),
    [
        (QuadraticGain(), 0),
        (QuadraticGain(), 16),
        (NewtonGain(l2=np.zeros(1)), 16),
        (NewtonGain(l2=np.full(1, 2.0**50)), 0),
        (NewtonGain(l2=np.full(1, 2.0**127)), 0),
    ],
)
def test_the_float32_screen_never_drops_the_best_cut(gpu, formula, mean):
    """Most rows are so light that long runs of cuts have gains which float32 cannot tell apart."""
    rng = np.random.default_rng(1)
    is_heavy = rng.random(LENGTH) < 0.02
    weights = np.where(is_heavy, 2**46, rng.integers(1, 2**20, LENGTH))
    amounts = (weights * rng.normal(mean, size=LENGTH)).astype(np.int64)
    assert_same_gains(gpu, sorted_columns(rng, 4, 0), GainInputs(channels_of(weights, [amounts]), formula))


@pytest.mark.parametrize("missing", [Missing.RIGHT, Missing.LEFT])
def test_picked_cells_are_scanned_as_a_copy_would_be(gpu, missing):
    rng = np.random.default_rng(2)
    cells, columns = sorted_columns(rng, 5), rng.integers(0, 5, (2, len(SIZES)))
    copy = cells[columns.repeat(SIZES, axis=1), np.arange(LENGTH)]
    assert_array_equal(np.sort(copy[0] & SLOT_MASK), np.arange(LENGTH))
    limits = Limits(3, min_weight=SIZES // 4)
    inputs = GainInputs(channels_of(None, [rng.integers(-(2**40), 2**40, LENGTH)]), QuadraticGain(), limits)
    expected = scan(HOST, copy, inputs, missing, False)
    assert_array_equal(scan(gpu, PickedCells(cells, columns), inputs, missing, False), expected)


def test_the_cost_does_not_grow_with_the_classes_and_little_of_it_is_float64(emulator):
    rng, costs = np.random.default_rng(3), []
    with open_gpu() as gpu:
        for n_classes in (10, 100):
            labels = rng.integers(0, n_classes, (1, LENGTH), dtype=np.int32)
            inputs, cells = (
                GainInputs(channels_of(None, (), labels, n_classes), GiniGain()),
                sorted_columns(rng, 4),
            )
            emulator.counts.reset()
            scan(gpu, cells, inputs, Missing.RIGHT, False)
            costs.append(emulator.counts.instructions)
            assert 0 < emulator.counts.float64_operations < 10 * cells.size
    assert costs[1] < 1.6 * costs[0]
