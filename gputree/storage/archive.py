"""The container: a zip of one JSON header and some .npy arrays."""

import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from gputree.memory import require_host_memory

HEADER = "model.json"
_MEMORY_PER_JSON_BYTE = 40


def write_archive(path: str | os.PathLike, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Entries have a fixed date, so the same model gives the same bytes."""
    text = json.dumps(header, allow_nan=False, separators=(",", ":"))
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                npy.write_array_header_1_0(entry, npy.header_data_from_array_1_0(array))
                entry.write(array.reshape(-1).view(np.uint8).data)


@contextmanager
def _replacing(path: str | os.PathLike) -> Iterator[IO[bytes]]:
    """A new file that takes the place of ``path`` once it is whole and on disk."""
    target = Path(os.path.realpath(path))  # write through a link, as open() does
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot save to {path}: it exists and is not a writable file.")
    temporary = target.with_name(f".gputree-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def open_archive(file: IO[bytes]) -> zipfile.ZipFile:
    start = file.read(2)
    if start != b"PK":
        hint = " (it looks like a pickle: use pickle or joblib)" if start.startswith(b"\x80") else ""
        raise ValueError(f"it is not a file written by gputree's save{hint}" if start else "it is empty")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise ValueError("it is truncated or damaged") from error
    if HEADER not in archive.namelist():
        raise ValueError("it is not a file written by gputree's save")
    # Checking an array can take as much memory again as the array itself.
    sizes = (
        entry.file_size * (_MEMORY_PER_JSON_BYTE if entry.filename == HEADER else 2)
        for entry in archive.infolist()
    )
    require_host_memory(sum(sizes), "Loading this model")
    return archive


def read_header(archive: zipfile.ZipFile) -> Any:
    with archive.open(HEADER) as entry:
        return json.loads(entry.read(archive.getinfo(HEADER).file_size))


def read_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays = {}
    for info in archive.infolist():
        if not info.filename.endswith(".npy"):
            continue
        with archive.open(info) as entry:
            npy.read_magic(entry)
            shape, _, dtype = npy.read_array_header_1_0(entry)
            # An array must fill its entry exactly. Then it is no larger than the size that was checked
            # against memory, and it is read to the end, where zipfile tests the checksum.
            if dtype.hasobject or entry.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
                raise ValueError(f"{info.filename} does not hold the plain array that its header describes")
            entry.seek(0)
            arrays[info.filename.removesuffix(".npy")] = npy.read_array(entry, allow_pickle=False)
    return arrays
