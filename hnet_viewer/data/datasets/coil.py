"""Cached download of COIL-20 (Nene, Nayar and Murase, Columbia University, 1996)."""

from dataclasses import dataclass
from pathlib import Path

import platformdirs
lazy import pooch

from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback, ignore_progress

ARCHIVE_NAME = "coil-20-proc.zip"
URLS = tuple(
    f"https://{site}/databases/SLAM_coil-20_coil-100/coil-20/{ARCHIVE_NAME}"
    for site in ("cave.cs.columbia.edu/old", "www.cs.columbia.edu/CAVE")
)
SHA256 = "517c5594820eb40066ba0ff6842e7f09392bf7fde849bf9cb9c28445b0f29e88"
ARCHIVE_BYTES = 12_684_276
_TIMEOUT_SECONDS = 10


def get_cache_directory() -> Path:
    """Return the per-user cache directory of the app."""
    return platformdirs.user_cache_path("hnet-viewer", appauthor=False)


def fetch_coil(progress: ProgressCallback = ignore_progress) -> Path:
    """Return the path of the COIL-20 zip, downloading it unless the cached checksum matches.

    Raises `InputError` if all `URLS` fail.
    """
    pooch.get_logger().setLevel("ERROR")
    for url in URLS:
        progress(0, "Fetching COIL-20")
        downloader = pooch.HTTPDownloader(
            progressbar=_PoochProgressAdapter(progress),
            chunk_size=1 << 16,
            timeout=_TIMEOUT_SECONDS,
        )
        try:
            return Path(
                pooch.retrieve(
                    url, SHA256, ARCHIVE_NAME, get_cache_directory(), downloader=downloader
                )
            )
        except OSError as error:  # Includes `requests` errors, which have no `strerror`.
            cause = error.strerror or "no connection, or an HTTP error"
        except ValueError:
            cause = "the downloaded file has the wrong checksum"
    raise InputError(
        f"COIL-20 could not be downloaded ({cause}). Download {URLS[0]} manually, then choose "
        f"that zip or its directory as the dataset, or put the zip in {get_cache_directory()}"
    )


@dataclass
class _PoochProgressAdapter:
    """Adapter from pooch's progress bar interface to a `ProgressCallback`."""

    progress: ProgressCallback
    total: int = 0
    received_bytes: int = 0

    def update(self, byte_count: int) -> None:
        """Add a chunk of `byte_count` bytes. Raise ValueError above twice `ARCHIVE_BYTES`."""
        self.received_bytes += byte_count
        if self.received_bytes > 2 * ARCHIVE_BYTES:
            raise ValueError("the download exceeds twice ARCHIVE_BYTES")
        self.progress(min(self.received_bytes / ARCHIVE_BYTES, 1), "Downloading COIL-20")

    def reset(self) -> None:
        self.received_bytes = 0

    def close(self) -> None:
        self.progress(1, "Checking COIL-20")
