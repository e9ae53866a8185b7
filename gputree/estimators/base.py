"""What trees, forests and boosted models share: the steps of a fit, and prediction."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends.base import Backend
from gputree.backends.devices import check_device, run_fit, run_predict
from gputree.data import (
    Schema,
    class_weights,
    encode_labels,
    encode_targets,
    encode_weights,
    learn_schema,
    to_host,
)
from gputree.data.arrays import array_module, device_of, off_device
from gputree.data.schema import empty_columns
from gputree.engine import Settings
from gputree.engine.objectives import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA, Objective
from gputree.estimators.exporting import Exports
from gputree.estimators.parameters import SHARED_CONSTRAINTS
from gputree.estimators.persistence import Persistent
from gputree.model.ensemble import Ensemble
from gputree.training.problem import Problem

Job = Callable[[Backend], dict[str, Any]]
"""Fits on a device, and returns the fitted attributes as host objects."""

_OPTIONAL_ATTRIBUTES = {
    "_fitted_with_",
    "feature_names_in_",
    "oob_decision_function_",
    "oob_improvement_",
    "oob_prediction_",
    "oob_score_",
    "oob_scores_",
    "validation_score_",
}
"""Only some fits set these, so a refit removes them. Other attributes are overwritten, or are not ours."""

_NOT_RECORDED = {"categorical_features", "client", "cv", "init", "oob_score"}
"""No picture or export reads these parameters, and they may hold objects that a file cannot."""

_FEW_CATEGORIES = 32
"""A column of up to this many categories is never taken for an id."""

_ENSEMBLES: WeakKeyDictionary[Model, Ensemble] = WeakKeyDictionary()
"""Kept outside the models, so that predicting changes nothing in them and no device array is ever pickled."""


class Model(Exports, Persistent, BaseEstimator, ABC):
    """The base of every estimator: it checks and encodes the data, and predicts with the fitted trees."""

    _parameter_constraints: ClassVar[dict[str, list]] = SHARED_CONSTRAINTS
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}
    _schema: Schema
    device: str
    device_: str
    n_jobs: int | None
    n_outputs_: int
    categorical_features: Any
    handle_unknown: str
    regularize_categories: bool

    @abstractmethod
    def _encode_y(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, list[np.ndarray] | None, np.ndarray | None]:
        """The targets, their classes, and the rows' weights."""

    @abstractmethod
    def _make_ensemble(self) -> Ensemble: ...

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, as scikit-learn asks."""
        self.__dict__.update(
            (name, value) for name, value in arguments.items() if name not in ("self", "__class__")
        )

    def __setattr__(self, name: str, value: Any) -> None:
        """When a fitted model's parameter changes, ``_fitted_with_`` records the value that the fit used."""
        own = self.__dict__
        is_recorded = name in self._parameter_constraints and name not in _NOT_RECORDED
        if is_recorded and name in own and "_schema" in own:
            own["_fitted_with_"] = {name: own[name]} | own.get("_fitted_with_", {})
        super().__setattr__(name, value)

    def _fitted_parameters(self) -> dict[str, Any]:
        """The parameters that describe the trees, which pictures and exports read."""
        return self.get_params(deep=False) | vars(self).get("_fitted_with_", {})

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        self._validate_params()
        check_device(self.device)
        matrix, schema = learn_schema(X, self.categorical_features)
        targets = self._encode_y(y, encode_weights(sample_weight, len(matrix)), len(matrix))
        if self.regularize_categories:
            _warn_of_ids(matrix, schema)
        return Problem(matrix, schema, *targets)

    def _encode_for_warm_start(self, X: Any, fresh: Problem) -> Problem:
        """Encode X again, if need be, so that its categories have the codes that the earlier trees know."""
        matrix, known = fresh.X, self._schema
        if fresh.schema != known:
            matrix = known.encode(X, owner=type(self).__name__)
            if np.isnan(to_host(matrix)).sum() > np.isnan(to_host(fresh.X)).sum():
                raise ValueError(
                    "X has categories that the first fit did not see, which warm_start cannot add."
                )
        still_empty = known.empty_columns and known.empty_columns & empty_columns(matrix)
        schema = fresh.schema if fresh.schema == known else known
        return replace(fresh, X=matrix, schema=replace(schema, empty_columns=still_empty))

    def _run(self, problem: Problem, job: Job, n_trees: int = 1) -> Self:
        """Do the job, and only then replace the fitted attributes: a failed fit changes nothing."""

        def named_job(backend: Backend) -> dict[str, Any]:
            return {"device_": backend.name, **job(backend)}

        return self._set_fitted(
            data_attributes(problem) | run_fit(self.device, self.n_jobs, problem.X, n_trees, named_job)
        )

    def _set_fitted(self, attributes: dict[str, Any]) -> Self:
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL_ATTRIBUTES}
        self.__dict__ = kept | attributes
        _ENSEMBLES.pop(self, None)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @property
    def _ensemble(self) -> Ensemble:
        """The trees, ready to predict. It is reused until they change, since it caches device arrays."""
        self._check_fitted()
        current, kept = self._make_ensemble(), _ENSEMBLES.get(self)
        if kept is None or not kept.is_like(current):
            kept = _ENSEMBLES[self] = current
        return kept

    def _encode(self, X: Any, check_input: bool = True) -> np.ndarray:
        return self._schema.encode(
            X, check_input=check_input, handle_unknown=self.handle_unknown, owner=type(self).__name__
        )

    def _predict_with(
        self, X: Any, predict: Callable[[Ensemble, Backend, np.ndarray], np.ndarray], check_input: bool = True
    ) -> np.ndarray:
        ensemble = self._ensemble
        matrix = self._encode(X, check_input)
        fitted_on = "cpu" if self.device == "cpu" else self.device_
        return run_predict(fitted_on, self.n_jobs, matrix, len(ensemble.trees), partial(predict, ensemble))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _warn_of_ids(matrix: np.ndarray, schema: Schema) -> None:
    """Name, in one warning, the text columns with so few repeats that the category guard sets them aside."""
    found = []
    for j in np.flatnonzero(schema.n_categories > _FEW_CATEGORIES).tolist():
        column = schema.columns[j]
        if column.of_times or not isinstance(column.categories[-1], str):
            continue
        with device_of(matrix):
            n_rows, n_distinct = int((matrix[:, j] == matrix[:, j]).sum()), len(column.categories)
        if n_distinct > 2 / 3 * n_rows:
            name = schema.names[j] if schema.names else j
            example = column.categories[-1][:40]
            found.append(f"{name!r} ({n_distinct:,} distinct in {n_rows:,} rows, such as {example!r})")
    if found:
        warnings.warn(
            "Text columns in which nearly all values differ teach a tree nothing, and are left unused: "
            f"{', '.join(found)}. Drop such a column, or convert it to numbers or to broader categories.",
            stacklevel=4,
        )


def data_attributes(problem: Problem) -> dict[str, Any]:
    """The fitted attributes that describe the training data."""
    schema, classes = problem.schema, problem.classes
    attributes = {"_schema": schema, "n_features_in_": schema.n_features, "n_outputs_": len(problem.targets)}
    if schema.names is not None:
        attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
    if classes is not None:
        counts = np.array([len(own) for own in classes])
        attributes["classes_"], attributes["n_classes_"] = (
            (classes, counts) if len(classes) > 1 else (classes[0], len(classes[0]))
        )
    return attributes


class Regressor(RegressorMixin, Model):
    """The base of the models that predict numbers."""

    criterion: str

    def _encode_y(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, None, np.ndarray | None]:
        return encode_targets(y, n_rows), None, weights

    def _criterion(self, problem: Problem, settings: Settings) -> Objective:
        if settings.monotonic and len(problem.targets) > 1:
            raise ValueError("monotonic_cst is not supported with multiple outputs.")
        objective = REGRESSION_CRITERIA[self.criterion]()
        with device_of(problem.targets):
            objective.check_targets(problem.targets)
        return objective

    def _values(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0] if self.n_outputs_ == 1 else predictions

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the target of each row of X, on the device where X lies."""
        return self._values(self._predict_with(X, Ensemble.predict, check_input))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the predictions for X."""
        from sklearn.metrics import r2_score

        return r2_score(off_device(y), off_device(self.predict(X)), sample_weight=off_device(sample_weight))


class Classifier(ClassifierMixin, Model):
    """The base of the models that predict labels. The trees know a label by its index in ``classes_``."""

    criterion: str
    classes_: Any
    class_weight: Any = None

    def _encode_y(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray | None]:
        codes, classes = encode_labels(y, n_rows)
        return codes, classes, class_weights(self.class_weight, codes, classes, weights)

    def _criterion(self, problem: Problem, settings: Settings) -> Objective:
        n_classes = [len(classes) for classes in problem.classes or ()]
        if settings.monotonic and (len(n_classes) > 1 or n_classes[0] > 2):
            raise ValueError(
                "monotonic_cst is not supported with multiclass classification or multiple outputs."
            )
        return CLASSIFICATION_CRITERIA[self.criterion](n_classes, monotonic=bool(settings.monotonic))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    @property
    def _classes(self) -> list[np.ndarray]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.reshape(len(probabilities), self.n_outputs_, -1).argmax(axis=2)

    def _class_indices(self, ensemble: Ensemble, backend: Backend, X: np.ndarray) -> np.ndarray:
        if len(ensemble.trees) > 1 or ensemble.start is not None:
            return self._likeliest(ensemble.predict(backend, X))
        of_node = ensemble.kept_on(backend, "likeliest", lambda: self._likeliest(ensemble.values))
        return of_node.take(ensemble.leaves(backend, X)[:, 0], axis=0)

    def _labels(self, indices: np.ndarray) -> np.ndarray:
        """Labels from indices (rows, outputs). Only numeric labels can stay on a GPU."""
        if self._classes[0].dtype.kind not in "biuf":
            indices = off_device(indices)
        xp = array_module(indices)
        with device_of(indices):
            labels = [
                xp.asarray(classes).take(indices[:, output]) for output, classes in enumerate(self._classes)
            ]
            return labels[0] if len(labels) == 1 else xp.stack(labels, axis=1)

    def _by_output(self, probabilities: np.ndarray) -> np.ndarray | list[np.ndarray]:
        if self.n_outputs_ == 1:
            return probabilities
        padded = probabilities.reshape(len(probabilities), self.n_outputs_, -1)
        return [padded[:, output, : len(classes)] for output, classes in enumerate(self._classes)]

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the class of each row of X. Numeric labels stay on the device where X lies."""
        return self._labels(self._predict_with(X, self._class_indices, check_input))

    def predict_proba(self, X: Any, check_input: bool = True) -> np.ndarray | list[np.ndarray]:
        """The probability of each of ``classes_``; with several outputs, a list with an array for each."""
        return self._by_output(self._predict_with(X, Ensemble.predict, check_input))

    def predict_log_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """The natural logarithm of ``predict_proba``."""
        probabilities = self._predict_with(X, Ensemble.predict)
        with device_of(probabilities), np.errstate(divide="ignore"):
            return self._by_output(array_module(probabilities).log(probabilities))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of X for which every output is predicted right."""
        predicted = to_host(self._predict_with(X, self._class_indices))
        codes, classes = encode_labels(y, len(predicted))
        if len(classes) != self.n_outputs_:
            raise ValueError(f"y has {len(classes)} outputs, but the model predicts {self.n_outputs_}.")
        is_right = np.ones(len(predicted), dtype=bool)
        for own, given, known, guess in zip(to_host(codes), classes, self._classes, predicted.T, strict=True):
            if isinstance(given[0], str) != isinstance(known[0], str):
                raise ValueError(f"y holds labels such as {given[0]!r}, but the model knows {known[0]!r}.")
            index = {label: place for place, label in enumerate(known)}
            is_right &= np.array([index.get(label, -1) for label in given]).take(own) == guess
        return float(np.average(is_right, weights=off_device(encode_weights(sample_weight, len(predicted)))))
