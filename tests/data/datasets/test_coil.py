import hashlib
import socket
import zipfile

import cv2
import numpy as np
import pytest

from hnet_viewer.data.datasets import coil
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.errors import InputError
from hnet_viewer.progress import Cancelled


@pytest.fixture(autouse=True)
def mock_archive(http_server, tmp_path, monkeypatch):
    """Serve a small mock of the COIL-20 archive at the second of two loopback URLs."""
    path = http_server.directory / coil.ARCHIVE_NAME
    png_data = cv2.imencode(".png", np.pad(np.full((24, 24), 200, np.uint8), 4))[1].tobytes()
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("obj1__0", "obj1__1", "obj2__0"):
            archive.writestr(f"coil-20-proc/{name}.png", png_data)
        archive.writestr("padding", bytes(300_000))
    monkeypatch.setattr(coil, "ARCHIVE_BYTES", path.stat().st_size)
    monkeypatch.setattr(
        coil, "URLS", (f"{http_server.url}/moved.zip", f"{http_server.url}/{coil.ARCHIVE_NAME}")
    )
    monkeypatch.setattr(coil, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(coil, "get_cache_directory", lambda: tmp_path / "cache")
    return path


def test_the_archive_is_downloaded_once_with_progress(http_server):
    reports = []
    objects, _ = load_objects("coil-20", lambda *report: reports.append(report))
    assert (objects.name, objects.labels) == ("coil-20", ("obj1", "obj2"))
    assert any("Downloading" in activity for _, activity in reports)
    assert [fraction for fraction, _ in reports] == sorted(fraction for fraction, _ in reports)
    load_objects("coil-20")
    assert http_server.requests == ["/moved.zip", f"/{coil.ARCHIVE_NAME}"]


def test_a_corrupt_cached_file_is_replaced(mock_archive):
    coil.fetch_coil().write_bytes(b"half")
    assert coil.fetch_coil().read_bytes() == mock_archive.read_bytes()


def test_an_oversized_download_is_stopped(monkeypatch):
    monkeypatch.setattr(coil, "ARCHIVE_BYTES", 10)
    with pytest.raises(InputError, match="could not be downloaded"):
        coil.fetch_coil()


def test_a_file_with_the_wrong_checksum_is_not_cached(mock_archive):
    mock_archive.write_bytes(b"<html>Moved</html>")
    with pytest.raises(InputError, match="checksum"):
        coil.fetch_coil()
    assert not any(coil.get_cache_directory().iterdir())


def test_cancellation_leaves_the_cache_empty():
    def raise_cancelled(fraction, activity):
        if fraction:
            raise Cancelled

    with pytest.raises(Cancelled):
        coil.fetch_coil(raise_cancelled)
    assert not any(coil.get_cache_directory().iterdir())


def test_the_offline_error_explains_the_manual_download(monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            coil, "URLS", (f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/a.zip",)
        )
        with pytest.raises(InputError, match=r"no connection.*choose that zip or its directory"):
            coil.fetch_coil()
