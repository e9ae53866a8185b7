"""The stand-in's `ndarray`: it wraps a NumPy array, and never turns into one unasked.

Its operators and computing methods are added by `operations`.
"""

import dataclasses
import operator
import types
import weakref

import numpy as np

from .cuda import Device
from .machine import Allocation, current_device, machine

DLPACK_CUDA = 2
SCALARS = (bool, int, float, np.bool_, np.number)
FLOAT32_TINY = np.finfo(np.float32).tiny

exported = weakref.WeakValueDictionary()  # allocations by the address that `__cuda_array_interface__` gave


@dataclasses.dataclass
class Capsule:
    """What `__dlpack__` returns: only the stand-in can open it."""

    array: "ndarray"


def wrap(result, source=None, order="K"):
    """A device array for NumPy's result: a view if it lies in `source`'s memory, else a new allocation."""
    result = np.asarray(result)
    if result.dtype.kind not in "biuf":
        raise ValueError(f"Unsupported dtype {result.dtype}")
    if isinstance(source, ndarray) and _owner(result) is _owner(source._data):
        return ndarray(result, source._allocation)
    machine.counts.operations += 1
    return ndarray(np.asarray(result, order=order), Allocation(result.nbytes))


def computed(result, source=None):
    """CuPy's kernels write new arrays in C order, where NumPy follows the order of the inputs."""
    return wrap(result, source, "C")


def _owner(data):
    return data.base if isinstance(data.base, np.ndarray) else data


def operand(value):
    """The data of a device array, or a scalar as it is."""
    if isinstance(value, ndarray):
        return value._on_current_device()
    if isinstance(value, SCALARS):
        return value
    raise TypeError(f"Unsupported type {type(value)}: host and device arrays do not mix")


def flushed(data):
    """With float32 denormals as zero, as CuPy's kernels see them."""
    if getattr(data, "dtype", None) != np.float32:
        return data
    return np.where(np.abs(data) < FLOAT32_TINY, np.copysign(np.float32(0), data), data)


def perturbed(result):
    """Off by one in the last place, in place: for results that a GPU rounds in its own way."""
    result = np.asarray(result)
    return np.nextafter(result, 0, out=result, where=np.isfinite(result))


def _cast(data, dtype, order="K"):
    with np.errstate(all="ignore"):
        return flushed(flushed(data).astype(dtype, order))


class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_data")
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, data, allocation):
        self._data, self._allocation = data, allocation

    shape, dtype, ndim, size, itemsize, nbytes, strides = (
        property(operator.attrgetter(f"_data.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides")
    )

    @property
    def flags(self):
        return Flags(self._data.flags.c_contiguous, self._data.flags.f_contiguous)

    @property
    def device(self):
        return Device(self._allocation.device_id)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._data.ctypes.data)

    @property
    def T(self):
        return self.transpose()

    def _on_current_device(self):
        if (device := self._allocation.device_id) != current_device.get():
            raise ValueError(
                f"The array is on device {device}, but the current device is {current_device.get()}"
            )
        return self._data

    def view(self, dtype=None):
        return wrap(self._data.view(dtype or self.dtype), self)

    def reshape(self, *shape, order="C"):
        return wrap(self._data.reshape(*shape, order=order), self)

    def transpose(self, *axes):
        return wrap(self._data.transpose(*axes), self)

    def flatten(self, order="C"):
        return wrap(self._on_current_device().flatten(order))

    def copy(self, order="C"):
        return wrap(self._data.copy(order))  # to the current device, from any

    def astype(self, dtype, order="K", *, copy=True):
        if self.dtype != dtype:
            return wrap(_cast(self._on_current_device(), dtype, order))
        result = self._data.astype(dtype, order, copy=copy)
        return self if result is self._data else wrap(result)

    def fill(self, value):
        machine.counts.operations += 1
        self._on_current_device().fill(operand(value))

    def sort(self, axis=-1):
        machine.counts.operations += 1
        self._on_current_device().sort(axis)

    def _index(self, key):
        """The key for NumPy, and whether it holds arrays."""
        parts, is_fancy, has_ellipsis = [], False, False
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, ndarray):
                part, is_fancy = part._on_current_device(), True
                machine.counts.syncs += part.dtype == bool
            elif isinstance(part, np.ndarray | list | tuple):
                raise TypeError(f"Unsupported index {type(part)}: host and device arrays do not mix")
            has_ellipsis |= part is ...
            parts.append(part)
        # With an ellipsis, NumPy gives a 0-d view in place of a scalar.
        return tuple(parts if is_fancy or has_ellipsis else [*parts, ...]), is_fancy

    def __getitem__(self, key):
        key, is_fancy = self._index(key)
        if is_fancy:
            return computed(self._on_current_device()[key])
        return ndarray(self._data[key], self._allocation)

    def __setitem__(self, key, value):
        (key, is_fancy), data = self._index(key), self._on_current_device()
        values = operand(value)
        if isinstance(values, np.ndarray):
            values = values.copy() if values.dtype == data.dtype else _cast(values, data.dtype)
        machine.counts.operations += 1
        data[key] = values
        if is_fancy and np.ndim(values):
            stored = data[key]
            if not np.all((stored == values) | (stored != stored)):
                raise IndexError("Different values go to a duplicate index: on a GPU any of them may win")

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def get(self, *, order="C"):
        machine.counts.syncs += 1
        machine.counts.bytes_to_host += self.nbytes
        return self._data.copy(order)

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set takes a NumPy array of the same dtype and shape")
        machine.counts.bytes_to_device += self.nbytes
        self._on_current_device()[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return f"device {self._data!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __deepcopy__(self, memo):
        return self.copy("K")

    def __reduce__(self):
        raise TypeError("A pickle that holds a device array cannot be loaded without a GPU")

    @property
    def __cuda_array_interface__(self):
        interface = self._data.__array_interface__
        exported[interface["data"][0]] = self._allocation
        return interface | {"version": 3, "stream": 1}

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return Capsule(self)

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._allocation.device_id


@dataclasses.dataclass(frozen=True)
class Flags:
    c_contiguous: bool
    f_contiguous: bool

    def __getitem__(self, name):
        return {"C_CONTIGUOUS": self.c_contiguous, "F_CONTIGUOUS": self.f_contiguous}[name]
