"""What trees, forests and boosted models share."""

import numpy as np
import pandas as pd
import pytest

import gputree

X = np.arange(30.0)[:, None]
LABELS = np.arange(30) // 10


@pytest.mark.parametrize(
    "y",
    [
        LABELS.astype(object),
        pd.Series(pd.cut(X[:, 0], 3)),
        pd.DataFrame({"a": LABELS, "b": list("xyz") * 10}),
    ],
    ids=["object integers", "intervals", "mixed outputs"],
)
def test_score_takes_the_labels_that_fit_takes(y):
    model = gputree.DecisionTreeClassifier().fit(X, y)
    assert model.score(X, y) == 1
    wrong_at_first = np.r_[X[-3:], X[3:]]
    assert model.score(wrong_at_first, y) == 0.9
    assert model.score(wrong_at_first, y, np.r_[np.full(3, 9), np.ones(27)]) == 0.5


def test_score_counts_unknown_labels_as_wrong_and_refuses_another_kind():
    model = gputree.DecisionTreeClassifier().fit(X, LABELS)
    assert model.score(X, np.where(LABELS == 2, 7, LABELS)) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="y holds labels such as"):
        model.score(X, LABELS.astype(str))


@pytest.mark.parametrize("kind", [gputree.RandomForestRegressor, gputree.GradientBoostingRegressor])
def test_a_warm_start_refuses_what_the_earlier_trees_cannot_share(kind):
    def fitted():
        model = kind(n_estimators=2, warm_start=True).fit(pd.DataFrame({"c": list("ab") * 6}), np.arange(12))
        return model.set_params(n_estimators=3)

    with pytest.raises(ValueError, match="categories that the first fit did not see"):
        fitted().fit(pd.DataFrame({"c": list("abc") * 4}), np.arange(12))
    with pytest.raises(ValueError, match="missing"):
        fitted().set_params(missing="both").fit(pd.DataFrame({"c": list("ab") * 6}), np.arange(12))


def test_rows_of_no_weight_do_not_count_out_of_bag():
    has_weight = np.arange(30) % 2
    forest = gputree.RandomForestClassifier(30, oob_score=True, random_state=0)
    assert forest.fit(X, np.where(has_weight, 0, 1), has_weight).oob_score_ == 1


@pytest.mark.parametrize("gap", [None, np.nan])
def test_missing_groups_are_named(gap):
    with pytest.raises(ValueError, match="groups has missing values"):
        gputree.DecisionTreeClassifierCV(cv=2).fit(
            X, LABELS, groups=np.array([*"ab" * 14, "c", gap], dtype=object)
        )
