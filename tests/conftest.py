"""Fixtures that run one test body on NumPy, on the CUDA emulator and on a real GPU."""

import contextlib
import gc
import importlib
import os
import re

import pytest
from hypothesis import HealthCheck, settings

from tests.emulator import install, machine, why_unavailable

settings.register_profile(
    "gputree",
    derandomize=True,
    deadline=None,
    database=None,
    # A device fixture serves all of a test's examples, and the first one may compile kernels.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("gputree")

OPTIONAL_LIBRARIES = (
    "pandas|polars|pyarrow|matplotlib|duckdb|psycopg|onnx|onnxruntime|shap|dask|distributed|cloudpickle"
    "|tqdm|psutil"
)
CUDA_DEVICES = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


def _runs_on_a_card(config):
    """CuPy can have only one driver in a process. ``pytest -m gpu`` gives it the real one."""
    return config.option.markexpr.split()[:1] == ["gpu"]


@pytest.fixture
def emulator():
    """The emulated machine, with two GPUs. Outside such a test it has none, so "auto" takes the CPU."""
    if reason := why_unavailable():
        pytest.skip(reason)
    machine.reset()
    install().get_default_memory_pool().free_all_blocks()
    yield machine
    machine.reset(n_devices=0)


def _set_up_device(request):
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", *CUDA_DEVICES])
def device(request):
    """A value for `device=`: the CPU, the emulator, and a real GPU."""
    return _set_up_device(request)


@pytest.fixture(params=CUDA_DEVICES)
def cuda(request):
    """A value for `device=`: the emulator, and a real GPU."""
    return _set_up_device(request)


@pytest.fixture
def cupy(cuda):
    """CuPy, on the emulator and on a real GPU."""
    return importlib.import_module("cupy")


def pytest_configure(config):
    """The emulator must come before any import of CuPy. If it cannot, its tests fail with the reason."""
    if not _runs_on_a_card(config) and not why_unavailable():
        with contextlib.suppress(RuntimeError):
            install()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "emulator" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.emulated)
    if not _runs_on_a_card(config):
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def pytest_collection_finish():
    """The modules and tests live until the end, so the garbage collector need not search them again."""
    gc.freeze()


def _skip_for_an_absent_library(report, path):
    """A GPU machine may be offline, with few of the test extra's libraries. CI has them all."""
    absent = report.failed and re.search(rf"No module named '({OPTIONAL_LIBRARIES})\b", report.longreprtext)
    if absent and not os.environ.get("CI"):
        report.outcome, report.longrepr = "skipped", (str(path), 0, f"needs {absent[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skip_for_an_absent_library((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI the emulator is the only proof that the kernels work, so it may not be skipped."""
    report = _skip_for_an_absent_library((yield), item.path)
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") and item.get_closest_marker("emulated"):
        report.outcome = "failed"
        report.longrepr = f"An emulated test may not skip in CI. {report.longrepr[2]}"
    return report
