import io
import os
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from tests.formats import FIXTURE_DIRECTORY

DOCUMENT_TYPES = {
    "model-1.hmodel": Model,
    "workspace-1.hnet": Workspace,
    "lesson-1.hlesson": Lesson,
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes, modes or limits")


@dataclass(frozen=True)
class Note:
    text: str
    number: float
    tags: frozenset[int]
    values: tuple[Array, ...]


NOTE = Note("old", 1, frozenset(), (np.arange(3),))


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def encode_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.fixture
def saved_path(tmp_path):
    storage.save_document(tmp_path / "note", "note", NOTE)
    return tmp_path / "note"


@given(
    st.text(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.frozensets(st.integers()),
    arrays.arrays(
        st.sampled_from(["?", "u1", "i8", "f4", ">f8"]),
        arrays.array_shapes(min_side=0),
        elements={"allow_nan": False, "allow_infinity": False},
    ),
)
def test_round_trip_preserves_values(tmp_path_factory, text, number, tags, array):
    path = tmp_path_factory.mktemp("trip") / "größe"
    storage.save_document(path, "note", Note(text, number, tags, (array, array.T, array)))
    note = storage.load_document(path, "note", Note)
    assert (note.text, note.number, note.tags) == (text, number, tags)
    np.testing.assert_array_equal(note.values[1], array.T, strict=True)
    assert note.values[0] is note.values[2]


@pytest.mark.parametrize("name", DOCUMENT_TYPES)
@given(fraction=st.floats(0, 0.999), byte=st.integers(0, 255), truncate=st.booleans())
def test_corrupt_file_gives_one_line_error(tmp_path_factory, name, fraction, byte, truncate):
    path, data = tmp_path_factory.mktemp("damaged") / name, (FIXTURE_DIRECTORY / name).read_bytes()
    offset = int(fraction * len(data))
    path.write_bytes(data[:offset] + (b"" if truncate else bytes([byte]) + data[offset + 1 :]))
    try:
        assert isinstance(load_file(path), DOCUMENT_TYPES[name])
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"document.json": '{"kind": "note", "version": 99}'}, "saved by a newer HNet Viewer"),
        ({"document.json": '{"kind": "x\\ny", "version": 1}'}, "is a x y, not a note"),
        ({"document.json": "[" * 100_000}, "damaged"),
        ({"document.json": bytes(33 << 20)}, "too large when decompressed"),
        ({"0.npy": encode_npy(np.array([print]))}, "allow_pickle"),
        ({"0.npy": encode_npy(np.array([np.nan]))}, "finite numbers"),
    ],
    ids=range(6),
)
def test_invalid_documents_are_rejected(saved_path, change, cause):
    write_members(saved_path, read_members(saved_path) | change)
    with pytest.raises(InputError, match=f"note: .*{cause}"):
        storage.load_document(saved_path, "note", Note)


def test_arrays_are_never_read_from_outside_the_archive(saved_path):
    members = read_members(saved_path)
    (saved_path.parent / "0.npy").write_bytes(members.pop("0.npy"))
    for name in ("0.npy", (saved_path.parent / "0.npy").as_posix()):
        text = members["document.json"].replace(b"0.npy", name.encode())
        with pytest.raises(InputError, match="damaged"):
            storage.load_document(write_members(saved_path, {"document.json": text}), "note", Note)


def test_unbounded_compression_method_is_rejected(saved_path):
    write_members(saved_path, read_members(saved_path), zipfile.ZIP_BZIP2)
    with pytest.raises(InputError, match="Deflate"):
        storage.load_document(saved_path, "note", Note)


def test_an_interrupted_save_leaves_only_the_old_file(saved_path):
    with pytest.raises(KeyboardInterrupt), storage.atomic_write(saved_path) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert list(saved_path.parent.iterdir()) == [saved_path]
    assert storage.load_document(saved_path, "note", Note).text == "old"


@posix_only
def test_a_full_disk_or_a_kill_leaves_the_old_file(saved_path):
    script = """
import os, resource, sys, hnet_viewer as hv, hnet_viewer.storage
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    hv.Model.default("paper").save(sys.argv[1])
except hv.InputError as error:
    print(error, os.listdir(os.path.dirname(sys.argv[1])), flush=True)
with hv.storage.atomic_write(sys.argv[1]) as temporary_path:
    temporary_path.write_text("half")
    os.kill(os.getpid(), 9)
"""
    process = subprocess.run(
        [sys.executable, "-c", script, saved_path], capture_output=True, text=True
    )
    assert process.returncode == -9
    assert "note: cannot be saved" in process.stdout and "['note']" in process.stdout
    assert storage.load_document(saved_path, "note", Note).text == "old"


@posix_only
def test_saving_through_a_link_keeps_the_link_and_the_mode(saved_path):
    link = saved_path.with_name("link.png")
    link.symlink_to(saved_path)
    saved_path.chmod(0o600)
    with storage.atomic_write(link) as temporary_path:
        temporary_path.write_text(temporary_path.suffix)
    assert (link.is_symlink(), saved_path.read_text()) == (True, ".png")
    assert saved_path.stat().st_mode & 0o777 == 0o600


@posix_only
def test_fifo_is_rejected_without_blocking(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for operation in (load_file, Model.load, Model.default().save):
        with pytest.raises(InputError, match="not a regular file"):
            operation(pipe)
    assert pipe.is_fifo()


@pytest.mark.skipif(os.name != "nt", reason="only Windows locks open files")
def test_check_savable_rejects_a_locked_file(saved_path):
    with saved_path.open("rb"), pytest.raises(InputError, match="open in another program"):
        storage.check_savable(saved_path)
    storage.check_savable(saved_path)


def test_read_only_file_is_not_replaced(saved_path):
    saved_path.chmod(0o400)
    if os.access(saved_path, os.W_OK):
        pytest.skip("this user may write any file")
    with pytest.raises(InputError, match="it is read-only"):
        storage.save_document(saved_path, "note", NOTE)


@pytest.mark.parametrize(("failure_count", "expected"), [(3, "new"), (100, "old")])
def test_replacing_retries_while_windows_holds_the_file(
    saved_path, monkeypatch, failure_count, expected
):
    error = PermissionError(13, "sharing violation")
    error.winerror = 32
    errors, replace_file = [error] * failure_count, os.replace

    def replace_unless_locked(*paths):
        if errors:
            raise errors.pop()
        replace_file(*paths)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    monkeypatch.setattr(storage.files, "_RETRY_DELAYS", [0] * 5)
    rejection = pytest.raises(InputError, match="open in another program")
    with rejection if expected == "old" else nullcontext():
        storage.save_document(saved_path, "note", Note("new", 1, frozenset(), ()))
    assert storage.load_document(saved_path, "note", Note).text == expected
    assert list(saved_path.parent.iterdir()) == [saved_path]
