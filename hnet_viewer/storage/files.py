"""Opening regular files, and atomic file replacement."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hnet_viewer.errors import InputError

type PathLike = str | os.PathLike[str]
_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32  # Windows error codes for a file that is held open.
_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)  # Seconds.

# The resources are inside the package in a wheel, and next to it in a checkout.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
RESOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "resources").is_dir() else _PACKAGE_DIRECTORY.parent
) / "resources"


def open_file(path: PathLike) -> IO[bytes]:
    """Open a regular file for binary reading. A pipe or device could block indefinitely."""
    _check_regular_file(Path(path))
    return Path(path).open("rb")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success.

    If the block raises, `path` is unchanged. An `OSError` becomes an `InputError`.
    """
    with _create_temporary_sibling(path) as (temporary_path, target):
        yield temporary_path
        with _retry_while_locked(temporary_path.open, "rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        _retry_while_locked(temporary_path.replace, target)


def check_savable(path: PathLike) -> None:
    """Raise the `InputError` that `atomic_write` would raise for `path`, leaving no file."""
    with _create_temporary_sibling(path):
        pass


@contextmanager
def _create_temporary_sibling(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield an empty temporary file next to the resolved `path`, and the resolved path."""
    target = Path(os.path.realpath(path))
    temporary_path = target.parent / f".{uuid.uuid4().hex[:12]}{Path(path).suffix}"
    try:
        _check_regular_file(target)
        if not target.parent.is_dir():
            raise OSError("its directory does not exist")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError("it is read-only")
        if target.exists():
            # A no-op, but on Windows it fails as replacing would.
            _retry_while_locked(target.rename, target)
        temporary_path.touch()
        try:
            yield temporary_path, target
        finally:
            _retry_while_locked(temporary_path.unlink, True)
    except OSError as error:
        cause = error.strerror or error
        if getattr(error, "winerror", None) == _SHARING_VIOLATION:
            cause = "it is open in another program, such as Excel; close it there"
        raise InputError(f"{path}: cannot be saved: {cause}") from error


def _retry_while_locked[Argument, Result](
    operation: Callable[[Argument], Result], argument: Argument
) -> Result:
    """Retry with backoff: on Windows, virus scanners and sync clients briefly lock new files."""
    for delay in _RETRY_DELAYS:
        try:
            return operation(argument)
        except OSError as error:
            if getattr(error, "winerror", None) not in (_ACCESS_DENIED, _SHARING_VIOLATION):
                raise
        time.sleep(delay)
    return operation(argument)


def _check_regular_file(path: Path) -> None:
    """Raise OSError if `path` exists and is not a regular file. A missing path is accepted."""
    if path.exists() and not path.is_file():
        raise OSError(None, "it is a directory" if path.is_dir() else "it is not a regular file")
