"""Single trees that choose how far to prune by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.estimators.base import Classifier, Regressor
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gputree.estimators.tree_docs import tree_doc
from gputree.memory import explaining_shortage
from gputree.training.cross_validation import CrossValidationPlan, score_path
from gputree.training.folds import make_folds
from gputree.training.held_out import CLASS_LOSSES

_PARAMETERS = """\
cv : int, splitter or iterable of (train, test) indices, default=5
    A number divides the shuffled rows, or whole ``groups``, into that many folds, stratified for a
    classifier. The shuffle is fixed by the seed that ``random_state`` gives the tree.
selection : {"min", "1se"}, default="min"
    Keep the smallest subtree with the least held-out loss, or within one standard error of the least."""
_SCORING = """
scoring : {"brier", "log_loss", "error"}, default="brier"
    The loss of a held-out row: the squared errors of its probabilities summed over the classes, minus the
    natural logarithm of its class's probability, or whether it is misclassified."""
_ATTRIBUTES = """\
ccp_alpha_ : float
    The chosen alpha, at which ``tree_`` is pruned.
cv_results_ : dict of ndarray of shape (n_steps,)
    An entry for each subtree of the pruning path: "ccp_alpha" (ascending; an alpha that gives the subtree,
    and at which the folds' trees were scored), "n_leaves", "mean_loss" and its "std_error".
"""
_CONSTRAINTS = {
    "cv": [Interval(Integral, 2, None, closed="left"), HasMethods(["split"]), Iterable],
    "selection": [StrOptions({"min", "1se"})],
}


def _constraints(plain: type[SingleTree]) -> dict[str, list]:
    return _CONSTRAINTS | {
        name: rule for name, rule in plain._parameter_constraints.items() if name != "ccp_alpha"
    }


class CrossValidatedTree(SingleTree):
    """A tree whose ``ccp_alpha`` is chosen in ``fit``. ``_plain`` is the class that takes it as given."""

    _plain: ClassVar[type[SingleTree]]
    _loss_parameter: ClassVar[str]
    cv: Any
    selection: str
    ccp_alpha_: float
    cv_results_: dict[str, np.ndarray]

    def _plain_clone(self) -> SingleTree:
        shared = self._plain._parameter_constraints
        parameters = {name: value for name, value in self.get_params(deep=False).items() if name in shared}
        return clone(self._plain(**parameters, ccp_alpha=getattr(self, "ccp_alpha_", 0.0)))

    def get_metadata_routing(self) -> MetadataRequest:
        """What this model asks of scikit-learn's metadata routing.

        ``fit`` asks for ``groups`` whenever the splitter in ``cv`` does, unless ``set_fit_request`` has
        said otherwise. With a number for ``cv``, ask for them with ``set_fit_request(groups=True)``.
        """
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None and hasattr(self.cv, "get_metadata_routing"):
            asked = get_routing_for_object(self.cv).split.requests.get("groups", False)
            request.fit.add_request(param="groups", alias=asked)
        return request

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True, *, groups: Any = None
    ) -> Self:
        """Grow a tree on all rows, and prune it at the alpha that one tree for each fold favours.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or CUDA array of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), default=None
            Weighs rows both in growing and in the held-out loss. Rows of weight 0 are left out.
        check_input : bool, default=True
            Accepted as in scikit-learn. The checks are always made.
        groups : array-like of shape (n_rows,), default=None
            With a number for ``cv``, each group stays in one fold. A splitter is given them.

        Returns
        -------
        self
        """
        with explaining_shortage("Cross-validating the tree"):
            problem = self._problem(X, y, sample_weight)
            n_rows, n_features = problem.X.shape
            settings = self._settings(problem.schema, n_rows)
            seed = self._seed(settings)
            labels = None if problem.classes is None else to_host(problem.targets)
            has_weight = np.ones(n_rows, bool) if problem.weights is None else to_host(problem.weights) > 0
            plan = CrossValidationPlan(
                make_folds(self.cv, X, y, groups, labels, has_weight, seed),
                partial(self._settings, problem.schema),
                self._criterion(problem, settings),
                getattr(self, self._loss_parameter),
                seed,
            )
        n_trees = len(plan.folds) + 1

        def job(backend: Backend) -> dict[str, Any]:
            with progress_bar(self.verbose, n_trees, "tree") as report:
                scored = score_path(backend, problem, plan, report)
            alphas = scored.path.typical_alphas
            alpha = float(alphas[scored.choose(self.selection)])
            return {
                "tree_": scored.path.subtree(alpha),
                "max_features_": settings.max_features or n_features,
                "ccp_alpha_": alpha,
                "cv_results_": {
                    "ccp_alpha": alphas,
                    "n_leaves": scored.path.n_leaves,
                    "mean_loss": scored.mean_loss,
                    "std_error": scored.std_error,
                },
            }

        return self._run(problem, job, n_trees)


class DecisionTreeClassifierCV(Classifier, CrossValidatedTree):
    __doc__ = tree_doc(
        "An exact CART classifier, pruned by cross-validation.",
        classifies=True,
        parameters=_PARAMETERS + _SCORING,
        attributes=_ATTRIBUTES,
    )

    _plain, _loss_parameter = DecisionTreeClassifier, "scoring"
    _parameter_constraints: ClassVar = _constraints(_plain) | {"scoring": [StrOptions(set(CLASS_LOSSES))]}

    def __init__(
        self,
        *,
        cv: Any = 5,
        selection: str = "min",
        scoring: str = "brier",
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())


class DecisionTreeRegressorCV(Regressor, CrossValidatedTree):
    __doc__ = tree_doc(
        "An exact CART regressor, pruned by cross-validating the loss of its criterion.",
        classifies=False,
        parameters=_PARAMETERS,
        attributes=_ATTRIBUTES,
    )

    _plain, _loss_parameter = DecisionTreeRegressor, "criterion"
    _parameter_constraints: ClassVar = _constraints(_plain)

    def __init__(
        self,
        *,
        cv: Any = 5,
        selection: str = "min",
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())
