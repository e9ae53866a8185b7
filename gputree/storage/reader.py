"""From a stored state to a model, trusting none of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from gputree.data import Schema
from gputree.memory import require_host_memory
from gputree.model.fitted import Parameters
from gputree.model.tree import Tree
from gputree.storage import trees
from gputree.storage.archive import open_archive, read_arrays, read_header
from gputree.storage.consistency import check_model
from gputree.storage.records import pop_record
from gputree.storage.state import (
    State,
    Storable,
    default_parameters,
    expect,
    is_fitted_name,
    is_public,
    new_model,
)
from gputree.storage.values import decode
from gputree.storage.writer import PICKLE_KEY, VERSION

_MEMORY_PER_MEMBER = 4096

Decoder = Callable[[Any], Any]


def read_file(file: IO[bytes], name: str) -> Storable:
    with _explained(name):
        archive = open_archive(file)
        header = read_header(archive)
        _check_version(header)
        estimator = new_model(header["estimator"])
        expect(header["schema"], "the model is not fitted")
        _restore(estimator, header, read_arrays(archive), (), {})
        return estimator


def read_pickle(estimator: Storable, state: dict[str, Any]) -> None:
    with _explained(f"this pickled {type(estimator).__name__}"):
        plain = dict(state)
        stored = plain.pop(PICKLE_KEY)
        _check_version(stored["header"])
        if stored["header"]["schema"]:
            _restore(estimator, stored["header"], stored["arrays"], stored["objects"], plain)
        else:
            estimator.__gputree_restore__(State(default_parameters(type(estimator)), {}, None, plain))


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


def _restore(
    estimator: Storable, header: dict, arrays: Mapping[str, np.ndarray], objects: Sequence, plain: Parameters
) -> None:
    """``plain`` is what a pickle keeps outside the header: the parameters, and users' own attributes."""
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
    given, attributes = (
        {name: read(part[name]) for name in part} for part in _parts(type(estimator), header)
    )
    defaults = default_parameters(type(estimator))
    parameters = {name: plain.get(name, default) for name, default in defaults.items()} | given
    for group, own in zip(header["members"], members, strict=True):
        _fill_members(own, group, schema, attributes, read)
    estimator.__gputree_restore__(
        State(parameters, attributes, pop_record(schema, parameters, attributes), plain)
    )
    if is_public(type(estimator)):
        check_model(estimator, attributes)


def _parts(cls: type, stored: dict) -> tuple[dict, dict]:
    """The stored parameters and fitted attributes. Any other name is refused, as it could hide a method."""
    parameters, attributes = stored.get("parameters", {}), stored["attributes"]
    unknown = [name for name in parameters if name not in default_parameters(cls)]
    unknown += [name for name in attributes if not is_fitted_name(name)]
    expect(not unknown, f"{cls.__name__} has no {unknown} in this release")
    return parameters, attributes


def _fill_members(
    members: list[Storable], group: dict, schema: Schema, of_parent: dict, read: Decoder
) -> None:
    def columns(part: dict) -> tuple[dict, dict]:
        """The values that all members share, and a list for each name in which they differ."""
        shared, own = {}, {}
        for name, column in part.items():
            if "each" in column:
                own[name] = read(column["each"])
                expect(len(own[name]) == len(members), f"the members' {name} is not one value for each")
            else:
                shared[name] = of_parent[column["parent"]] if "parent" in column else read(column["all"])
        return shared, own

    cls = type(members[0])
    (parameters, own_parameters), (shared, own) = map(columns, _parts(cls, group))
    parameters = {
        name: value for name, value in default_parameters(cls).items() if name not in own_parameters
    } | parameters
    is_fitted = "n_features_in_" in group["attributes"]  # else they are templates
    # The trees were checked together. So if the members differ in nothing else, one check and one record do.
    differ = any(set(map(type, values)) != {Tree} for values in own.values())
    record = pop_record(schema, parameters, shared) if is_fitted and not differ else None
    for index, member in enumerate(members):
        given = parameters | {name: values[index] for name, values in own_parameters.items()}
        attributes = shared | {name: values[index] for name, values in own.items()}
        if is_fitted and differ:
            record = pop_record(schema, given, attributes)
        member.__gputree_restore__(State(given, attributes, record, {}))
        if is_fitted and (differ or not index):
            check_model(member, attributes)
