"""Loading of opened or dropped files, with the type detected from their content."""

from contextlib import suppress
from pathlib import Path

from hnet_viewer import storage
from hnet_viewer.data.io.images import read_working_image
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model

SUFFIXES = frozendict({"model": ".hmodel", "workspace": ".hnet", "lesson": ".hlesson"})


def is_dataset(path: Path) -> bool:
    """Return whether `path` is a directory, or a zip other than a model, workspace or lesson."""
    if path.is_dir():
        return True
    # `load_file` reports an unreadable file or a damaged document.
    with suppress(OSError, InputError), storage.open_file(path) as file:
        is_zip = file.read(2) == b"PK"
        return (
            is_zip
            and path.suffix.lower() not in SUFFIXES.values()
            and not storage.detect_document_kind(path)
        )
    return False


def load_file(path: Path) -> Scene | Model | Workspace | Lesson:
    """Load the model, workspace or lesson at `path`, or else load it as an image scene.

    The suffix decides only if the content does not identify the type.
    """
    suffix_kind = next(
        (kind for kind, suffix in SUFFIXES.items() if path.suffix.lower() == suffix), None
    )
    match storage.detect_document_kind(path) or suffix_kind:
        case "model":
            return Model.load(path)
        case "workspace":
            return Workspace.load(path)
        case "lesson":
            return Lesson.load(path)
    return Scene.from_working_image(read_working_image(path), path.name)
