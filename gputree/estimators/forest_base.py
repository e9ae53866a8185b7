"""What the four forests share: the fit, warm starts, and the out-of-bag estimates."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import field
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, RealNotInt

from gputree.backends.base import Backend
from gputree.backends.cpu import CpuBackend
from gputree.data import to_host
from gputree.estimators.attributing import GivesReasons
from gputree.estimators.base import Model, squeezed
from gputree.estimators.criteria import CriterionParameters
from gputree.estimators.declaring import parameter_group
from gputree.estimators.lazy import row_by_row
from gputree.estimators.members import HasMembers, make_members
from gputree.estimators.parameters import (
    PruningParameters,
    SharedParameters,
    at_least,
    draw_seed,
    settings_of,
)
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree import SingleTree
from gputree.memory import explaining_shortage
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import Attributes, Bags
from gputree.model.paths import path_matrix
from gputree.model.tree import Tree
from gputree.training.bags import Bag, tree_seeds
from gputree.training.cluster.spread import SpreadTable
from gputree.training.forest import ForestPlan, Grower
from gputree.training.jobs import Report
from gputree.training.out_of_bag import (
    BaggedTree,
    Votes,
    count_votes,
    predict_out_of_bag,
    require_room_for_out_of_bag,
)
from gputree.training.problem import Problem
from gputree.typing import Array, Floats, Mask


@parameter_group
class ForestParameters(PruningParameters, SharedParameters):
    """How many trees a forest has, and which rows each one gets.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Whether each tree draws its rows with replacement, with the weights as chances.
    max_samples : int, float or None
        The number of draws, or their share of the total weight. None is the number of rows.
    oob_score : bool or callable
        Whether to score each row by the trees that did not draw it. A callable ``metric(y_true, y_pred)``
        replaces accuracy or R2. For a classifier, it gets indices into ``classes_``.
    warm_start : bool
        Whether ``fit`` keeps the trees that it has, and adds to them.
    """

    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool | Callable = False
    warm_start: bool = False
    verbose: int = 0

    _parameter_constraints: ClassVar = {
        "n_estimators": [at_least(Integral, 1)],
        "bootstrap": ["boolean"],
        "max_samples": [at_least(Integral, 1), Interval(RealNotInt, 0, None, closed="neither"), None],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
    }


class Forest(CriterionParameters, ForestParameters, MultiOutputMixin, HasMembers, GivesReasons, Model):
    """Trees grown on samples of one table, whose predictions are averaged.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier or DecisionTreeRegressor
        The fitted trees, which are ExtraTreeClassifier or ExtraTreeRegressor in extra trees. ``len``,
        indexing and iteration of the forest reach them too.
    estimator_ : DecisionTreeClassifier or DecisionTreeRegressor
        Unfitted, with the trees' parameters.
    estimators_samples_ : list of ndarray
        The rows drawn for each tree, with repeats.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of the trees' importances.
    oob_score_ : float
        With ``oob_score``, the score over the rows that some tree did not draw. NaN if weights kept so many
        rows in every tree that it would mislead.
    """

    _tree_class: ClassVar[type[SingleTree]]
    criterion: str
    estimator_: SingleTree
    estimators_: list[SingleTree]

    @abstractmethod
    def _oob_attributes(self, targets: np.ndarray, means: Floats, is_scored: Mask) -> Attributes:
        """The ``oob_`` attributes, from the targets (rows, outputs) and the fields of ``OutOfBag``."""

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree of the forest's kind, with its own defaults, as in scikit-learn."""
        return self._tree_class()

    @property
    def splitter(self) -> str:
        return self.estimator.splitter

    @property
    def _balances_draws(self) -> bool:
        return False

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,) or None
            With ``bootstrap``, each row's chance of being drawn; otherwise its weight in every tree.
        """
        loading = self._loaded(X, y=y, sample_weight=sample_weight)
        with explaining_shortage("Fitting the forest"), loading as (X, y, sample_weight):
            problem = self._problem(X, y, sample_weight)
            earlier = self.estimators_ if self.warm_start and self.__sklearn_is_fitted__() else []
            if earlier:
                problem = self._continued(problem, X)
            return self._add_trees(earlier, problem, self._plan(problem))

    def _check_cluster_options(self, X: object) -> None:
        """Each worker gets the whole of a table in memory, so it may be sparse."""

    def _add_trees(self, earlier: list[SingleTree], problem: Problem, plan: ForestPlan) -> Self:
        """Keep the ``earlier`` members, and grow as many more as make ``n_estimators``."""
        if has_oob := bool(self.oob_score):
            require_room_for_out_of_bag(problem)
        forest_seed = draw_seed(self.random_state, plan.settings, self.bootstrap)
        seeds = tree_seeds(forest_seed, len(earlier), self.n_estimators)
        bags = _with_bag(self._fit_record.bags if earlier else [], plan.bag, seeds)
        earlier_voters = _bagged(earlier, bags) if has_oob else []

        def votes_of(backend: Backend, X: Array, trees: list[Tree]) -> Votes | None:
            voters = [BaggedTree(tree, plan.bag, seed) for tree, seed in zip(trees, seeds, strict=True)]
            return count_votes(backend, X, earlier_voters + voters) if has_oob else None

        def job(backend: Backend, report: Report) -> tuple[list[Tree], Votes | None]:
            if not seeds:
                return [], votes_of(backend, problem.X, [])
            grower = Grower(backend, problem, plan)
            trees = grower.grow(backend, seeds, report)
            return trees, votes_of(backend, grower.data.X, trees)

        if isinstance(problem.X, SpreadTable) or (seeds and self.client is None):
            device, (trees, votes) = self._run(problem, job, len(seeds), len(seeds), "tree")
        else:
            device, trees = self._share_out(problem, plan, seeds) if seeds else (self.device_, [])
            with CpuBackend(self.n_jobs) as backend:
                votes = votes_of(backend, problem.X, trees)
        not_passed = {"class_weight": None, "random_state": None, "client": None, "verbose": False}
        template = self._tree_class._taking(self._parameters() | not_passed)
        members = earlier + make_members(template, problem, device, trees, seeds, self.criterion)
        fitted = self._described(problem, bags=bags)
        fitted |= {"device_": device, "estimator_": template, "estimators_": members}
        if votes is not None:
            means = predict_out_of_bag(problem, _bagged(members, bags), votes)
            fitted |= self._oob_attributes(to_host(problem.targets).T, *means)
        return self._set_fitted(fitted)

    def _share_out(self, problem: Problem, plan: ForestPlan, seeds: list[int]) -> tuple[str, list[Tree]]:
        from gputree.training.cluster.forest import grow_on_cluster

        with progress_bar(self.verbose, len(seeds), "tree") as report:
            return grow_on_cluster(self.client, problem, plan, seeds, self.device, self.n_jobs, report)

    def _plan(self, problem: Problem) -> ForestPlan:
        n_rows = len(problem.X)
        if self.bootstrap:
            bag = Bag.for_bootstrap(n_rows, problem.weights, self.max_samples)
        elif self.max_samples is not None:
            raise ValueError("max_samples cannot be set if bootstrap=False.")
        elif self.oob_score:
            raise ValueError("Out of bag estimation is only available if bootstrap=True.")
        else:
            bag = Bag(n_rows)
        settings = settings_of(self, problem.schema, n_rows)
        criterion = self._criterion(problem, settings)
        return ForestPlan(settings, criterion, bag, self._balances_draws, float(self.ccp_alpha))

    def _continued(self, problem: Problem, X: object) -> Problem:
        """The problem of a warm start, in the codes that the earlier trees know."""
        n_earlier = len(self.estimators_)
        problem = self._warm_problem(X, problem, n_earlier, "trees")
        if len(problem.targets) != self.n_outputs_:
            raise ValueError(
                f"y has {len(problem.targets)} outputs, but warm_start expects {self.n_outputs_}."
            )
        if self.oob_score and any(bag["n_rows"] != len(problem.X) for bag in self._fit_record.bags):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        if self.n_estimators == n_earlier:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators fits no new trees.", stacklevel=3
            )
        return problem

    def _oob_score(self, default: Callable, actual: np.ndarray, predicted: np.ndarray) -> float:
        if not len(actual):
            return np.nan
        metric = self.oob_score if callable(self.oob_score) else default
        return metric(squeezed(actual), squeezed(predicted))

    def _make_ensemble(self) -> Ensemble:
        return Ensemble(tuple(member.tree_ for member in self.estimators_))

    @row_by_row
    def apply(self, X: object) -> np.ndarray:
        """The number of the leaf that each row of X reaches in each tree, in shape (n_rows, n_estimators)."""
        return self._predict_with(X, Ensemble.leaves)

    def decision_path(self, X: object) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The indicator of the nodes that each row passes through, and each tree's first column in it."""
        leaves, trees = to_host(self._predict_with(X, Ensemble.leaves)), self._ensemble.trees
        paths = [path_matrix(tree, own) for tree, own in zip(trees, leaves.T, strict=True)]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(tree.node_count for tree in trees)])

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, with repeats. They are drawn again at each access."""
        self._check_fitted()
        bagged = _bagged(self.estimators_, self._fit_record.bags)
        return [each.bag.draw(np, each.seed).astype(np.int32) for each in bagged]


def _with_bag(bags: Bags, bag: Bag, seeds: list[int]) -> Bags:
    """``bags`` with these trees added. An equal bag is stored once: its ``edges`` are as long as X."""
    if bags and all(np.array_equal(value, bags[-1][name]) for name, value in vars(bag).items()):
        bags, seeds = bags[:-1], bags[-1]["seeds"] + seeds
    return [*bags, vars(bag) | {"seeds": seeds}] if seeds else bags


def _bagged(members: list[SingleTree], bags: Bags) -> list[BaggedTree]:
    """Each member's tree, with the bag that it drew from."""
    by_seed: dict[object, tuple[Bag, int]] = {}
    for entry in bags:
        bag = Bag(entry["n_rows"], entry["n_draws"], entry["edges"])
        by_seed |= {seed: (bag, seed) for seed in entry["seeds"]}
    if any(member.random_state not in by_seed for member in members):
        raise ValueError("estimators_ holds trees of another forest, whose samples this one does not know.")
    return [BaggedTree(member.tree_, *by_seed[member.random_state]) for member in members]
