"""Checks that a command makes before it starts its computation: output paths and Qt."""

from collections.abc import Collection, Iterable
from importlib import import_module
from pathlib import Path

from hnet_viewer import storage
from hnet_viewer.data.io.decoding import IMAGE_SUFFIXES
from hnet_viewer.errors import InputError


def check_outputs(
    outputs: Iterable[Path],
    suffixes: Collection[str] = (),
    inputs: Iterable[storage.PathLike | None] = (),
) -> None:
    """Raise `InputError` if one of `outputs` is not writable or would overwrite one of `inputs`.

    If `suffixes` is not empty, each output must end in one of them. A directory in `inputs`
    protects all images below it.
    """
    input_ids = {_get_file_id(path) for path in filter(None, inputs)} - {None}
    for output in outputs:
        if suffixes and output.suffix.lower() not in suffixes:
            raise InputError(
                f"{output}: the output must end in one of {', '.join(suffixes)}, "
                f"got {output.suffix!r}"
            )
        storage.check_savable(output)
        directories = output.resolve().parents if output.suffix.lower() in IMAGE_SUFFIXES else ()
        if output.exists() and input_ids & {_get_file_id(path) for path in (output, *directories)}:
            raise InputError(
                f"{output}: is an input, and would be overwritten. Choose another output"
            )


def check_qt() -> None:
    """Raise `InputError` if Qt or one of its system libraries is missing."""
    try:
        import_module("PyQt6.QtWidgets")
    except ImportError as error:
        raise InputError(
            f"Qt cannot start ({error}). Run scripts/setup to install its libraries"
        ) from error


def _get_file_id(path: storage.PathLike) -> tuple[int, int] | None:
    """Return (device, inode) of `path`, which all its links share; None if it does not exist."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
