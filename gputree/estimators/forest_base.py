"""What the four forests share: the fit, warm starts, and the out-of-bag estimates."""

from __future__ import annotations

import copy
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt

from gputree.backends.base import Backend
from gputree.backends.cpu import CpuBackend
from gputree.data import to_host
from gputree.engine import Settings
from gputree.engine.objectives import Objective
from gputree.estimators.base import Model, data_attributes
from gputree.estimators.parameters import draw_seed, settings_of
from gputree.estimators.progress import progress_bar
from gputree.estimators.tree import SingleTree
from gputree.memory import explaining_shortage
from gputree.model.ensemble import Ensemble
from gputree.model.paths import path_matrix
from gputree.model.tree import Tree
from gputree.training.bags import Bag, tree_seeds
from gputree.training.cluster import grow_on_cluster
from gputree.training.forest import ForestPlan, Grower
from gputree.training.out_of_bag import BaggedTree, predict_out_of_bag, require_room_for_out_of_bag
from gputree.training.problem import Problem

FOREST_CONSTRAINTS: dict[str, list] = {
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "warm_start": ["boolean"],
    "max_samples": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, None, closed="neither"),
        None,
    ],
    "client": [HasMethods(["scatter", "submit"]), None],
}
_NOT_FOR_TREES = ("class_weight", "random_state", "verbose")


class Forest(MultiOutputMixin, Model):
    """Trees grown on samples of one table, whose predictions are averaged."""

    _tree_class: ClassVar[type[SingleTree]]
    _splitter: ClassVar[str]
    _bags_: list[dict[str, Any]]
    """The fields of each ``Bag``, with the ``seeds`` of the trees that drew from it. Warm starts add more."""
    estimator_: Any
    estimators_: list[Any]
    missing: str
    max_surrogates: int
    n_estimators: int
    bootstrap: bool
    oob_score: Any
    warm_start: bool
    max_samples: float | None
    ccp_alpha: float
    random_state: Any
    verbose: Any
    client: Any = None

    @abstractmethod
    def _criterion(self, problem: Problem, settings: Settings) -> Objective: ...

    @abstractmethod
    def _oob_attributes(
        self, targets: np.ndarray, means: np.ndarray, is_scored: np.ndarray
    ) -> dict[str, Any]:
        """The ``oob_`` attributes, from the targets (rows, outputs) and the fields of ``OutOfBag``."""

    @property
    def _balances_draws(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or CUDA array of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), default=None
            With ``bootstrap``, each row's chance of being drawn; otherwise its weight in every tree.
        """
        with explaining_shortage("Fitting the forest"):
            problem = self._problem(X, y, sample_weight)
            earlier = self.estimators_ if self.warm_start and self.__sklearn_is_fitted__() else []
            if earlier:
                problem = self._continued(problem, X)
            return self._add_trees(earlier, problem, self._plan(problem))

    def _add_trees(self, earlier: list[Any], problem: Problem, plan: ForestPlan) -> Self:
        """Keep the ``earlier`` members, and grow as many more as make ``n_estimators``."""
        if self.oob_score:
            require_room_for_out_of_bag(problem)
        settings = plan.settings
        samples = self.bootstrap or settings.random_cuts or settings.max_features is not None
        seeds = tree_seeds(draw_seed(self.random_state, samples), len(earlier), self.n_estimators)
        bags = _with_bag(self._bags_ if earlier else [], plan.bag, seeds)

        def attributes(backend: Backend, data: Problem, device: str, trees: list[Tree]) -> dict[str, Any]:
            template = self._template()
            shared = vars(template) | data_attributes(problem)
            shared |= {"device_": device, "max_features_": settings.max_features or problem.schema.n_features}
            members = earlier + [self._member(shared, *own) for own in zip(trees, seeds, strict=True)]
            fitted = {"device_": device, "estimator_": template, "estimators_": members, "_bags_": bags}
            return fitted | (self._out_of_bag(backend, data, members, bags) if self.oob_score else {})

        with progress_bar(self.verbose, len(seeds), "tree") as report:

            def job(backend: Backend) -> dict[str, Any]:
                grower = Grower(backend, problem, plan)
                return attributes(backend, grower.data, backend.name, grower.grow(backend, seeds, report))

            if seeds and self.client is None:
                return self._run(problem, job, len(seeds))
            device, trees = (
                grow_on_cluster(self.client, problem, plan, seeds, self.device, self.n_jobs, report)
                if seeds
                else (self.device_, [])
            )
        with CpuBackend(self.n_jobs) as backend:
            return self._set_fitted(data_attributes(problem) | attributes(backend, problem, device, trees))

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
        settings = settings_of(self, problem.schema, n_rows, random_cuts=self._splitter == "random")
        criterion = self._criterion(problem, settings)
        return ForestPlan(settings, criterion, bag, self._balances_draws, float(self.ccp_alpha))

    def _continued(self, problem: Problem, X: Any) -> Problem:
        """The problem of a warm start, in the codes that the earlier trees know."""
        n_earlier = len(self.estimators_)
        if self.n_estimators < n_earlier:
            raise ValueError(
                f"n_estimators={self.n_estimators} is under the {n_earlier} trees that warm_start keeps."
            )
        if len(problem.targets) != self.n_outputs_:
            raise ValueError(
                f"y has {len(problem.targets)} outputs, but warm_start expects {self.n_outputs_}."
            )
        if (self.missing, self.max_surrogates) != (self.estimator_.missing, self.estimator_.max_surrogates):
            raise ValueError("missing and max_surrogates cannot change in a warm start.")
        if self.oob_score and any(bag["n_rows"] != len(problem.X) for bag in self._bags_):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        if self.n_estimators == n_earlier:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators fits no new trees.", stacklevel=3
            )
        return self._encode_for_warm_start(X, problem)

    def _template(self) -> SingleTree:
        template = self._tree_class()
        passed = {name: getattr(self, name, None) for name in vars(template) if name not in _NOT_FOR_TREES}
        template.__dict__.update(passed, splitter=self._splitter)
        return template

    def _member(self, shared: dict[str, Any], tree: Tree, seed: int) -> SingleTree:
        member = object.__new__(self._tree_class)
        member.__dict__.update(shared, tree_=tree, random_state=seed)
        return member

    def _out_of_bag(
        self, backend: Backend, data: Problem, members: Sequence[Any], bags: list[dict[str, Any]]
    ) -> dict[str, Any]:
        bagged = [
            BaggedTree(member.tree_, bag, member.random_state)
            for member, bag in zip(members, _bags_of(members, bags), strict=True)
        ]
        return self._oob_attributes(to_host(data.targets).T, *predict_out_of_bag(backend, data, bagged))

    def _oob_score(self, default: Any, actual: np.ndarray, predicted: np.ndarray) -> float:
        if not len(actual):
            return np.nan
        metric = self.oob_score if callable(self.oob_score) else default
        return metric(actual[:, 0], predicted[:, 0]) if actual.shape[1] == 1 else metric(actual, predicted)

    def _make_ensemble(self) -> Ensemble:
        return Ensemble(tuple(member.tree_ for member in self.estimators_))

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row of X reaches in each tree, in shape (n_rows, n_estimators)."""
        return self._predict_with(X, Ensemble.leaves)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The indicator of the nodes that each row passes through, and each tree's first column in it."""
        leaves, trees = to_host(self.apply(X)), self._ensemble.trees
        paths = [path_matrix(tree, own) for tree, own in zip(trees, leaves.T, strict=True)]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(tree.node_count for tree in trees)])

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' importances, over the trees that gain anything."""
        totals = np.sum([tree.compute_feature_importances() for tree in self._ensemble.trees], axis=0)
        return totals / totals.sum() if totals.any() else totals

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, with repeats. They are drawn again at each access."""
        self._check_fitted()
        bags = _bags_of(self.estimators_, self._bags_)
        return [
            bag.draw(np, member.random_state).astype(np.int32)
            for member, bag in zip(self.estimators_, bags, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        """An unfitted forest has no length, and ``model or default`` must still work."""
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __sklearn_clone__(self) -> Self:
        """A client is a live connection, so a clone shares it."""
        detached = copy.copy(self)
        detached.client = None
        twin = super(Forest, detached).__sklearn_clone__()
        twin.client = self.client
        return twin


def _with_bag(bags: list[dict[str, Any]], bag: Bag, seeds: list[int]) -> list[dict[str, Any]]:
    """``bags`` with these trees added. An equal bag is stored once: its ``edges`` are as long as X."""
    if bags and all(np.array_equal(value, bags[-1][name]) for name, value in vars(bag).items()):
        bags, seeds = bags[:-1], bags[-1]["seeds"] + seeds
    return [*bags, vars(bag) | {"seeds": seeds}] if seeds else bags


def _bags_of(members: Sequence[Any], bags: list[dict[str, Any]]) -> list[Bag]:
    """The bag that each member drew from."""
    by_seed: dict[int, Bag] = {}
    for entry in bags:
        bag = Bag(entry["n_rows"], entry["n_draws"], entry["edges"])
        by_seed |= dict.fromkeys(entry["seeds"], bag)
    if any(member.random_state not in by_seed for member in members):
        raise ValueError("estimators_ holds trees of another forest, whose samples this one does not know.")
    return [by_seed[member.random_state] for member in members]
