"""Parameters and fitted attributes as JSON: plain values as they are, any other as ``{tag: content}``."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from gputree.storage.state import expect

_PORTABLE_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d*|<[mM]8(\[\w+\])?")
_SPLITTERS = {
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit", "PredefinedSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit"),
    *("GroupShuffleSplit", "LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
}


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that a file cannot hold. No estimator accepts it, so a refit says so."""

    type_name: str


def _imported(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _clock(value: Any) -> list:
    return [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]


def _from_clock(cls: Any) -> Callable:
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _generator(value: np.random.RandomState) -> list | None:
    state = value.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return None
    return [state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]]


def _from_generator(key: np.ndarray, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    expect(key.shape == (624,) and 0 <= position <= 624, "random_state is invalid")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


def _splitter(value: object) -> list:
    held = vars(value) | getattr(value, "cvargs", {})  # where the repeated splitters keep n_splits
    return [type(value).__name__, {name: held[name] for name in inspect.signature(type(value)).parameters}]


def _from_splitter(name: str, arguments: dict) -> Any:
    expect(name in _SPLITTERS, f"{name!r} is not a splitter")
    return _imported("sklearn.model_selection", name)(**arguments)


def _from_scalar(dtype: str, item: object) -> np.generic:
    expect(_PORTABLE_DTYPE.fullmatch(dtype) and dtype[1] not in "US", f"{dtype!r} is not a scalar's dtype")
    return np.array([item], dtype)[0]


def _from_objects(shape: list[int], items: list) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


# For each tag: its types (as package.name), a function from a value to its parts (None if this value cannot
# be stored), and a function from the parts back to the value.
_COMPOSITES: dict[str, tuple[set[str], Callable[[Any], list | None], Callable[..., Any]]] = {
    "float": ({"builtins.float"}, lambda x: [str(x)], float),
    "tuple": ({"builtins.tuple"}, list, lambda *items: items),
    "set": ({"builtins.set"}, lambda x: sorted(x, key=repr), lambda *items: set(items)),
    "dict": ({"builtins.dict"}, lambda x: [list(pair) for pair in x.items()], lambda *pairs: dict(pairs)),
    "bytes": ({"builtins.bytes"}, lambda x: [x.hex()], bytes.fromhex),
    "decimal": ({"decimal.Decimal"}, lambda x: [str(x)], Decimal),
    "date": ({"datetime.date"}, lambda x: [x.isoformat()], date.fromisoformat),
    "datetime": ({"datetime.datetime"}, _clock, _from_clock(datetime)),
    "time": ({"datetime.time"}, _clock, _from_clock(time)),
    "timedelta": ({"datetime.timedelta"}, lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "utc_offset": ({"datetime.timezone"}, lambda x: [x.utcoffset(None)], timezone),
    "time_zone": ({"zoneinfo.ZoneInfo"}, lambda x: x.key and [x.key], ZoneInfo),
    "numpy_str": ({"numpy.str_"}, lambda x: [str(x)], lambda text: np.str_(str(text))),
    "numpy_bytes": ({"numpy.bytes_"}, lambda x: [x.hex()], lambda text: np.bytes_(bytes.fromhex(text))),
    "scalar": (
        set(),
        lambda x: [x.dtype.str, (x.astype(np.int64) if x.dtype.kind in "mM" else x).item()],
        _from_scalar,
    ),
    "objects": (set(), lambda x: [list(x.shape), x.ravel().tolist()], _from_objects),
    "pandas_interval": (
        {"pandas.Interval"},
        lambda x: [x.left, x.right, x.closed],
        lambda *parts: _imported("pandas", "Interval")(*parts),
    ),
    "pandas_period": (
        {"pandas.Period"},
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: _imported("pandas", "Period")(ordinal=ordinal, freq=freq),
    ),
    "pandas_timedelta": (
        {"pandas.Timedelta"},
        lambda x: [x.to_numpy()],
        lambda span: _imported("pandas", "Timedelta")(span),
    ),
    "pandas_timestamp": (
        {"pandas.Timestamp"},
        lambda x: [x.to_numpy(), x.tzinfo],
        lambda utc, zone: _imported("pandas", "Timestamp")(utc, tz="UTC").tz_convert(zone),
    ),
    "random_state": ({"numpy.RandomState"}, _generator, _from_generator),
    "splitter": ({f"sklearn.{name}" for name in _SPLITTERS}, _splitter, _from_splitter),
    "not_saved": ({"gputree.NotSaved"}, lambda x: [x.type_name], NotSaved),
}
_TAG_OF_TYPE = {name: tag for tag, (names, _, _) in _COMPOSITES.items() for name in names}


def _is_portable(dtype: np.dtype) -> bool:
    return dtype.kind != "T" and bool(_PORTABLE_DTYPE.fullmatch(dtype.newbyteorder("<").str))


def _tag_of(value: Any) -> str | None:
    """Types are matched exactly, since a subclass stored as its base class would lose what it adds."""
    cls = type(value)
    if tag := _TAG_OF_TYPE.get(f"{cls.__module__.partition('.')[0]}.{cls.__name__}"):
        return tag
    if cls is np.ndarray:
        return "objects" if value.dtype == object else None
    return "scalar" if isinstance(value, np.generic) and _is_portable(value.dtype) else None


def encode(value: Any, arrays: dict[str, np.ndarray], other: Callable[[Any], Any]) -> Any:
    """``value`` as JSON. Its arrays are added to ``arrays``, and ``other`` encodes any unknown type."""
    cls = type(value)
    if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
        return value
    if cls is list:
        return [encode(item, arrays, other) for item in value]
    if cls is np.ndarray and _is_portable(value.dtype):
        name = f"arrays/{len(arrays)}"
        arrays[name] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return {"array": name}
    if (tag := _tag_of(value)) and (parts := _COMPOSITES[tag][1](value)) is not None:
        return {tag: encode(parts, arrays, other)}
    return other(value)


def decode(
    stored: object, arrays: Mapping[str, np.ndarray], other: Mapping[str, Callable[[Any], Any]]
) -> Any:
    """The inverse of ``encode``. ``other`` has a function for each further tag."""
    if isinstance(stored, list):
        return [decode(item, arrays, other) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, content),) = stored.items()
    if tag in other:
        return other[tag](content)
    if tag == "array":
        expect(content in arrays, f"the array {content} is missing")
        expect(_is_portable(arrays[content].dtype), f"{content} has dtype {arrays[content].dtype}")
        return np.asarray(arrays[content])
    expect(tag in _COMPOSITES and isinstance(content, list), f"{tag!r} is not a kind of value")
    return _COMPOSITES[tag][2](*decode(content, arrays, other))


def is_same(a: Any, b: Any) -> bool:
    """Whether both would be stored alike. It may say no of equal values, where saying yes saves little."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is np.ndarray:  # an object array's bytes are its items' addresses
        return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
    if type(a) is dict:
        return list(a) == list(b) and all(map(is_same, a.values(), b.values()))
    if type(a) is list:
        return len(a) == len(b) and all(map(is_same, a, b))
    return type(a) in (int, float, str) and a == b
