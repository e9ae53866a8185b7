import numpy as np
import pytest
from numpy.testing import assert_allclose

from gputree.backends.cpu import CpuBackend
from gputree.training.boosting import deviances, losses, robust_losses

N_ROWS, STEP = 60, 1e-5
rng = np.random.default_rng(0)
REALS, COUNTS = rng.normal(size=N_ROWS), rng.poisson(2, N_ROWS).astype(float)
CASES = {
    "squared": (losses.SquaredErrorLoss(), REALS),
    "absolute": (robust_losses.AbsoluteErrorLoss(), REALS),
    "huber": (robust_losses.HuberLoss(0.9, delta=0.7), REALS),
    "quantile": (robust_losses.QuantileLoss(0.8), REALS),
    "poisson": (deviances.PoissonLoss(), COUNTS),
    "gamma": (deviances.GammaLoss(), np.exp(REALS)),
    "tweedie": (deviances.TweedieLoss(1.3), COUNTS * np.exp(REALS)),
    "exponential": (losses.ExponentialLoss(), (REALS > 0.3).astype(np.int32)),
    "binomial": (losses.BinomialLoss(), rng.integers(0, 2, N_ROWS, dtype=np.int32)),
    "multinomial": (losses.MultinomialLoss(4), rng.integers(0, 4, N_ROWS, dtype=np.int32)),
}


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences(name):
    loss, y = CASES[name]
    raw = np.random.default_rng(1).normal(size=(loss.n_scores, N_ROWS))
    terms = loss.evaluate(np, y, raw)
    for score, step in enumerate(STEP * np.eye(loss.n_scores)[:, :, None]):
        above, below = loss.evaluate(np, y, raw + step), loss.evaluate(np, y, raw - step)
        assert_allclose(terms.descents[score], (below.losses - above.losses) / (2 * STEP), atol=1e-7)
        if not isinstance(loss, robust_losses.RobustLoss):
            curvature = (below.descents - above.descents)[score] / (2 * STEP)
            factor = 4 / 3 if name == "multinomial" else 1
            assert_allclose(1 if terms.hessians is None else terms.hessians[score], factor * curvature, 1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name != "huber"])
def test_the_start_is_the_best_constant(name):
    loss, y = CASES[name]
    weights = np.random.default_rng(2).random(N_ROWS)
    start = loss.start(CpuBackend(), y, weights)

    def total(constant):
        return loss.evaluate(np, y, np.tile(constant[:, None], N_ROWS)).losses @ weights

    for step in 1e-4 * np.eye(loss.n_scores):
        assert total(start) < min(total(start + step), total(start - step))


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie", "exponential", "binomial", "multinomial"])
def test_extreme_scores_give_finite_terms(name):
    loss, y = CASES[name]
    raw = np.random.default_rng(3).choice([-1e4, -40.0, 40.0, 1e4], (loss.n_scores, N_ROWS))
    terms = loss.evaluate(np, y, raw)
    assert all(np.isfinite(values).all() for values in terms)
    assert terms.losses.min() >= 0
    assert terms.hessians.min() >= 0
