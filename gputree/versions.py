"""A report of versions and devices, for bug reports and benchmarks."""

import platform
from importlib import metadata

from gputree.backends.cpu.threads import thread_count
from gputree.backends.devices import DeviceError, open_gpu
from gputree.memory import format_bytes

__version__ = "0.2.0"


def versions() -> dict[str, str]:
    """What ``show_versions`` prints."""
    report = {"gputree": __version__}
    report |= {
        package: metadata.version(package) for package in ("numpy", "scipy", "scikit-learn", "narwhals")
    }
    report["python"] = f"{platform.python_version()} on {platform.platform()}"
    report["cpu"] = f"{thread_count(None)} threads"
    try:
        cupy = open_gpu().xp
    except (DeviceError, MemoryError) as error:
        return report | {"cuda": str(error)}
    runtime = cupy.cuda.runtime
    report["cupy"] = cupy.__version__
    report["cuda"] = f"runtime {runtime.runtimeGetVersion()}, driver {runtime.driverGetVersion()}"
    for index in range(runtime.getDeviceCount()):
        card = runtime.getDeviceProperties(index)
        memory = format_bytes(card["totalGlobalMem"])
        report[f"cuda:{index}"] = f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory}"
    return report


def show_versions() -> None:
    """Print the versions of gputree and its dependencies, and the devices, or why no GPU can be used.

    Examples
    --------
    >>> import gputree
    >>> gputree.show_versions()  # doctest: +ELLIPSIS
         gputree: ...
           numpy: ...
    """
    for name, text in versions().items():
        print(f"{name:>12}: {text}")
