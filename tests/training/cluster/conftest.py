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


@pytest.fixture
def processes(_processes):
    """A client with two worker processes, even if an earlier test has killed one."""
    from tests.clusters import wait_until_settled

    wait_until_settled(_processes)
    return _processes
