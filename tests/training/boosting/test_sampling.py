import numpy as np

from gputree.backends.cpu import CpuBackend
from gputree.training.boosting.sampling import draw_bag, hold_out


def test_bags_have_the_exact_size_and_favour_no_row():
    drawn = np.zeros(50)
    for seed in range(400):
        bag, others = draw_bag(CpuBackend(), seed, 50, 0.3)
        assert len(bag) == 15
        assert sorted([*bag, *others]) == list(range(50))
        drawn[bag] += 1
    assert abs(drawn / 400 - 0.3).max() < 0.09


def test_holding_out_is_stratified_and_leaves_every_class_a_row():
    strata = np.random.default_rng(0).permutation(np.repeat([0, 1, 3, 4], [80, 20, 2, 1]))
    held, kept = hold_out(CpuBackend(), 7, strata, 0.25)
    assert np.bincount(strata[held]).tolist() == [20, 5, 0, 1]
    assert np.bincount(strata[kept]).tolist() == [60, 15, 0, 1, 1]
