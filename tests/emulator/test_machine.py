"""The emulated machine: its memory, devices, streams and counts, and what it needs to start."""

import subprocess
import sys

import numpy as np
import pytest

from tests.emulator import install


def test_new_memory_is_poisoned(emulator):
    emulator.cupy.zeros(4, np.uint8)  # the pool gives this block out again
    assert emulator.cupy.empty(4, np.uint8).tolist() == [0xA5] * 4


def test_any_one_allocation_can_fail(emulator):
    emulator.memory.fail_at(2)
    emulator.cupy.empty(1)
    with pytest.raises(MemoryError):
        emulator.cupy.empty(1)
    assert emulator.cupy.ones(1).item() == 1


def test_float_sums_differ_from_numpy_as_on_a_gpu(emulator):
    values = np.random.default_rng(0).normal(size=5000)
    assert 0 < abs(emulator.cupy.asarray(values).cumsum().get() - values.cumsum()).max() < 1e-9


def test_an_array_of_another_device_is_refused(emulator):
    with emulator.cupy.cuda.Device(1):
        elsewhere = emulator.cupy.ones(3)
    with pytest.raises(ValueError, match="device"):
        elsewhere + 1


def test_a_lazy_machine_shows_a_missing_wait(emulator):
    cupy, emulator.is_lazy = emulator.cupy, True
    values = cupy.zeros(1)
    assert values.item() == 0
    with cupy.cuda.Stream(non_blocking=True) as side:
        values += 1
    assert values.item() == 0
    side.synchronize()
    assert values.item() == 1


def test_work_is_counted(emulator):
    values = emulator.cupy.ones(1000)
    emulator.counts.reset()
    (values + values).get()
    counts = emulator.counts
    assert (counts.calls, counts.waits, counts.global_bytes, counts.bytes_to_host) == (2, 1, 24_000, 8000)
    assert 5000 < counts.instructions < 100_000


def test_another_version_of_cupy_is_refused(monkeypatch):
    monkeypatch.setattr("tests.emulator.CUPY_VERSION", "99.0")
    with pytest.raises(RuntimeError, match=r"written for cupy-cuda13x 99\.0, but found"):
        install.__wrapped__()


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_without_a_compiler_tests_skip_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-rs",
        "-pno:cacheprovider",
        f"{__file__}::test_work_is_counted",
    ]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert outcome in output and "the CUDA emulator needs" in output
