"""The stand-in's functions that make arrays, or move them between host and device."""

import types

import numpy as np

from .array import DLPACK_CUDA, exported, ndarray, operand, wrap
from .machine import current_device, machine

__all__ = [
    "arange", "array", "asarray", "ascontiguousarray", "asfortranarray", "asnumpy", "empty", "empty_like",
    "from_dlpack", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def _poison(dtype):
    """A value that spoils whatever is computed from it."""
    dtype = np.dtype(dtype)
    if dtype.kind in "bf":
        return np.nan if dtype.kind == "f" else True
    return np.frombuffer(b"\xa5" * dtype.itemsize, dtype)[0]


def full(shape, fill_value, dtype=None, order="C"):
    return wrap(np.full(shape, operand(fill_value), dtype, order))


def empty(shape, dtype=float, order="C"):
    result = full(shape, _poison(dtype), np.dtype(dtype), order)
    machine.counts.operations -= 1  # no kernel runs
    return result


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, np.dtype(dtype), order)


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, np.dtype(dtype), order)


def full_like(a, fill_value, dtype=None, order="K", *, shape=None):
    return wrap(np.full_like(a._data, operand(fill_value), dtype, order, shape=shape))


def empty_like(prototype, dtype=None, order="K", *, shape=None):
    result = full_like(prototype, _poison(dtype or prototype.dtype), dtype, order, shape=shape)
    machine.counts.operations -= 1
    return result


def zeros_like(a, dtype=None, order="K", *, shape=None):
    return full_like(a, 0, dtype, order, shape=shape)


def ones_like(a, dtype=None, order="K", *, shape=None):
    return full_like(a, 1, dtype, order, shape=shape)


def arange(start, stop=None, step=1, dtype=None):
    return wrap(np.arange(start, stop, step, dtype=dtype))


def _borrow(obj):
    """A view of another library's device array."""
    interface = obj.__cuda_array_interface__
    holder = types.SimpleNamespace(__array_interface__=interface, owner=obj)
    return ndarray(np.asarray(holder), exported[interface["data"][0]])


def array(obj, dtype=None, copy=True, order="K"):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _borrow(obj)
    if not isinstance(obj, ndarray):
        host = np.array(obj, dtype, order=order)
        result = wrap(host.astype(host.dtype.newbyteorder("="), copy=False))
        machine.counts.bytes_to_device += result.nbytes
        return result
    if obj._allocation.device_id != current_device.get():
        obj, copy = obj.copy("K"), False
    return obj.astype(obj.dtype if dtype is None else dtype, order, copy=bool(copy))


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order or "K")


def _contiguous(a, dtype, order):
    if not isinstance(a, ndarray):
        raise TypeError(f"Argument 'a' has incorrect type (expected a device array, got {type(a)})")
    result = a.astype(a.dtype if dtype is None else dtype, order, copy=False)
    return result if result.ndim else result.reshape(1)


def ascontiguousarray(a, dtype=None):
    return _contiguous(a, dtype, "C")


def asfortranarray(a, dtype=None):
    return _contiguous(a, dtype, "F")


def asnumpy(a, *, order="C"):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        a = _borrow(a)
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def from_dlpack(array):
    if array.__dlpack_device__()[0] != DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array` instead.")
    return array.__dlpack__(stream=1).array[...]
