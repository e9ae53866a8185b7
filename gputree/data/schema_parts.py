"""Takes a schema apart by columns and puts it together, for a table whose columns are encoded apart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any

from gputree.data.columns import Column
from gputree.data.inputs import Input
from gputree.data.schema import Schema
from gputree.data.survey import Survey
from gputree.typing import Integers


def part_of_schema(schema: Schema, features: Integers) -> Schema:
    """The schema of these features alone. It has no names, and so takes its columns by position."""
    own = features.tolist()
    empty = frozenset(j for j, feature in enumerate(own) if feature in schema.empty_columns)
    return Schema(None, tuple(schema.columns[feature] for feature in own), empty_columns=empty)


def joined_schema(header: Input, parts: Sequence[tuple[Integers, Schema]]) -> Schema:
    """The schema of a table with this header, from the one learnt on each group of its features."""

    def in_table(positions_in: Callable[[Any], Iterable[int]]) -> frozenset[int]:
        return frozenset(int(features[j]) for features, part in parts for j in positions_in(part))

    def surveyed(name: str) -> frozenset[int]:
        return in_table(lambda part: getattr(part.survey, name))

    columns: dict[int, Column] = {}
    for features, part in parts:
        columns.update(zip(features.tolist(), part.columns, strict=True))
    return Schema(
        header.names,
        tuple(columns[feature] for feature in range(header.shape[1])),
        tuple(sorted(in_table(lambda part: part.float32_columns))),
        header.keys,
        in_table(lambda part: part.empty_columns),
        Survey(*(surveyed(item.name) for item in fields(Survey))),
    )
