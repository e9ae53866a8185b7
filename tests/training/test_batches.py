import numpy as np
import pytest

from gputree.backends.cpu import CpuBackend
from gputree.training.batches import TreeSize, plan_batches


@pytest.mark.parametrize("seed", range(5))
def test_batches_cover_the_trees_in_order_and_fit_in_memory(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        n_trees, n_rows, free, reserved, lanes = np.exp2(rng.uniform(0, [10, 24, 36, 30, 6])).astype(int)
        monkeypatch.setattr(CpuBackend, "free_memory", lambda self, free=free: free)
        size = TreeSize(n_rows, 200 * n_rows, 100 * n_rows)
        plan = plan_batches(CpuBackend(), n_trees, size, reserved_bytes=reserved, most_lanes=lanes)
        batches = [range(n_trees)[batch] for batch in plan.batches]
        assert all(batches) and [tree for batch in batches for tree in batch] == list(range(n_trees))
        assert 1 <= plan.n_lanes <= min(lanes, len(batches))
        at_once = plan.n_lanes * max(map(len, batches))
        assert at_once == 1 or at_once * 300 * n_rows <= free - reserved


def test_small_trees_grow_together_and_large_ones_on_several_lanes(monkeypatch):
    monkeypatch.setattr(CpuBackend, "free_memory", lambda self: 2**40)
    sizes = [TreeSize(n_rows, n_rows, n_rows) for n_rows in (10, 10**7)]
    small, large = (plan_batches(CpuBackend(), 8, size, most_lanes=4) for size in sizes)
    assert len(small.batches) < 8 and large.n_lanes > 1
