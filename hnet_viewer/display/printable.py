"""A printable page of the built-in objects, for testing detection with a camera."""

import cv2
import numpy as np
from PIL import Image

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import BUILTIN_LABELS, load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene

DPI = 150
_WIDTH, _HEIGHT = 1650, 1200  # Within both A4 and US Letter.
_COLUMNS, _ROWS, _MARGIN, _OBJECT_SIZE = 5, 4, 60, 220
_VIEW_INDEX = 68
_BACKGROUND_GRAY = 0.62  # Light objects would have no contrast on white.


def build_sheet_scene() -> Scene:
    """Return the page as a scene, with the ground truth of its objects."""
    page = np.full((_HEIGHT, _WIDTH), 255, np.uint8)
    page[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = round(255 * _BACKGROUND_GRAY)
    width, height = (_WIDTH - 2 * _MARGIN) / _COLUMNS, (_HEIGHT - 2 * _MARGIN) / _ROWS
    instances = []
    for index, label in enumerate(BUILTIN_LABELS):
        row, column = divmod(index, _COLUMNS)
        x, y = _MARGIN + (column + 0.5) * width, _MARGIN + (row + 0.5) * height
        instances.append(ObjectInstance(load_builtin_class(label), _VIEW_INDEX, x, y, _OBJECT_SIZE))
    instructions = "HNet Viewer: hold this page upright, so that it fills the camera image."
    cv2.putText(
        page,
        instructions,
        (_MARGIN, _HEIGHT - 28),
        cv2.FONT_HERSHEY_DUPLEX,
        0.7,
        60,
        1,
        cv2.LINE_AA,
    )
    return Scene(
        page / np.float32(255), tuple(instances), name="Printable sheet", has_ground_truth=True
    )


def printable_sheet() -> Array:
    """Render a page of all built-in objects, to print and show to a camera.

    Returns
    -------
    ndarray of uint8, shape (1200, 1650)
        Gray values. At 150 dpi the page fits both A4 and US Letter.

    Examples
    --------
    >>> from hnet_viewer.display.printable import printable_sheet
    >>> printable_sheet().shape
    (1200, 1650)
    """
    return cv2.convertScaleAbs(build_sheet_scene().image, alpha=255)


def write_sheet(path: storage.PathLike) -> None:
    """Write the page atomically to `path`, as PDF or PNG according to its extension."""
    with storage.atomic_write(path) as temporary_path:
        Image.fromarray(printable_sheet()).save(temporary_path, dpi=(DPI, DPI))
