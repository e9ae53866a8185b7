"""Random forests and extremely randomised trees."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from gputree.data import class_weights, encode_labels, to_host
from gputree.estimators.base import Classifier, Regressor
from gputree.estimators.forest_base import FOREST_CONSTRAINTS, Forest
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.training.bags import with_balanced_classes
from gputree.training.problem import Problem


class ForestClassifier(Classifier, Forest):
    """What the two classifying forests share: class weights, and votes on classes."""

    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar = (
        DecisionTreeClassifier._parameter_constraints
        | FOREST_CONSTRAINTS
        | {"class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None]}
    )

    @property
    def _balances_draws(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _encode_y(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray | None]:
        if not isinstance(self.class_weight, str):
            return super()._encode_y(y, weights, n_rows)
        codes, classes = encode_labels(y, n_rows)
        if self._balances_draws:
            return codes, classes, weights
        if weights is None:
            return codes, classes, class_weights("balanced", codes, classes, None)
        return codes, classes, with_balanced_classes(codes, weights)

    def _continued(self, problem: Problem, X: Any) -> Problem:
        problem, codes = super()._continued(problem, X), []
        for known, own, output in zip(
            self._classes, problem.classes or (), to_host(problem.targets), strict=True
        ):
            if (new := own[~np.isin(own, known)]).size:
                raise ValueError(f"y has the new classes {new.tolist()}, which warm_start cannot add.")
            codes.append(known.searchsorted(own).astype(np.int32).take(output))
        return replace(problem, targets=np.stack(codes), classes=self._classes)

    def _oob_attributes(
        self, targets: np.ndarray, means: np.ndarray, is_scored: np.ndarray
    ) -> dict[str, Any]:
        return {
            "oob_decision_function_": means[:, 0] if means.shape[1] == 1 else means.transpose(0, 2, 1),
            "oob_score_": self._oob_score(
                _exact_matches, targets[is_scored], means[is_scored].argmax(axis=2)
            ),
        }


def _exact_matches(actual: np.ndarray, predicted: np.ndarray) -> float:
    """Accuracy. Unlike ``accuracy_score``, it takes several outputs of more than two classes."""
    return float((actual == predicted).reshape(len(actual), -1).all(axis=1).mean())


class ForestRegressor(Regressor, Forest):
    """What the two regression forests share."""

    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = DecisionTreeRegressor._parameter_constraints | FOREST_CONSTRAINTS

    def _oob_attributes(
        self, targets: np.ndarray, means: np.ndarray, is_scored: np.ndarray
    ) -> dict[str, Any]:
        from sklearn.metrics import r2_score

        return {
            "oob_prediction_": means[:, 0, 0] if means.shape[1] == 1 else means[:, :, 0],
            "oob_score_": self._oob_score(r2_score, targets[is_scored], means[is_scored, :, 0]),
        }


class RandomForestClassifier(ForestClassifier):
    """A random forest of exact classification trees, the same on a GPU and on the CPU.

    Parameters not listed here are those of ``DecisionTreeClassifier``, and apply to each tree.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many features each node draws.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, with the weights as chances.
    max_samples : int or float, default=None
        The number of draws, or their share of the total weight. None is the number of rows.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it. A callable ``metric(y_true, y_pred)``
        replaces accuracy, and gets indices into ``classes_``.
    class_weight : dict, list of dict or {"balanced", "balanced_subsample"}, default=None
        "balanced_subsample" balances the classes within each tree's draw.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees that it has, and adds to them.
    client : distributed.Client, default=None
        Grows the same forest on a Dask cluster. It is cloned with the model, but never pickled or saved.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
    estimator_ : DecisionTreeClassifier
        Unfitted, with the trees' parameters.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
        NaN for a row that every tree drew.
    oob_score_ : float
        Over the other rows. NaN if weights kept so many rows in every tree that it would mislead.
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        client: Any = None,
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees, the same on a GPU and on the CPU.

    The parameters are those of ``RandomForestClassifier`` and ``DecisionTreeRegressor``. By default each node
    looks at all features. ``oob_score`` gives ``oob_prediction_``, and its R2 as ``oob_score_``.
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        client: Any = None,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised classification trees: a node takes the best of one random cut for each feature.

    See ``RandomForestClassifier``. Here ``bootstrap`` is off by default, and ``max_bins`` has no effect.
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        client: Any = None,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: a node takes the best of one random cut for each feature.

    See ``RandomForestRegressor``. Here ``bootstrap`` is off by default, and ``max_bins`` has no effect.
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "missing",
        regularize_categories: bool = True,
        missing: str = "learn",
        max_surrogates: int = 5,
        max_bins: int | None = None,
        device: str = "auto",
        client: Any = None,
    ) -> None:
        self._keep_parameters(locals())
