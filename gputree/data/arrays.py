"""Find out where an array-like lies, and make it a NumPy or CuPy array there."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gputree.data.partial_matrix import PartialMatrix, stored_values
from gputree.memory import require_host_memory
from gputree.typing import Integers

EXACT_INTEGERS = 2**53
"""float64 holds every integer of smaller magnitude."""

_DLPACK_CUDA = 2


def is_device_array(x: Any) -> bool:
    """Whether ``x`` lies in GPU memory, as a CuPy array or a torch CUDA tensor does."""
    if _is_tensor(x):
        return x.__dlpack_device__()[0] == _DLPACK_CUDA
    return _is_cupy(stored_values(x)) or _is_cupy_sparse(x) or hasattr(type(x), "__cuda_array_interface__")


def is_sparse(x: object) -> bool:
    """Whether ``x`` is one of SciPy's or CuPy's sparse matrices or arrays."""
    return sparse.issparse(x) or _is_cupy_sparse(x)


def is_lazy(x: object) -> bool:
    """Whether ``x`` is a Dask collection."""
    return (
        hasattr(type(x), "__dask_graph__")
        and "dask" in sys.modules
        and sys.modules["dask"].is_dask_collection(x)
    )


def refuse_lazy(arguments: dict[str, object]) -> None:
    """NumPy would compute a Dask collection without a word, and it may not fit in memory."""
    for name, value in arguments.items():
        if is_lazy(value):
            raise TypeError(
                f"{name} is a Dask collection, but this call works in memory. Pass {name}.compute() if it "
                "fits there. A fit or a score takes Dask collections only if its first argument is one."
            )


def to_host(x: object) -> np.ndarray:
    """Any array-like as a NumPy array, copied from the GPU if it lies there. A PartialMatrix stays one."""
    if isinstance(x, PartialMatrix):
        return x.moved(to_host)  # type: ignore[return-value]
    if is_device_array(x):
        return _to_cupy(x).get()
    return _detached(x).cpu().numpy() if _is_tensor(x) else np.asarray(x)


def off_device(x: object) -> Any:
    """A GPU array as a NumPy array, and anything else as it is."""
    return to_host(x) if is_device_array(x) else x


def array_module(array: object) -> ModuleType:
    """``cupy`` for a CuPy array, else ``numpy``."""
    return sys.modules["cupy"] if _is_cupy(stored_values(array)) else np


def count_each(indices: NDArray[np.integer], size: int) -> Integers:
    """How often each of 0..size-1 occurs. CuPy's ``bincount`` would copy all counts for each GPU block."""
    xp = array_module(indices)
    counts = xp.zeros(size, dtype=np.int64)
    xp.add.at(counts, indices, 1)
    return counts


def device_of(array: Any) -> AbstractContextManager:
    """A context in which new arrays lie on the same GPU as ``array``."""
    return array.device if _is_cupy(stored_values(array)) else nullcontext()


def on_current_gpu(array: np.ndarray) -> np.ndarray:
    """A NumPy or CuPy array on the current GPU, copied only if it lies elsewhere."""
    import cupy

    if isinstance(array, PartialMatrix):
        return array.moved(on_current_gpu)
    if not _is_cupy(array) or array.device == cupy.cuda.Device():
        return cupy.asarray(array)
    # Each GPU has its own stream, and CuPy orders nothing between the two. The source must be complete
    # before the copy starts, and must not be freed or changed before the copy ends.
    with device_of(array):
        source = array if array.flags.f_contiguous else cupy.ascontiguousarray(array)
        cupy.cuda.get_current_stream().synchronize()
    copy = source.copy(order="A")
    cupy.cuda.get_current_stream().synchronize()
    return copy


def as_array(x: Any, name: str) -> np.ndarray:
    """``x`` as a dense NumPy or CuPy array, on its own device and with every value intact."""
    if type(x) is np.ndarray:
        return x
    refuse_lazy({name: x})
    if _is_cupy_sparse(x):
        x = x.get()
    if is_device_array(x):
        return _to_cupy(x)
    if sparse.issparse(x):
        cell_bytes = x.dtype.itemsize + (0 if x.dtype in (np.float32, np.float64) else 8)
        require_host_memory(math.prod(x.shape) * cell_bytes, f"Making the sparse {name} dense")
        return x.toarray()
    if isinstance(x, np.ma.MaskedArray):
        return _fill_masked(x)
    try:
        array = to_host(x)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    # NumPy gives a mixed list one dtype, which turns numbers into text and rounds large integers.
    if isinstance(x, list | tuple) and (
        array.dtype.kind in "US" or (array.dtype.kind == "f" and has_large_values(array))
    ):
        return np.array(x, dtype=object)
    return array


def has_large_values(array: np.ndarray) -> bool:
    """Whether a host array reaches the range in which float64 skips integers."""
    limit = np.float64(EXACT_INTEGERS)
    return bool(((array >= limit) | (array <= -limit)).any())


def _fill_masked(x: np.ma.MaskedArray) -> np.ndarray:
    data, mask = np.asarray(x.data), np.asarray(np.ma.getmaskarray(x))
    if not mask.any():
        return data
    if data.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", data.dtype), data)
    if data.dtype.kind == "f" or (data.dtype.kind in "biu" and not has_large_values(data)):
        return np.where(mask, np.float32("nan"), data)
    return np.where(mask, np.array(None), data.astype(object))


def _is_cupy(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _is_cupy_sparse(x: object) -> bool:
    return "cupyx.scipy.sparse" in sys.modules and sys.modules["cupyx.scipy.sparse"].issparse(x)


def _is_tensor(x: object) -> bool:
    return hasattr(type(x), "detach")


def _detached(tensor: Any) -> Any:
    tensor = tensor.detach()
    is_bfloat = str(getattr(tensor, "dtype", "")) == "torch.bfloat16"  # NumPy has no such dtype
    return tensor.float() if is_bfloat else tensor


def _to_cupy(x: Any) -> Any:
    if _is_cupy(x):
        return x
    try:
        import cupy
    except ImportError as error:
        raise ImportError("Reading a GPU array needs CuPy: install the cuda12 or cuda13 extra.") from error
    if not _is_tensor(x):
        return cupy.asarray(x)
    # Unlike torch's __cuda_array_interface__, DLPack waits for the tensor's stream.
    with cupy.cuda.Device(x.__dlpack_device__()[1]):
        return cupy.from_dlpack(_detached(x))
