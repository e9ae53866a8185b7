"""The fitted model: all that exports, pictures and files need to know of a fit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from gputree.data import Schema
from gputree.model.ensemble import Ensemble, Link

Family = Literal["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "GradientBoosting"]
Parameters: TypeAlias = Mapping[str, Any]
"""The constructor's arguments by name, each as the user gave it."""
Attributes: TypeAlias = dict[str, Any]
"""An estimator's attributes by name."""
Bags: TypeAlias = Sequence[Mapping[str, Any]]
"""For each fit of a forest, the fields of its ``Bag`` and the ``seeds`` of the trees that drew from it."""

_NOT_RECORDED = {"categorical_features", "client", "cv", "handle_unknown", "init", "oob_score"}
"""``handle_unknown`` may change after a fit. No picture or export reads the others, and they may hold
objects that a file cannot."""


def recorded(parameters: Parameters) -> Parameters:
    """Those of the parameters that describe a fit. A function does not, since no file could hold it."""
    return {
        name: value for name, value in parameters.items() if not (name in _NOT_RECORDED or callable(value))
    }


@dataclass(frozen=True, eq=False)
class FitRecord:
    """The part of a fitted model that no public attribute shows. A forest's trees share one.

    Attributes
    ----------
    schema : Schema
    parameters : mapping
        The values that the fit used. A later ``set_params`` does not reach them.
    link : str
        What turns a boosted model's raw scores into predictions.
    seed : int, or None unless the model is boosted
        The seed that a warm start goes on with.
    bags : sequence of dict
        How a forest's trees drew their rows.
    """

    schema: Schema
    parameters: Parameters
    link: Link = "identity"
    seed: int | None = None
    bags: Bags = ()


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted tree, forest or boosted model, apart from the estimator that made it.

    Attributes
    ----------
    name : str
        What messages call the model, such as "RandomForestClassifier".
    family : str
    schema : Schema
        The meaning of each column of X.
    classes : list of ndarray, or None in a regression
        The sorted labels of each output.
    ensemble : Ensemble
        The trees, and how they make a prediction, the link included.
    parameters : mapping
        The values that the fit used, and the present ones of those that it did not record.
    """

    name: str
    family: Family
    schema: Schema
    classes: list[np.ndarray] | None
    ensemble: Ensemble
    parameters: Parameters

    @property
    def is_single_tree(self) -> bool:
        """False for a forest or a boosted model, even one that holds only one tree."""
        return self.family in ("DecisionTree", "ExtraTree")

    @property
    def n_outputs(self) -> int:
        return self.ensemble.trees[0].n_outputs

    @property
    def loss(self) -> str:
        """What the fit minimised: a tree's criterion, or a boosted model's loss."""
        return self.parameters["loss" if self.family == "GradientBoosting" else "criterion"]

    @property
    def refuses_unknown(self) -> bool:
        """Whether a category that the fit did not see is an error, rather than a missing value."""
        return self.parameters["handle_unknown"] == "error"


class HasFittedModel(Protocol):
    def __gputree_model__(self) -> FittedModel:
        """The fitted model as it stands now. Raises ``NotFittedError`` before a fit."""


def data_attributes(schema: Schema, classes: list[np.ndarray] | None, n_outputs: int) -> Attributes:
    """The attributes by which scikit-learn describes the training data."""
    attributes: Attributes = {"n_features_in_": schema.n_features, "n_outputs_": n_outputs}
    if schema.names is not None:
        attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
    if classes is not None:
        counts = np.array([len(own) for own in classes])
        attributes["classes_"], attributes["n_classes_"] = (
            (classes, counts) if len(classes) > 1 else (classes[0], len(classes[0]))
        )
    return attributes


def drawn_features(max_features: float | str | None, n_features: int) -> int:
    """The number of features that ``max_features`` stands for."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(1, int(max_features * n_features))


def monotonic_directions(given: dict | Iterable | None, schema: Schema) -> tuple[int, ...] | None:
    """``monotonic_cst`` as a direction for each feature, or None if all are free."""
    if given is None:
        return None
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in (schema.names or ())]:
            raise ValueError(f"monotonic_cst names {unknown}, but X has no such column names.")
        given = [given.get(name, 0) for name in schema.names or range(schema.n_features)]
    elif hasattr(given, "keys"):  # a Series, which is read by position
        labels, names = tuple(given.keys()), tuple(schema.names or ())
        if labels != names and set(labels) & set(names):
            raise ValueError("monotonic_cst does not list the columns in the order of X. Pass it as a dict.")
    directions = np.asarray(given, dtype=object)
    if directions.shape != (schema.n_features,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but X has {schema.n_features} features."
        )
    columns = schema.names or range(schema.n_features)
    if invalid := {
        column: own for column, own in zip(columns, directions, strict=True) if own not in (-1, 0, 1)
    }:
        raise ValueError(f"monotonic_cst must hold only -1, 0 and 1, but gives these columns {invalid}.")
    if unordered := [columns[j] for j in np.flatnonzero((directions != 0) & (schema.n_categories > 0))]:
        raise ValueError(
            f"monotonic_cst must be 0 for the columns {unordered}, whose categories have no order. "
            "Make such a column numeric or an ordered category."
        )
    return tuple(directions.astype(int).tolist()) if directions.any() else None
