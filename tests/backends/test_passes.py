"""Each backend's passes against plain NumPy, at sizes around the kernels' tile."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.backends.base import MISSING_ORDINAL, SLOT_MASK
from gputree.backends.channels import Channels
from gputree.backends.cuda.kernels import SUM_TILE, TILE
from gputree.backends.gains import NO_GAIN, GainInputs, Missing
from gputree.engine.codes import code_type
from gputree.engine.objectives.agreement import AgreementGain
from gputree.model.rules import Rules

# The last is more tiles than one look-back window, and more than one block of the NumPy backend.
LENGTHS = [1, SUM_TILE, SUM_TILE + 1, TILE, TILE + 1, 35 * TILE + 3]


@pytest.fixture(params=["one node", "mixed", "tiny nodes"])
def layout(request):
    return request.param


def node_sizes(layout, length):
    rng = np.random.default_rng(length)
    chance = {"one node": 0, "mixed": 0.2 * (np.arange(length - 1) % 40_000 < 500), "tiny nodes": 0.4}[layout]
    return np.diff(np.flatnonzero(np.r_[True, rng.random(length - 1) < chance, True]))


def nodes_of(sizes):
    return np.arange(len(sizes)).repeat(sizes)


def reduced(ufunc, values, sizes, start):
    result = np.full(len(sizes), start, dtype=values.dtype)
    ufunc.at(result, nodes_of(sizes), values)
    return result


def sorted_cells(ordinals, sizes):
    order = np.stack([np.lexsort((column, nodes_of(sizes))) for column in ordinals])
    return np.take_along_axis(ordinals, order, axis=1).astype(np.int64) << 32 | order


@pytest.mark.parametrize("length", LENGTHS)
def test_segment_reductions(backend, layout, length):
    rng, sizes = np.random.default_rng(0), node_sizes(layout, length)
    integers, reals, mask = (
        rng.integers(-(2**40), 2**40, length),
        rng.normal(size=length),
        rng.random(length) < 0.3,
    )
    labels = rng.integers(0, 5, length, dtype=np.int32)
    segments, put, get = backend.segments(backend.put(sizes), length), backend.put, backend.get
    assert_array_equal(get(segments.sum(put(integers))), reduced(np.add, integers, sizes, 0))
    assert_array_equal(get(segments.sum(put(mask))), reduced(np.add, mask.astype(int), sizes, 0))
    assert_array_equal(get(segments.min(put(reals))), reduced(np.minimum, reals, sizes, np.inf))
    assert_array_equal(get(segments.max(put(reals))), reduced(np.maximum, reals, sizes, -np.inf))
    first = reduced(np.minimum, np.where(mask, np.arange(length), length), sizes, length)
    assert_array_equal(get(segments.first(put(mask))), np.minimum(first, sizes.cumsum() - 1))
    by_class = [reduced(np.add, integers * (labels == label), sizes, 0) for label in range(5)]
    assert_array_equal(get(segments.sum_by_class(put(labels), put(integers), 5)), by_class)
    running = integers.cumsum() - (integers.cumsum() - integers)[sizes.cumsum() - sizes].repeat(sizes)
    assert_array_equal(get(segments.running(put(np.stack([integers, -integers])))), [running, -running])
    assert_array_equal(get(segments.spread(put(sizes % 3 == 0))), (sizes % 3 == 0).repeat(sizes))
    assert backend.counts(put(mask), put(sizes)) == [mask.sum(), length]
    assert_array_equal(get(backend.select(put(mask), int(mask.sum()))), np.flatnonzero(mask))


def test_reductions_of_several_lines(backend):
    sizes, rng = np.array([3, 700, 1, 300]), np.random.default_rng(0)
    integers, reals = rng.integers(-99, 99, (3, 1004)), rng.normal([[-9], [9]], size=(2, 1004))
    requests = [("max", reals), ("sum", integers), ("min", reals), ("min", integers[1]), ("max", integers)]
    segments = backend.segments(backend.put(sizes), 1004)
    for name, values in requests:
        result = getattr(segments, name)(backend.put(values))
        ufunc = {"sum": np.add, "min": np.minimum, "max": np.maximum}[name]
        assert_array_equal(backend.get(result), ufunc.reduceat(values, sizes.cumsum() - sizes, axis=-1))


@pytest.mark.parametrize("to_host", [False, True])
def test_join(backend, to_host):
    rng = np.random.default_rng(0)
    groups = [
        [rng.integers(0, 2, (*lines, width)).astype(dtype) for width in (5, 0, TILE + 1, 1)]
        for lines, dtype in [((), bool), ((3,), np.float64), ((2,), np.int32), ((), np.int64)]
    ]
    groups.append([np.zeros(0)])
    joined = backend.join([list(map(backend.put, group)) for group in groups], to_host)
    for group, result in zip(groups, joined, strict=True):
        assert_array_equal(result if to_host else backend.get(result), np.concatenate(group, -1), strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(700, 5), (5, 5), (1, 5)])
def test_non_finite_columns(backend, shape, order):
    X = np.zeros(shape, dtype=np.float32, order=order)
    X[-1, [1, 2]], X[0, 4] = (np.nan, -np.inf), np.nan
    assert_array_equal(backend.non_finite_columns(backend.put(X)), [[0, 1, 0, 0, 1], [0, 0, 1, 0, 0]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_presort_orders_every_kind_of_float(backend, dtype, order):
    info, one = np.finfo(dtype), dtype(1)
    kinds = [
        0.0,
        -0.0,
        np.nan,
        -np.nan,
        info.max,
        info.min,
        info.smallest_subnormal,
        -info.smallest_subnormal,
    ]
    kinds += [2 * info.smallest_subnormal, one, np.nextafter(one, 2 * one), np.nextafter(one, 0 * one), -one]
    X = np.random.default_rng(0).choice(np.array(kinds, dtype=dtype), (300, 3)).copy(order)
    features = np.array([2, 0])
    for cells, column in zip(
        backend.get(backend.presort(backend.put(X), features)), X.T[features], strict=True
    ):
        values, ordinals = column[cells & SLOT_MASK], cells >> 32
        assert_array_equal(np.sort(cells & SLOT_MASK), np.arange(300))
        assert_array_equal(values, np.sort(column))
        assert_array_equal(ordinals == MISSING_ORDINAL, np.isnan(values))
        assert_array_equal(np.diff(ordinals) > 0, (values[1:] != values[:-1]) & ~np.isnan(values[:-1]))
    gathered = backend.values(backend.put(X), backend.xp.arange(300), backend.put(features[:, None]))
    assert_array_equal(backend.get(gathered), X.T[features].astype(np.float64))


@pytest.mark.parametrize("length", LENGTHS)
def test_sort_and_partition(backend, layout, length):
    rng, sizes = np.random.default_rng(1), node_sizes(layout, length)
    ordinals = rng.choice(np.array([-(2**31) + 1, -5, 0, 7, MISSING_ORDINAL], dtype=np.int32), (2, length))
    expected = sorted_cells(ordinals, sizes)
    cells = backend.sort_segments(backend.segments(backend.put(sizes), length), backend.put(ordinals))
    assert_array_equal(backend.get(cells), expected)

    side = rng.integers(0, 3, length) * (np.arange(length) > 0)  # left, right or dropped
    source = side.argsort(kind="stable")[: np.count_nonzero(side < 2)]
    target = np.full(length, -1, dtype=np.int32)
    target[source] = np.arange(len(source))
    out = backend.xp.empty((2, len(source)), dtype=np.int64)
    backend.partition(cells, backend.put(target), out, 0, int(np.count_nonzero(side == 0)))
    for moved, column in zip(backend.get(out), expected, strict=True):
        kept = column[side[column & SLOT_MASK].argsort(kind="stable")[: len(source)]]
        assert_array_equal(moved, kept & ~SLOT_MASK | target[kept & SLOT_MASK])


def weighted_channels(backend, sizes, weights, sums):
    totals = np.stack([sizes, reduced(np.add, weights, sizes, 0), reduced(np.add, sums, sizes, 0)])
    return Channels(*map(backend.put, (totals, weights, sums[None])))


@pytest.mark.parametrize("missing", Missing)
@pytest.mark.parametrize("length", LENGTHS)
def test_scan_restarts_its_sums_in_every_node(backend, layout, length, missing):
    rng, sizes = np.random.default_rng(2), node_sizes(layout, length)
    ordinals = np.where(
        rng.random((3, length)) < 0.1, MISSING_ORDINAL, rng.integers(0, length, (3, length))
    ).astype(np.int32)
    cells, node = sorted_cells(ordinals, sizes), nodes_of(sizes)
    # So large that the sums along a whole column of tiny nodes wrap round.
    weights = rng.integers(1, 2**59 // sizes[node])
    sums = weights * rng.choice([-1, 1, 1], length)

    expected = np.empty(cells.shape)
    for column, own in zip(expected, cells, strict=True):
        left, whole = [], []
        for values in (np.ones(length, dtype=int), weights[own & SLOT_MASK], sums[own & SLOT_MASK]):
            total = reduced(np.add, values, sizes, 0)
            absent = reduced(np.add, values * (own >> 32 == MISSING_ORDINAL), sizes, 0)[node]
            left.append(values.cumsum() - (total.cumsum() - total)[node] + absent * (missing == Missing.LEFT))
            whole.append(total[node] - absent * (missing == Missing.IGNORED))
        allowed = (left[0] < whole[0]) & (own >> 32 != np.roll(own, -1) >> 32)
        column[:] = np.where(allowed, whole[1] + abs(2 * left[2] - whole[2]), NO_GAIN)

    inputs = GainInputs(weighted_channels(backend, sizes, weights, sums), AgreementGain())
    arguments = backend.put(cells), backend.segments(backend.put(sizes), length), inputs, missing
    with np.errstate(all="ignore"):
        assert_array_equal(backend.get(backend.scan(*arguments, per_cut=True)), expected)
        assert_array_equal(
            backend.get(backend.scan(*arguments, per_cut=False)),
            [reduced(np.maximum, c, sizes, -9) for c in expected],
        )


@pytest.mark.parametrize(("n_columns", "n_bins", "share_zero"), [(1, 2, 0), (40, 256, 0.8), (2, 70_000, 0.3)])
@pytest.mark.parametrize("length", [1, 9001])
def test_histogram(backend, layout, length, n_columns, n_bins, share_zero):
    rng, sizes = np.random.default_rng(3), node_sizes(layout, length)
    widths = np.r_[n_bins, rng.integers(1, n_bins + 1, n_columns - 1)]
    codes = rng.integers(0, widths, (length + 5, n_columns)).astype(code_type(n_bins - 1))
    codes[rng.random(codes.shape) < share_zero] = 0
    rows, weights, sums = rng.permutation(length + 5)[:length], *rng.integers(-(2**40), 2**40, (2, length))
    nodes = slice(len(sizes) // 4, len(sizes))
    built = nodes.start + np.r_[0, 1 + rng.permutation(nodes.stop - nodes.start - 1)][:6]
    places = np.full(len(sizes), -1)
    places[built] = np.arange(len(built))[::-1]
    expected, place = np.zeros((3, len(built), widths.sum()), dtype=np.int64), places.repeat(sizes)
    for channel, values in zip(expected, (np.ones_like(sums), weights, sums), strict=True):
        own = place >= 0
        np.add.at(channel, (place[own, None], widths.cumsum() - widths + codes[rows[own]]), values[own, None])

    out, segments = (
        backend.xp.zeros(expected.shape, dtype=np.int64),
        backend.segments(backend.put(sizes), length),
    )
    channels = weighted_channels(backend, sizes, weights, sums)
    codes = backend.index_codes(backend.put(codes), widths)
    backend.histogram(codes, backend.put(rows), segments, channels, nodes, backend.put(places[nodes]), out)
    assert_array_equal(backend.get(out), expected)


@pytest.mark.parametrize("largest_code", [5, 10**6], ids=["tabulated", "searched"])
def test_sides(backend, layout, largest_code):
    rng, sizes = np.random.default_rng(4), node_sizes(layout, 9001)
    node, codes = nodes_of(sizes), np.array([0, 2, 3, largest_code])
    X = np.c_[rng.normal(size=9100), rng.choice([*codes, 1], 9100)].astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    rows, rules = rng.permutation(9100)[:9001], Rules.blank(np, 1, len(sizes))
    is_categorical = np.arange(len(sizes)) % 2 == 0
    rules.feature[0], rules.threshold[0] = is_categorical, np.where(is_categorical, np.nan, 0.1)
    rules.missing_left[:], listed = rng.random(len(sizes)) < 0.5, rng.random((len(sizes), 4)) < 0.5
    keys = (np.flatnonzero(is_categorical)[:, None] << 32 | codes).ravel()
    rules = replace(rules, category_keys=keys, category_left=listed[is_categorical].ravel())

    x = X[rows, rules.feature[0, node]]
    left = np.where(is_categorical[node], ((x[:, None] == codes) & listed[node]).any(axis=1), x <= 0.1)
    is_decided = np.where(is_categorical[node], np.isin(x, codes), ~np.isnan(x))
    segments = backend.segments(backend.put(sizes), len(rows))
    found = backend.sides(
        backend.put_features(X), rules.convert(backend.put), segments, backend.put(rows), True
    )
    assert_array_equal(backend.get(found), np.where(is_decided, left, rules.missing_left[node]))
