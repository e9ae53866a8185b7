"""The inputs of an ONNX graph, and the operators that encode them as the matrix that the trees read."""

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto, ValueInfoProto

from gputree.data import Column, Schema
from gputree.data.matching import folded
from gputree.export.categories import category_type, mixed_categories_error, spellings
from gputree.export.columns import unlike, used_columns
from gputree.export.onnx_graph import Graph, declare
from gputree.model.fitted import FittedModel

_MISSING_INT64 = -(2**63)


def missing_text(schema: Schema) -> str:
    """A string that is no category of any column. ONNX has no missing string, so this stands for one."""
    return unlike("<missing>", [folded(str(each)) for column in schema.columns for each in column.categories])


def encode_inputs(
    graph: Graph, model: FittedModel, names: list[str], dtype: DTypeLike
) -> tuple[list[ValueInfoProto], str]:
    """The graph's inputs, and the matrix of doubles."""
    columns = model.schema.columns
    if all(column.kind == "number" for column in columns):
        return [declare("X", dtype, ["rows", len(names)])], graph("Cast", "X", to=TensorProto.DOUBLE)
    if "" in names:
        raise ValueError("An ONNX input cannot have an empty name. Pass feature_names.")
    used, refuses_unknown = set(used_columns(model.ensemble.router.rules)), model.refuses_unknown
    missing = {
        "text": np.array([missing_text(model.schema)], object),
        "double": np.array([np.nan]),
        "int64": np.array([_MISSING_INT64], np.int64),
    }
    inputs, encoded = [], []
    for j, (name, column) in enumerate(zip(names, columns, strict=True)):
        if column.kind in ("categorical", "ordered"):
            if (kind := category_type(column)) is None and j in used:
                raise mixed_categories_error("ONNX", name)
            inputs.append(declare(name, missing[kind or "text"].dtype, ["rows"]))
            if kind and (j in used or (refuses_unknown and column.categories)):
                values = _codes(graph, name, column, missing[kind], refuses_unknown)
            else:
                values = graph("Expand", 0.0, graph("Shape", name))
        else:
            inputs.append(declare(name, dtype if column.kind == "number" else np.float64, ["rows"]))
            values = graph("Cast", name, to=TensorProto.DOUBLE)
        encoded.append(graph("Unsqueeze", values, [1]))
    return inputs, graph("Concat", *encoded, axis=1)


def _codes(graph: Graph, name: str, column: Column, missing: np.ndarray, refuses_unknown: bool) -> str:
    """Each row's category as its code, or NaN. ``missing`` holds the input that means no value."""
    listed = [*spellings(column), missing.tolist()]
    keys = np.array([each for own in listed for each in own], missing.dtype)
    positions = np.arange(len(listed)).repeat([*map(len, listed)])
    codes = np.append(np.arange(len(column.categories)), np.nan)
    if not refuses_unknown:
        return graph.look_up(name, keys, codes[positions], np.nan)
    # ONNX cannot raise an error, but an index past the end stops the run, and the runtime names the operator.
    found = graph.look_up(name, keys, positions, len(codes))
    return graph("Gather", codes, found, name=f"Column {name!r} holds a category not seen in fit")
