"""Index arithmetic past 2**31 cells, on arrays of which only the last pages are ever touched."""

import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree import DecisionTreeRegressor
from gputree.backends.channels import Channels
from gputree.backends.cpu import CpuBackend
from gputree.backends.cuda import fitting, scan
from gputree.backends.devices import open_gpu
from gputree.backends.gains import GainInputs, Missing
from gputree.engine.objectives.squared_error import QuadraticGain
from gputree.model.router import router_of
from tests.emulator import machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's lazily mapped memory")
MAP_NORESERVE = 0x4000
WIDTH = 1024  # within one tile of every kernel
N_LINES = 2**31 // WIDTH + 2


def untouched(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE), dtype).reshape(shape)


def lent(array):
    """The same memory as an emulated device array."""
    memory = machine.memory.lend(array.ctypes.data, array.nbytes, array)
    return machine.cupy.ndarray(array.shape, array.dtype, memory, array.strides)


@pytest.fixture(params=["cpu", pytest.param("emulated", marks=pytest.mark.emulated)])
def backend_and_view(request):
    if request.param == "cpu":
        return CpuBackend(1), lambda array: array
    request.getfixturevalue("emulator")
    return open_gpu(), lent


@pytest.mark.parametrize("order", "CF")
def test_reading_the_far_end_of_a_matrix(backend_and_view, order):
    backend, view = backend_and_view
    n_rows, n_columns = 2**12 + 1, 2**20
    X = (
        untouched((n_rows, n_columns), np.float32)
        if order == "C"
        else untouched((n_columns, n_rows), np.float32).T
    )
    X[-1, -1], last = 5, np.array([n_columns - 1])
    assert backend.get(backend.values(view(X), backend.put(np.array([n_rows - 1])), backend.put(last))) == 5
    tree = DecisionTreeRegressor().fit([[0], [5]], [0, 1]).tree_
    tree.rules.feature.setflags(write=True)
    tree.feature[0] = n_columns - 1
    assert_array_equal(backend.get(backend.leaves(router_of([tree]), view(X)))[-2:, 0], [1, 2])
    if backend.name != "cpu":  # the CPU would first copy all of X
        assert backend.get(backend.presort(view(X), last))[0, -1] >> 32 == np.float32(5).view(np.int32)


def test_histogram_of_the_last_row(emulator):
    backend, view = open_gpu(), lent
    codes, one = untouched((2**31 // 3 + 2, 3), np.uint8), backend.xp.ones(1, dtype=np.int64)
    codes[-1] = 1, 2, 3
    channels = Channels(backend.xp.ones((2, 1), dtype=np.int64), None, 7 * one[None])
    out = backend.xp.zeros((2, 1, 12), dtype=np.int64)
    indexed, last_row = backend.index_codes(view(codes), np.full(3, 4)), one * (len(codes) - 1)
    backend.histogram(indexed, last_row, backend.segments(one, 1), channels, slice(0, 1), one - 1, out)
    assert_array_equal(backend.get(out)[1, 0], 7 * np.eye(4)[1:].ravel())


@pytest.fixture
def last_column_only(emulator, monkeypatch):
    """Cells of more than 2**31, and a backend whose look-back kernels run just their last tile."""
    backend, launch = open_gpu(), fitting.launch

    def launch_last(cupy, variant, n_blocks, *arguments):
        if n_blocks == N_LINES:
            chains = next(each for each in arguments if getattr(each, "dtype", None) == np.uint64)
            chains[0], n_blocks = N_LINES - 1, 1  # the ticket counter
        launch(cupy, variant, n_blocks, *arguments)

    monkeypatch.setattr(fitting, "launch", launch_last)
    monkeypatch.setattr(scan, "launch", launch_last)
    cells = untouched((N_LINES, WIDTH), np.int64)
    cells[-1] = np.arange(WIDTH) * (2**32 + 1)
    return backend, cells


def test_scan_of_the_last_column(last_column_only):
    backend, cells = last_column_only
    sums = np.repeat([-1, 1], WIDTH // 2)[None]
    inputs = GainInputs(
        Channels(backend.put(np.array([[WIDTH], [0]])), None, backend.put(sums)), QuadraticGain()
    )
    segments = backend.segments(backend.put(np.array([WIDTH])), WIDTH)
    assert backend.get(backend.scan(lent(cells), segments, inputs, Missing.RIGHT, per_cut=False))[-1] == WIDTH


def test_partition_of_the_last_column(last_column_only):
    backend, cells = last_column_only
    out, target = untouched(cells.shape, np.int64), np.roll(np.arange(WIDTH, dtype=np.int32), 1)
    backend.partition(lent(cells), backend.put(target), lent(out), 0, WIDTH - 1)
    assert_array_equal(out[-1], np.roll(np.arange(WIDTH), -1) << 32 | np.arange(WIDTH))
