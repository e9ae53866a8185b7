"""The parameters that govern the rounds of a boosted model."""

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import ClassVar

from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.estimators.boosting_interactions import MOST_FEATURES
from gputree.estimators.declaring import parameter_group
from gputree.estimators.parameters import SharedParameters, at_least


@parameter_group
class BoostingParameters(SharedParameters):
    """How far each round steps, what the sum must obey, and when the rounds stop.

    Parameters
    ----------
    learning_rate : float
        The factor on each tree's values.
    l2_regularization : float
        Added to a node's weighted sum of Hessians, in its gain and its Newton step.
    monotonic_cst : array-like of shape (n_features,), dict or None
        1 where the prediction may only rise with a feature, -1 where it may only fall, 0 where it is free. A
        dict is keyed by column name. In a classifier, it is for the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of sets of columns, or None
        The columns, by name or index, that may appear together on a path from a root to a leaf. Those in no
        set make one more set. "pairwise" allows any two columns, and "no_interactions" only one.
    scoring : str, callable or None
        What judges each round on the validation rows: "loss", the name of a scikit-learn scorer, a function
        ``scorer(model, X, y)`` that is higher for a better model, or None for the model's ``score``.
    n_iter_no_change : int or None
        If given, the fit ends once this many rounds in a row have not improved the validation score. The
        model keeps the rounds up to the best one.
    validation_fraction : float
        The share of the rows to hold out for early stopping, if ``fit`` gets no ``X_val``.
    tol : float
        The least improvement that counts, as a share of the best validation score so far.
    warm_start : bool
        Whether ``fit`` adds rounds to the fitted model, rather than start afresh.
    """

    learning_rate: float = 0.1
    l2_regularization: float = 0.0
    monotonic_cst: dict | Iterable | None = None
    interaction_cst: str | Iterable | None = None
    scoring: str | Callable | None = "loss"
    n_iter_no_change: int | None = None
    validation_fraction: float | None = 0.1
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int = 0

    _parameter_constraints: ClassVar = {
        "learning_rate": [at_least(Real, 0)],
        "l2_regularization": [at_least(Real, 0)],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [StrOptions(set(MOST_FEATURES)), list, tuple, None],
        "scoring": [StrOptions({"loss", *get_scorer_names()}), callable, None],
        "n_iter_no_change": [at_least(Integral, 1), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "tol": [at_least(Real, 0)],
        "warm_start": ["boolean"],
    }
