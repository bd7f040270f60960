"""The sparkline under a slider's track."""

from typing import NamedTuple

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF

from hnet_viewer.gui import theme

_FILL_ALPHA, _OUTDATED_ALPHA = 110, 70
_MIN_TOP = 1.2
"""The least value at the top of the plot, so that curves of low scores look low."""


class TrackCurve(NamedTuple):
    """Samples of a function over a slider's range, and a reference line."""

    fractions: tuple[float, ...]
    """The slider positions, ascending from 0 to 1."""
    values: tuple[float, ...]
    thresholds: tuple[float, float]
    """The reference line's values at both ends of the track."""
    description: str
    is_current: bool


def paint_track_curve(
    painter: QPainter, rect: QRectF, curve: TrackCurve, muted: QColor, unit: float
) -> None:
    """Paint `curve` in `rect`, in one color above its reference line and in another below it.

    An outdated curve is only a faint line of the color `muted`. `unit` is the UI scale.
    """
    top = max(*curve.values, *curve.thresholds, _MIN_TOP)

    def map_point(fraction: float, value: float) -> QPointF:
        y = rect.bottom() - max(value, 0) / top * rect.height()
        return QPointF(rect.left() + fraction * rect.width(), y)

    points = list(map(map_point, curve.fractions, curve.values, strict=True))
    start, end = map(map_point, (0, 1), curve.thresholds, strict=True)
    painter.save()
    if curve.is_current:
        for color, y in ((theme.GREEN, rect.top() - unit), (theme.VERMILION, rect.bottom() + unit)):
            half_plane = QPainterPath()
            half_plane.addPolygon(
                QPolygonF([start, end, QPointF(end.x(), y), QPointF(start.x(), y)])
            )
            painter.setClipPath(half_plane)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(_with_alpha(color, _FILL_ALPHA))
            painter.drawPolygon(QPolygonF([start, *points, end]))
            painter.setPen(QPen(color, 1.3 * unit))
            painter.drawPolyline(QPolygonF(points))
        painter.setClipping(False)
        painter.setPen(QPen(muted, 0.8 * unit, Qt.PenStyle.DashLine))
        painter.drawLine(start, end)
    else:
        painter.setPen(QPen(_with_alpha(muted, _OUTDATED_ALPHA), unit))
        painter.drawPolyline(QPolygonF(points))
    painter.restore()


def _with_alpha(color: QColor, alpha: int) -> QColor:
    return QColor(color.red(), color.green(), color.blue(), alpha)
