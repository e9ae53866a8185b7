"""Single trees that choose how far to prune by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.estimators.classifier import Classifier
from gputree.estimators.criteria import ClassificationParameters, RegressionParameters
from gputree.estimators.declaring import parameter_group, public_estimator
from gputree.estimators.parameters import at_least, draw_seed, settings_of
from gputree.estimators.regressor import Regressor
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gputree.memory import explaining_shortage
from gputree.model.fitted import Attributes, FittedModel
from gputree.training.cross_validation import CrossValidationPlan, ScoredPath, score_path
from gputree.training.folds import make_folds
from gputree.training.held_out import CLASS_LOSSES
from gputree.training.jobs import Report
from gputree.training.problem import Problem


@parameter_group
class CrossValidationParameters:
    """How the folds are made, and how their losses choose a subtree.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) indices
        A number divides the shuffled rows, or whole ``groups``, into that many folds, stratified for a
        classifier. The shuffle is fixed by the seed that ``random_state`` gives the tree.
    selection : {"min", "1se"}
        Keep the smallest subtree with the least held-out loss, or within one standard error of the least.
    """

    cv: object = 5
    selection: str = "min"

    _parameter_constraints: ClassVar[dict] = {
        "cv": [at_least(Integral, 2), HasMethods(["split"]), Iterable],
        "selection": [StrOptions({"min", "1se"})],
    }


class CrossValidatedTree(CrossValidationParameters, SingleTree):
    """A tree whose ``ccp_alpha`` is chosen in ``fit``. ``_plain`` is the class that takes it as given.

    Attributes
    ----------
    ccp_alpha_ : float
        The chosen alpha, at which ``tree_`` is pruned.
    cv_results_ : dict of ndarray of shape (n_steps,)
        An entry for each subtree of the pruning path: "ccp_alpha" (ascending; an alpha that gives the
        subtree, and at which the folds' trees were scored), "n_leaves", "mean_loss" and its "std_error".
    """

    _plain: ClassVar[type[SingleTree]]
    _loss_parameter: ClassVar[str]
    ccp_alpha_: float
    cv_results_: dict[str, np.ndarray]

    def __gputree_model__(self) -> FittedModel:
        model = super().__gputree_model__()
        return replace(model, parameters={**model.parameters, "ccp_alpha": self.ccp_alpha_})

    def _plain_clone(self) -> SingleTree:
        return clone(
            self._plain._taking(self._parameters() | {"ccp_alpha": getattr(self, "ccp_alpha_", 0.0)})
        )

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
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        check_input: bool = True,
        *,
        groups: object = None,
    ) -> Self:
        """Grow a tree on all rows, and prune it at the alpha that one tree for each fold favours.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,) or None
            Weighs rows both in growing and in the held-out loss. Rows of weight 0 are left out.
        groups : array-like of shape (n_rows,) or None
            With a number for ``cv``, each group stays in one fold. A splitter is given them.

        Returns
        -------
        self
        """
        with self._loaded(X, y=y, sample_weight=sample_weight, groups=groups) as (
            X,
            y,
            sample_weight,
            groups,
        ):
            with explaining_shortage("Cross-validating the tree"):
                problem = self._problem(X, y, sample_weight)
                plan = self._plan(problem, X, y, groups)
            n_trees, selection = len(plan.folds) + 1, self.selection

            def job(backend: Backend, report: Report) -> Attributes:
                return _chosen(score_path(backend, problem, plan, report), selection)

            device, chosen = self._run(problem, job, n_trees, n_trees, "tree")
        return self._set_fitted(self._described(problem) | {"device_": device} | chosen)

    def _plan(self, problem: Problem, X: object, y: object, groups: object) -> CrossValidationPlan:
        settings = settings_of(self, problem.schema, len(problem.X))
        seed = draw_seed(self.random_state, settings)
        labels = None if problem.classes is None else to_host(problem.targets)
        folds = make_folds(self.cv, X, y, groups, labels, problem.has_weight, seed)
        sizes = {len(problem.X), *(len(fold.train) for fold in folds)}
        return CrossValidationPlan(
            folds,
            {n_rows: settings_of(self, problem.schema, n_rows) for n_rows in sizes},
            self._criterion(problem, settings),
            getattr(self, self._loss_parameter),
            seed,
        )


def _chosen(scored: ScoredPath, selection: str) -> Attributes:
    """The attributes of the subtree that ``selection`` favours."""
    alphas = scored.path.typical_alphas
    alpha = float(alphas[scored.choose(selection)])
    return {
        "tree_": scored.path.subtree(alpha),
        "ccp_alpha_": alpha,
        "cv_results_": {
            "ccp_alpha": alphas,
            "n_leaves": scored.path.n_leaves,
            "mean_loss": scored.mean_loss,
            "std_error": scored.std_error,
        },
    }


@public_estimator
class DecisionTreeClassifierCV(ClassificationParameters, Classifier, CrossValidatedTree):
    """An exact CART classifier, pruned by cross-validation.

    Parameters
    ----------
    scoring : {"brier", "log_loss", "error", "roc_auc"}
        The loss of a held-out row: the squared errors of its probabilities summed over the classes, minus
        the natural logarithm of its class's probability, or whether it is misclassified. "roc_auc" takes one
        minus the mean of the folds' areas under the ROC curve, for each class against the rest.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.tree import DecisionTreeClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DecisionTreeClassifierCV(selection="1se").fit(X, y)
    >>> model.get_n_leaves()
    3
    """

    scoring: str = "brier"

    _plain, _loss_parameter = DecisionTreeClassifier, "scoring"
    _parameter_constraints: ClassVar = {"scoring": [StrOptions({*CLASS_LOSSES, "roc_auc"})]}


@public_estimator
class DecisionTreeRegressorCV(RegressionParameters, Regressor, CrossValidatedTree):
    """An exact CART regressor, pruned by cross-validating the loss of its criterion.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.tree import DecisionTreeRegressorCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DecisionTreeRegressorCV(selection="1se").fit(X, y)
    >>> model.get_n_leaves()
    3
    """

    _plain, _loss_parameter = DecisionTreeRegressor, "criterion"
