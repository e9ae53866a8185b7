import math

import numpy as np
import pytest

from gputree.backends.cpu import CpuBackend
from gputree.training.boosting.statistics import ValuesByLeaf, mean


@pytest.mark.parametrize("unit", [1e-290, 1.0, 1e305])
def test_the_mean_is_precise_and_ignores_order(unit):
    values = np.random.default_rng(0).random(5000)
    (result,) = mean(np, values * unit, None)
    assert result == pytest.approx(math.fsum(values) / 5000 * unit, rel=1e-14, abs=0)
    assert result == mean(np, np.sort(values) * unit, None)


@pytest.mark.parametrize("share", [1e-9, 0.1, 0.5, 0.9, 1 - 1e-9])
def test_weighted_quantiles_are_those_of_repeated_rows(share):
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=900).round(1), rng.integers(1, 4, 900)
    labels = 3 * rng.integers(0, 100, 900)
    groups = ValuesByLeaf(CpuBackend(), values, counts / 3, labels, 300)
    repeated = [values[labels == label].repeat(counts[labels == label]) for label in np.unique(labels)]
    assert groups.leaves.tolist() == np.unique(labels).tolist()
    expected = [np.quantile(own, share, method="inverted_cdf") for own in repeated]
    assert groups.quantiles(share).tolist() == expected
    assert groups.total_weights() == pytest.approx([len(own) / 3 for own in repeated])
    assert groups.means(groups.values) == pytest.approx([own.mean() for own in repeated])
