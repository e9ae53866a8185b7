"""The parameters that govern the rounds of a boosted model."""

from numbers import Integral, Real
from typing import ClassVar

from sklearn.utils._param_validation import HasMethods, Hidden, Interval, StrOptions

from gputree.estimators.declaring import parameter_group
from gputree.estimators.parameters import PruningParameters, SharedParameters, at_least


@parameter_group
class BoostingParameters(PruningParameters, SharedParameters):
    """How many rounds there are, how far each one steps, and when they stop.

    Parameters
    ----------
    learning_rate : float
        The factor on each tree's values.
    n_estimators : int
        The most rounds.
    subsample : float
        The share of the rows that each round draws, without replacement.
    l2_regularization : float
        Added to a node's weighted sum of Hessians, in its gain and its Newton step.
    init : "zero" or None
        None starts from the best constant.
    n_iter_no_change : int or None
        If given, some rows are held out, and the fit ends once this many rounds in a row have not improved
        their loss. The model keeps the rounds up to the one with the least held-out loss.
    validation_fraction : float
        The share of the rows to hold out.
    tol : float
        The least improvement that counts, as a share of the best held-out loss so far.
    warm_start : bool
        Whether ``fit`` adds rounds to the fitted model, up to ``n_estimators``.
    """

    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    l2_regularization: float = 0.0
    init: str | None = None
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.1
    tol: float = 1e-4
    warm_start: bool = False
    max_depth: int | None = 3
    verbose: int = 0

    _parameter_constraints: ClassVar = {
        "learning_rate": [at_least(Real, 0)],
        "n_estimators": [at_least(Integral, 1)],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "l2_regularization": [at_least(Real, 0)],
        "init": [StrOptions({"zero"}), None, Hidden(HasMethods("fit"))],  # refused later, with the reason
        "n_iter_no_change": [at_least(Integral, 1), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "tol": [at_least(Real, 0)],
        "warm_start": ["boolean"],
    }
