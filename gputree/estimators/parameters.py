"""The parameters that all estimators share: what is valid, and what they mean to the engine."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from gputree.data import Schema
from gputree.engine import Settings

SHARED_CONSTRAINTS: dict[str, list] = {
    "splitter": [StrOptions({"best", "random"})],
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="neither"),
    ],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "random_state": ["random_state"],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
    "monotonic_cst": ["array-like", dict, None],
    "categorical_features": [StrOptions({"from_dtype"}), "array-like", None],
    "handle_unknown": [StrOptions({"missing", "error"})],
    "regularize_categories": ["boolean"],
    "missing": [StrOptions({"learn", "surrogate", "both"})],
    "max_surrogates": [Interval(Integral, 0, None, closed="left")],
    "max_bins": [Interval(Integral, 2, 2**16 - 1, closed="both"), None],
    "device": [str],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
    "verbose": ["verbose"],
}


def drawn_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)))
    return (
        min(int(max_features), n_features)
        if isinstance(max_features, Integral)
        else max(1, int(max_features * n_features))
    )


def _rows(amount: Any, n_rows: int) -> int:
    return min(int(amount), n_rows + 1) if isinstance(amount, Integral) else math.ceil(amount * n_rows)


def _monotonic(given: Any, schema: Schema) -> tuple[int, ...] | None:
    if given is None:
        return None
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in (schema.names or ())]:
            raise ValueError(f"monotonic_cst names {unknown}, but X has no such column names.")
        given = [given.get(name, 0) for name in schema.names or range(schema.n_features)]
    directions = np.asarray(given)
    if directions.shape != (schema.n_features,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but X has {schema.n_features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must hold only -1, 0 and 1, but holds {np.unique(directions)}.")
    if (unordered := np.flatnonzero((directions != 0) & (schema.n_categories > 0))).size:
        raise ValueError(
            f"monotonic_cst must be 0 for categorical features, but is not at {unordered.tolist()}."
        )
    return tuple(directions.astype(int).tolist()) if directions.any() else None


def settings_of(model: Any, schema: Schema, n_rows: int, random_cuts: bool = False) -> Settings:
    """The engine's settings for trees on ``n_rows`` rows."""
    n_drawn = drawn_features(model.max_features, schema.n_features)
    return Settings(
        max_depth=model.max_depth,
        min_samples_split=_rows(model.min_samples_split, n_rows),
        min_samples_leaf=_rows(model.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        max_leaf_nodes=None if model.max_leaf_nodes is None else int(model.max_leaf_nodes),
        max_features=n_drawn if n_drawn < schema.n_features else None,
        random_cuts=random_cuts,
        monotonic=_monotonic(getattr(model, "monotonic_cst", None), schema),
        missing=model.missing,
        max_surrogates=int(model.max_surrogates),
        regularize_categories=bool(model.regularize_categories),
        max_bins=None if random_cuts or model.max_bins is None else int(model.max_bins),
    )


def draw_seed(random_state: Any, samples: bool) -> int:
    """The seed of a fit. ``samples`` says whether the fit draws rows, features or cuts at random.

    If it does not, the seed only breaks ties, and ``random_state=None`` gives the same tree every time.
    """
    if random_state is None and not samples:
        return 0
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
