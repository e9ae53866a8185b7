"""Checks that an estimator's fitted attributes agree with each other and with its trees."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gputree.backends.devices import check_device
from gputree.model.tree import Tree
from gputree.storage.trees import expect


def check_model(model: Any) -> None:
    """Raise ``ValueError`` unless the model can predict. Its trees have been checked as one table."""
    try:
        _check_description(model)
        _check_ensemble(model, _class_counts(model))
    except (AttributeError, TypeError, LookupError) as error:
        raise ValueError(f"a fitted attribute is missing or invalid ({error})") from error


def _check_description(model: Any) -> None:
    schema = model._schema
    check_device(model.device_)
    expect(model.n_features_in_ == schema.n_features, "n_features_in_ does not match the columns")
    expect(isinstance(model.n_outputs_, int | np.integer), "n_outputs_ is not an integer")


def _class_counts(model: Any) -> list[int] | None:
    if not isinstance(model, ClassifierMixin):
        return None
    classes = model._classes
    are_lists = all(np.ndim(own) == 1 and hasattr(own, "dtype") for own in classes)
    expect(are_lists and len(classes) == model.n_outputs_, "classes_ is not one array for each output")
    counts = [len(own) for own in classes]
    expect(np.ravel(model.n_classes_).tolist() == counts, "n_classes_ does not match classes_")
    return counts


def _check_ensemble(model: Any, n_classes: list[int] | None) -> None:
    ensemble, n_outputs = model._make_ensemble(), model.n_outputs_
    trees, start = ensemble.trees, ensemble.start
    expect(len(trees) and all(isinstance(tree, Tree) for tree in trees), "the model's trees are missing")
    widths = trees[0].n_classes.tolist()
    expect(len(widths) == n_outputs, "the trees do not match n_outputs_")
    if start is None:
        expect(widths == (n_classes or [1] * n_outputs), "the trees' values do not match the classes")
        return
    expect(widths == [1], "a boosted tree has more than one value in a node")
    is_vector = isinstance(start, np.ndarray) and start.dtype == np.float64 and start.ndim == 1
    expect(is_vector and start.size and np.isfinite(start).all(), "the starting scores are invalid")
    links = ("identity", "exp") if n_classes is None else ("logistic",) if len(start) == 1 else ("softmax",)
    expect(ensemble.link in links, f"the link {ensemble.link!r} does not suit this model")
    n_predicted = len(start) * (2 if ensemble.link == "logistic" else 1)
    expect([n_predicted] == (n_classes or [1]), "the starting scores do not match the classes")
    expect(model.estimators_.shape[1:] == start.shape, "a round does not have one tree for each score")
    expect(math.isfinite(ensemble.learning_rate), "the learning rate is not finite")
