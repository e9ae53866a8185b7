"""Single trees that choose how far to prune by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from gputree.backends.base import MAX_SLOTS, Backend
from gputree.data import to_host
from gputree.engine import Root, Settings, Table, grow
from gputree.engine.footprint import tree_bytes
from gputree.estimators.base import Classifier, Problem, Regressor
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gputree.estimators.tree_docs import tree_doc
from gputree.training.folds import make_folds
from gputree.training.held_out import CLASS_LOSSES, HeldOutLoss
from gputree.tree.pruning import Floats, Integers, PruningPath
from gputree.tree.structure import Tree

_CPU_BATCH_BYTES = 2**26
"""Small trees share each level's overhead in one frontier. Large ones gain nothing by it."""

_PARAMETERS = """\
cv : int, splitter or iterable of (train, test) indices, default=5
    A number deals the shuffled rows, or whole ``groups``, into that many folds, stratified for a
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
        problem = self._problem(X, y, sample_weight)
        n_rows, n_features = problem.X.shape
        settings = self._settings(problem.schema, n_rows)
        seed = self._seed(settings)
        targets = to_host(problem.targets)
        weights = None if problem.weights is None else to_host(problem.weights)
        has_weight = np.ones(n_rows, dtype=bool) if weights is None else weights > 0
        folds = make_folds(
            self.cv, X, y, groups, None if problem.classes is None else targets, has_weight, seed
        )
        times_held_out = np.bincount(np.concatenate([fold.held_out for fold in folds]), minlength=n_rows)

        def job(backend: Backend) -> dict[str, Any]:
            table, data = problem.on(backend, settings, reused=True)
            with progress_bar(self.verbose, len(folds) + 1, "tree") as report:
                trees = self._trees(table, data, [np.arange(n_rows), *(fold.train for fold in folds)], seed)
                path = PruningPath.of(next(trees))
                alphas, loss = path.typical_alphas, getattr(self, self._loss_parameter)
                pooled = HeldOutLoss(alphas, loss, path.tree.impurity[0], targets, weights, times_held_out)
                for n_done, (fold, tree) in enumerate(zip(folds, trees, strict=True), start=1):
                    report(n_done)
                    if len(fold.held_out):
                        leaves = backend.leaves(tree.router, table.X[backend.put(fold.held_out)])
                        pooled.add(tree, fold.held_out, backend.get(leaves)[:, 0].astype(np.int64))
                report(len(folds) + 1)
            mean, error = pooled.mean_and_error()
            alpha = float(alphas[_choose(mean, error, self.selection)])
            return {
                "tree_": path.subtree(alpha),
                "max_features_": settings.max_features or n_features,
                "ccp_alpha_": alpha,
                "cv_results_": {
                    "ccp_alpha": alphas,
                    "n_leaves": path.n_leaves,
                    "mean_loss": mean,
                    "std_error": error,
                },
            }

        return self._run(problem, job, n_trees=len(folds) + 1)

    def _trees(self, table: Table, data: Problem, samples: list[Integers], seed: int) -> Iterator[Tree]:
        """The unpruned tree of each sample of rows."""
        # A limit given as a share of the rows is a different number of rows in each fold.
        for settings, alike in groupby(samples, lambda rows: self._settings(data.schema, len(rows))):
            criterion = self._criterion(data, settings)
            roots = (_root(table.backend, data, rows, seed) for rows in alike)
            while batch := list(islice(roots, _batch_size(table, data, settings))):
                yield from grow(table, criterion, batch, settings)


def _root(backend: Backend, data: Problem, rows: Integers, seed: int) -> Root:
    """A repeated row counts by its weight, as in a forest's bootstrap."""
    repeats, weights = np.bincount(rows, minlength=len(data.X)), data.weights
    if repeats.max() > 1:
        weights = backend.put(repeats.astype(np.float64)) * (1.0 if weights is None else weights)
    return Root.of(backend, data.targets, weights, seed, backend.put(np.flatnonzero(repeats)))


def _batch_size(table: Table, data: Problem, settings: Settings) -> int:
    """How many trees to grow in one frontier."""
    backend = table.backend
    each = tree_bytes(backend, table.n_rows, table.n_columns, len(data.targets), settings)
    # Half of a GPU is left for the sorted columns and the finished nodes.
    room = _CPU_BATCH_BYTES if backend.name == "cpu" else backend.free_memory() // 2
    return max(1, min(room // each, MAX_SLOTS // table.n_rows))


def _choose(mean: Floats, error: Floats, selection: str) -> int:
    """The step of the smallest subtree whose loss is good enough. Rounding does not break a tie."""
    best = np.flatnonzero(mean <= mean.min() * (1 + 1e-12))[-1]
    return int(best if selection == "min" else np.flatnonzero(mean <= mean[best] + error[best])[-1])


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
