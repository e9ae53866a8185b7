"""A model as an ONNX graph: encode the columns, find the leaves, add up their values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from sklearn.base import is_classifier

from gputree.export.columns import column_names, level_type, mixed_levels_error, unlike, used_columns
from gputree.export.onnx_graph import ML_DOMAIN, Graph, declare
from gputree.export.onnx_routing import reach_leaves
from gputree.reading.values import label_text
from gputree.tree.ensemble import Ensemble

_OPSETS = {"": 18, ML_DOMAIN: 5}
_IR_VERSION = 10  # the first with ai.onnx.ml 5; runtimes refuse versions newer than themselves


def to_onnx(model: Any, dtype: Any, feature_names: Sequence[str] | None) -> ModelProto:
    ensemble = model._ensemble
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
    names = column_names(model._schema, feature_names)
    graph = Graph(unlike("value", names))
    if all(column.kind == "number" for column in model._schema.columns):
        inputs = [declare("X", dtype, ["rows", len(names)])]
        X = graph("Cast", "X", to=TensorProto.DOUBLE)
    else:
        inputs, X = _encode_columns(graph, model, names, dtype)
    outputs, taken = [], {each.name for each in inputs}

    def publish(name: str, value: str, kind: Any, *widths: int) -> None:
        while name in taken:
            name += "_"
        graph.add("Identity", [value], [name])
        outputs.append(declare(name, kind, ["rows", *widths]))

    leaves = reach_leaves(graph, ensemble.router, X)
    scores = _scores(graph, ensemble, leaves)
    predicted = _apply_link(graph, ensemble, scores)
    if is_classifier(model):
        for output, classes in enumerate(model._classes):
            suffix = f"_{output}" if model.n_outputs_ > 1 else ""
            columns = output * ensemble.trees[0].max_n_classes + np.arange(len(classes))
            shares = graph("Gather", predicted, columns, axis=1)
            labels = _labels(classes)
            # Scores, since two that differ only slightly can give the same probability.
            best = graph("ArgMax", graph("Gather", scores, columns, axis=1), axis=1, keepdims=0)
            likeliest = graph("Gather", labels, best)
            publish(f"prediction{suffix}", likeliest, labels.dtype)
            publish(f"probabilities{suffix}", shares, np.float64, len(classes))
    elif model.n_outputs_ == 1:
        publish("prediction", graph("Squeeze", predicted, [1]), np.float64)
    else:
        publish("prediction", predicted, np.float64, model.n_outputs_)
    publish("leaves", graph("Sub", leaves, ensemble.router.roots), np.int64, len(ensemble.trees))
    return helper.make_model(
        graph.finish(inputs, outputs),
        producer_name="gputree",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )


def _labels(classes: np.ndarray) -> np.ndarray:
    """Numbers and booleans in their own type, and anything else as text."""
    typed = np.array(classes.tolist()) if classes.dtype == object else classes
    return typed if typed.dtype.kind in "biuf" else np.array([*map(label_text, classes)], object)


def _encode_columns(graph: Graph, model: Any, names: list[str], dtype: Any) -> tuple[list[Any], str]:
    """An input for each column, and the matrix of doubles that the trees read."""
    if "" in names:
        raise ValueError("An ONNX input cannot have an empty name. Pass feature_names.")
    inputs, encoded, used = [], [], set(used_columns(model._ensemble.router.rules))
    for j, (name, column) in enumerate(zip(names, model._schema.columns, strict=True)):
        has_levels = column.kind in ("categorical", "ordered")
        kind: Any = dtype if column.kind == "number" else np.float64
        if has_levels:
            if (of_levels := level_type(column)) is None and j in used:
                raise mixed_levels_error("ONNX", name)
            kind = object if of_levels in ("text", None) else of_levels
        inputs.append(declare(name, kind, ["rows"]))
        if j not in used:
            values = graph("Expand", 0.0, graph("Shape", name))
        elif has_levels:
            codes = np.arange(len(column.levels), dtype=np.float64)
            values = graph.look_up(name, np.array(column.levels, kind), codes, np.nan)
        else:
            values = graph("Cast", name, to=TensorProto.DOUBLE)
        encoded.append(graph("Unsqueeze", values, [1]))
    return inputs, graph("Concat", *encoded, axis=1)


def _scores(graph: Graph, ensemble: Ensemble, leaves: str) -> str:
    """The raw scores, with a column for each class. Trees are added in the model's order, to round alike."""
    is_boosted = ensemble.start is not None
    per_round = 1 if ensemble.start is None else len(ensemble.start)
    rounds = [graph.name() for _ in range(len(ensemble.trees) // per_round)]
    graph.add("Split", [leaves], rounds, axis=1, num_outputs=len(rounds))
    values = graph.constant(ensemble.values)
    total: Any = 0.0 if ensemble.start is None else ensemble.start[:, None]
    for reached in rounds:
        total = graph("Add", total, graph("Gather", values, reached))
    raw = graph("Flatten", total)
    if not is_boosted:
        return graph("Div", raw, float(len(rounds)))
    if ensemble.link == "logistic":
        return graph("Pad", raw, [0, 1, 0, 0])  # the first class has a score of zero
    return raw


def _apply_link(graph: Graph, ensemble: Ensemble, scores: str) -> str:
    if ensemble.link == "identity":
        return scores
    return graph("Exp", scores) if ensemble.link == "exp" else graph("Softmax", scores, axis=1)
