"""Single decision trees."""

from __future__ import annotations

from abc import abstractmethod
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval, StrOptions, validate_params
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends.base import Backend
from gputree.data import Schema, to_host
from gputree.engine import Root, Settings, grow
from gputree.engine.objectives import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA, Objective
from gputree.estimators.base import Classifier, Model, Problem, Regressor
from gputree.estimators.explaining import Explains
from gputree.estimators.parameters import (
    SHARED_CONSTRAINTS,
    draw_seed,
    settings_of,
)
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree_docs import tree_doc
from gputree.model.ensemble import Ensemble
from gputree.model.paths import path_matrix
from gputree.model.pruning import PruningPath, prune
from gputree.model.tree import Tree


class SingleTree(Explains, MultiOutputMixin, Model):
    """The base of the models with one ``tree_``: plain trees, and those pruned by cross-validation."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    tree_: Tree
    splitter: str
    random_state: Any
    verbose: Any
    ccp_alpha: float

    @abstractmethod
    def _criterion(self, problem: Problem, settings: Settings) -> Objective: ...

    def _plain_clone(self) -> SingleTree:
        """An unfitted model that would grow this tree and prune it at a given ``ccp_alpha``."""
        return clone(self)

    def _settings(self, schema: Schema, n_rows: int) -> Settings:
        return settings_of(self, schema, n_rows, random_cuts=self.splitter == "random")

    def _seed(self, settings: Settings) -> int:
        return draw_seed(self.random_state, samples=settings.random_cuts or settings.max_features is not None)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree, and prune it at ``ccp_alpha``.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or CUDA array of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), default=None
            Rows of weight 0 are left out.
        check_input : bool, default=True
            Accepted as in scikit-learn. The checks are a negligible part of a fit, so they are always made.

        Returns
        -------
        self
        """
        problem = self._problem(X, y, sample_weight)
        n_rows, n_features = problem.X.shape
        settings = self._settings(problem.schema, n_rows)
        criterion, seed = self._criterion(problem, settings), self._seed(settings)

        def job(backend: Backend) -> dict[str, Any]:
            table, data = problem.on(backend, settings)
            root = Root.of(backend, data.targets, data.weights, seed)
            with progress_bar(self.verbose, n_rows, "row") as report:
                (tree,) = grow(table, criterion, [root], settings, lambda n_open: report(n_rows - n_open))
            return {
                "tree_": prune(tree, self.ccp_alpha),
                "max_features_": settings.max_features or n_features,
            }

        return self._run(problem, job)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree and list the steps by which pruning takes it apart. The model is not changed.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``.

        Returns
        -------
        Bunch of arrays of shape (n_steps,)
            ``ccp_alphas`` ascends strictly from 0, and holds the least alpha that gives each subtree.
            ``impurities`` is the weighted mean impurity of its leaves, and ``n_leaves`` their number.
        """
        path = PruningPath.of(self._plain_clone().set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_)
        return Bunch(ccp_alphas=path.alphas, impurities=path.impurities, n_leaves=path.n_leaves)

    @validate_params(
        {"ccp_alpha": [Interval(Real, 0, None, closed="left")]}, prefer_skip_nested_validation=True
    )
    def prune(self, ccp_alpha: float) -> SingleTree:
        """A new fitted model with this tree pruned, without growing it again.

        Parameters
        ----------
        ccp_alpha : float
            The cost of a leaf. Branches that are already pruned do not come back.

        Returns
        -------
        DecisionTreeClassifier or DecisionTreeRegressor
            Its ``ccp_alpha`` is the larger of this one and the model's own, so a refit gives the same tree
            (with ``max_features`` or random cuts, only if ``random_state`` is an integer).
        """
        self._check_fitted()
        model = self._plain_clone()
        model.ccp_alpha = max(model.ccp_alpha, ccp_alpha)
        fitted = {
            name: value
            for name, value in vars(self).items()
            if name.endswith("_") and name not in ("ccp_alpha_", "cv_results_")
        }
        return model._set_fitted(fitted | {"_schema": self._schema, "tree_": prune(self.tree_, ccp_alpha)})

    def _make_ensemble(self) -> Ensemble:
        return Ensemble((self.tree_,))

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of the leaf that each row of X reaches."""
        return self._predict_with(X, Ensemble.leaves, check_input)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> csr_matrix:
        """The indicator, of shape (n_rows, node_count), of the nodes that each row passes through."""
        leaves = to_host(self.apply(X, check_input))
        return path_matrix(self.tree_, leaves)

    def get_depth(self) -> int:
        """The largest number of splits above a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total decrease in impurity."""
        self._check_fitted()
        return self.tree_.compute_feature_importances()


class DecisionTreeClassifier(Classifier, SingleTree):
    __doc__ = tree_doc(
        "An exact CART classifier that grows on a GPU or, with the same result, on the CPU.", classifies=True
    )

    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "criterion": [StrOptions(set(CLASSIFICATION_CRITERIA))],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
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
        ccp_alpha: float = 0.0,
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


class DecisionTreeRegressor(Regressor, SingleTree):
    __doc__ = tree_doc(
        "An exact CART regressor that grows on a GPU or, with the same result, on the CPU.", classifies=False
    )

    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "criterion": [StrOptions(set(REGRESSION_CRITERIA))]
    }

    def __init__(
        self,
        *,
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
        ccp_alpha: float = 0.0,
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
