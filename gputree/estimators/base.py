"""What trees, forests and boosted models share: the steps of a fit, and prediction."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends.base import Backend, Result
from gputree.backends.devices import check_device, run_fit, run_predict
from gputree.data import encode_weights, learn_schema
from gputree.data.arrays import is_sparse
from gputree.estimators.attributing import Attributions
from gputree.estimators.exporting import Exports
from gputree.estimators.parameters import SharedParameters
from gputree.estimators.persistence import Persistent
from gputree.estimators.progress import progress_bar
from gputree.estimators.training_data import loaded, recoded, warn_of_ids
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import Attributes, Family, FitRecord, FittedModel, data_attributes, recorded
from gputree.storage.state import default_parameters
from gputree.training.cluster.spread import SpreadTable
from gputree.training.jobs import Job
from gputree.training.problem import Problem
from gputree.typing import Floats, Mask

EncodedY = tuple[np.ndarray, list[np.ndarray] | None, Floats | None]
"""The targets, their classes, and the rows' weights."""

_OPTIONAL_ATTRIBUTES = {
    "feature_names_in_",
    "oob_decision_function_",
    "oob_improvement_",
    "oob_prediction_",
    "oob_score_",
    "oob_scores_",
    "validation_score_",
}
"""Only some fits set these, so a refit removes them. Other attributes are overwritten, or are not ours."""

_ENSEMBLES: WeakKeyDictionary[Model, Ensemble] = WeakKeyDictionary()
"""Kept outside the models, so that predicting changes nothing in them and no device array is ever pickled."""


class Model(SharedParameters, Attributions, Exports, Persistent, BaseEstimator):
    """The base of every estimator: it checks and encodes the data, and predicts with the fitted trees.

    The parameters here are those of the methods.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, CUDA array or Dask collection of shape (n_rows, n_features)
        The rows. After a fit, columns are matched by name if both sides have names, else by position. The
        predictions for a Dask collection are lazy.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The labels or numbers to predict.
    sample_weight : array-like of shape (n_rows,) or None
        How much each row counts. Rows of weight 0 are left out.
    check_input : bool
        Whether a prediction scans X for infinities. A fit always does.

    Attributes
    ----------
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them.
    n_features_in_ : int
        The number of columns of X.
    is_categorical_ : ndarray of shape (n_features,) or None
        Which columns are split as unordered categories. None if there is no such column.
    n_outputs_ : int
        The number of columns of y.
    device_ : str
        Where the model was fitted.
    """

    _family: ClassVar[Family]
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}
    device_: str
    n_outputs_: int

    @abstractmethod
    def _encode_y(self, y: object, weights: Floats | None, n_rows: int) -> EncodedY: ...

    @abstractmethod
    def _make_ensemble(self) -> Ensemble: ...

    def _parameters(self) -> Attributes:
        """Unlike ``get_params``, these are the public estimator's even in a subclass that takes others."""
        return {name: getattr(self, name) for name in default_parameters(type(self))}

    def __gputree_model__(self) -> FittedModel:
        ensemble, record = self._ensemble, self._fit_record
        parameters = {**self._parameters(), **record.parameters}
        return FittedModel(type(self).__name__, self._family, record.schema, None, ensemble, parameters)

    def _described(self, problem: Problem, **recorded_too: Any) -> Attributes:
        """The attributes that describe a fit of this problem with the present parameters."""
        record = FitRecord(problem.schema, recorded(self._parameters()), **recorded_too)
        described = data_attributes(problem.schema, problem.classes, len(problem.targets))
        return described | {"_fit_record": record}

    def _loaded(self, X: object, **beside: object) -> AbstractContextManager[tuple]:
        """The first step of a fit, whose other steps belong inside the block. See ``loaded``."""
        self._validate_params()
        check_device(self.device)
        self._check_cluster_options(X)
        return loaded(self, X, **beside)

    def _check_cluster_options(self, X: object) -> None:
        if self.client is not None and is_sparse(X):
            raise ValueError("The columns of a sparse X cannot be divided among workers. Set client=None.")

    def _problem(self, X: object, y: object, sample_weight: object) -> Problem:
        matrix: Any
        if isinstance(X, SpreadTable):
            matrix, schema = X, X.schema
        else:
            matrix, schema = learn_schema(X, self.categorical_features, check_finite=False)
        targets = self._encode_y(y, encode_weights(sample_weight, len(matrix)), len(matrix))
        if self.regularize_categories:
            warn_of_ids(matrix, schema)
        return Problem(matrix, schema, *targets)

    def _warm_problem(
        self, X: object, fresh: Problem, n_kept: int, unit: str, *fixed: str, limit: str = "n_estimators"
    ) -> Problem:
        """The problem of a warm start, with X in the codes that the ``n_kept`` trees or rounds know.

        ``fixed`` names the parameters, besides those for missing values, that must not have changed.
        ``limit`` names the one that says how many trees or rounds there are to be.
        """
        now, before = self._parameters(), self._fit_record.parameters
        if now[limit] < n_kept:
            raise ValueError(f"With warm_start, {limit} must be at least the {n_kept} {unit} already fitted.")
        if changed := [
            name for name in (*fixed, "missing", "max_surrogates") if now.get(name) != before.get(name)
        ]:
            raise ValueError(f"With warm_start, {' and '.join(changed)} must stay as in the first fit.")
        matrix, schema = recoded(X, fresh.X, fresh.schema, self._fit_record.schema, type(self).__name__)
        return replace(fresh, X=matrix, schema=schema)

    def _run(
        self, problem: Problem, job: Job[Result], n_trees: int, n_units: int, unit: str
    ) -> tuple[str, Result]:
        """Do the job, here or on the cluster, and return the device and the result.

        It grows up to ``n_trees`` at a time, and reports its progress out of ``n_units``. It must change
        nothing, so that a failed fit leaves the model as it was.
        """
        X: Any = problem.X
        with progress_bar(self.verbose, n_units, unit) as report:
            if isinstance(X, SpreadTable):
                return X.cluster.run(job, n_trees, report)
            if self.client is None:
                return run_fit(self.device, self.n_jobs, X, n_trees, lambda on: (on.name, job(on, report)))
            from gputree.training.cluster.fit import ClusterFit

            with ClusterFit(self.client, X.shape[1], self.device, self.n_jobs).running() as cluster:
                cluster.add_matrix(X)
                return cluster.run(job, n_trees, report)

    def _set_fitted(self, attributes: Attributes) -> Self:
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL_ATTRIBUTES}
        self.__dict__ = kept | attributes
        _ENSEMBLES.pop(self, None)
        return self

    def __sklearn_clone__(self) -> Self:
        """A client is a live connection, so a clone shares it."""
        if self.client is None:
            return super().__sklearn_clone__()
        twin = copy.copy(self).__sklearn_clone__()  # a copy has no client
        twin.client = self.client
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit_record" in vars(self)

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

    def _encode(self, X: object, check_input: bool = True) -> np.ndarray:
        return self._fit_record.schema.encode(
            X, check_input=check_input, handle_unknown=self.handle_unknown, owner=type(self).__name__
        )

    def _predict_with(
        self,
        X: object,
        predict: Callable[[Ensemble, Backend, np.ndarray], np.ndarray],
        check_input: bool = True,
    ) -> np.ndarray:
        ensemble = self._ensemble
        matrix = self._encode(X, check_input)
        n_trees = len(ensemble.trees)
        return run_predict(self._predicts_on, self.n_jobs, matrix, n_trees, partial(predict, ensemble))

    @property
    def _predicts_on(self) -> str:
        """The device for a large job on host data."""
        return "cpu" if self.device == "cpu" else self.device_

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of what the splits gained."""
        return self._ensemble.feature_importances()

    @property
    def is_categorical_(self) -> Mask | None:
        """Which columns are split as unordered categories. None if there is no such column."""
        self._check_fitted()
        mask = np.array([column.kind == "categorical" for column in self._fit_record.schema.columns])
        return mask if mask.any() else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def squeezed(columns: np.ndarray) -> np.ndarray:
    """Without the second axis if there is only one output or score, as scikit-learn gives results."""
    return columns[:, 0] if columns.shape[1] == 1 else columns
