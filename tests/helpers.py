"""Assertions and data that many tests share."""

from dataclasses import fields, is_dataclass

import numpy as np


def assert_same_tree(actual, expected):
    """Every array of two ``tree_`` objects holds the same bits."""
    for field in fields(expected):
        ours, theirs = getattr(actual, field.name), getattr(expected, field.name)
        if is_dataclass(theirs):
            assert_same_tree(ours, theirs)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=field.name, strict=True)
            np.testing.assert_array_equal(np.signbit(ours) & (ours == 0), np.signbit(theirs) & (theirs == 0))


def messy_frame(seed=0, n_rows=400):
    """A pandas frame with every kind of column, most with gaps, and a numeric target that uses them all."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    size, wood, grade = rng.normal(size=n_rows), rng.integers(0, 5, n_rows), rng.integers(0, 3, n_rows)
    day, dry = rng.integers(0, 365, n_rows), rng.random(n_rows) < 0.5
    frame = pd.DataFrame(
        {
            "size": size,
            "weight": size + rng.normal(scale=0.3, size=n_rows),
            "wood": np.array(["ash", "birch", "cedar", "elm", "fir"], dtype=object)[wood],
            "grade": pd.Categorical.from_codes(grade, ["low", "middle", "high"], ordered=True),
            "felled": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "dry": dry,
        }
    )
    for name in ("size", "wood", "grade", "felled"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.1)
    y = (
        2 * size
        + np.array([0, 3, 1, 4, -1])[wood]
        + grade
        + day / 120
        + dry
        + rng.normal(scale=0.3, size=n_rows)
    )
    return frame, y


def assert_same_model(actual, expected):
    """The trees, the schema and every other fitted attribute but the device hold the same bits."""
    for ours, theirs in zip(actual._ensemble.trees, expected._ensemble.trees, strict=True):
        assert_same_tree(ours, theirs)
    for field in fields(expected._fit_record.schema):
        name = field.name
        assert getattr(actual._fit_record.schema, name) == getattr(expected._fit_record.schema, name), name
    ours, theirs = (
        {
            name: value
            for name, value in vars(model).items()
            if name.endswith("_") and name not in _NOT_COMPARED
        }
        for model in (actual, expected)
    )
    np.testing.assert_equal(ours, theirs)


_NOT_COMPARED = {"device_", "tree_", "estimator_", "estimators_"}
