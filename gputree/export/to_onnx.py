"""A model as an ONNX graph: encode the columns, find the leaves, add up their values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, helper

from gputree.export.columns import column_names, unlike
from gputree.export.onnx_graph import ML_DOMAIN, Graph, declare
from gputree.export.onnx_inputs import encode_inputs, missing_text
from gputree.export.onnx_routing import reach_leaves
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import FittedModel
from gputree.reading.values import label_text

_OPSETS = {"": 18, ML_DOMAIN: 5}
_IR_VERSION = 10  # the first with ai.onnx.ml 5; runtimes refuse versions newer than themselves


def to_onnx(model: FittedModel, dtype: DTypeLike, feature_names: Sequence[str] | None) -> ModelProto:
    ensemble = model.ensemble
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
    names = column_names(model.schema, feature_names)
    graph = Graph(unlike("value", names))
    inputs, X = encode_inputs(graph, model, names, dtype)
    outputs, taken = [], {each.name for each in inputs}

    def publish(name: str, value: str, kind: DTypeLike, *widths: int) -> None:
        while name in taken:
            name += "_"
        graph.add("Identity", [value], [name])
        outputs.append(declare(name, kind, ["rows", *widths]))

    leaves = reach_leaves(graph, ensemble.router, X)
    scores = _scores(graph, ensemble, leaves)
    predicted = _apply_link(graph, ensemble, scores)
    if model.classes:
        for output, classes in enumerate(model.classes):
            suffix = f"_{output}" if model.n_outputs > 1 else ""
            columns = output * ensemble.trees[0].max_n_classes + np.arange(len(classes))
            shares = graph("Gather", predicted, columns, axis=1)
            labels = _labels(classes)
            # Scores, since two that differ only slightly can give the same probability.
            best = graph("ArgMax", graph("Gather", scores, columns, axis=1), axis=1, keepdims=0)
            likeliest = graph("Gather", labels, best)
            publish(f"prediction{suffix}", likeliest, labels.dtype)
            publish(f"probabilities{suffix}", shares, np.float64, len(classes))
    elif model.n_outputs == 1:
        publish("prediction", graph("Squeeze", predicted, [1]), np.float64)
    else:
        publish("prediction", predicted, np.float64, model.n_outputs)
    publish("leaves", graph("Sub", leaves, ensemble.router.roots), np.int64, len(ensemble.trees))
    proto = helper.make_model(
        graph.finish(inputs, outputs),
        producer_name="gputree",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )
    helper.set_model_props(proto, {"missing_text": missing_text(model.schema)})
    return proto


def _labels(classes: np.ndarray) -> np.ndarray:
    """Numbers and booleans in their own type, and anything else as text."""
    typed = np.array(classes.tolist()) if classes.dtype == object else classes
    return typed if typed.dtype.kind in "biuf" else np.array([*map(label_text, classes)], object)


def _scores(graph: Graph, ensemble: Ensemble, leaves: str) -> str:
    """The raw scores, with a column for each class. Trees are added in the model's order, to round alike."""
    is_boosted = ensemble.start is not None
    per_round = 1 if ensemble.start is None else len(ensemble.start)
    rounds = [graph.name() for _ in range(len(ensemble.trees) // per_round)]
    graph.add("Split", [leaves], rounds, axis=1, num_outputs=len(rounds))
    values = graph.constant(ensemble.values)
    total: object = 0.0 if ensemble.start is None else ensemble.start[:, None]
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
