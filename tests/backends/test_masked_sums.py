"""The shortcuts that NumPy's segments take on large masks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.backends.cpu import CpuBackend


@pytest.fixture(params=[(2**14, 3), (2**14 + 37, 500), (12_001, 12_001)], ids=str)
def segments(request):
    length, count = request.param
    cuts = np.sort(np.random.default_rng(0).choice(length - 1, count - 1, replace=False)) + 1
    return CpuBackend(1).segments(np.diff(cuts, prepend=0, append=length), length)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("bounds", [(0, 2), (0, 3), (-1, 2)])
def test_sums_over_masks(segments, bounds, merged):
    rng, starts, length = np.random.default_rng(1), segments.starts, segments.length
    masks, values = rng.random((3, length)) < [[0.5], [1], [0.01]], rng.integers(*bounds, length)
    labels, counted = rng.integers(0, 3, length, dtype=np.int32), masks.astype(np.int64)
    values[0] = 1
    if merged:
        segments = segments.with_copies(rng.integers(1, 4, length))
        counted *= segments.copies
    assert_array_equal(segments.sum(masks), np.add.reduceat(counted, starts, axis=1))
    assert_array_equal(segments.sum_where(masks, values), np.add.reduceat(counted * values, starts, axis=1))
    by_class = counted * (labels == np.arange(3)[:, None, None])
    assert_array_equal(
        segments.sum_by_class_where(masks, labels, None, 3), np.add.reduceat(by_class, starts, axis=2)
    )


@pytest.mark.parametrize("value", [1.0, -1.0, 0.1, -3e38, 0.0, 1e-45, -1e-45])
def test_float32_values_meet_float64_limits_exactly(segments, value):
    rng, value = np.random.default_rng(2), np.float32(value)
    near = np.array(
        [np.nextafter(value, np.float32(-np.inf)), value, np.nextafter(value, np.float32(np.inf))]
    )
    values = rng.choice(np.append(near, np.float32("nan")), (3, segments.length))
    limits = np.interp(rng.integers(0, 9, (3, segments.count)) / 4, range(3), near.astype(float))
    expected = values.astype(float) <= limits.repeat(segments.sizes, axis=1)
    assert_array_equal(segments.at_most(values, limits), expected)
