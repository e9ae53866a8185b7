"""Single decision trees."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import StrOptions, validate_params
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.engine import Root, grow
from gputree.estimators.base import Model
from gputree.estimators.classifier import Classifier
from gputree.estimators.criteria import ClassificationParameters, CriterionParameters, RegressionParameters
from gputree.estimators.declaring import parameter_group, public_estimator
from gputree.estimators.lazy import row_by_row
from gputree.estimators.parameters import PruningParameters, draw_seed, settings_of
from gputree.estimators.regressor import Regressor
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import Attributes, Family, FitRecord, drawn_features, recorded
from gputree.model.paths import path_matrix
from gputree.model.pruning import PruningPath, prune
from gputree.model.tree import Tree
from gputree.reading.explanation import Explanation, explain
from gputree.reading.leaves import leaf_table
from gputree.reading.wording import Names
from gputree.training.jobs import Report
from gputree.training.problem import Problem


@parameter_group
class SplitterParameters:
    """The parameter that only single trees have. A forest's class decides it.

    Parameters
    ----------
    splitter : {"best", "random"}
        Try every cut of each feature, or one cut drawn at random.
    """

    splitter: str = "best"

    _parameter_constraints: ClassVar[dict] = {"splitter": [StrOptions({"best", "random"})]}


class SingleTree(CriterionParameters, SplitterParameters, MultiOutputMixin, Model):
    """The base of the models with one ``tree_``: plain trees, and those pruned by cross-validation.

    Attributes
    ----------
    tree_ : gputree.model.tree.Tree
        The nodes, as flat arrays with scikit-learn's names.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total decrease in impurity.
    max_features_ : int
        The number of features that ``max_features`` stood for.
    """

    _family: ClassVar[Family] = "DecisionTree"
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    tree_: Tree
    ccp_alpha: float

    @classmethod
    def _taking(cls, parameters: Attributes) -> Self:
        """An unfitted tree with those of the parameters that its class takes."""
        return cls(**{name: parameters[name] for name in cls._parameter_constraints if name in parameters})

    def _described(self, problem: Problem, **recorded_too: Any) -> Attributes:
        n_drawn = drawn_features(self.max_features, problem.schema.n_features)
        return super()._described(problem, **recorded_too) | {"max_features_": n_drawn}

    def _plain_clone(self) -> SingleTree:
        """An unfitted model that would grow this tree and prune it at a given ``ccp_alpha``."""
        return clone(self)

    def fit(self, X: object, y: object, sample_weight: object = None, check_input: bool = True) -> Self:
        """Grow the tree, and prune it at ``ccp_alpha``.

        Returns
        -------
        self
        """
        with self._loaded(X, y=y, sample_weight=sample_weight) as (X, y, sample_weight):
            problem = self._problem(X, y, sample_weight)
            n_rows = len(problem.X)
            settings = settings_of(self, problem.schema, n_rows)
            criterion, seed = self._criterion(problem, settings), draw_seed(self.random_state, settings)

            def job(backend: Backend, report: Report) -> Tree:
                table, data = problem.on(backend, settings)
                root = Root.of(backend, data.targets, data.weights, seed)
                return grow(table, criterion, [root], settings, lambda n_open: report(n_rows - n_open))[0]

            device, tree = self._run(problem, job, 1, n_rows, "row")
        return self._set_fitted(
            self._described(problem) | {"device_": device, "tree_": prune(tree, self.ccp_alpha)}
        )

    def cost_complexity_pruning_path(self, X: object, y: object, sample_weight: object = None) -> Bunch:
        """Grow an unpruned tree and list the steps by which pruning takes it apart. The model is not changed.

        Returns
        -------
        Bunch of arrays of shape (n_steps,)
            ``ccp_alphas`` ascends strictly from 0, and holds the least alpha that gives each subtree.
            ``impurities`` is the weighted mean impurity of its leaves, and ``n_leaves`` their number.
        """
        path = PruningPath.of(self._plain_clone().set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_)
        return Bunch(ccp_alphas=path.alphas, impurities=path.impurities, n_leaves=path.n_leaves)

    @validate_params(PruningParameters._parameter_constraints, prefer_skip_nested_validation=True)
    def prune(self, ccp_alpha: float) -> SingleTree:
        """A new fitted model with this tree pruned, without growing it again.

        Parameters
        ----------
        ccp_alpha : float
            The cost of a leaf. Branches that are already pruned do not come back.

        Returns
        -------
        estimator
            Of this class or, from a cross-validated tree, the plain one. Its ``ccp_alpha`` is the larger of
            this one and the model's own, so a refit gives the same tree (with ``max_features`` or random
            cuts, only if ``random_state`` is an integer).
        """
        self._check_fitted()
        model = self._plain_clone()
        model.ccp_alpha = max(model.ccp_alpha, ccp_alpha)
        fitted = {
            name: value
            for name, value in vars(self).items()
            if name.endswith("_") and name not in ("ccp_alpha_", "cv_results_")
        }
        used = self._fit_record.parameters
        kept = {name: used.get(name, value) for name, value in recorded(model._parameters()).items()}
        record = FitRecord(self._fit_record.schema, kept | {"ccp_alpha": model.ccp_alpha})
        return model._set_fitted(fitted | {"_fit_record": record, "tree_": prune(self.tree_, ccp_alpha)})

    def explain(self, row: object) -> Explanation:
        """Follow one row from the root to its leaf.

        Parameters
        ----------
        row : 1-D array, list, dict, pandas Series, or a frame or array of one row
            On the host or a GPU. Names are matched as in ``predict``.

        Returns
        -------
        Explanation
            Each rule, the row's value, whether the split, a surrogate or the default decided, and the
            prediction. Print it, or read its ``steps``.
        """
        return explain(self, row, self.predict)

    def leaf_table(self, *, feature_names: Names = None, float32: bool = False) -> dict[str, Any]:
        """One row for each leaf, as the columns that ``pandas.DataFrame`` or ``polars.DataFrame`` takes.

        Parameters
        ----------
        feature_names : list of str
            By default, the column names seen in ``fit``.
        float32 : bool
            Whether to shorten thresholds, so that they hold for every float32 value, not every float64.

        Returns
        -------
        dict of columns
            ``leaf`` is the number that ``apply`` gives, and ``rule`` says which rows get it. ``samples`` and
            ``weight`` are the count and weight of its training rows. Then come ``prediction`` and, for each
            class, ``probability_<class>``. Several outputs are numbered, as in ``probability_0_<class>``.
        """
        return leaf_table(self, feature_names, float32)

    def _make_ensemble(self) -> Ensemble:
        return Ensemble((self.tree_,))

    @row_by_row
    def apply(self, X: object, check_input: bool = True) -> np.ndarray:
        """The number of the leaf that each row of X reaches."""
        return self._predict_with(X, Ensemble.leaves, check_input)[:, 0]

    def decision_path(self, X: object, check_input: bool = True) -> csr_matrix:
        """The indicator, of shape (n_rows, node_count), of the nodes that each row passes through."""
        leaves = to_host(self._predict_with(X, Ensemble.leaves, check_input))[:, 0]
        return path_matrix(self.tree_, leaves)

    def get_depth(self) -> int:
        """The largest number of splits above a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves


@public_estimator
class DecisionTreeClassifier(ClassificationParameters, PruningParameters, Classifier, SingleTree):
    """An exact CART classifier that grows on a GPU or, with the same result, on the CPU.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """


@public_estimator
class DecisionTreeRegressor(RegressionParameters, PruningParameters, Regressor, SingleTree):
    """An exact CART regressor that grows on a GPU or, with the same result, on the CPU.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.tree import DecisionTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DecisionTreeRegressor(max_depth=2).fit(X, y)
    >>> model.predict(X[:2]).round(1)
    array([225.9,  96.3])
    """


@public_estimator
class ExtraTreeClassifier(DecisionTreeClassifier):
    """One extremely randomised classification tree, for use in an ensemble.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.tree import ExtraTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExtraTreeClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"
    _family = "ExtraTree"


@public_estimator
class ExtraTreeRegressor(DecisionTreeRegressor):
    """One extremely randomised regression tree, for use in an ensemble.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.tree import ExtraTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExtraTreeRegressor(random_state=0).fit(X, y)
    >>> model.predict(X[:2])
    array([151.,  75.])
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0
    _family = "ExtraTree"
