"""``scoring="roc_auc"``, against scikit-learn's metric on trees that are really pruned."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut

from gputree import DecisionTreeClassifier, DecisionTreeClassifierCV
from tests.helpers import assert_same_tree, messy_frame
from tests.storage.support import saved_and_loaded

FOLDS = list(KFold(3, shuffle=True, random_state=0).split(range(90)))


def ranker(**parameters):
    return DecisionTreeClassifierCV(scoring="roc_auc", **{"cv": FOLDS} | parameters)


def area(tree, X, y, weights):
    shares, classes = tree.predict_proba(X), tree.classes_
    outputs = zip(y.T, shares, classes, strict=True) if y.ndim > 1 else [(y, shares, classes)]
    return np.mean([roc_auc_score(own[:, None] == c, p, sample_weight=weights) for own, p, c in outputs])


@pytest.mark.parametrize(("n_classes", "weighted"), [(2, False), (2, True), (3, False), ([3, 2], True)])
def test_the_loss_is_one_minus_the_mean_area_of_the_folds(n_classes, weighted):
    X, y = messy_frame(n_rows=90)
    X, y = X[["size", "weight"]].to_numpy(), (abs(y).astype(int)[:, None] % n_classes).squeeze()
    weights = np.random.default_rng(0).random(90) * (np.arange(90) % 9 > 0) if weighted else np.ones(90)
    results = ranker(min_samples_leaf=4).fit(X, y, weights).cv_results_
    trees = [DecisionTreeClassifier(min_samples_leaf=4).fit(X[i], y[i], weights[i]) for i, _ in FOLDS]
    expected = [
        [area(tree.prune(alpha), X[i], y[i], weights[i]) for tree, (_, i) in zip(trees, FOLDS, strict=True)]
        for alpha in results["ccp_alpha"]
    ]
    assert len(expected) > 4
    np.testing.assert_allclose(1 - results["mean_loss"], np.mean(expected, axis=1), atol=1e-8)


def test_the_standard_error_is_hanley_and_mcneils_and_repeats_do_not_shrink_it():
    X, y = messy_frame(n_rows=90)
    once, twice = (ranker(cv=FOLDS[:1] * n, max_depth=2).fit(X, y > 4).cv_results_ for n in (1, 2))
    a, (n, p) = 1 - once["mean_loss"], np.bincount((y > 4)[FOLDS[0][1]])
    variance = a * (1 - a) + (p - 1) * (a / (2 - a) - a * a) + (n - 1) * (2 * a * a / (1 + a) - a * a)
    np.testing.assert_allclose([once["std_error"], twice["std_error"]], [np.sqrt(variance / (n * p))] * 2)


def test_of_subtrees_that_rank_perfectly_the_smallest_is_kept():
    x = np.arange(90.0)
    model = ranker(splitter="random", random_state=0).fit((x // 30)[:, None], x >= 60, 1 / (x + 1))
    loss, leaves = model.cv_results_["mean_loss"], model.cv_results_["n_leaves"]
    assert loss.min() == 0
    assert model.get_n_leaves() == leaves[loss == 0].min()


def test_folds_of_one_class_are_skipped():
    X, y = np.arange(12.0)[:, None], np.arange(12) >= 6
    mixed, pure = (np.arange(1, 11), np.array([0, 11])), (np.arange(2, 12), np.array([0, 1]))
    assert ranker(cv=[mixed, pure]).fit(X, y).cv_results_["mean_loss"].tolist() == [0, 0.5]
    with pytest.raises(ValueError, match="at least two classes"):
        ranker(cv=LeaveOneOut()).fit(X, y)


def test_every_device_and_a_file_hold_the_same_model(device, tmp_path):
    X, y = messy_frame(n_rows=40)
    X = X[["size", "weight"]]
    expected, model = (ranker(cv=2, max_depth=2, device=each).fit(X, y > 4) for each in ("cpu", device))
    model = saved_and_loaded(model, tmp_path)
    assert_same_tree(model.tree_, expected.tree_)
    np.testing.assert_equal(model.cv_results_, expected.cv_results_)
