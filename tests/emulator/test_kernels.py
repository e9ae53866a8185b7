"""The emulator runs sound kernels as a GPU does, and catches planted faults."""

from pathlib import Path

import numpy as np
import pytest

from tests.emulator import CompileException, KernelFault, LaunchError

SAMPLES = Path(__file__).with_name("samples.cu").read_text()
TILE = 128


@pytest.fixture
def cp(cuda):
    import cupy

    return cupy


def kernel(cp, name, code=SAMPLES):
    return cp.RawModule(code=code, options=("--std=c++17",), name_expressions=[name]).get_function(name)


def scans_correctly(cp, n, bug="none"):
    values, tiles = np.random.default_rng(n).integers(100, size=n, dtype=np.int32), -(-n // TILE)
    sums = cp.empty(n, np.int64)
    arguments = (cp.asarray(values), sums, cp.zeros(tiles, np.uint64), cp.zeros(1, np.uint32), n)
    kernel(cp, f"scan<Bug::{bug}>")((tiles,), (TILE,), arguments)
    return np.array_equal(sums.get(), values.cumsum())


def counts_correctly(cp, bug="none"):
    keys, counts = np.random.default_rng(0).integers(200, size=5000, dtype=np.uint8), cp.zeros(200, np.uint64)
    arguments = (cp.asarray(keys), np.int32(len(keys)), np.int32(200), counts)
    kernel(cp, f"histogram<Bug::{bug}>")((9,), (TILE,), arguments, shared_mem=800)
    return np.array_equal(counts.get(), np.bincount(keys))


def run_statement(cp, statement, out):
    code = f"__global__ void run(int* out) {{ {statement}; }}"
    kernel(cp, "run", code)((1,), (32,), (out,))


@pytest.mark.parametrize("n", [1, TILE - 1, TILE, TILE + 1, 20_000])
def test_look_back_scan(cp, n):
    assert scans_correctly(cp, n)


@pytest.mark.parametrize("resident_blocks", [1, 64])
def test_any_number_of_resident_blocks(emulator, resident_blocks):
    emulator.schedule.resident_blocks = resident_blocks
    assert scans_correctly(emulator, 10_000)


def test_each_block_has_its_own_dynamic_shared_memory(cp):
    assert counts_correctly(cp)


def test_warp_operations(cp):
    lane = np.arange(32)
    values, out = lane - 10.5, cp.empty((10, 32))
    kernel(cp, "warp_operations")((1,), (32,), (cp.asarray(values), out))
    bits = [i.bit_count() + 10 * (i & -i).bit_length() + 100 * (32 - i.bit_length()) for i in range(32)]
    expected = [
        values[::-1],
        values[5],
        values[np.where(lane >= 3, lane - 3, lane)],
        values[np.where(lane % 16 < 13, lane + 3, lane)],
        values[lane ^ 9],
        2**32 - 2**11,
        2,
        255 << lane // 8 * 8,
        bits,
        np.rint(values),
    ]
    np.testing.assert_array_equal(out.get(), np.broadcast_arrays(*expected))


def test_scalars_and_null_arrive(cp):
    out, scalars = cp.empty(7), (True, np.int16(-2), np.uint32(2**31), -(2**40), np.float32(0.5), 0.1)
    kernel(cp, "echo")((1,), (1,), (out, *scalars, None))
    assert out.tolist() == [*scalars, -1]


@pytest.mark.parametrize(("c_type", "dtype", "kept"), [("float", "f4", False), ("double", "f8", True)])
def test_only_float32_denormals_are_flushed(cp, c_type, dtype, kept):
    values = np.array([np.finfo(dtype).smallest_subnormal, np.finfo(dtype).tiny], dtype)
    out = cp.empty(2, bool)
    kernel(cp, f"is_positive<{c_type}>")((1,), (2,), (cp.asarray(values), out))
    assert out.tolist() == [kept, True]


def test_order_is_shuffled_interleaved_and_seeded(emulator):
    def order(seed):
        emulator.schedule.seed = seed
        arrivals = emulator.empty(8 * TILE, np.int32)
        kernel(emulator, "arrival_order")((8,), (TILE,), (arrivals, emulator.zeros(1, np.int32)))
        return arrivals.get()

    assert sorted(order(1)) == list(range(8 * TILE))
    assert list(order(1)) == list(order(1)) != list(order(2))
    assert np.count_nonzero(np.diff(order(1) // TILE)) > 8
    assert 0.4 < np.mean(np.diff(order(1)) > 0) < 0.6


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("no_barrier", r"(?s)race: .*warp_totals"),
        ("global_overrun", r"(?s)write of 8 bytes at offset 40000 of argument 1.*sums\[i\] ="),
        ("static_overrun", "out of bounds: index 4 of a shared"),
        ("split_barrier", "divergent barrier: other threads wait"),
        ("early_return", "divergent barrier: .* the rest have returned"),
        ("split_warp", "divergent warp operation"),
        ("no_ticket", "deadlock"),
    ],
)
def test_planted_fault_is_caught_and_the_next_launch_works(emulator, bug, message):
    with pytest.raises(KernelFault, match=message):
        scans_correctly(emulator, 5000, bug)
    assert scans_correctly(emulator, 5000)


@pytest.mark.parametrize(("bug", "message"), [("dynamic_overrun", "outside shared"), ("no_barrier", "race")])
def test_planted_fault_in_dynamic_shared_memory_is_caught(emulator, bug, message):
    with pytest.raises(KernelFault, match=message):
        counts_correctly(emulator, bug)


def test_look_back_that_does_not_wait_is_wrong_under_every_seed(emulator):
    assert not any(scans_correctly(emulator, 2000, "no_wait") for _ in range(20))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("out[0] = out[-1]", "read of 4 bytes at offset -4"),
        ("atomicAdd(out + 4, 1)", "out of bounds"),
        ("out[0] = *(int*)(long)out[1]", "at address 0"),
        ("out[0] = *(int*)((char*)out + 1 + out[1])", "misaligned"),
        ("out[0] = 7 / out[1]", "division by zero"),
        ("out[0] = 1 << (32 + out[1])", "shift"),
        ("while (!*(volatile int*)out) {}", "deadlock"),
    ],
)
def test_undefined_statement_is_an_exception(emulator, statement, message):
    inner_view = emulator.zeros(8, np.int32)[2:6]
    with pytest.raises(KernelFault, match=message):
        run_statement(emulator, statement, inner_view)


def test_shared_memory_starts_poisoned(emulator):
    out = emulator.zeros(32, np.int32)
    for _ in range(2):
        run_statement(emulator, "__shared__ int s[32]; int i = threadIdx.x; out[i] = s[i]; s[i] = 0", out)
        assert set(out.view(np.uint8).tolist()) == {0xA5}


@pytest.mark.parametrize("statement", ["atomicAdd((long long*)out, 1ll)", "atomicMax((double*)out, 1.0)"])
def test_overloads_that_cuda_lacks_do_not_compile(emulator, statement):
    with pytest.raises(CompileException, match="atomic"):
        run_statement(emulator, statement, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cp, a: {"args": a[:3]}, "4 arguments, not 3"),
        (lambda cp, a: {"args": (a[0], 8, *a[2:])}, "argument 1 must be a scalar of int32"),
        (lambda cp, a: {"args": (a[0], cp.asarray(a[1]), *a[2:])}, "argument 1 must be a scalar"),
        (lambda cp, a: {"args": (*a[:3], a[3].view(np.int64))}, "argument 3 must be an array of uint64"),
        (lambda cp, a: {"args": (a[0][::2], *a[1:])}, "argument 0 is not contiguous"),
        (lambda cp, a: {"args": (a[0].get(), *a[1:])}, "argument 0 must be a device array"),
        (lambda cp, a: {"grid": (0,)}, "grid must have a size"),
        (lambda cp, a: {"block": (1025,)}, "block must have a size"),
        (lambda cp, a: {"block": (8, 8)}, "1-D"),
        (lambda cp, a: {"shared_mem": 48 * 1024 + 1}, "over 48 KB"),
    ],
)
def test_wrong_launch_is_refused(emulator, change, message):
    args = (emulator.zeros(8, np.uint8), np.int32(8), np.int32(1), emulator.zeros(1, np.uint64))
    launch = {"grid": (1,), "block": (32,), "args": args, "shared_mem": 4}
    histogram = kernel(emulator, "histogram<Bug::none>")
    histogram(**launch)
    with pytest.raises(LaunchError, match=message):
        histogram(**launch | change(emulator, args))
    assert emulator.counts.kernels == {"histogram<Bug::none>": 1}
