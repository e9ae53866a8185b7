"""Checks that an estimator's fitted attributes agree with each other and with its trees."""

import math

import numpy as np

from gputree.backends.devices import check_device
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import Attributes, HasFittedModel
from gputree.model.tree import Tree
from gputree.storage.state import expect


def check_model(estimator: HasFittedModel, attributes: Attributes) -> None:
    """Raise ``ValueError`` unless the estimator can predict. Its trees have been checked as one table."""
    try:
        model, n_outputs, n_classes = estimator.__gputree_model__(), attributes["n_outputs_"], None
        check_device(attributes["device_"])
        n_features = model.schema.n_features
        expect(attributes["n_features_in_"] == n_features, "n_features_in_ does not match the columns")
        expect(isinstance(n_outputs, int | np.integer), "n_outputs_ is not an integer")
        if (classes := model.classes) is not None:
            are_arrays = all(np.ndim(own) == 1 and hasattr(own, "dtype") for own in classes)
            expect(are_arrays and len(classes) == n_outputs, "classes_ is not one array for each output")
            n_classes = [len(own) for own in classes]
            expect(
                np.ravel(attributes["n_classes_"]).tolist() == n_classes, "n_classes_ does not match classes_"
            )
        _check_ensemble(model.ensemble, n_outputs, n_classes)
        if (start := model.ensemble.start) is not None:
            is_whole = attributes["estimators_"].shape[1:] == start.shape
            expect(is_whole, "a round does not have one tree for each score")
    except (AttributeError, TypeError, LookupError) as error:
        raise ValueError(f"a fitted attribute is missing or invalid ({error})") from error


def _check_ensemble(ensemble: Ensemble, n_outputs: int, n_classes: list[int] | None) -> None:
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
    expect(math.isfinite(ensemble.learning_rate), "the learning rate is not finite")
