"""Refuse work that cannot fit in host memory before it starts."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_ALWAYS_FITS = 64 * 2**20
_MEMORY_INFO = Path("/proc/meminfo")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller name (empty in cgroup v2): the limit's file, the usage's file, the statistic for file cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_RESIDENT_LIMIT: ContextVar[int | None] = ContextVar("resident_limit", default=None)


def format_bytes(n: float) -> str:
    """Write a size for people, such as ``1.5 GiB``."""
    if n < 1024:
        return f"{n:.0f} bytes"
    power = min((int(n).bit_length() - 1) // 10, 5)
    return f"{n / 1024**power:.1f} {'KMGTP'[power - 1]}iB"


def require_host_memory(n_bytes: float, what: str) -> None:
    """Raise ``MemoryError`` if this process cannot get ``n_bytes`` more.

    Parameters
    ----------
    n_bytes : int
        The size of the allocations to come.
    what : str
        What they are for: the subject of the error message.
    """
    if n_bytes < _ALWAYS_FITS:
        return
    available = available_host_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{what} needs {format_bytes(n_bytes)} of memory, and {format_bytes(available)} is available"
        )


@contextmanager
def explaining_shortage(what: str) -> Iterator[None]:
    """Restate a failed allocation, which names only the last small array, as a refusal of the whole job.

    Not every size is known in advance: that of a tree depends on the data.
    """
    capped_room = min(address_headrooms(), default=0)  # read now, since freed memory may stay mapped
    try:
        yield
    except MemoryError as error:
        if type(error) is MemoryError and error.args:  # one of our own refusals; NumPy raises a subclass
            raise
        traceback.clear_frames(error.__traceback__)  # frees the job's arrays
        available = format_bytes(max(capped_room, available_host_memory()))
        raise MemoryError(
            f"{what} needs more than the {available} of memory that is available. "
            "Use less data or smaller trees (max_depth, min_samples_leaf)."
        ) from None


@contextmanager
def resident_limit(n_bytes: int | None) -> Iterator[None]:
    """Within the block, respect a limit on the process's resident memory that the system does not know of."""
    token = _RESIDENT_LIMIT.set(n_bytes)
    try:
        yield
    finally:
        _RESIDENT_LIMIT.reset(token)


def available_host_memory() -> int:
    """The bytes that this process can still get."""
    return max(0, min(_headrooms()))


def _headrooms() -> Iterator[int]:
    """The bytes left under each limit that applies to this process."""
    if limit := _RESIDENT_LIMIT.get():
        import psutil

        yield limit - psutil.Process().memory_info().rss
    if not _MEMORY_INFO.exists():
        import psutil

        yield psutil.virtual_memory().available
        return
    yield _kibibytes(_MEMORY_INFO, "MemAvailable")
    yield from address_headrooms()
    if _OWN_CGROUPS.exists():
        yield from _cgroup_headrooms()


def address_headrooms() -> Iterator[int]:
    """The bytes left under ``ulimit -v`` and ``ulimit -d``, which also count memory that is never touched."""
    if sys.platform == "linux":
        import resource

        for kind, usage in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
            limit, _ = resource.getrlimit(kind)
            if limit != resource.RLIM_INFINITY:
                yield limit - _kibibytes(Path("/proc/self/status"), usage)


def _kibibytes(path: Path, name: str) -> int:
    """A figure in kB from one of Linux's tables, in bytes."""
    return 1024 * int(path.read_text().partition(f"{name}:")[2].split()[0])


def _cgroup_headrooms() -> Iterator[int]:
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = _CGROUP_ROOT / controller / group
            try:
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
            except (OSError, ValueError):  # not mounted here, or the limit is "max"
                continue
            stat = folder / "memory.stat"
            words = stat.read_text().split() if stat.exists() else []
            # The kernel drops idle file cache before it refuses memory.
            yield free + (int(words[words.index(cache) + 1]) if cache in words else 0)
