"""From a stored state to a model, trusting none of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from gputree.data import Schema
from gputree.memory import require_host_memory
from gputree.model.tree import Tree
from gputree.storage import new_model, trees
from gputree.storage.archive import open_archive, read_arrays, read_header
from gputree.storage.consistency import check_model
from gputree.storage.names import default_parameters, is_fitted_name, is_public
from gputree.storage.trees import expect
from gputree.storage.values import decode
from gputree.storage.writer import PICKLE_KEY, VERSION

_MEMORY_PER_MEMBER = 4096

Decoder = Callable[[Any], Any]


def read_file(file: IO[bytes], name: str) -> Any:
    with _explained(name):
        archive = open_archive(file)
        header = read_header(archive)
        _check_version(header)
        model = new_model(header["estimator"])
        expect(header["schema"], "the model is not fitted")
        _restore(model, header, read_arrays(archive), ())
        return model


def read_pickle(model: Any, state: dict[str, Any]) -> None:
    with _explained(f"this pickled {type(model).__name__}"):
        stored = state[PICKLE_KEY]
        _check_version(stored["header"])
        own = next((cls for cls in type(model).__mro__ if is_public(cls)), object)
        vars(model).update(default_parameters(own) | state)
        del vars(model)[PICKLE_KEY]
        if stored["header"]["schema"]:
            _restore(model, stored["header"], stored["arrays"], stored["objects"])


@contextmanager
def _explained(source: str) -> Iterator[None]:
    """Damage can surface as almost any exception, from zip, JSON, NumPy or a missing key."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        is_ours = type(error) is ValueError
        reason = str(error).rstrip(".") if is_ours else f"it is damaged ({type(error).__name__}: {error})"
        raise ValueError(f"Cannot load {source}: {reason}.") from error


def _check_version(header: Any) -> None:
    is_ours = isinstance(header, dict) and header.get("format") == "gputree"
    expect(is_ours, "it is not a file written by gputree's save")
    version = header.get("version")
    expect(type(version) is int and version >= 1, f"its format version, {version!r}, is invalid")
    expect(
        version <= VERSION,
        f"it has format version {version}, and this release reads up to version {VERSION}. Upgrade gputree",
    )


def _item(items: Sequence, index: Any) -> Any:
    expect(type(index) is int and 0 <= index < len(items), f"it refers to a missing tree or member, {index}")
    return items[index]


def _schema(header: dict) -> Schema:
    schema = Schema.from_state(header["schema"])
    if "float32_columns" not in header:
        return schema
    columns = tuple(header["float32_columns"])
    expect(all(type(j) is int and 0 <= j < schema.n_features for j in columns), "float32_columns is invalid")
    return replace(schema, float32_columns=columns)


def _restore(model: Any, header: dict, arrays: Mapping[str, np.ndarray], objects: Sequence) -> None:
    schema = _schema(header)
    table = {
        name.removeprefix("trees/"): np.asarray(array, order="C")
        for name, array in arrays.items()
        if name.startswith("trees/")
    }
    if table:
        trees.check(table, schema)
    counts = [group["count"] for group in header["members"]]
    require_host_memory(_MEMORY_PER_MEMBER * sum(map(abs, counts)), "Loading this model")
    members = [[new_model(group["estimator"]) for _ in range(group["count"])] for group in header["members"]]
    references: dict[str, Decoder] = {
        "tree": partial(_item, trees.unpack(table, schema) if table else ()),
        "member": lambda place: _item(_item(members, place[0]), place[1]),
        "pickled": partial(_item, objects),
    }
    read = partial(decode, arrays=arrays, other=references)
    fields = {name: read(stored) for name, stored in _fields(type(model), header).items()}
    if "parameters" in header:  # a pickle keeps them outside the header
        fields = default_parameters(model.__class__) | fields
    vars(model).update(fields, _schema=schema)
    for group, own in zip(header["members"], members, strict=True):
        _fill_members(own, group, model, read)
    if is_public(type(model)):
        check_model(model)


def _fields(cls: type, record: dict) -> dict[str, Any]:
    """A record's parameters and fitted attributes. Any other name is refused, as it could hide a method."""
    parameters, attributes = record.get("parameters", {}), record["attributes"]
    unknown = [name for name in parameters if name not in default_parameters(cls)]
    unknown += [name for name in attributes if not is_fitted_name(name)]
    expect(not unknown, f"{cls.__name__} has no {unknown} in this release")
    return parameters | attributes


def _fill_members(members: list, group: dict, parent: Any, read: Decoder) -> None:
    cls = members[0].__class__
    shared, own = dict(default_parameters(cls)), {}
    if "n_features_in_" in group["attributes"]:  # else they are unfitted templates
        shared["_schema"] = parent._schema
    for name, column in _fields(cls, group).items():
        if "each" in column:
            own[name] = read(column["each"])
            expect(len(own[name]) == len(members), f"the members' {name} is not one value for each")
        else:
            shared[name] = vars(parent)[column["parent"]] if "parent" in column else read(column["all"])
    for index, member in enumerate(members):
        vars(member).update(shared, **{name: values[index] for name, values in own.items()})
    if "_schema" in shared:
        # The trees were checked together, so if the members differ in nothing else, one stands for all.
        differ = any(is_fitted_name(name) and set(map(type, own[name])) != {Tree} for name in own)
        for member in members if differ else members[:1]:
            check_model(member)
