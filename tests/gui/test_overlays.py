"""The labels that are drawn over images."""

from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QImage, QPainter

from hnet_viewer.gui.panels import overlays


def test_label_changes_sides_and_is_then_omitted_instead_of_covering_another(qapp):
    image, box = QImage(200, 200, QImage.Format.Format_RGB32), QRectF(50, 80, 40, 40)
    rects = []
    with QPainter(image) as painter:
        painter.setClipRect(image.rect())
        for _ in range(3):
            rects.append(
                overlays.draw_label(
                    painter, box, "die", overlays.WHITE, qapp.font(), occupied_rects=rects
                )
            )
    above, below, omitted = rects
    assert (above.bottom(), below.top()) == (box.top(), box.bottom()) and omitted.isEmpty()
