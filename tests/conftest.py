"""Fixtures that run one test body on NumPy, on the CUDA emulator and on a real GPU."""

import functools
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.emulator import stand_in, why_unavailable

settings.register_profile(
    "gputree",
    derandomize=True,
    deadline=None,
    database=None,
    # A device fixture serves all of a test's examples, and the first one may compile kernels.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("gputree")

CUDA_DEVICES = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


@pytest.fixture
def emulator(monkeypatch):
    """The stand-in, installed as `cupy` for one test, with its `counts`, `memory` and `schedule`."""
    if reason := why_unavailable():
        pytest.skip(reason)
    for name, module in stand_in().items():
        monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["cupy"]


@functools.cache
def _why_no_gpu():
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # raises when there is none
    except (ImportError, RuntimeError) as error:
        return f"no usable GPU: {error}"
    return None


def _set_up_device(request):
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    elif request.param == "gpu" and (reason := _why_no_gpu()):
        pytest.skip(reason)
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", *CUDA_DEVICES])
def device(request):
    """A value for `device=`: the CPU, the emulator, and a real GPU."""
    return _set_up_device(request)


@pytest.fixture(params=CUDA_DEVICES)
def cuda(request):
    """A value for `device=`: the emulator, and a real GPU."""
    return _set_up_device(request)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "emulator" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.emulated)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI the emulator is the only proof that the kernels work, so it may not be skipped."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") and item.get_closest_marker("emulated"):
        report.outcome = "failed"
        report.longrepr = f"An emulated test may not skip in CI. {report.longrepr[2]}"
    return report
