"""Random forests and extremely randomised trees."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from gputree.data import class_weights, encode_labels, to_host
from gputree.estimators.base import EncodedY, squeezed
from gputree.estimators.classifier import Classifier
from gputree.estimators.criteria import ClassificationParameters, RegressionParameters
from gputree.estimators.declaring import parameter_group, public_estimator
from gputree.estimators.forest_base import Forest
from gputree.estimators.regressor import Regressor
from gputree.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from gputree.model.fitted import Attributes
from gputree.training.bags import with_balanced_classes
from gputree.training.problem import Problem
from gputree.typing import Floats, Mask


@parameter_group
class ForestClassificationParameters(ClassificationParameters):
    """Where a classifying forest's parameters differ from a tree's.

    Parameters
    ----------
    class_weight : dict, list of dict, {"balanced", "balanced_subsample"} or None
        A weight for each label, with a dict for each output; it multiplies ``sample_weight``. "balanced"
        gives all classes the same total weight, and "balanced_subsample" does so within each tree's draw.
    """

    max_features: float | str | None = "sqrt"

    _parameter_constraints: ClassVar = {
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None]
    }


class ForestClassifier(ForestClassificationParameters, Classifier, Forest):
    """What the two classifying forests share: class weights, and votes on classes.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
        With ``oob_score``, each row's probabilities from the trees that did not draw it; NaN if all did.
    """

    _tree_class = DecisionTreeClassifier

    @property
    def _balances_draws(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _encode_y(self, y: object, weights: Floats | None, n_rows: int) -> EncodedY:
        if not isinstance(self.class_weight, str):
            return super()._encode_y(y, weights, n_rows)
        codes, classes = encode_labels(y, n_rows)
        if self._balances_draws:
            return codes, classes, weights
        if weights is None:
            return codes, classes, class_weights("balanced", codes, classes, None)
        return codes, classes, with_balanced_classes(codes, weights)

    def _continued(self, problem: Problem, X: object) -> Problem:
        problem, codes = super()._continued(problem, X), []
        for known, own, output in zip(
            self._classes, problem.classes or (), to_host(problem.targets), strict=True
        ):
            if (new := own[~np.isin(own, known)]).size:
                raise ValueError(f"y has the new classes {new.tolist()}, which warm_start cannot add.")
            codes.append(known.searchsorted(own).astype(np.int32).take(output))
        return replace(problem, targets=np.stack(codes), classes=self._classes)

    def _oob_attributes(self, targets: np.ndarray, means: Floats, is_scored: Mask) -> Attributes:
        return {
            "oob_decision_function_": means[:, 0] if means.shape[1] == 1 else means.transpose(0, 2, 1),
            "oob_score_": self._oob_score(
                _exact_matches, targets[is_scored], means[is_scored].argmax(axis=2)
            ),
        }


def _exact_matches(actual: np.ndarray, predicted: np.ndarray) -> float:
    """Accuracy. Unlike ``accuracy_score``, it takes several outputs of more than two classes."""
    return float((actual == predicted).reshape(len(actual), -1).all(axis=1).mean())


class ForestRegressor(RegressionParameters, Regressor, Forest):
    """What the two regression forests share.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        With ``oob_score``, each row's prediction from the trees that did not draw it; NaN if all did.
    """

    _tree_class = DecisionTreeRegressor

    def _oob_attributes(self, targets: np.ndarray, means: Floats, is_scored: Mask) -> Attributes:
        from sklearn.metrics import r2_score

        return {
            "oob_prediction_": squeezed(means[:, :, 0]),
            "oob_score_": self._oob_score(r2_score, targets[is_scored], means[is_scored, :, 0]),
        }


@public_estimator
class RandomForestClassifier(ForestClassifier):
    """A random forest of exact classification trees, the same on a GPU and on the CPU.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.9
    True
    """

    _family = "RandomForest"


@public_estimator
class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees, the same on a GPU and on the CPU.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RandomForestRegressor(30, max_depth=4, oob_score=True, random_state=0).fit(X, y)
    >>> round(float(model.oob_score_), 1)
    0.4
    """

    max_features: float | str | None = 1.0
    _family = "RandomForest"


@public_estimator
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised classification trees: a node takes the best of one random cut for each feature.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputree.ensemble import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExtraTreesClassifier(10, random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    bootstrap: bool = False
    _family, _tree_class = "ExtraTrees", ExtraTreeClassifier


@public_estimator
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: a node takes the best of one random cut for each feature.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputree.ensemble import ExtraTreesRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExtraTreesRegressor(10, max_depth=4, random_state=0).fit(X, y)
    >>> round(model.score(X, y), 1)
    0.6
    """

    max_features: float | str | None = 1.0
    bootstrap: bool = False
    _family, _tree_class = "ExtraTrees", ExtraTreeRegressor
