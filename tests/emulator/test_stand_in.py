"""The stand-in computes what NumPy does, refuses what CuPy does, and offers nothing that CuPy lacks."""

import functools
import inspect
import operator
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.emulator import CONTROLS, FakeTensor, allowed, creation, stand_in

MATRIX = np.array([[5, -2, 7], [1, 5, -4]])


@pytest.fixture
def cp(cuda):
    return sys.modules["cupy"]


@pytest.fixture
def real():
    return pytest.importorskip("cupy")


def public(obj):
    return {name for name in dir(obj) if not name.startswith("_")}


def parameters(function):
    """Compiled functions have their signature only in the docstring's first line."""
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        listed = function.__doc__.partition("(")[2].partition(")")[0]
        return [part.partition("=")[0].split()[-1].lstrip("*") for part in listed.split(",") if part != " *"]


def test_every_name_exists_in_cupy(real):
    modules = stand_in()
    for name, module in modules.items():
        assert public(module) - set(CONTROLS) <= public(functools.reduce(getattr, name.split(".")[1:], real))
    for path in ("ndarray", "RawModule", "cuda.Device", "cuda.MemoryPool"):
        find = operator.attrgetter(path)
        assert public(find(modules["cupy"])) <= public(find(real))
    assert all(isinstance(getattr(real, name), real.ufunc) for name in allowed.UFUNCS.split())
    assert all(getattr(real, name) is getattr(np, name) for name in allowed.SHARED.split())


def test_every_parameter_exists_in_cupy(real):
    for name, description in allowed.FUNCTIONS.items():
        positional, _, by_keyword = (part.split() for part in description.partition("*"))
        theirs = parameters(getattr(real, name))
        assert positional == theirs[: len(positional)] and set(by_keyword) <= set(theirs), name
    ours = stand_in()["cupy"]
    methods = [f"ndarray.{name}" for name in ("view", "flatten", "copy", "astype", "sort", "get", "clip")]
    for name in [*creation.__all__, *methods]:
        find = operator.attrgetter(name)
        assert set(parameters(find(ours))[1:]) <= set(parameters(find(real))), name


def in_place(xp, a):
    b = a.copy()
    b[:, 1:] <<= 2
    b[xp.asarray([1]), xp.asarray([0])] = 9
    xp.minimum(b, 20, out=b)
    xp.add.at(b.ravel(), xp.asarray([0, 0, 4]), 3)
    xp.copyto(b, -1, where=b < 0)
    xp.cumsum(b[0], out=b[1])
    b[0, 1] = b.max()
    return b


EXPRESSIONS = [
    lambda xp, a: (3 - a) * a // 2 % 5 ^ ~a >> 1,
    lambda xp, a: np.float64(2) / a + (np.int64(1) < a),
    lambda xp, a: a.astype(np.int8) + 1,
    lambda xp, a: xp.where(a > 0, a, 0.5).clip(0, 6),
    lambda xp, a: xp.ldexp(*xp.frexp(a / 3)),
    lambda xp, a: xp.stack([a.sum(axis=0), a.argmax(0), xp.count_nonzero(a > 1, axis=0)]),
    lambda xp, a: xp.take_along_axis(a, xp.argsort(a, axis=1), axis=1),
    lambda xp, a: xp.concatenate([xp.lexsort(a), xp.flatnonzero(a > 1), xp.diff(a[0], prepend=0)]),
    lambda xp, a: xp.concatenate(xp.unique(a, return_counts=True)),
    lambda xp, a: xp.searchsorted(xp.sort(a.ravel()), a, side="right"),
    lambda xp, a: xp.tile(xp.repeat(a.T[::-1], 2, axis=0), 2)[xp.arange(3), 1:],
    lambda xp, a: xp.full_like(a, 4).view(np.int32).reshape(-1, 2)[a.ravel() > 0],
    lambda xp, a: a.astype(float).cumsum(),
    lambda xp, a: np.sum(a),
    in_place,
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_agrees_with_numpy(cp, expression):
    result = expression(cp, cp.asarray(MATRIX))
    assert isinstance(result, cp.ndarray)
    np.testing.assert_array_equal(result.get(), expression(np, MATRIX), strict=True)


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda cp, a: np.asarray(a)),
        (TypeError, lambda cp, a: a + MATRIX),
        (TypeError, lambda cp, a: MATRIX + a),
        (TypeError, lambda cp, a: MATRIX[a[1, 0]]),
        (TypeError, lambda cp, a: a[np.array([0])]),
        (TypeError, lambda cp, a: a.__setitem__(0, MATRIX[0])),
        (TypeError, lambda cp, a: cp.sum(MATRIX)),
        (TypeError, lambda cp, a: cp.concatenate([a[0], [1]])),
        (TypeError, lambda cp, a: cp.where(a > 0, a, MATRIX)),
        (TypeError, lambda cp, a: cp.take(a, a, mode="clip")),
        (TypeError, lambda cp, a: a.sum(where=a > 0)),
        (TypeError, lambda cp, a: cp.add(a, 1, out=a, where=a > 0)),
        (TypeError, lambda cp, a: cp.add.at(a[0].astype(np.int16), a[1, :1], 1)),
        (TypeError, lambda cp, a: range(a[0, 0])),
        (TypeError, lambda cp, a: pickle.dumps(a)),
        (ValueError, lambda cp, a: cp.asarray(["text"])),
        (AttributeError, lambda cp, a: cp.errstate),
        (AttributeError, lambda cp, a: cp.maximum.reduceat),
        (IndexError, lambda cp, a: a[cp.asarray([2])]),
        (IndexError, lambda cp, a: a.take(cp.asarray([6]))),
        (IndexError, lambda cp, a: a[0].__setitem__(cp.asarray([1, 1]), a[1, :2])),
    ],
)
def test_misuse_is_refused(emulator, error, misuse):
    with pytest.raises(error):
        misuse(emulator, emulator.asarray(MATRIX))


def test_computed_arrays_are_in_c_order_and_casts_keep_theirs(cp):
    a = cp.asarray(np.asfortranarray(MATRIX))
    assert a.flags.f_contiguous and a.astype(float).flags.f_contiguous
    assert all(b.flags.c_contiguous for b in (a + 1, cp.where(a > 0, a, a), a[:, cp.arange(2)], a.copy()))


def test_empty_is_poisoned(emulator):
    assert np.isnan(emulator.empty(3).get()).all()
    assert emulator.empty_like(emulator.zeros(2, np.uint16)).tolist() == [0xA5A5] * 2


def test_float_sums_differ_from_numpy(emulator):
    values = np.array([0.1, 0.2, 0.7])
    for name in ("sum", "cumsum"):
        ours, theirs = getattr(emulator.asarray(values), name)().get(), getattr(values, name)()
        assert np.all(ours != theirs) and np.allclose(ours, theirs, rtol=1e-15, atol=0)


def test_float32_denormals_are_flushed_in_arithmetic_only(cp):
    tiny = cp.asarray(np.array([1e-40], np.float32))
    assert not (tiny > 0) and not tiny.astype(float) and not cp.asarray([1e-40]).astype(np.float32)
    assert tiny.copy().view(np.int32) > 0


@pytest.mark.parametrize(
    ("syncs", "action"),
    [
        *[(0, f) for f in (lambda a: a.cumsum()[-1] + a.max(), lambda a: a[a.argsort()], len)],
        *[(1, f) for f in (lambda a: a.get(), lambda a: int(a[0]), lambda a: bool(a.any()), np.unique)],
        *[(1, f) for f in (lambda a: a[a > 1], lambda a: a.repeat(a), np.flatnonzero, np.bincount)],
    ],
)
def test_synchronisations_are_counted(emulator, syncs, action):
    action(emulator.arange(4))
    assert emulator.counts.syncs == syncs


def test_copies_and_operations_are_counted(emulator):
    a = emulator.asarray(MATRIX)
    assert emulator.counts.bytes_to_device == 48
    emulator.counts.reset()
    emulator.asnumpy((a.T + 1).sum(axis=1))
    assert (emulator.counts.operations, emulator.counts.bytes_to_host) == (2, 24)


def test_views_share_their_bytes(emulator):
    pool = emulator.cuda.MemoryPool()
    with emulator.cuda.using_allocator(pool.malloc):
        a = emulator.zeros((10, 10))
    views = [
        a[2:],
        a.T,
        a.ravel(),
        a.view(np.int64),
        emulator.asarray(a),
        emulator.broadcast_to(a[0], (9, 10)),
    ]
    assert float((a + 1)[0, 0]) == 1
    del a
    assert (emulator.memory.live, emulator.memory.peak, pool.used_bytes()) == (800, 1600, 800)
    views.clear()
    assert (emulator.memory.live, pool.used_bytes(), pool.free_bytes()) == (0, 0, 800)


def test_out_of_memory_can_be_injected(emulator):
    emulator.memory.fail_at(2)
    a = emulator.zeros(10)
    with pytest.raises(emulator.cuda.memory.OutOfMemoryError):
        a.copy()
    emulator.memory.limit = 160
    b = a.copy()
    with pytest.raises(MemoryError, match="80 bytes"):
        b.copy()
    assert emulator.memory.live == 160


def test_arrays_belong_to_their_device(emulator):
    with emulator.cuda.Device(1):
        a = emulator.arange(3) + 1
    assert (a.device.id, emulator.cuda.Device().id, emulator.asarray(a).device.id) == (1, 0, 0)
    with pytest.raises(ValueError, match="on device 1"):
        a.sum()
    with pytest.raises(emulator.cuda.runtime.CUDARuntimeError), emulator.cuda.Device(2):
        pass


def test_tensors_are_shared_without_a_copy(cp):
    a = cp.asarray(MATRIX).T
    tensor = FakeTensor(a, requires_grad=True)
    with pytest.raises(BufferError):
        cp.from_dlpack(tensor)
    with pytest.raises(RuntimeError, match="requires grad"):
        cp.asarray(tensor)
    for shared in (cp.from_dlpack(tensor.detach()), cp.asarray(tensor.detach())):
        assert (shared.data.ptr, shared.strides) == (a.data.ptr, a.strides)


@given(values=st.lists(st.integers(-9, 9), min_size=1))
def test_device_fixture_serves_hypothesis(device, values):
    xp = np if device == "cpu" else sys.modules["cupy"]
    assert xp.sort(xp.asarray(values)).tolist() == sorted(values)
