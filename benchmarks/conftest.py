import pytest

from benchmarks.contenders import OURS
from gputree.versions import versions


@pytest.fixture
def timed(benchmark, contender):
    """``timed(work, function)`` times one contender at a named piece of work, and returns the result.

    The report takes the best round. A peer's slow fits get one round, unless ``rounds`` says otherwise.
    """

    def run(work, function, rounds=None):
        benchmark.group, benchmark.extra_info["contender"] = work, contender
        return benchmark.pedantic(function, rounds=rounds or (3 if contender.startswith(OURS) else 1))

    return run


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["versions"] = versions()
