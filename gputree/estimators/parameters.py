"""The parameters that all estimators share: what is valid, and what they mean to the engine."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions

from gputree.data import Schema
from gputree.engine import Settings
from gputree.estimators.declaring import parameter_group
from gputree.model.fitted import drawn_features, monotonic_directions


def at_least(kind: type, least: int) -> Interval:
    return Interval(kind, least, None, closed="left")


@parameter_group
class SharedParameters:
    """The parameters of every estimator. In a forest or a boosted model, most apply to each tree.

    Parameters
    ----------
    max_depth : int or None
        The most splits above a leaf. None sets no limit.
    min_samples_split : int or float
        The fewest rows that a node needs to be split. A float is a share of all rows, rounded up.
    min_samples_leaf : int or float
        The fewest rows in a leaf. A float is a share of all rows, rounded up.
    min_weight_fraction_leaf : float
        The least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None
        How many features each node draws: a number, a share, or that function of their count. None takes
        all. If none of them can split a node, it takes the next that can.
    random_state : int, RandomState or None
        Seeds every draw of rows, features and cuts, and breaks ties between features. None is a fixed seed
        if the fit draws nothing, and NumPy's global state otherwise.
    max_leaf_nodes : int or None
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float
        The least that a split must lower the impurity, times the node's share of the total weight.
    categorical_features : "from_dtype", array-like or None
        The columns to split into two sets of categories, by name, index or mask. "from_dtype" takes the
        text and unordered category columns.
    handle_unknown : {"missing", "error"}
        Whether predictions score a category that ``fit`` did not see as a missing value, or raise
        ``ValueError``. A known category in another dtype, letter case or padding is not unknown.
    regularize_categories : bool
        Keep columns of more than 8 categories from winning splits by chance: each category counts only by
        the part of its effect that luck does not explain. False gives the textbook search.
    missing : {"learn", "surrogate", "both"}
        "learn" tries the missing rows on each side of every split. "surrogate" chooses a split on the rows
        that have the feature, and routes the others by the features that best mimic it, then to the
        majority side. "both" uses the learned side where a node saw missing rows, and surrogates elsewhere.
    max_surrogates : int
        The most surrogates kept for a split, unless ``missing="learn"``.
    max_bins : int or None
        Cut only between this many bins (2 to 65,535) of each ordered feature. None tries every cut. Random
        cuts take no notice of it.
    device : str
        "cpu", "cuda" or "cuda:N". "auto" takes a GPU, if there is one, for large data and for data that
        lies on it. The model is the same on every device.
    n_jobs : int or None
        The number of CPU threads. None uses the cores that the process may use, up to ``OMP_NUM_THREADS``;
        -1 uses them all, and -2 all but one. It does not change the model.
    client : distributed.Client or None
        Fits the same model on a Dask cluster. With None, a Dask X uses the current client, and any other X is
        fitted here. It is cloned with the model, but never pickled or saved.
    verbose : bool or int
        Show a progress bar in ``fit`` and ``shap_values``.
    """

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: int | np.random.RandomState | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    categorical_features: str | Iterable | None = "from_dtype"
    handle_unknown: str = "missing"
    regularize_categories: bool = True
    missing: str = "learn"
    max_surrogates: int = 5
    max_bins: int | None = None
    device: str = "auto"
    n_jobs: int | None = None
    client: Any = None
    verbose: int = False

    _parameter_constraints: ClassVar[dict] = {
        "max_depth": [at_least(Integral, 1), None],
        "min_samples_split": [at_least(Integral, 2), Interval(RealNotInt, 0, 1, closed="right")],
        "min_samples_leaf": [at_least(Integral, 1), Interval(RealNotInt, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [
            at_least(Integral, 1),
            Interval(RealNotInt, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
        "random_state": ["random_state"],
        "max_leaf_nodes": [at_least(Integral, 2), None],
        "min_impurity_decrease": [at_least(Real, 0)],
        "categorical_features": [StrOptions({"from_dtype"}), "array-like", None],
        "handle_unknown": [StrOptions({"missing", "error"})],
        "regularize_categories": ["boolean"],
        "missing": [StrOptions({"learn", "surrogate", "both"})],
        "max_surrogates": [at_least(Integral, 0)],
        "max_bins": [Interval(Integral, 2, 2**16 - 1, closed="both"), None],
        "device": [str],
        "n_jobs": [at_least(Integral, 1), Interval(Integral, None, -1, closed="right"), None],
        "client": [HasMethods(["scatter", "submit"]), None],
        "verbose": ["verbose"],
    }


@parameter_group
class PruningParameters:
    """The parameter of the estimators that do not choose for themselves how far to prune.

    Parameters
    ----------
    ccp_alpha : float
        The cost of a leaf: a tree is pruned to the smallest subtree that minimises the weighted mean
        impurity of its leaves plus ``ccp_alpha`` times their number. 0 does not prune.
    """

    ccp_alpha: float = 0.0

    _parameter_constraints: ClassVar[dict] = {"ccp_alpha": [at_least(Real, 0)]}


def _rows(amount: float, n_rows: int) -> int:
    return min(int(amount), n_rows + 1) if isinstance(amount, Integral) else math.ceil(amount * n_rows)


def settings_of(model: SharedParameters, schema: Schema, n_rows: int) -> Settings:
    """The engine's settings for trees on ``n_rows`` rows."""
    random_cuts = getattr(model, "splitter", None) == "random"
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
        monotonic=monotonic_directions(getattr(model, "monotonic_cst", None), schema),
        missing=model.missing,
        max_surrogates=int(model.max_surrogates),
        regularize_categories=bool(model.regularize_categories),
        max_bins=None if random_cuts or model.max_bins is None else int(model.max_bins),
        fits_every_row=_fits_every_row(model, schema, n_rows),
    )


def _fits_every_row(model: SharedParameters, schema: Schema, n_rows: int) -> bool:
    """Whether the user can only have meant to learn categories by heart, if they show no pattern.

    That is so of a single tree with no limit on its size. In a table of one column it is also so of an
    ensemble of such trees, and of any model if the column is a key.
    """
    has_no_limit = (
        model.max_depth is None
        and model.max_leaf_nodes is None
        and _rows(model.min_samples_leaf, n_rows) == 1
    )
    if schema.n_features == 1:
        return has_no_limit or bool(schema.n_categories[0] >= n_rows)
    return has_no_limit and not hasattr(model, "n_estimators")


def draw_seed(random_state: object, settings: Settings, draws_rows: bool = False) -> int:
    """The seed of a fit.

    If the fit draws no rows, features or cuts at random, the seed only breaks ties, and
    ``random_state=None`` gives the same model every time.
    """
    if random_state is None and not (draws_rows or settings.random_cuts or settings.max_features):
        return 0
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
