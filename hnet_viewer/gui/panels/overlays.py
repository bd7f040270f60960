"""Overlay primitives: boxes, labels and arrows. A dark outline keeps them visible on images."""

import cmath
from collections.abc import Sequence

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPainterPath, QPen, qGray

from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.detections import DetectionKind
from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, draw_text

WHITE, GRAY = QColor("white"), QColor("#b4bac6")
DETECTION_COLORS: frozendict[DetectionKind, QColor] = frozendict(
    {
        DetectionKind.TRUE_POSITIVE: theme.SKY_BLUE,
        DetectionKind.FALSE_NEGATIVE: theme.YELLOW,
        DetectionKind.FALSE_POSITIVE: theme.VERMILION,
        DetectionKind.LOCALIZATION_ERROR: theme.PINK,
        DetectionKind.CANDIDATE: GRAY,
    }
)
_OUTLINE_COLOR = QColor(0, 0, 0, 170)


def draw_path(painter: QPainter, path: QPainterPath, color: QColor, width: float) -> None:
    """Stroke `path` in `color` and `width` pixels wide, over a dark outline."""
    for pen_color, thickness in ((_OUTLINE_COLOR, width + 2), (color, width)):
        painter.strokePath(path, QPen(pen_color, thickness, join=Qt.PenJoinStyle.MiterJoin))


def draw_rect(painter: QPainter, rect: QRectF, color: QColor, width: float) -> None:
    """Draw `rect` on whole pixels, which is sharp and several times faster than antialiasing."""
    path = QPainterPath()
    path.addRect(QRectF(rect.toAlignedRect()))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    draw_path(painter, path, color, round(width))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)


def draw_detection_box(
    painter: QPainter, rect: QRectF, kind: DetectionKind, width: float, dashed: bool = False
) -> None:
    """Draw the marker for a detection result of the given `kind`.

    A true positive is a rectangle, a false negative an ellipse, and a false positive a
    crossed rectangle. Other kinds, and any with `dashed`, are dashed rectangles.
    """
    path = QPainterPath()
    if dashed or kind in (DetectionKind.LOCALIZATION_ERROR, DetectionKind.CANDIDATE):
        path.addRect(rect)
        painter.strokePath(path, QPen(_OUTLINE_COLOR, width + 2))
        painter.strokePath(path, QPen(DETECTION_COLORS[kind], width, Qt.PenStyle.DashLine))
        return
    if kind is DetectionKind.FALSE_NEGATIVE:
        path.addEllipse(rect)
    else:
        draw_rect(painter, rect, DETECTION_COLORS[kind], width)
    if kind is DetectionKind.FALSE_POSITIVE:
        path = build_polyline([rect.topLeft(), rect.bottomRight()])
        path.addPath(build_polyline([rect.topRight(), rect.bottomLeft()]))
        width /= 2
    draw_path(painter, path, DETECTION_COLORS[kind], width)


def draw_label(
    painter: QPainter,
    rect: QRectF,
    text: str,
    color: QColor,
    font: QFont,
    is_below: bool = False,
    occupied_rects: Sequence[QRectF] = (),
) -> QRectF:
    """Draw `text` on `color` above or below `rect`, inside the painter's clip rectangle.

    The label avoids `occupied_rects` by changing sides, and is omitted if both sides overlap one.
    Return its rectangle, which is empty if it is omitted.
    """
    text = escape_controls(text)
    metrics, bounds = QFontMetrics(font), painter.clipBoundingRect()
    width, height = min(metrics.horizontalAdvance(text) + 8, bounds.width()), metrics.height() + 1
    left = min(max(rect.left() - 1, bounds.left()), bounds.right() - width)
    above, below = rect.top() - height, min(rect.bottom(), bounds.bottom() - height)
    for top in (below, above) if is_below else (above, below):
        label_rect = QRectF(round(left), round(max(top, bounds.top())), width, height)
        if not any(map(label_rect.intersects, occupied_rects)):
            painter.fillRect(label_rect, color)
            painter.setPen(theme.NEAR_BLACK)
            draw_text(painter, label_rect, text, font, ALIGN_CENTER)
            return label_rect
    return QRectF()


def get_text_color(background: int) -> QColor:
    """Return black or white, whichever is more legible on the RGB color `background`."""
    return theme.NEAR_BLACK if qGray(background) > 130 else WHITE


def build_polyline(points: list[QPointF]) -> QPainterPath:
    """Return an open path through `points`."""
    path = QPainterPath(points[0])
    for point in points[1:]:
        path.lineTo(point)
    return path


def draw_arrow(painter: QPainter, tail: QPointF, tip: QPointF, color: QColor, width: float) -> None:
    """Draw an arrow from `tail` to `tip`, `width` pixels wide."""
    direction = complex(tip.x() - tail.x(), tip.y() - tail.y())
    path = build_polyline([tail, tip])
    head_length = min(4 * width, abs(direction))
    barbs = (cmath.rect(head_length, cmath.phase(direction) + angle) for angle in (2.7, -2.7))
    left, right = (tip + QPointF(barb.real, barb.imag) for barb in barbs)
    path.addPath(build_polyline([left, tip, right]))
    draw_path(painter, path, color, width)
