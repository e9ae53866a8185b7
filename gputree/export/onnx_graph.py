"""A small writer of ONNX graphs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_MAX_BYTES = 2**31 - 2**26  # a protobuf message ends at 2 GiB, and the operators need room too


class Graph:
    """Collects operators. ``graph("Add", x, 1.0)`` adds one, and returns the name of its result.

    An operand is the name of an input or of an earlier result. Anything else becomes a constant.
    """

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"{prefix}{number}" for number in count())
        self._n_bytes = 0

    def name(self) -> str:
        return next(self._names)

    def tensor(self, values: object) -> TensorProto:
        array = np.asarray(values)
        if array.dtype == object:  # each string is written with a tag and its length
            self._reserve(sum(len(each.encode()) + 6 for each in array.flat))
        else:
            self._reserve(array.nbytes)
        return numpy_helper.from_array(array, self.name())

    def integers(self, values: np.ndarray) -> list[int]:
        """An attribute that lists integers from 0 up. Each takes a tag byte, and a byte for every 7 bits."""
        values = values.astype(np.int64)
        self._reserve(2 * len(values) + sum(int((values >> bits > 0).sum()) for bits in range(7, 63, 7)))
        return values.tolist()

    def _reserve(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > _MAX_BYTES:
            raise ValueError(
                "The model needs more than the 2 GiB of an ONNX file. Use fewer or smaller trees."
            )

    def constant(self, values: object) -> str:
        self._constants.append(self.tensor(values))
        return self._constants[-1].name

    def add(self, operator: str, operands: Sequence, results: Sequence[str], **attributes: Any) -> None:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        domain = ML_DOMAIN if operator in ("TreeEnsemble", "LabelEncoder") else None
        self.nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))

    def __call__(self, operator: str, *operands: object, **attributes: Any) -> str:
        result = self.name()
        self.add(operator, operands, [result], **attributes)
        return result

    def look_up(self, value: str, keys: np.ndarray, results: np.ndarray, default: float) -> str:
        return self(
            "LabelEncoder",
            value,
            keys_tensor=self.tensor(keys),
            values_tensor=self.tensor(results),
            default_tensor=self.tensor(np.array([default], results.dtype)),
        )

    def finish(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, "gputree", inputs, outputs, self._constants)


def declare(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
