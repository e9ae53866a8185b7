import pytest


@pytest.fixture(scope="module")
def threads():
    """A client with three workers in this process."""
    from tests.clusters import client_of_threads

    with client_of_threads(3) as client:
        yield client


@pytest.fixture(scope="module")
def _processes():
    from tests.clusters import client_of_processes

    with client_of_processes(2) as client:
        yield client
        client.wait_for_workers(2, timeout=60)  # a cluster that closes while it restarts a worker may hang


@pytest.fixture
def processes(_processes):
    """A client with two worker processes, even if an earlier test has killed one."""
    _processes.wait_for_workers(2, timeout=60)
    return _processes
