"""The allowed functions and ufuncs: NumPy's, with CuPy's restrictions and differences."""

import numpy as np

from . import allowed
from .array import computed, flushed, ndarray, operand, perturbed
from .machine import machine

UFUNC_KEYWORDS = {"out", "dtype", "casting"}
DEVICE_ONLY = {"out", "v", "weights", "test_elements", "a2", "where"}
DEVICE_OR_SCALAR = {"x", "y", "src", "indices", "a_min", "a_max", "prepend", "append", "values", "repeats"}


def _device_data(value):
    if not isinstance(value, ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a device array is needed")
    return value._on_current_device()


def _unwrap(parameter, value, is_first):
    if parameter == "tup":
        return [_device_data(part) for part in value]
    if is_first or (parameter in DEVICE_ONLY and value is not None):
        return _device_data(value)
    if parameter in DEVICE_OR_SCALAR and value is not None:
        return operand(value)
    return value


def _sums_exactly(values):
    """Whole numbers add up alike in any order, while the total stays small."""
    exact_below = 2.0 ** np.finfo(values.dtype).nmant if values.dtype.kind == "f" else 2.0**52
    return np.array_equal(values, np.rint(values)) and np.abs(values).sum(dtype=float) < exact_below


def _function(name, description):
    positional = description.partition("*")[0].split()
    parameters = set(description.split())
    compute = getattr(np, name)

    def function(*args, **keywords):
        if len(args) > len(positional) or not parameters.issuperset(keywords):
            raise TypeError(f"cupy.{name} takes only ({description}), not {list(keywords) or len(args)}")
        source, out = args[0], keywords.get("out", dict(zip(positional, args, strict=False)).get("out"))
        if name == "repeat" and isinstance(keywords.get("repeats", args[1:] and args[1]), ndarray):
            machine.counts.syncs += 1
        args = [_unwrap(positional[i], value, i == 0) for i, value in enumerate(args)]
        keywords = {key: _unwrap(key, value, False) for key, value in keywords.items()}
        if name in ("sort", "argsort"):
            if keywords.get("kind") not in (None, "stable"):
                raise ValueError("kind can only be None or 'stable'")
            args, keywords = args[:2], keywords | {"kind": "stable"}
        if name in allowed.COMPARING:
            args[0] = flushed(args[0])
        machine.counts.syncs += name in allowed.SYNCHRONISING or (name == "where" and len(args) == 1)
        with np.errstate(all="ignore"):
            result = compute(*args, **keywords)
            if name in allowed.SUMMING and result.dtype.kind == "f":
                terms = keywords.get("weights", args[-1]) if name == "bincount" else args[0]
                result = result if _sums_exactly(terms) else perturbed(result)
        if name in ("ndim", "shape"):
            return result
        if result is None or out is not None:
            machine.counts.operations += 1
            return out
        return tuple(map(computed, result)) if isinstance(result, tuple) else computed(result, source)

    function.__name__ = name
    return function


class Ufunc:
    def __init__(self, name):
        self._compute = getattr(np, name)
        self.__name__ = self._compute.__name__

    def __call__(self, *args, **keywords):
        if not UFUNC_KEYWORDS.issuperset(keywords):
            raise TypeError(f"Wrong arguments {keywords}")
        n_inputs = self._compute.nin
        out = args[n_inputs] if len(args) > n_inputs else keywords.pop("out", None)
        inputs = [flushed(operand(value)) for value in args[:n_inputs]]
        if out is not None:
            keywords["out"] = _device_data(out)
        with np.errstate(all="ignore"):
            result = self._compute(*inputs, **keywords)
            if isinstance(result, tuple):
                return tuple(map(computed, result))
            if self.__name__ in allowed.INEXACT and result.dtype.kind == "f":
                result = perturbed(result)
            result = flushed(result)
        if out is None:
            return computed(result)
        machine.counts.operations += 1
        if result is not keywords["out"]:
            keywords["out"][...] = result
        return out

    def at(self, a, indices, b):
        data, values = _device_data(a), operand(b)
        if data.dtype.name not in allowed.UFUNC_AT.get(self.__name__, "").split():
            raise TypeError(f"cupy.{self.__name__}.at does not support {data.dtype}")
        machine.counts.operations += 1
        self._compute.at(data, a._index(indices)[0], np.asarray(values).astype(data.dtype))
        if self.__name__ == "add" and data.dtype.kind == "f" and not _sums_exactly(data):
            perturbed(data)


FUNCTIONS = {name: _function(name, description) for name, description in allowed.FUNCTIONS.items()}
UFUNCS = {name: Ufunc(name) for name in allowed.UFUNCS.split()}
ARITHMETIC = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "divmod": "divmod"},
}
COMPARISONS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less"},
    **{"le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}


def _array_ufunc(self, ufunc, method, *inputs, **keywords):
    """NumPy's ufuncs run on the device when given a device array; so does `numpy_scalar * array`."""
    if ufunc.__name__ not in UFUNCS or method not in ("__call__", "at"):
        return NotImplemented
    if ufunc.__name__ in COMPARISONS.values():  # NumPy turns a scalar on the left into a 0-d array
        inputs = [x.item() if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
    if "out" in keywords:
        (keywords["out"],) = keywords["out"]
    return getattr(UFUNCS[ufunc.__name__], method)(*inputs, **keywords)


def _array_function(self, function, types, args, keywords):
    allowed_function = FUNCTIONS.get(function.__name__)
    return allowed_function(*args, **keywords) if allowed_function else NotImplemented


def _add_methods():
    methods = {name: FUNCTIONS[name] for name in allowed.METHODS.split()}
    methods |= {"__array_ufunc__": _array_ufunc, "__array_function__": _array_function}
    methods["clip"] = lambda a, min=None, max=None, out=None: FUNCTIONS["clip"](a, min, max, out)
    for operator, name in (ARITHMETIC | COMPARISONS | UNARY).items():
        methods[f"__{operator}__"] = lambda *operands, f=UFUNCS[name]: f(*operands)
    for operator, name in ARITHMETIC.items():
        methods[f"__r{operator}__"] = lambda a, b, f=UFUNCS[name]: f(b, a)
        if operator != "divmod":
            methods[f"__i{operator}__"] = lambda a, b, f=UFUNCS[name]: f(a, b, a)
    for name, method in methods.items():
        setattr(ndarray, name, method)


_add_methods()
