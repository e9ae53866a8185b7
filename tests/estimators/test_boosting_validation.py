"""The user's own validation rows, scorers, and cutting a model to its first rounds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError

from gputree import load
from gputree.backends.cpu import CpuBackend
from tests.helpers import messy_frame
from tests.training.boosting.cases import LOSSES, assert_same_model, booster, data, scores, targets


def validation(loss):
    X, y = data(loss, 120, seed=1)
    return {"X_val": X, "y_val": y, "sample_weight_val": np.arange(120) % 4}


@pytest.mark.parametrize("loss", LOSSES)
def test_validation_rows_stop_the_fit_and_do_not_change_its_trees(loss):
    X, y = data(loss)
    options = {"n_estimators": 60, "learning_rate": 0.9, "n_iter_no_change": 2, "tol": 0.01}
    model = booster(loss, **options).fit(X, y, **validation(loss))
    assert model.n_estimators_ == model.validation_score_.argmin() + 1 < 50
    plain = booster(loss, n_estimators=model.n_estimators_, learning_rate=0.9).fit(X, y)
    assert_array_equal(scores(model, X), scores(plain, X))


def test_without_patience_the_scores_are_only_recorded():
    (X, y), given = data("gamma"), validation("gamma")
    model = booster("gamma", n_estimators=12, learning_rate=1.0).fit(X, y, **given)
    expected = [
        metrics.mean_gamma_deviance(given["y_val"], stage, sample_weight=given["sample_weight_val"])
        for stage in model.staged_predict(given["X_val"])
    ]
    assert len(expected) == 12
    assert_allclose(model.validation_score_, expected)
    assert not hasattr(model.fit(X, y), "validation_score_")


def test_validating_by_person_stops_where_a_random_hold_out_does_not():
    rng = np.random.default_rng(0)
    traits, person = rng.normal(size=(80, 3)), np.repeat(np.arange(80), 8)
    X, y = traits[person], (traits[:, 0] + rng.normal(size=80))[person]
    model = booster("squared_error", n_estimators=40, learning_rate=0.3, n_iter_no_change=5, random_state=0)
    assert model.fit(X, y).n_estimators_ == 40
    assert model.fit(X[:480], y[:480], X_val=X[480:], y_val=y[480:]).n_estimators_ < 15


def test_a_validation_frame_is_read_as_predict_reads_it():
    X, signal = messy_frame()
    y = np.array(["low", "middle", "high"])[targets("multiclass", signal)]
    rows = np.flatnonzero(y != "high")[:50]  # a class is absent, so its labels' codes would differ
    X_val = X.iloc[rows, ::-1].assign(wood=["oak", "elm"] * 25)
    model = booster("multiclass", class_weight="balanced").fit(X, y, X_val=X_val, y_val=list(y[rows]))
    weights = 1 / pd.Series(y).value_counts()[y[rows]]
    expected = metrics.log_loss(
        y[rows], model.predict_proba(X_val), sample_weight=weights, labels=model.classes_
    )
    assert_allclose(model.validation_score_[-1], expected)


@pytest.mark.parametrize(
    ("loss", "changes", "message"),
    [
        ("huber", {"y_val": None}, "needs both X_val and y_val"),
        ("huber", {"X_val": None, "y_val": None}, "needs both X_val and y_val"),
        ("huber", {"y_val": [1, 2]}, "y_val.*inconsistent"),
        ("huber", {"y_val": np.ones((120, 2))}, "y_val.*1d"),
        ("huber", {"X_val": np.ones((120, 3))}, "X_val.*3 features"),
        ("huber", {"X_val": np.ones((0, 4)), "y_val": []}, "X_val.*0 "),
        ("huber", {"X_val": np.full((120, 4), np.inf)}, "X_val.*infinity"),
        ("huber", {"sample_weight_val": np.zeros(120)}, "sample_weight_val.*zero"),
        ("poisson", {"y_val": -np.ones(120)}, "y_val.*negative"),
        ("gamma", {"y_val": np.zeros(120)}, "y_val.*zero or negative"),
        ("binary", {"y_val": np.full(120, 7)}, r"y_val.*\[7\]"),
    ],
)
def test_bad_validation_rows_are_named(loss, changes, message):
    with pytest.raises(ValueError, match=message):
        booster(loss).fit(*data(loss), **validation(loss) | changes)


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [
        ("binary", "roc_auc"),
        ("exponential", "neg_brier_score"),
        ("multiclass", "f1_macro"),
        ("multiclass", None),
        ("tweedie", "neg_mean_absolute_error"),
        ("huber", None),
    ],
)
def test_a_scorer_judges_each_round_as_it_would_the_model_cut_there(loss, scoring):
    X_val, y_val, weights = (given := validation(loss)).values()
    options = {"n_estimators": 40, "learning_rate": 0.8, "n_iter_no_change": 2, "tol": 0.01}
    model = booster(loss, scoring=scoring, **options).fit(*data(loss), **given)
    assert model.n_estimators_ == model.validation_score_.argmax() + 1 < 35
    scorer = metrics.check_scoring(model, scoring)
    for n_rounds, score in enumerate(model.validation_score_, 1):
        assert score == scorer(model.truncate(n_rounds), X_val, y_val, sample_weight=weights)


def test_a_function_gets_a_whole_model_and_the_held_out_rows_as_given():
    X, signal = messy_frame()
    y, weights, seen = np.where(signal > 4, "yes", "no"), np.arange(400) % 3, []

    def scorer(model, rows, labels, sample_weight):
        assert_array_equal(labels, y[rows.index])
        assert_array_equal(sample_weight, weights[rows.index])
        assert_array_equal(model.predict_proba(rows), model.predict_proba(X.loc[rows.index]))
        assert_array_equal(model.truncate(1).predict_proba(rows), next(model.staged_predict_proba(rows)))
        seen.append(model.apply(rows).shape[1])
        return [1, 3, 2, 2][len(seen) - 1]

    model = booster("binary", scoring=scorer, n_iter_no_change=2, class_weight="balanced").fit(X, y, weights)
    assert (seen, model.validation_score_.tolist()) == ([1, 2, 3, 4], [1, 3])


def test_sparse_rows_are_scored_as_dense_ones():
    X, y = data("huber")
    X[abs(X) < 1] = 0
    model = booster(
        "huber", scoring=lambda model, *rows: model.score(*rows), n_iter_no_change=2, random_state=0
    )
    dense = model.fit(X, y).validation_score_
    assert_array_equal(model.fit(sparse.coo_matrix(X), y).validation_score_, dense)
    dense = model.fit(X, y, X_val=X[:50], y_val=y[:50]).validation_score_
    assert_array_equal(model.fit(X, y, X_val=sparse.csr_array(X[:50]), y_val=y[:50]).validation_score_, dense)


def test_a_scorer_does_not_walk_the_earlier_trees_again(monkeypatch):
    monkeypatch.setattr(CpuBackend, "accumulate", None)
    model = booster("binary", scoring="roc_auc").fit(*data("binary"), **validation("binary"))
    assert len(model.validation_score_) == 6


def test_a_score_of_nan_is_refused_and_leaves_the_model_unfitted():
    model = booster("huber", scoring=lambda *_: np.nan, n_iter_no_change=2)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*data("huber"))
    with pytest.raises(NotFittedError):
        model.truncate(1)


def test_a_model_with_a_function_for_scoring_is_saved_without_it(tmp_path):
    X, y = data("huber")
    model = booster("huber", scoring=lambda *_: 1.0, n_iter_no_change=2).fit(X, y)
    with pytest.warns(UserWarning, match="scoring is not saved"):
        model.save(tmp_path / "model")
    model.set_params(scoring="r2").save(tmp_path / "model")
    assert_same_model(load(tmp_path / "model"), model)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error"])
def test_warm_starts_on_the_same_validation_rows_give_the_model_of_one_fit(scoring):
    (X, y), given = data("poisson"), validation("poisson")
    options = {"learning_rate": 0.8, "n_iter_no_change": 3, "scoring": scoring}
    stepwise = booster("poisson", warm_start=True, **options)
    for n_rounds in (1, 3, 40):
        stepwise.set_params(n_estimators=n_rounds).fit(X, y, **given)
    assert_same_model(stepwise, booster("poisson", n_estimators=40, **options).fit(X, y, **given))


@pytest.mark.parametrize("loss", ["quantile", "exponential", "multiclass"])
def test_a_truncated_model_is_that_of_a_shorter_fit(loss, tmp_path):
    (X, y), given = data(loss), validation(loss)
    long, short = (
        booster(loss, n_estimators=n, subsample=0.8, random_state=0).fit(X, y, **given) for n in (6, 2)
    )
    before = scores(long, X)
    long.truncate(2).save(tmp_path / "model")
    for cut in (long.truncate(2), load(tmp_path / "model")):
        assert_same_model(cut, short)
        assert (cut.get_params(), cut.n_estimators_, cut.oob_score_) == (
            short.get_params(),
            2,
            short.oob_score_,
        )
        assert_array_equal(scores(cut, X), scores(short, X))
        assert_same_model(cut.set_params(n_estimators=6, warm_start=True).fit(X, y, **given), long)
    assert_array_equal(scores(long, X), before)
    for n_rounds in (0, 7):
        with pytest.raises(ValueError, match="n_rounds"):
            long.truncate(n_rounds)
