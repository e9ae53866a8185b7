"""Early stopping: when it ends a fit, and which rounds it keeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputree.training.boosting.stopping import EarlyStopping
from tests.training.boosting.cases import LOSSES, REGRESSION_LOSSES, assert_same_model, booster, data, scores


def stopped(loss, **parameters):
    defaults = {"n_estimators": 60, "learning_rate": 0.6, "max_depth": 2, "validation_fraction": 0.3}
    return booster(loss, **(defaults | {"n_iter_no_change": 3, "random_state": 0} | parameters))


@pytest.mark.parametrize(
    ("losses", "tol", "n_tried", "n_kept"),
    [
        ([9, 8, 8.5, 8.2, 1], 0, 4, 2),
        ([9, 8, 8.5, 7, 7, 7, 1], 0, 6, 4),
        ([5, 6, 7, 1], 0, 3, 1),
        ([100, 94, 88, 84, 83, 1], 0.1, 5, 5),
        ([0, 0, 0, 0], 0.1, 3, 1),
    ],
)
def test_a_patience_of_two(losses, tol, n_tried, n_kept):
    stopping = EarlyStopping(2, tol)
    while not stopping.has_stalled:
        stopping.losses.append(losses[len(stopping.losses)])
    assert (len(stopping.losses), stopping.n_best_rounds) == (n_tried, n_kept)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_model_ends_at_its_best_round(loss):
    X, y = data(loss)
    model = stopped(loss, subsample=0.9).fit(X, y)
    assert 1 < model.n_estimators_ == model.validation_score_.argmin() + 1 < 57
    assert len(model.train_score_) == len(model.oob_scores_) == len(model.estimators_) == model.n_estimators_
    # The best round is kept too where n_estimators ends the fit before the patience does.
    patient = stopped(loss, subsample=0.9, n_estimators=model.n_estimators_ + 2, n_iter_no_change=50)
    assert_same_model(patient.fit(X, y), model)


def test_held_out_rows_are_not_trained_on():
    model = stopped("squared_error").fit(*data("squared_error"))
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 210


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_the_unit_of_y_does_not_move_the_stop(loss):
    X, y = data(loss)
    models = [stopped(loss, tol=0.05).fit(X, y * unit) for unit in (1, 1e-6, 1e6)]
    assert len({model.n_estimators_ for model in models}) == 1
    assert_allclose(models[1].predict(X) * 1e6, models[0].predict(X), atol=1e-8)


def test_huber_stops_on_noise_although_its_delta_shrinks():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)), rng.normal(size=200)
    model = stopped("huber", n_estimators=40, learning_rate=0.3, max_depth=5, n_iter_no_change=40).fit(X, y)
    assert model.n_estimators_ < 5


@pytest.mark.parametrize("tol", [0, 0.3])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "binary"])
def test_warm_starts_shorter_than_the_patience_give_the_model_of_one_fit(loss, tol):
    X, y = data(loss)
    whole = stopped(loss, tol=tol).fit(X, y)
    stepwise = stopped(loss, tol=tol, warm_start=True)
    for n_rounds in [*range(1, whole.n_estimators_ + 6, 2), 60]:
        stepwise.set_params(n_estimators=n_rounds).fit(X, y)
    assert_same_model(stepwise, whole)


def test_a_warm_start_on_other_data_gets_fresh_patience_and_keeps_the_earlier_rounds():
    X, y = data("squared_error")
    model = stopped("squared_error", warm_start=True).fit(X, y)
    before, n_earlier = scores(model, X), model.n_estimators_
    other = 10 * y + 30 * X[:, 3]
    assert model.fit(X, other).score(X, other) > 0.9
    assert_array_equal(list(model.staged_predict(X))[n_earlier - 1], before)
    assert np.isnan(model.validation_score_).sum() == n_earlier - 1
