"""A fused function gives NumPy's bits on CUDA, from few kernels that serve all sizes."""

from typing import NamedTuple

import numpy as np
import pytest

from gputree.backends.cpu import CpuBackend
from gputree.backends.cuda.fusion import plan
from gputree.backends.devices import open_gpu
from gputree.backends.fused import fused
from gputree.portable_math import exp, log, mix, sum_outputs

SIZES = np.array([1, 2, 1500, 3, 40, 1, 700])
"""Segments that end within a thread's positions, within a warp's and across blocks."""


@pytest.fixture
def gpu(cuda, monkeypatch):
    """Only the functions that are meant to may run unfused, or the tests would only test CuPy."""
    monkeypatch.setattr(plan, "PLANS", {})
    with open_gpu() as opened:
        yield opened
    assert plan.refusals().keys() <= {"applied", "summed"}


def assert_same_bits(gpu, function, *arguments):
    def on(backend):
        own = [
            backend.put(each.copy(order="K")) if isinstance(each, np.ndarray) else each for each in arguments
        ]
        with np.errstate(all="ignore"):
            return [np.asarray(backend.get(result)) for result in function(backend, *own)]

    for expected, found in zip(on(CpuBackend(1)), on(gpu), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(found, expected)
        is_number = expected == expected  # devices differ in the bits of a NaN
        assert found[is_number].tobytes() == expected[is_number].tobytes()


@fused
def arithmetic(backend, x, n, single, factor, offset):
    xp, y = backend.xp, x[:, None]
    return [
        x * factor + y,  # a fused multiply-add would round differently
        xp.minimum(x, y + 1),
        xp.maximum(x, y + 1),
        xp.fmin(x, y + 1) - xp.fmax(y, x + 1),
        xp.where(xp.isnan(x) | ~(x > 0), -1, abs(x) / 3),
        xp.rint(x) - xp.ceil(-x) + xp.sqrt(abs(x)),
        exp(xp, log(xp.where(x > 0, x, 1.0))),
        n // n[:, None],
        n % n[:, None],
        (n * 2**61 + offset) >> 3,
        (n > 0) * -offset,
        (n > 0) + (n < 3),
        n / 3,
        xp.sign(n) * xp.sign(x[:, None]),
        n.astype(np.int32) - 1,
        mix(n.view(np.uint64), 5),
        single.astype(np.float64),
    ]


def test_arithmetic_follows_numpy(gpu):
    x = np.array([0.1, -2.5, 3.5, 1e-310, 1e300, np.inf, np.nan, 0.0, 1 / 3])
    single = np.array([1e-42, -1e-45, 0.1], dtype=np.float32)  # CuPy's own cast flushes the first two to zero
    assert_same_bits(gpu, arithmetic, x, np.arange(-7, 8), single, 0.7, 2**62)


@fused
def rearrangements(backend, table, rows, columns, half):
    xp, marks = backend.xp, backend.xp.full(table.shape[0], -1, dtype=np.int32)
    marks[rows] = xp.arange(5, 5 + rows.size, dtype=np.int32)
    counts = xp.zeros(table.shape[0], dtype=np.int64)
    counts[rows] = columns
    counts[rows[:1]] = 7
    return [
        table.take(rows, axis=0),
        table.take(columns, axis=-1)[1:, None, :-1],
        table[rows, columns],
        table.take(rows),
        table.reshape(-1, 2)[half:, 1],
        xp.concatenate([rows[:half], columns * 0.5, rows[-1:]]),
        xp.stack([table, -table], axis=1),
        xp.searchsorted(xp.arange(half) * 2, rows),
        xp.searchsorted(xp.arange(half) * 2, rows, side="right"),
        marks,
        counts,
    ]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_gathers_scatters_and_slices(gpu, layout):
    table = layout(np.random.default_rng(0).normal(size=(6, 4)))
    assert_same_bits(gpu, rearrangements, table, np.array([4, -1, 0, 2]), np.array([3, 0, -2, 0]), 3)


@fused
def reductions(backend, sizes, x, n, n_chosen):
    segments = backend.segments(sizes, x.shape[1])
    twice, best = segments.tiled(2), segments.max(x)
    return [
        segments.sum(n),
        segments.sum(x > 0),
        segments.min(x),
        segments.max(n),
        segments.first(x[0] == segments.spread(best[0])),
        segments.first(x[0] > 3),
        segments.running(n),
        twice.sum(n[:2].reshape(-1)),
        twice.starts,
        backend.select(x[1] > 0, n_chosen),
        (n[0] >> 12).cumsum(),
        n.sum(axis=0),
        x.argmax(axis=0),
        x - x.max(axis=0),
        (x > 1).any(axis=0),
        x.min(),
        (n >> 12).sum(keepdims=True),
    ]


def test_reductions(gpu):
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=(3, SIZES.sum())), rng.integers(-(2**40), 2**50, size=(3, SIZES.sum()))
    n[:, SIZES.cumsum() - 1] = 2**60  # the sum over all segments overflows, and each one's own does not
    assert_same_bits(gpu, reductions, SIZES, x, n, int((x[1] > 0).sum()))


@fused
def centred(backend, segments, values, shift):
    totals = segments.sum(values)
    return values - segments.spread(totals // segments.sizes) + shift, backend.counts(totals, values > 0)


def test_one_kernel_a_stage_serves_all_sizes_and_numbers(emulator):
    with open_gpu() as gpu:
        for sizes, shift in [([1], 1), ([3, 5], 2), ([1, 1, 1], -(2**40)), ([2000, 9], 0)]:
            values = np.arange(sum(sizes))
            segments = gpu.segments(gpu.put(np.array(sizes)), len(values))
            result, counts = centred(gpu, segments, gpu.put(values), shift)
            parts = np.split(values, np.cumsum(sizes)[:-1])
            expected = np.concatenate([part - part.sum() // len(part) + shift for part in parts])
            assert result.get().tolist() == expected.tolist()
            assert counts == [values.sum(), len(values) - 1]
    assert {name: n for name, n in emulator.counts.kernels.items() if "centred" in name} == {
        "centred_0": 4,
        "centred_1": 4,
    }
    assert sum("centred" in name for name in emulator.counts.loaded) == 2


class Pair(NamedTuple):
    values: object
    name: str


class Box:
    def __init__(self, backend, content):
        self.backend, self.content = backend, content


@fused
def repacked(box, again, limit):
    assert box is again
    values = box.content.values
    return (
        box,
        Box(box.backend, Pair(values if values.size > limit else -values, box.content.name + "s")),
        limit * 2,
    )


def test_objects_pass_through_and_a_branch_on_a_number_is_traced_again(gpu):
    box = Box(gpu, Pair(gpu.xp.arange(8)[::2], "row"))
    for limit, expected in [(3, [0, 2, 4, 6]), (4, [0, -2, -4, -6]), (1, [0, 2, 4, 6])]:
        same, new, doubled = repacked(box, box, limit)
        assert same is box and new.backend is gpu
        assert (new.content.values.tolist(), new.content.name, doubled) == (expected, "rows", 2 * limit)


@fused
def summed(backend, lines):
    return [sum_outputs(lines)]


@pytest.mark.parametrize("n_lines", [1, 3, 40])
def test_a_loop_over_any_number_of_lines(gpu, n_lines):
    assert_same_bits(gpu, summed, np.random.default_rng(0).normal(size=(n_lines, 5)))
    assert bool(plan.refusals()) == (n_lines == 40)


def change_in_place(backend, x):
    x += 1
    return x


def change_a_view(backend, x):
    doubled = x * 2
    tail = doubled[1:]
    tail += 1
    return doubled


def add_halves(backend, x):
    return x[: x.size // 2] + x[x.size // 2 :]


@fused
def applied(backend, function, x):
    return [function(backend, x)]


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda _, x: x if x[0] > 0 else -x, "cannot look at the values"),
        (lambda backend, x: backend.select(x > 1, backend.counts(x > 1)[0]), "not subscriptable"),
        (lambda _, x: x.sum(), "sum of floats"),
        (lambda _, x: x / len(x), "use size"),
        (change_in_place, "cannot change an argument"),
        (change_a_view, "through another view"),
        (lambda backend, x: backend.xp.trunc(x), "cannot use trunc"),
        (lambda _, x: x.argsort(), "argsort"),
        (lambda _, x: x.astype(np.float32), "float32"),
    ],
)
def test_what_cannot_be_traced_runs_as_it_is(gpu, function, reason):
    assert_same_bits(gpu, applied, function, np.array([1.0, 4.0, 2.5]))
    assert reason in plan.refusals()["applied"]


def test_arrays_that_do_not_fit_are_refused_in_any_call(gpu):
    applied(gpu, add_halves, gpu.xp.arange(6.0))
    with pytest.raises(ValueError, match="cannot be broadcast"):
        applied(gpu, add_halves, gpu.xp.arange(5.0))
