"""One row as the user gave it, and its values in words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from gputree.data import Schema, to_host
from gputree.data.arrays import as_array
from gputree.data.inputs import Frame, Input, Records, as_frame
from gputree.data.series import Factor, is_missing
from gputree.data.times import Times
from gputree.model.fitted import FittedModel
from gputree.reading.values import exact_text, joined


class GivenRow:
    """A row in any form that ``explain`` takes.

    Attributes
    ----------
    X : the row as a host array or frame that ``predict`` takes.
    matrix : (1, features), encoded.
    names : those of the columns.
    """

    def __init__(self, row: object, model: FittedModel) -> None:
        schema = model.schema
        self.X = _as_one_row(row, schema)
        self.matrix = schema.encode(
            self.X, handle_unknown=model.parameters["handle_unknown"], owner=model.name
        )
        self.names = schema.names or [f"feature_{j}" for j in range(schema.n_features)]
        self._columns, self._aligned = schema.columns, schema.align(self.X)

    def is_blank(self, feature: int) -> bool:
        """Whether the trees see no value, as it is missing or a category that the fit never met."""
        return math.isnan(self.matrix.item(0, feature))

    def read(self, feature: int, threshold: float = math.nan) -> tuple[Any, str]:
        """The value as it was given, and in words that agree with the threshold beside them, if any."""
        column, values = self._columns[feature], self._aligned.read(feature)
        if isinstance(values, Factor):
            value = values.values[values.codes[0]] if values.codes[0] >= 0 else None
        else:
            value = values.values[0] if isinstance(values, Times) else values[0]
        if is_missing(value):
            return None, "missing"
        is_float32, encoded = isinstance(value, np.float32), self.matrix.item(0, feature)
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if column.kind in ("ordered", "categorical"):
            shown = repr(value if math.isnan(encoded) else column.categories[int(encoded)])
        elif isinstance(value, bool) and math.isnan(threshold):
            shown = repr(value)
        else:
            # A float32's short form may lie on the other side of the threshold.
            short = float(str(np.float32(encoded))) if is_float32 else encoded
            shown = exact_text(short if (short <= threshold) == (encoded <= threshold) else encoded, column)
        return value, f"value {shown}"


def _as_one_row(row: Any, schema: Schema) -> object:
    """Any form of one row, as a host array or frame that ``predict`` takes."""
    headers: list = []
    if is_pandas_series(row):
        is_named = schema.keys or (schema.names and all(isinstance(name, str) for name in row.index))
        row, headers = list(row.array), row.index.tolist() if is_named else []
    data: Input | None
    if isinstance(row, Mapping):
        if absent := [repr(name) for name in schema.names or () if name not in row]:
            raise ValueError(
                f"The row has no entry for the columns {joined(absent, 200)}. Use None for a missing value."
            )
        data = Records.of([{name: row[name] for name in schema.names or row}], "row")
    elif not (data := as_frame(row, "row")):
        row = np.array(row, dtype=object) if isinstance(row, list | tuple) else to_host(as_array(row, "row"))
        data = Input(row[None] if row.ndim == 1 else row, "row", headers)
    if len(data.shape) != 2 or data.shape[0] != 1:
        raise ValueError(f"explain takes one row, but got data of shape {data.shape}.")
    aligned = schema.align(data)
    return row if isinstance(aligned, Frame) else aligned.data
