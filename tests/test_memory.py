import re
import subprocess
import sys

import pytest

from gputree import memory
from gputree.memory import format_bytes, require_host_memory

GIB = 2**30


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine with 8 GiB available, whose cgroup files the test writes."""
    (tmp_path / "meminfo").write_text(f"MemFree: 5 kB\nMemAvailable: {8 * 2**20} kB\n")
    monkeypatch.setattr(memory, "_MEMORY_INFO", tmp_path / "meminfo")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


@pytest.mark.parametrize(
    ("n", "text"),
    [(0, "0 bytes"), (1024, "1.0 KiB"), (1.5 * GIB, "1.5 GiB"), (2**41, "2.0 TiB"), (2**60, "1024.0 PiB")],
)
def test_format_bytes(n, text):
    assert format_bytes(n) == text


def test_refuses_only_what_exceeds_the_available_memory(cgroups):
    require_host_memory(8 * GIB, "The fit")
    with pytest.raises(MemoryError, match=r"^The fit needs 9.0 GiB of memory, and 8.0 GiB is available$"):
        require_host_memory(9 * GIB, "The fit")


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/pod/job",
            "pod/job/memory.max": "max",
            "pod/job/memory.current": GIB,
            "pod/memory.max": 4 * GIB,
            "pod/memory.current": 3 * GIB,
            "pod/memory.stat": f"anon 5\ninactive_file {GIB}",
        },
        {
            "own": "5:cpu:/\n4:memory:/not/mounted",
            "memory/memory.limit_in_bytes": 3 * GIB,
            "memory/memory.usage_in_bytes": GIB,
        },
    ],
    ids=["v2 parent with cache", "v1 container"],
)
def test_cgroup_limit_counts(cgroups, files):
    cgroups(files)
    with pytest.raises(MemoryError, match=r"2\.0 GiB is available"):
        require_host_memory(3 * GIB, "The fit")


def test_small_sizes_do_not_ask_the_system(monkeypatch):
    monkeypatch.setattr(memory, "available_host_memory", lambda: 0)
    require_host_memory(64 * 2**20 - 1, "The fit")
    with pytest.raises(MemoryError):
        require_host_memory(64 * 2**20, "The fit")


def test_other_systems_are_asked_through_psutil(monkeypatch, tmp_path):
    import psutil

    monkeypatch.setattr(memory, "_MEMORY_INFO", tmp_path / "absent")
    assert 0 < memory.available_host_memory() <= psutil.virtual_memory().total


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_address_space_limit_counts():
    script = f"""
import psutil, resource, runpy
require = runpy.run_path({memory.__file__!r})["require_host_memory"]
require(2**27, "Before")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**26,) * 2)
require(2**27, "After")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MemoryError: After needs 128.0 MiB" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
def test_forests_and_cross_validation_under_a_cap_finish_or_refuse():
    script = """
import resource, numpy as np, psutil, gputree
X = np.random.default_rng(0).normal(size=(60_000, 4))
models = gputree.ExtraTreesRegressor(5000, max_features=1), gputree.DecisionTreeRegressorCV(cv=2, max_depth=2)
for kind, usage in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
    for room, model in ((2**22, models[1]), (2**22, models[0]), (2**26, models[0]), (2**26, models[1])):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), usage) + room, hard))
        try:
            model.set_params(n_jobs=16, device="cpu").fit(X, X[:, 0])
            print("fitted")
        except MemoryError as error:
            print(error)
        resource.setrlimit(kind, (hard, hard))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    outcomes = result.stdout.splitlines()
    assert len(outcomes) == 8, result.stderr
    assert all(each == "fitted" or re.search("needs .* of memory.* is available", each) for each in outcomes)
    assert "needs more than" in outcomes[0] and "4999 more trees" in outcomes[2] and outcomes[3] == "fitted"
