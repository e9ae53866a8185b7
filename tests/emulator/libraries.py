"""NumPy in place of Thrust's sorts and CUB's device-wide calls, which CuPy ships as machine code, not PTX."""

import ctypes
import math

import cupy
import numpy as np
from cupy.cuda import cub, thrust

from .machine import machine


def _at(address, shape, dtype, order="C"):
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, order=order)


def _seen_from_host(array):
    assert array.flags.forc
    return _at(array.data.ptr, array.shape, array.dtype, "C" if array.flags.c_contiguous else "F")


def _store(target, compute, scratch_bytes=0):
    """One call on the current stream."""
    cupy.cuda.alloc(scratch_bytes)
    machine.counts.calls += 1
    machine.submit(cupy.cuda.get_current_stream().ptr, lambda: np.copyto(target, compute(), "unsafe"))


def _wide(values):
    """A GPU adds floats in another order than NumPy. More precision changes the last digits as that does."""
    return values.astype(np.longdouble) if values.dtype.kind == "f" else values


def _order(values):
    """In one dimension Thrust sorts the bits, which puts a NaN with its sign bit set first."""
    if values.ndim == 1 and values.dtype.kind == "f":
        return np.lexsort([values, ~(np.isnan(values) & np.signbit(values))])
    return values.argsort(kind="stable")


def sort(dtype, data, keys, shape, descending=False):
    assert not descending
    values = _at(data, shape, dtype)
    _store(values, lambda: np.take_along_axis(values, _order(values), -1), values.nbytes)


def argsort(dtype, indices, data, keys, shape, descending=False):
    assert not descending
    values, order = _at(data, shape, dtype), _at(indices, shape, np.int64)
    _store(order, lambda: _order(values), values.nbytes + order.nbytes)  # a radix sort keeps a second copy


def lexsort(dtype, indices, data, n_keys, length):
    order = _at(indices, (length,), np.int64)
    _store(order, lambda: np.lexsort(_at(data, (n_keys, length), dtype)), order.nbytes)


_REDUCTIONS = {
    cub.CUPY_CUB_SUM: lambda values, **options: _wide(values).sum(**options),
    cub.CUPY_CUB_MIN: np.min,
    cub.CUPY_CUB_MAX: np.max,
    cub.CUPY_CUB_ARGMIN: np.argmin,
    cub.CUPY_CUB_ARGMAX: np.argmax,
}


def device_reduce(x, operation, axes, kept_axes, out=None, keepdims=False, segment_size=0):
    assert out is None
    shape = [
        size if axis in kept_axes else 1 for axis, size in enumerate(x.shape) if keepdims or axis in kept_axes
    ]
    is_position = operation in (cub.CUPY_CUB_ARGMIN, cub.CUPY_CUB_ARGMAX)
    result = cupy.empty(shape, np.int64 if is_position else x.dtype, "C" if x.flags.c_contiguous else "F")
    values, options = _seen_from_host(x), {"axis": axes if kept_axes else None, "keepdims": keepdims}
    _store(_seen_from_host(result), lambda: _REDUCTIONS[operation](values, **options))
    return result


def device_scan(x, operation):
    assert operation == cub.CUPY_CUB_CUMSUM
    values = _seen_from_host(x)
    _store(values, lambda: _wide(values).cumsum())
    return x


def device_histogram(x, counts, n_edges):
    """As ``bincount`` calls it."""
    _store(_seen_from_host(counts), lambda: np.bincount(_seen_from_host(x), minlength=n_edges - 1))
    return counts


def install():
    thrust.sort, thrust.argsort, thrust.lexsort = sort, argsort, lexsort
    cub.device_reduce = cub.device_segmented_reduce = device_reduce
    cub.device_scan, cub.cub_histogram = device_scan, device_histogram
