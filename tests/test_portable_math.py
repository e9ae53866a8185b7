import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gputree import portable_math

rng = np.random.default_rng(0)


def test_log_is_accurate_everywhere_and_finite_at_zero():
    x = np.concatenate(
        [10 ** rng.uniform(-300, 300, 5000), rng.uniform(0.5, 2, 5000), 1 + rng.normal(size=500) * 1e-9]
    )
    assert_allclose(portable_math.log(x), np.log(x), rtol=2e-15)
    assert portable_math.log(np.ones(1)) == 0
    assert np.isfinite(portable_math.log(np.zeros(1)))


def test_exp_is_accurate_and_saturates():
    x = rng.uniform(-700, 700, 5000)
    assert_allclose(portable_math.exp(np, x), np.exp(x), rtol=1e-15)
    assert_allclose(portable_math.exp(np, np.array([-np.inf, 0, np.inf])), np.exp([-700, 0, 700]))


def test_scale_below_is_the_largest_power_of_two_that_fits():
    bound = np.r_[10 ** rng.uniform(-200, 300, 500), 1.0, 4.0]
    scale = portable_math.scale_below(np, bound)
    assert_array_equal(np.frexp(scale)[0], 0.5)
    assert ((bound * scale >= 2.0**59) & (bound * scale < 2.0**60)).all()


def test_mix_is_splitmix64():
    # The generator's published first outputs for the seed 0.
    expected = np.array([0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F], dtype=np.uint64)
    assert_array_equal(portable_math.mix(np.zeros(1, dtype=np.uint64), np.arange(3)), expected)
