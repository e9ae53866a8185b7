"""Fitted scikit-learn estimators that hold a model's trees."""

import warnings
from copy import deepcopy
from dataclasses import replace

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree import _tree

from gputree.export.columns import column_names, has_surrogates, used_columns
from gputree.export.float32_thresholds import float32_thresholds
from gputree.export.sklearn_categories import CategoryCoding
from gputree.model.fitted import FittedModel, data_attributes, drawn_features, monotonic_directions
from gputree.model.rules import LEAF
from gputree.model.tree import Tree

_TREES_SPLIT_CATEGORIES = "left_cat_bitset" in _tree.NODE_DTYPE.names  # from scikit-learn 1.10 on
_LEAF_KIND, _THRESHOLD_KIND, _BITSET_KIND = -1, 0, 1
# These parameters do not describe the exported trees.
_NOT_COPIED = {"n_jobs", "verbose", "warm_start", "oob_score", "categorical_features"}
_NODE_FIELDS = (
    "feature",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
)


def to_sklearn(model: FittedModel) -> BaseEstimator:
    ensemble, names = model.ensemble, column_names(model.schema)
    takes_categories = ensemble.start is not None or _TREES_SPLIT_CATEGORIES
    for j in used_columns(ensemble.router.rules):
        column = model.schema.columns[j]
        if column.of_times or column.kind in ("datetime", "duration"):
            raise ValueError(
                f"The model splits on column {names[j]!r}, which holds dates or durations, and scikit-learn "
                "reads neither. Convert it to numbers before fitting, or use to_onnx."
            )
        if column.categories and not takes_categories:
            raise ValueError(
                f"The model splits on column {names[j]!r}, which holds categories. scikit-learn's trees and "
                "forests split those from version 1.10 on. Upgrade it, or use to_onnx or to_sql."
            )
    if has_surrogates(ensemble.router.rules):
        raise ValueError(
            "scikit-learn has no surrogate splits. Fit with missing='learn', or use to_onnx or to_sql."
        )
    coding = CategoryCoding.of(model) if takes_categories else CategoryCoding(model.schema, {})
    role = "Classifier" if model.classes else "Regressor"
    attributes = deepcopy(data_attributes(model.schema, model.classes, model.n_outputs))
    if ensemble.start is not None:
        estimator = _boosted(
            model, ensemble.start, getattr(sklearn.ensemble, f"HistGradientBoosting{role}"), coding
        )
        # HistGradientBoosting has neither, and skl2onnx takes an estimator with n_outputs_ for a forest.
        del attributes["n_outputs_"]
        attributes.pop("n_classes_", None)
    else:
        for tree in ensemble.trees:
            if tree.needs_float64.any():
                node = tree.needs_float64.argmax()
                raise ValueError(
                    "scikit-learn casts X to float32, which cannot make the split of column "
                    f"{names[tree.feature[node]]!r} at {float(tree.threshold[node])!r}. "
                    "Fit on float32 values, or use to_onnx or to_sql."
                )
        rows = coding.blank_rows(1)
        blank = sklearn.tree.DecisionTreeRegressor(random_state=0, **coding.parameters)
        blank.fit(rows, np.zeros(len(rows)))
        if model.is_single_tree:
            estimator = _with_parameters(getattr(sklearn.tree, model.family + role), model, coding)
            _set_tree(estimator, ensemble.trees[0], model, blank, coding)
        else:
            estimator = _forest(model, getattr(sklearn.ensemble, model.family + role), blank, coding)
    if coding.codes:
        coding.relabel(estimator._preprocessor)
        _warn_of_blind_tools(coding)
    vars(estimator).update(attributes)
    return estimator


def _warn_of_blind_tools(coding: CategoryCoding) -> None:
    """Such tools stop at a column of text. With numbers alone, they give a wrong answer and no error."""
    columns, names = coding.schema.columns, column_names(coding.schema)
    if not any(isinstance(columns[j].categories[0], str) for j in coding.codes):
        warnings.warn(
            f"The copy splits {[names[j] for j in coding.codes]} as categories, and predicts as the model "
            "does. But shap, skl2onnx and, for forests, treelite misread such splits in scikit-learn.",
            stacklevel=4,
        )


def _with_parameters(kind: type, model: FittedModel, coding: CategoryCoding) -> BaseEstimator:
    ours = dict(model.parameters)
    if not model.classes and model.loss not in ("squared_error", "absolute_error", "poisson"):
        del ours["criterion"]  # scikit-learn's trees cannot refit with Gamma, or with a booster's loss
    # scikit-learn's trees take no dict, and with several classes or outputs not even a list of zeros.
    # Nor do they know ordered categories, so those can have no direction.
    directions = monotonic_directions(ours["monotonic_cst"], model.schema)
    ours["monotonic_cst"] = directions and np.where(coding.mask, 0, directions).tolist()
    shared = (kind().get_params(deep=False).keys() - _NOT_COPIED) & ours.keys()
    return kind(**{name: deepcopy(ours[name]) for name in shared}, **coding.parameters)


def _copy_input_state(blank: BaseEstimator, estimator: BaseEstimator) -> None:
    """Add what scikit-learn's ``fit`` notes of the categorical columns, which its ``predict`` reads."""
    if _TREES_SPLIT_CATEGORIES:
        names = "is_categorical_", "_preprocessor", "_categorical_encoder", "_categorical_counts"
        vars(estimator).update({name: getattr(blank, name) for name in names})


def _set_tree(
    estimator: BaseEstimator, tree: Tree, model: FittedModel, blank: BaseEstimator, coding: CategoryCoding
) -> BaseEstimator:
    """Give ``estimator`` this tree.

    ``blank`` is a scikit-learn tree fitted on ``coding.blank_rows``. The private state differs between
    versions of scikit-learn, so it is copied from there.
    """
    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)
    fields = {name: getattr(tree, name) for name in _NODE_FIELDS}
    fields |= {"left_child": tree.children_left, "right_child": tree.children_right}
    fields["threshold"] = float32_thresholds(tree, model.schema)
    for name, values in fields.items():
        nodes[name] = values
    if _TREES_SPLIT_CATEGORIES:
        splits, bitsets = coding.bitsets(tree.rules)
        nodes["split_kind"] = np.where(tree.children_left == LEAF, _LEAF_KIND, _THRESHOLD_KIND)
        nodes["split_kind"][splits], nodes["left_cat_bitset"][splits] = _BITSET_KIND, bitsets
        nodes["threshold"][splits] = -np.inf
    _copy_input_state(blank, estimator)
    per_feature = blank.tree_.__reduce__()[1][3:]
    estimator.tree_ = _tree.Tree(
        tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs, *per_feature
    )
    estimator.tree_.__setstate__(
        {
            "max_depth": tree.max_depth,
            "node_count": tree.node_count,
            "nodes": nodes,
            "values": np.ascontiguousarray(tree.value),
        }
    )
    estimator.max_features_ = drawn_features(model.parameters["max_features"], tree.n_features)
    return estimator


def _forest(model: FittedModel, kind: type, blank: BaseEstimator, coding: CategoryCoding) -> BaseEstimator:
    trees = model.ensemble.trees
    forest = _with_parameters(kind, model, coding).set_params(n_estimators=len(trees))
    _copy_input_state(blank, forest)
    forest.estimator_ = forest.estimator
    shared = {name: getattr(forest, name) for name in forest.estimator_params if name != "random_state"}
    forest.estimators_ = [
        _set_tree(clone(forest.estimator).set_params(**shared), tree, model, blank, coding) for tree in trees
    ]
    # In scikit-learn, a forest's trees know no names, and predict the index of a class and not its label.
    indices = model.classes and [np.arange(len(own), dtype=np.float64) for own in model.classes]
    for member in forest.estimators_:
        vars(member).update(data_attributes(replace(model.schema, names=None), indices, model.n_outputs))
        if coding.codes:  # the forest encodes X for its trees
            vars(member).update(_preprocessor=None, _categorical_encoder=None)
    return forest


def _boosted(model: FittedModel, start: np.ndarray, kind: type, coding: CategoryCoding) -> BaseEstimator:
    """HistGradientBoosting reads doubles and NaN and has Poisson's link, unlike GradientBoosting."""
    ensemble, width = model.ensemble, len(start)
    # Only the link affects predictions, so a loss that scikit-learn lacks becomes one with the same link.
    loss: dict = {"loss": "gamma" if model.loss == "gamma" else "poisson"} if ensemble.link == "exp" else {}
    if model.loss in ("absolute_error", "quantile"):
        quantile = model.parameters.get("quantile") or model.parameters.get("alpha")
        loss = {"loss": model.loss, "quantile": quantile if model.loss == "quantile" else None}
    estimator = kind(max_iter=1, early_stopping=False, learning_rate=ensemble.learning_rate, **loss)
    # A fit on each class and each category makes scikit-learn set up its own private state.
    n_classes = max(width, 2)
    rows = coding.blank_rows(n_classes)
    estimator.set_params(**coding.parameters).fit(rows, 1 + np.arange(len(rows)) % n_classes)
    predictors = [_predictor(tree, ensemble.learning_rate, coding) for tree in ensemble.trees]
    estimator._predictors = [predictors[first : first + width] for first in range(0, len(predictors), width)]
    estimator._baseline_prediction = np.array(start, dtype=np.float64).reshape(1, width)
    return estimator.set_params(max_iter=len(estimator._predictors))


def _predictor(tree: Tree, learning_rate: float, coding: CategoryCoding) -> TreePredictor:
    nodes = np.zeros(tree.node_count, PREDICTOR_RECORD_DTYPE)
    is_leaf = tree.children_left == LEAF
    # HistGradientBoosting moves the categorical columns to the front.
    places = (~coding.mask).argsort(kind="stable").argsort()
    for name, values in {
        "value": tree.value.ravel() * learning_rate,
        "count": tree.n_node_samples,
        "feature_idx": places.take(np.maximum(tree.feature, 0)),
        "num_threshold": np.where(is_leaf, 0.0, tree.threshold),
        "missing_go_to_left": tree.missing_go_to_left,
        "left": np.maximum(tree.children_left, 0),
        "right": np.maximum(tree.children_right, 0),
        "gain": tree.gain * tree.weighted_n_node_samples[0],
        "depth": tree.node_depths,
        "is_leaf": is_leaf,
    }.items():
        nodes[name] = values
    splits, bitsets = coding.bitsets(tree.rules)
    nodes["is_categorical"][splits], nodes["bitset_idx"][splits] = True, np.arange(len(splits))
    nodes["num_threshold"][splits] = 0
    return TreePredictor(nodes, bitsets, bitsets)
