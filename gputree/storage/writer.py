"""From a model to its stored state: a header for JSON, and named arrays."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np

from gputree.data import is_device_array, to_host
from gputree.model.tree import Tree
from gputree.storage import trees
from gputree.storage.consistency import check_model
from gputree.storage.records import stored_record
from gputree.storage.state import State, Storable, is_fitted_name, is_public
from gputree.storage.values import NotSaved, encode, is_same

VERSION = 2
PICKLE_KEY = "__gputree__"


def file_state(estimator: Storable) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    name = type(estimator).__name__
    if not is_public(type(estimator)):
        raise TypeError(f"A file cannot hold the code of the subclass {name}. Use pickle instead.")
    writer, parameters = _Writer(estimator, None), {}
    for key, value in writer.state.parameters.items():  # a comprehension would shift the warning's frame
        parameters[key] = writer.field(key, value)
    return writer.header() | {"estimator": name, "parameters": parameters}, writer.arrays


def pickle_state(estimator: Storable) -> dict[str, object]:
    """Parameters and users' attributes stay as they are, where a subclass's ``__getstate__`` expects them."""
    objects: list[object] = []
    writer = _Writer(estimator, objects)
    plain = {**writer.state.parameters, **writer.state.others}
    state = {name: to_host(value) if is_device_array(value) else value for name, value in plain.items()}
    return state | {PICKLE_KEY: {"header": writer.header(), "arrays": writer.arrays, "objects": objects}}


def _stored_state(estimator: Storable) -> State:
    """The estimator's state, with its record among the attributes."""
    state = estimator.__gputree_state__()
    if state.record:
        state.attributes.update(stored_record(state.record, state.parameters))
    return state


class _Writer:
    """Builds the stored state. ``objects`` collects what only a pickle can hold; it is None for a file."""

    def __init__(self, estimator: Storable, objects: list[object] | None) -> None:
        self.estimator, self.objects, self.state = estimator, objects, _stored_state(estimator)
        self.schema = self.state.record.schema if self.state.record else None
        self.arrays: dict[str, np.ndarray] = {}
        self.trees: dict[Tree, int] = {}
        self.layout: tuple | None = None
        self.members: dict[tuple, list[State]] = {}
        self.takes_members = False

    def header(self) -> dict[str, object]:
        header: dict[str, object] = {"format": "gputree", "version": VERSION, "schema": None}
        if self.schema is None:
            return header
        self.takes_members = True
        header["attributes"] = {
            name: self.field(name, value) for name, value in self.state.attributes.items()
        }
        self.takes_members = False  # members do not nest
        header["members"] = [self._group(cls, members) for (cls, *_), members in self.members.items()]
        try:  # better to fail now than to store what will not load
            if self.trees:
                table = trees.pack(list(self.trees))
                trees.check(table, self.schema)
                self.arrays |= {f"trees/{name}": array for name, array in table.items()}
            if is_public(type(self.estimator)):
                check_model(self.estimator, self.state.attributes)
        except ValueError as error:
            raise ValueError(f"This model is inconsistent and cannot be stored: {error}.") from error
        if self.schema.float32_columns is not None:
            header["float32_columns"] = list(self.schema.float32_columns)
        return header | {"schema": self.schema.to_state()}

    def field(self, name: str, value: object) -> object:
        try:
            return self._encode(value)
        except TypeError as error:
            if is_fitted_name(name):
                raise TypeError(f"Cannot save {name}: {error}. Use pickle instead.") from None
            warnings.warn(
                f"The parameter {name} is not saved: {error}. The loaded model predicts the same, "
                f"but needs {name} to be set again before a refit.",
                stacklevel=4,
            )
            return self._encode(NotSaved(type(value).__name__))

    def _encode(self, value: object) -> object:
        return encode(value, self.arrays, self._other)

    def _other(self, value: Any) -> object:
        if type(value) is Tree and self._fits_table(value):
            return {"tree": self.trees.setdefault(value, len(self.trees))}
        if self.takes_members and is_public(type(value)) and (place := self._add_member(value)):
            return {"member": place}
        if is_device_array(value):
            return self._encode(to_host(value))
        if self.objects is not None:
            self.objects.append(value)
            return {"pickled": len(self.objects) - 1}
        if isinstance(value, Mapping):
            return self._encode(dict(value))
        if isinstance(value, frozenset):
            return self._encode(set(value))
        if isinstance(value, range):
            return self._encode(list(value))
        if hasattr(value, "__array__") and not isinstance(value, np.ndarray | np.generic):
            return self._encode(np.asarray(value))
        raise TypeError(f"a file cannot hold this {type(value).__name__} object")

    def _fits_table(self, tree: Tree) -> bool:
        layout = trees.layout_of(tree)
        if self.layout is None and self.schema and tree.n_features == self.schema.n_features:
            self.layout = layout
        return layout == self.layout

    def _add_member(self, member: Storable) -> list[int] | None:
        """Add a nested estimator, such as a forest's tree, and return [its group, its index there].

        Returns None if it has a schema of its own or, in a pickle, attributes that a user added.
        """
        state = _stored_state(member)
        schema = state.record.schema if state.record else self.schema
        if (schema is not self.schema and schema != self.schema) or (
            state.others and self.objects is not None
        ):
            return None
        key = type(member), *state.parameters, *state.attributes
        group = self.members.setdefault(key, [])
        group.append(state)
        return [list(self.members).index(key), len(group) - 1]

    def _group(self, cls: type, members: list[State]) -> dict[str, object]:
        """Members of one class, name by name, so that a value that they share is stored once."""
        return {
            "estimator": cls.__name__,
            "count": len(members),
            "parameters": self._columns([member.parameters for member in members]),
            "attributes": self._columns([member.attributes for member in members]),
        }

    def _columns(self, rows: Sequence[Mapping[str, object]]) -> dict[str, object]:
        columns: dict[str, object] = {}
        for name, values in zip(rows[0], zip(*(row.values() for row in rows), strict=True), strict=True):
            first = values[0]
            if any(map(is_not, values, repeat(first))) and not all(map(is_same, values, repeat(first))):
                columns[name] = {"each": [self.field(name, value) for value in values]}
            elif name in self.state.attributes and is_same(first, self.state.attributes[name]):
                columns[name] = {"parent": name}
            else:
                columns[name] = {"all": self.field(name, first)}
        return columns
