"""Undoes, for a while, a setting of Dask's that makes NumPy several times slower.

A nanny tells glibc to return all freed memory at once, so every temporary array is faulted in afresh.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LOCK = threading.Lock()
_n_users = 0


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Sets the limits that glibc would reach by itself. The last thread to leave puts the nanny's back."""
    global _n_users
    trim_threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_")
    if not trim_threshold or platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    with _LOCK:
        _n_users += 1
        glibc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    try:
        yield
    finally:
        with _LOCK:
            _n_users -= 1
            if not _n_users:
                glibc.mallopt(_M_MMAP_THRESHOLD, 128 * 2**10)
                glibc.mallopt(_M_TRIM_THRESHOLD, int(trim_threshold))
                glibc.malloc_trim(0)
