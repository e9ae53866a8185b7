"""Empty databases. PostgreSQL's is on a server that the tests start for themselves."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing
from glob import glob
from pathlib import Path

import pytest

_NOBODY = 65534


def _postgresql_programs():
    """The folder of the server on the PATH, or else of Debian's, which is not on it."""
    folders = [*os.get_exec_path(), *sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    if server := shutil.which("postgres", path=os.pathsep.join(folders)):
        return Path(server).resolve().parent
    reason = "needs a PostgreSQL server, and `postgres` is not on the PATH"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def postgresql_server():
    """Gives a function that connects. The server listens only on a socket in a folder of its own."""
    import psycopg

    programs = _postgresql_programs()
    # A socket's path must be short, and pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        process = {"cwd": folder, "env": {"PGDATA": f"{folder}/data"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            os.chown(folder, _NOBODY, _NOBODY)
            process |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        options = ["--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *options], check=True, **process)

        def connect():
            return psycopg.connect(host=folder, hostaddr="", port=5432, user="tests", dbname="postgres")

        options = ["-k", folder, "-h", "", "-F", "--log_min_messages=fatal"]
        with subprocess.Popen([programs / "postgres", *options], **process) as server:
            try:
                _wait_until_ready(server, connect)
                yield connect
            finally:
                server.send_signal(signal.SIGQUIT)


def _wait_until_ready(server, connect):
    import psycopg

    deadline = time.monotonic() + 60
    while True:
        try:
            return connect().close()
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@pytest.fixture
def postgresql(postgresql_server):
    """A connection whose work is never committed."""
    with closing(postgresql_server()) as connection:
        yield connection


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    from tests.export.databases import connect

    if request.param == "postgresql":
        yield request.getfixturevalue("postgresql")
    else:
        with connect(request.param) as connection:
            yield connection
