"""Writing is atomic, and a damaged or foreign file is refused."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest

import gputree
from gputree import memory
from gputree.storage.writer import VERSION
from tests.storage.support import assert_same, fitted, read_parts, write_parts


@pytest.fixture(scope="module")
def model():
    return fitted("DecisionTreeClassifier", max_depth=2)[0]


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_alone(path, monkeypatch, step, error):
    def fail(*_):
        raise error

    before, other = path.read_bytes(), fitted("DecisionTreeRegressor", max_depth=1)[0]
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        other.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_permissions_and_links_are_as_with_open(model, path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.write_bytes(b"")
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o600)
    link.symlink_to(plain)
    model.save(str(link))
    assert link.is_symlink()
    assert plain.stat().st_mode & 0o777 == 0o600
    assert plain.read_bytes() == path.read_bytes()


def test_bad_paths(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        model.save(tmp_path / "absent" / "model")
    with pytest.raises(PermissionError, match="not a writable file"):
        model.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        gputree.load(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for length in [*range(2, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"Cannot load .*model: it is truncated"):
            gputree.load(path)


def test_a_changed_byte_never_changes_the_model(model, path):
    whole, n_refused = path.read_bytes(), 0
    for position in range(0, len(whole), 17):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            loaded = gputree.load(path)
        except (ValueError, MemoryError):
            n_refused += 1
        else:
            assert_same(loaded, model)  # such as an entry's date
    assert n_refused > len(whole) / 17 / 2


def test_foreign_files(model, path):
    npz = io.BytesIO()
    np.savez(npz, a=np.zeros(1))
    for content, message in [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "not a file written by gputree"),
        (npz.getvalue(), "not a file written by gputree"),
        (pickle.dumps(model), "looks like a pickle"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            gputree.load(path)
    write_parts(path, ["layers"], {})
    with pytest.raises(ValueError, match="not a file written by gputree"):
        gputree.load(path)


def test_a_newer_version_in_a_file_or_a_pickle(model, path):
    write_parts(path, {"format": "gputree", "version": VERSION + 1}, {})
    with pytest.raises(ValueError, match=rf"format version {VERSION + 1}.*Upgrade gputree"):
        gputree.load(path)
    state = model.__getstate__()
    state["__gputree__"]["header"]["version"] = VERSION + 1
    with pytest.raises(ValueError, match=r"pickled DecisionTreeClassifier.*Upgrade gputree"):
        gputree.DecisionTreeClassifier().__setstate__(state)


def test_an_array_of_objects_is_not_unpickled(path):
    header, arrays = read_parts(path)
    write_parts(path, header, arrays | {"trees/gain": np.array([None])})
    with pytest.raises(ValueError, match=r"gain\.npy does not hold the plain array"):
        gputree.load(path)


def test_an_array_that_claims_more_than_it_holds(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("arrays/9.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(
            entry, {"descr": "<f8", "fortran_order": False, "shape": (10**14,)}
        )
    with pytest.raises(ValueError, match="does not hold the plain array"):
        gputree.load(path)


def test_a_model_too_large_for_memory(path, monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_host_memory", lambda: 1000)
    with pytest.raises(MemoryError, match=r"Loading this model needs .* KiB"):
        gputree.load(path)
