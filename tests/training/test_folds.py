import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut

from gputree import memory
from gputree.training.folds import make_folds

pytestmark = pytest.mark.filterwarnings("error")


def checked_folds(n_folds, labels, groups=None, seed=0):
    """Each row is held out once, no group is divided, and no class is kept from a tree without need."""
    labels = np.atleast_2d(labels)
    n_rows = labels.shape[1]
    folds = make_folds(n_folds, None, None, groups, labels, np.ones(n_rows, dtype=bool), seed)
    groups = np.arange(n_rows) if groups is None else groups
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(n_rows))
    for train, held_out in folds:
        assert len(train) + len(held_out) == n_rows and not set(groups[train]) & set(groups[held_out])
        for output in labels:
            for label in set(output) - set(output[train]):
                assert len(set(groups[output == label])) == 1
    return folds


def test_folds_are_stratified():
    labels, groups = np.repeat([0, 1, 2], [80, 18, 2]), np.arange(100) // 2
    for given, slack in ((None, 1), (groups, 2), (groups.astype(str), 2)):
        counts = [np.bincount(labels[fold.held_out], minlength=3) for fold in checked_folds(5, labels, given)]
        assert np.ptp(counts, axis=0).max() <= slack


@pytest.mark.parametrize(("n_folds", "n_rare"), [(2, 2), (3, 4), (5, 4)])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_rare_classes_in_two_groups_reach_every_tree(n_folds, n_rare, n_outputs):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(8), rng.integers(3, 40, 8))
        labels = rng.integers(0, 2, (n_outputs, len(groups)))
        for label in range(2, 2 + n_rare):
            for group in rng.choice(8, 2, replace=False):
                labels[label % n_outputs, rng.choice(np.flatnonzero(groups == group), 2)] = label
        checked_folds(n_folds, labels, groups, seed)


@pytest.mark.parametrize("rows_each", [1, 2])
def test_every_class_may_have_fewer_rows_than_there_are_folds(rows_each):
    checked_folds(5, np.arange(40) // rows_each)


def test_thousands_of_groups_give_even_folds():
    labels = (np.arange(6000) % 1500 == 0).astype(int)
    sizes = [len(fold.held_out) for fold in checked_folds(2, labels, np.arange(6000) // 2)]
    assert min(sizes) > 2900


def test_groups_of_a_regression_are_shuffled_into_folds_of_even_size():
    groups = np.repeat(np.arange(42), [40, 40] + [1] * 40)
    folds = make_folds(3, None, None, groups, None, groups >= 0, 0)
    assert [len(fold.held_out) for fold in folds] == [40] * 3
    pairs = np.arange(60) // 2
    first, other = (make_folds(3, None, None, pairs, None, pairs >= 0, seed)[0] for seed in (0, 1))
    assert set(first.held_out) != set(other.held_out)


@pytest.mark.parametrize("cv", [20_000, LeaveOneOut()])
def test_folds_that_cannot_be_listed_are_refused(cv, monkeypatch):
    monkeypatch.setattr(memory, "available_host_memory", lambda: 2**30)
    with pytest.raises(MemoryError, match=r"20000 folds needs 3\.0 GiB"):
        make_folds(cv, np.empty((20_000, 1)), None, None, None, np.ones(20_000, dtype=bool), 0)
