"""The emulator runs sound kernels as a GPU does, and catches planted faults."""

from pathlib import Path

import numpy as np
import pytest

SAMPLES = Path(__file__).with_name("samples.cu").read_text()
TILE = 128


def fault(message):
    """Most faults reach the caller as CuPy's own error for a failed kernel."""
    return pytest.raises(RuntimeError, match=message)


def kernel(cupy, name, code=SAMPLES):
    return cupy.RawModule(code=code, options=("--std=c++17",), name_expressions=[name]).get_function(name)


def scans_correctly(cupy, n, bug="none"):
    values, tiles = np.random.default_rng(n).integers(100, size=n, dtype=np.int32), -(-n // TILE)
    sums = cupy.empty(n, np.int64)
    arguments = (cupy.asarray(values), sums, cupy.zeros(tiles, np.uint64), cupy.zeros(1, np.uint32), n)
    kernel(cupy, f"scan<Bug::{bug}>")((tiles,), (TILE,), arguments)
    return np.array_equal(sums.get(), values.cumsum())


def counts_correctly(cupy, bug="none"):
    keys, counts = (
        np.random.default_rng(0).integers(200, size=5000, dtype=np.uint8),
        cupy.zeros(200, np.uint64),
    )
    arguments = (cupy.asarray(keys), np.int32(len(keys)), np.int32(200), counts)
    kernel(cupy, f"histogram<Bug::{bug}>")((9,), (TILE,), arguments, shared_mem=800)
    return np.array_equal(counts.get(), np.bincount(keys))


def run_statement(cupy, statement, out):
    code = f"__global__ void run(int* out) {{ {statement}; }}"
    kernel(cupy, "run", code)((1,), (32,), (out,))


@pytest.mark.parametrize("n", [1, TILE - 1, TILE, TILE + 1, 20_000])
def test_look_back_scan(cupy, n):
    assert scans_correctly(cupy, n)


@pytest.mark.parametrize("resident_blocks", [1, 64])
def test_any_number_of_resident_blocks(emulator, resident_blocks):
    emulator.resident_blocks = resident_blocks
    assert scans_correctly(emulator.cupy, 10_000)


def test_each_block_has_its_own_dynamic_shared_memory(cupy):
    assert counts_correctly(cupy)


def test_warp_operations(cupy):
    lane = np.arange(32)
    values, out = lane - 10.5, cupy.empty((10, 32))
    kernel(cupy, "warp_operations")((1,), (32,), (cupy.asarray(values), out))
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


def test_a_struct_arrives_and_its_arrays_are_bounded(emulator):
    def fill(count, layout="u8, i8"):
        span = np.array([(out.data.ptr, count)], layout)
        kernel(emulator.cupy, "fill_span")((1,), (32,), (span,))

    out = emulator.cupy.zeros(3, np.int32)
    fill(3)
    assert out.tolist() == [1, 2, 3]
    with fault("out of bounds"):
        fill(4)
    with fault(r"takes arguments of \[16\] bytes, not \[12\]"):
        fill(3, "u8, i4")


def test_scalars_and_null_arrive(cupy):
    out, scalars = cupy.empty(7), (True, np.int16(-2), np.uint32(2**31), -(2**40), np.float32(0.5), 0.1)
    kernel(cupy, "echo")((1,), (1,), (out, *scalars, None))
    assert out.tolist() == [*scalars, -1]


@pytest.mark.parametrize(("c_type", "dtype", "kept"), [("float", "f4", False), ("double", "f8", True)])
def test_only_float32_denormals_are_flushed(cupy, c_type, dtype, kept):
    values = np.array([np.finfo(dtype).smallest_subnormal, np.finfo(dtype).tiny], dtype)
    out = cupy.empty(2, bool)
    kernel(cupy, f"is_positive<{c_type}>")((1,), (2,), (cupy.asarray(values), out))
    assert out.tolist() == [kept, True]


def test_order_is_shuffled_interleaved_and_seeded(emulator):
    def order(seed):
        emulator.seed = seed
        arrivals = emulator.cupy.empty(8 * TILE, np.int32)
        kernel(emulator.cupy, "arrival_order")((8,), (TILE,), (arrivals, emulator.cupy.zeros(1, np.int32)))
        return arrivals.get()

    assert sorted(order(1)) == list(range(8 * TILE))
    assert list(order(1)) == list(order(1)) != list(order(2))
    assert np.count_nonzero(np.diff(order(1) // TILE)) > 8
    assert 0.4 < np.mean(np.diff(order(1)) > 0) < 0.6


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("no_barrier", r"(?s)race: .*warp_totals"),
        ("global_overrun", r"(?s)write of 8 bytes at offset 40000 of an array of 40000 bytes.*sums\[i\] ="),
        ("static_overrun", "write outside a shared array"),
        ("split_barrier", "divergent barrier: other threads wait"),
        ("early_return", "divergent barrier: .* the rest have returned"),
        ("split_warp", "divergent warp operation"),
        ("no_ticket", "deadlock"),
    ],
)
def test_planted_fault_is_caught_and_the_next_launch_works(emulator, bug, message):
    with fault(message):
        scans_correctly(emulator.cupy, 5000, bug)
    assert scans_correctly(emulator.cupy, 5000)


@pytest.mark.parametrize(
    ("bug", "message"), [("dynamic_overrun", "outside a shared array"), ("no_barrier", "race")]
)
def test_planted_fault_in_dynamic_shared_memory_is_caught(emulator, bug, message):
    with fault(message):
        counts_correctly(emulator.cupy, bug)


def test_look_back_that_does_not_wait_is_wrong_under_every_seed(emulator):
    assert not any(scans_correctly(emulator.cupy, 2000, "no_wait") for _ in range(20))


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
    inner_view = emulator.cupy.zeros(8, np.int32)[2:6]
    with fault(message):
        run_statement(emulator.cupy, statement, inner_view)


def test_shared_memory_starts_poisoned(emulator):
    out = emulator.cupy.zeros(32, np.int32)
    for _ in range(2):
        run_statement(
            emulator.cupy, "__shared__ int s[32]; int i = threadIdx.x; out[i] = s[i]; s[i] = 0", out
        )
        assert set(out.view(np.uint8).tolist()) == {0xA5}


@pytest.mark.parametrize(
    ("statement", "opcode"),
    [
        ("__threadfence()", "membar"),
        ("*(float*)out = __sinf(out[1])", "sin.approx"),
        ("*out = clock()", "%clock"),
    ],
)
def test_an_unknown_instruction_is_an_error(emulator, statement, opcode):
    with fault(f"does not know.*{opcode}"):
        run_statement(emulator.cupy, statement, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cupy, a: {"args": a[:3]}, "4 arguments, not 3"),
        (lambda cupy, a: {"args": (a[0], 8, *a[2:])}, "argument 1, of type int, has dtype int64"),
        (
            lambda cupy, a: {"args": (a[0], cupy.asarray(a[1]), *a[2:])},
            "argument 1, of type int, is a ndarray",
        ),
        (lambda cupy, a: {"args": (*a[:3], a[3].view(np.int64))}, "argument 3, .* has dtype int64"),
        (lambda cupy, a: {"args": (a[0][::2], *a[1:])}, "argument 0, .* is not contiguous"),
        (
            lambda cupy, a: {"args": (a[0].get(), *a[1:])},
            "argument 0, .* is not an array on the current device",
        ),
        (lambda cupy, a: {"grid": (0,)}, "an empty grid"),
        (lambda cupy, a: {"block": (1025,)}, "cannot launch"),
        (lambda cupy, a: {"block": (8, 8)}, "1-D"),
        (lambda cupy, a: {"shared_mem": 48 * 1024 + 1}, "over 48 KB"),
    ],
)
def test_wrong_launch_is_refused(emulator, change, message):
    args = (emulator.cupy.zeros(8, np.uint8), np.int32(8), np.int32(1), emulator.cupy.zeros(1, np.uint64))
    launch = {"grid": (1,), "block": (32,), "args": args, "shared_mem": 4}
    histogram = kernel(emulator.cupy, "histogram<Bug::none>")
    emulator.counts.reset()
    histogram(**launch)
    with fault(message):
        histogram(**launch | change(emulator.cupy, args))
    assert emulator.counts.kernels["histogram<Bug::none>"] == 1
