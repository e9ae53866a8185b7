"""Chooses the device for a fit or a prediction, and says why a GPU cannot be used."""

from __future__ import annotations

import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import ModuleType
from typing import Any, cast

from gputree.backends.base import Backend, Result
from gputree.backends.cpu import CpuBackend
from gputree.backends.cuda import CudaBackend
from gputree.data import is_device_array
from gputree.memory import explaining_shortage
from gputree.typing import Array

AUTO_FIT_CELLS = 2_000_000
"""From this many cells in one frontier (rows x features x trees) on, "auto" fits host data on a GPU."""
AUTO_PREDICT_WALKS = 10_000_000
"""From this many (row, tree) pairs on, a model fitted on a GPU predicts host data there."""

_NO_DEVICE = 100
_INSTALL = "Install gputree with the extra cuda12 or cuda13, whichever the NVIDIA driver supports."


class DeviceError(RuntimeError):
    """The GPU that was asked for cannot be used. The message says why.

    Examples
    --------
    >>> import gputree
    >>> try:
    ...     gputree.DecisionTreeRegressor(device="cuda:99").fit([[0], [1]], [0, 1])
    ... except gputree.DeviceError:
    ...     print("There is no such GPU.")
    There is no such GPU.
    """


class _NoGpuError(DeviceError):
    """There is no GPU, or no CuPy: nothing to warn of."""


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'. Got {device!r} instead.")


@contextmanager
def _starting_cuda() -> Iterator[ModuleType]:
    """Yields CuPy, and restates its failures to start as a ``DeviceError``."""
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy" and isinstance(error, ModuleNotFoundError):
            raise _NoGpuError(f"CuPy is not installed. {_INSTALL}") from None
        raise DeviceError(f"CuPy cannot be imported: {error} {_INSTALL}") from error
    try:
        yield cupy
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE or not cupy.cuda.runtime.driverGetVersion():
            raise _NoGpuError(
                f"No GPU was found ({error}). Check the NVIDIA driver and CUDA_VISIBLE_DEVICES, "
                "or use device='cpu'."
            ) from None
        raise DeviceError(
            f"CUDA cannot start ({error}). The driver must be new enough for CuPy's CUDA version, and a "
            "process that forks after using CUDA must use the 'spawn' start method instead."
        ) from error


def _find_gpu(index: int | None) -> CudaBackend:
    with _starting_cuda() as cupy:
        n_devices = cupy.cuda.runtime.getDeviceCount()
        if index is None or index < n_devices:
            with CudaBackend(cupy.cuda.Device().id if index is None else index) as backend:
                return backend
    raise DeviceError(f"device is 'cuda:{index}', but the GPUs here are numbered 0 to {n_devices - 1}.")


def gpu_in_turn(turn: int) -> AbstractContextManager:
    """Makes a GPU the current one, for the process with this turn among those that share the GPUs."""
    if turn:
        with suppress(DeviceError), _starting_cuda() as cupy:  # a job that needs a GPU will say what is wrong
            return cupy.cuda.Device(turn % cupy.cuda.runtime.getDeviceCount())
    return nullcontext()


def _try_a_kernel(backend: CudaBackend) -> None:
    try:
        backend.select(backend.xp.ones(1, dtype=bool), 1)
    except MemoryError:
        raise
    except Exception as error:
        raise DeviceError(f"CuPy cannot run a kernel on {backend.name} ({error}). {_INSTALL}") from error


def open_gpu(index: int | None = None) -> CudaBackend:
    """A GPU on which a kernel has been compiled and launched; by default, CuPy's current one."""
    with _find_gpu(index) as backend:
        _try_a_kernel(backend)
    return backend


def _index(device: str, X: Any) -> int | None:
    if ":" in device:
        return int(device.partition(":")[2])
    return X.device.id if is_device_array(X) else None


def _fit_on_gpu(backend: CudaBackend, fit: Callable[[Backend], Result]) -> Result:
    """A fit that succeeds leaves its memory in CuPy's pool, so that the next need not allocate it again."""
    with backend:
        try:
            _try_a_kernel(backend)
            return fit(backend)
        except MemoryError as error:
            cause = str(error)  # the error itself goes, as its frames would keep the device arrays alive
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            backend.release_memory()
            raise
        backend.release_memory()
    raise MemoryError(
        f"The fit ran out of memory on {backend.name} ({cause}). Use less data, or device='cpu'."
    )


def run_fit(
    device: str, n_jobs: int | None, X: Array, n_trees: int, fit: Callable[[Backend], Result]
) -> Result:
    """Call ``fit`` on the device that the user's choice and the size of the job call for.

    ``n_trees`` counts the trees that can grow side by side. Boosting rounds do not: a GPU pays for its calls
    at every level of every round, so more rounds never make a small table worth moving.
    """
    if device.startswith("cuda"):
        return _fit_on_gpu(_find_gpu(_index(device, X)), fit)
    if device == "auto" and (is_device_array(X) or X.size * n_trees >= AUTO_FIT_CELLS):
        try:
            return _fit_on_gpu(_find_gpu(_index(device, X)), fit)
        except _NoGpuError:
            pass
        except (DeviceError, MemoryError) as error:
            warnings.warn(f"Fitting on the CPU instead of the GPU. {error}", RuntimeWarning, stacklevel=4)
    with explaining_shortage("The fit"), CpuBackend(n_jobs) as backend:
        return fit(backend)


def backend_holding(X: Array) -> Backend:
    """The device in whose memory X lies."""
    return CudaBackend(cast(Any, X).device.id) if is_device_array(X) else CpuBackend(1)


def run_predict(
    fitted_on: str, n_jobs: int | None, X: Array, n_trees: int, predict: Callable[[Backend, Array], Array]
) -> Array:
    """Call ``predict``. The result lies where X does, and is the same on every device."""
    backend: Backend
    if is_device_array(X):
        with CudaBackend(cast(Any, X).device.id) as backend:
            try:
                return predict(backend, X)
            finally:
                # X may belong to torch, which reuses a freed tensor's memory without asking our stream.
                backend.wait()
    if fitted_on != "cpu" and len(X) * n_trees >= AUTO_PREDICT_WALKS:
        try:
            with open_gpu(_index(fitted_on, X)) as backend:
                return backend.get(predict(backend, backend.put(X)))
        except (DeviceError, MemoryError):
            pass  # the model may have moved to another machine, and the CPU gives the same answer
    with CpuBackend(n_jobs) as backend:
        return predict(backend, X)
