"""From a model to its stored state: a header for JSON, and named arrays."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.data import is_device_array, to_host
from gputree.model.tree import Tree
from gputree.storage import trees
from gputree.storage.consistency import check_model
from gputree.storage.names import default_parameters, is_fitted_name, is_public, lasting_attributes
from gputree.storage.values import NotSaved, encode

VERSION = 1
PICKLE_KEY = "__gputree__"


def file_state(model: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    name = type(model).__name__
    if not is_public(type(model)):
        raise TypeError(f"A file cannot hold the code of the subclass {name}. Use pickle instead.")
    writer, held, parameters = _Writer(model, None), lasting_attributes(model), {}
    for key in default_parameters(model.__class__):  # a comprehension would shift the warning's stack level
        parameters[key] = writer.field(key, held[key])
    return writer.header() | {"estimator": name, "parameters": parameters}, writer.arrays


def pickle_state(model: Any) -> dict[str, Any]:
    """Parameters and users' attributes stay as they are, where a subclass's ``__getstate__`` expects them."""
    objects: list[Any] = []
    writer = _Writer(model, objects)
    state = {
        name: to_host(value) if is_device_array(value) else value
        for name, value in lasting_attributes(model).items()
        if name != "_schema" and name not in writer.fitted
    }
    return state | {PICKLE_KEY: {"header": writer.header(), "arrays": writer.arrays, "objects": objects}}


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is np.ndarray:  # an object array's bytes are its items' addresses
        return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
    if type(a) is list:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return type(a) in (int, str) and a == b


class _Writer:
    """Builds the stored state. ``objects`` collects what only a pickle can hold; it is None for a file."""

    def __init__(self, model: Any, objects: list[Any] | None) -> None:
        held = lasting_attributes(model)
        self.model, self.objects, self.schema = model, objects, held.get("_schema")
        self.fitted = {name: held[name] for name in held if self.schema and is_fitted_name(name)}
        self.arrays: dict[str, np.ndarray] = {}
        self.trees: dict[Tree, int] = {}
        self.layout: tuple | None = None
        self.members: dict[tuple, list[dict[str, Any]]] = {}
        self.takes_members = False

    def header(self) -> dict[str, Any]:
        header: dict[str, Any] = {"format": "gputree", "version": VERSION, "schema": None}
        if self.schema is None:
            return header
        self.takes_members = True
        header["attributes"] = {name: self.field(name, value) for name, value in self.fitted.items()}
        self.takes_members = False  # members do not nest
        header["members"] = [self._group(cls, members) for (cls, _), members in self.members.items()]
        try:  # better to fail now than to store what will not load
            if self.trees:
                table = trees.pack(list(self.trees))
                trees.check(table, self.schema)
                self.arrays |= {f"trees/{name}": array for name, array in table.items()}
            if is_public(type(self.model)):
                check_model(self.model)
        except ValueError as error:
            raise ValueError(f"This model is inconsistent and cannot be stored: {error}.") from error
        if self.schema.float32_columns is not None:
            header["float32_columns"] = list(self.schema.float32_columns)
        return header | {"schema": self.schema.to_state()}

    def field(self, name: str, value: Any) -> Any:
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

    def _encode(self, value: Any) -> Any:
        return encode(value, self.arrays, self._other)

    def _other(self, value: Any) -> Any:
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

    def _add_member(self, member: Any) -> list[int] | None:
        """Add a nested estimator, such as a forest's tree, and return [its group, its index there].

        Returns None if it has a schema of its own or, in a pickle, attributes that a user added.
        """
        held = lasting_attributes(member)
        schema, parameters = held.pop("_schema", None), default_parameters(member.__class__)
        if schema is not self.schema and schema not in (None, self.schema):
            return None
        key = type(member), tuple(held)
        if key not in self.members:
            has_extras = not all(name in parameters or is_fitted_name(name) for name in held)
            if has_extras and self.objects is not None:
                return None
        group = self.members.setdefault(key, [])
        group.append(held)
        return [list(self.members).index(key), len(group) - 1]

    def _group(self, cls: type, members: list[dict[str, Any]]) -> dict[str, Any]:
        """Members of one class, attribute by attribute, so that a value that they share is stored once."""

        def column(name: str) -> dict[str, Any]:
            first, *rest = values = [member[name] for member in members]
            if not all(value is first or _is_same(value, first) for value in rest):
                return {"each": [self.field(name, value) for value in values]}
            if name in self.fitted and _is_same(first, self.fitted[name]):
                return {"parent": name}
            return {"all": self.field(name, first)}

        return {
            "estimator": cls.__name__,
            "count": len(members),
            "parameters": {name: column(name) for name in members[0] if name in default_parameters(cls)},
            "attributes": {name: column(name) for name in members[0] if is_fitted_name(name)},
        }
