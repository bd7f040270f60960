"""A minimal SVG line chart for notebooks, which must not load Qt."""

from html import escape

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.display.text import escape_controls

_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 530, 35, 215


def render_line_chart_svg(x: Array, y: Array, x_label: str, title: str) -> str:
    """Return the SVG of the line through (`x`, `y`), with the limits of both axes labeled."""
    x_limits, y_limits = (x.min(), x.max()), (min(y.min(), 0), y.max() if y.max() > 1e-5 else 1)
    columns, rows = np.interp(x, x_limits, (_LEFT, _RIGHT)), np.interp(y, y_limits, (_BOTTOM, _TOP))
    points = " ".join(f"{column:.1f},{row:.1f}" for column, row in zip(columns, rows, strict=True))
    labels = (
        ((_LEFT + _RIGHT) / 2, 18, "middle", title),
        ((_LEFT + _RIGHT) / 2, _BOTTOM + 18, "middle", x_label),
        (_LEFT, _BOTTOM + 18, "middle", f"{x_limits[0]:.3g}"),
        (_RIGHT, _BOTTOM + 18, "middle", f"{x_limits[1]:.3g}"),
        (_LEFT - 6, _BOTTOM + 4, "end", f"{y_limits[0]:.2f}"),
        (_LEFT - 6, _TOP + 4, "end", f"{y_limits[1]:.2f}"),
    )
    texts = "".join(
        f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(escape_controls(text))}</text>'
        for left, top, anchor, text in labels
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="560" height="245" font-size="12" '
        'font-family="sans-serif"><rect width="560" height="245" fill="white"/>'
        f'<path d="M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="gray"/>'
        f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="2"/>{texts}</svg>'
    )
