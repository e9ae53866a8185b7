import pytest

from gputree.backends.cpu import CpuBackend
from gputree.backends.devices import open_gpu


@pytest.fixture
def backend(device):
    with CpuBackend(2) if device == "cpu" else open_gpu() as opened:
        yield opened
