"""Draws labeled bounding boxes with Qt, which supports labels in any writing system."""

from collections.abc import Sequence
from typing import cast

import cv2
from PyQt6.QtCore import QPointF, QRectF
from PyQt6.QtGui import QFont, QImage, QPainter
from PyQt6.sip import voidptr

from hnet_viewer.arrays import Array, Box
from hnet_viewer.gui import theme
from hnet_viewer.gui.app import get_application
from hnet_viewer.gui.panels import overlays


def draw_labeled_boxes(image: Array, boxes: Sequence[tuple[str, Box]]) -> Array:
    """Return the grayscale `image` (range 0 to 1) as uint8 RGB with labeled boxes.

    `boxes` holds (label, box) pairs in pixels. Earlier boxes are drawn on top.
    """
    get_application(needs_display=False)
    rgb = cv2.cvtColor(cv2.convertScaleAbs(image, alpha=255), cv2.COLOR_GRAY2RGB)
    height, width = image.shape
    memory = cast(bytes, voidptr(rgb.ctypes.data))  # QImage does not copy a pointer's data.
    canvas = QImage(memory, width, height, 3 * width, QImage.Format.Format_RGB888)
    scale, font = max(round(max(width, height) / 640), 1), QFont()
    font.setPixelSize(13 * scale)
    with QPainter(canvas) as painter:
        painter.setClipRect(canvas.rect())
        for text, box in reversed(boxes):
            rect = QRectF(QPointF(*box[:2]), QPointF(*box[2:]))
            overlays.draw_rect(painter, rect, theme.SKY_BLUE, 2 * scale)
            overlays.draw_label(painter, rect, text, theme.SKY_BLUE, font)
    return rgb
