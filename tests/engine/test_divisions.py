"""Where categories are too many to divide in every way, the heuristics find each kind of plain pattern."""

import numpy as np
import pytest

from tests.strategies import tree_for

CODES = np.arange(14)
EVEN, ODD = CODES[::2].tolist(), CODES[1::2].tolist()


def root_sides(criterion, codes, y):
    model = tree_for(criterion, max_depth=1, categorical_features=[0]).fit(codes[:, None], y)
    return sorted(side.tolist() for side in model.tree_.rules.categories(0))


def rows_of(counts):
    """The category and the class of each row of a table of counts."""
    return np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])


def test_one_category_unlike_the_rest_is_split_off_from_the_middle_of_every_order():
    counts = np.tile([20, 20, 20, 10, 10, 10, 10, 0], (14, 1))
    counts[:, :4] += np.outer((-1) ** CODES, [1, 1, 1, -3])
    counts[5] = [20, 20, 20, 0, 0, 0, 0, 40]
    assert [5] in root_sides("gini", *rows_of(counts))


@pytest.mark.parametrize("n_common", [1, 2])
def test_categories_that_differ_only_in_rarer_classes_are_told_apart(n_common):
    counts = np.c_[np.full((14, n_common), 10), 6 * (CODES % 2), 6 * (1 - CODES % 2)]
    assert root_sides("gini", *rows_of(counts)) == [EVEN, ODD]


def test_categories_that_differ_only_in_the_third_output_are_told_apart():
    assert root_sides("squared_error", CODES, np.c_[np.zeros((14, 2)), CODES % 2]) == [EVEN, ODD]
