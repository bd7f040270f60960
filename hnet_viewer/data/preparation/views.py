"""The pixel format of training views, and fitting of an object to the window.

A view is uint8 (side, side, 2): gray and straight alpha. It is resampled as float32 with
premultiplied alpha, so that transparent pixels do not bleed into the contour.
"""

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import resize_image

PATCH_SIZE = 64
"""Side in pixels of the network's input window."""


def premultiply_alpha(views: Array) -> Array:
    """Convert uint8 `views` (..., 2) to float32 in 0..1, with gray multiplied by alpha."""
    premultiplied: Array = views * np.float32(1 / 255)
    premultiplied[..., 0] *= premultiplied[..., 1]
    return premultiplied


def unpremultiply_alpha(premultiplied: Array) -> Array:
    """Convert float32 `premultiplied` (..., 2) to uint8 with straight alpha."""
    view: Array = premultiplied * 255
    view[..., 0] /= np.maximum(premultiplied[..., 1], 1 / 510)
    return np.asarray(view.round().clip(0, 255), np.uint8)


def letterbox_view(gray: Array, alpha: Array | None, box: tuple[int, int, int, int]) -> Array:
    """Return `box` (x0, y0, x1, y1) as a view, scaled to fit the window and centered in it.

    The aspect ratio is preserved. If `alpha` is None, the whole box is opaque.
    """
    x0, y0, x1, y1 = box
    gray = gray[y0:y1, x0:x1]
    alpha = np.ones_like(gray) if alpha is None else alpha[y0:y1, x0:x1]
    premultiplied = np.dstack([gray * alpha, alpha])
    scale = PATCH_SIZE / max(x1 - x0, y1 - y0)
    width, height = max(1, round((x1 - x0) * scale)), max(1, round((y1 - y0) * scale))
    left, top = (PATCH_SIZE - width) // 2, (PATCH_SIZE - height) // 2
    view = np.zeros((PATCH_SIZE, PATCH_SIZE, 2), np.uint8)
    view[top : top + height, left : left + width] = unpremultiply_alpha(
        resize_image(premultiplied, width, height)
    )
    return view
