"""How a GPU's memory is filled, kept and given back."""

import gc

import numpy as np

from gputree import DecisionTreeRegressor
from gputree.backends.cuda.prefilled import Prefilled


def test_prefilled_arrays_share_their_fills_and_nothing_else(emulator):
    prefilled, arrays = Prefilled(emulator.cupy), []
    for index in range(60):
        arrays.append(prefilled.full((2, 10), index % 2))
        assert arrays[-1].get().tolist() == [[index % 2] * 10] * 2
        arrays[-1][...] = 100 + index
    assert [set(array.get().flat) for array in arrays] == [{100 + index} for index in range(60)]
    assert len({array.data.mem.ptr for array in arrays}) == 2


def test_a_second_fit_reuses_the_pool_and_one_call_empties_it(cupy):
    gc.collect()  # earlier tests' arrays
    pool, X = cupy.get_default_memory_pool(), np.random.default_rng(0).normal(size=(300, 3))
    model = DecisionTreeRegressor(max_depth=2, device="cuda").fit(X, X[:, 0])
    held = pool.total_bytes()
    model.fit(X, X[:, 0])
    assert 0 < pool.total_bytes() < 1.2 * held
    pool.free_all_blocks()
    assert pool.total_bytes() == 0
