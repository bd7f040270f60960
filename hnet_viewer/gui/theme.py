"""Color palettes, fonts and icons for the light and dark themes."""

from functools import cache
from itertools import product

import qtawesome
from PyQt6.QtGui import QColor, QFont, QIcon, QPalette
from PyQt6.QtWidgets import QApplication, QToolTip, QWidget

ColorRole = QPalette.ColorRole

BASE_FONT_PIXELS = 12
SMALL_FONT_SCALE = 0.88
_min_font_pixels = 0

# From the Okabe-Ito palette, which is distinguishable with all common color vision deficiencies.
SKY_BLUE, ORANGE, GREEN = QColor("#56b4e9"), QColor("#e69f00"), QColor("#009e73")
YELLOW, VERMILION, PINK = QColor("#f0e442"), QColor("#e8680c"), QColor("#cc79a7")
SERIES_COLORS = (
    QColor("#2f95d8"),
    ORANGE,
    GREEN,
    PINK,
    VERMILION,
    QColor("#8a93a3"),
    QColor("#8868e8"),
)
NEAR_BLACK = QColor("#101216")

_ROLE_COLORS = frozendict(
    {  # Each value is (light theme, dark theme).
        ColorRole.Window: ("#eceef2", "#16181d"),
        ColorRole.Base: ("#ffffff", "#21242b"),
        ColorRole.AlternateBase: ("#f4f5f8", "#282c35"),
        ColorRole.Button: ("#f8f9fb", "#2c303a"),
        ColorRole.Mid: ("#c6cbd5", "#414755"),
        ColorRole.WindowText: ("#1b1e25", "#e4e7ee"),
        ColorRole.Text: ("#1b1e25", "#e4e7ee"),
        ColorRole.ButtonText: ("#1b1e25", "#e4e7ee"),
        ColorRole.ToolTipBase: ("#ffffff", "#2c303a"),
        ColorRole.ToolTipText: ("#1b1e25", "#e4e7ee"),
        ColorRole.PlaceholderText: ("#5a6272", "#9aa3b5"),
        ColorRole.Highlight: ("#1c72c4", "#3d93e0"),
        ColorRole.Accent: ("#1c72c4", "#3d93e0"),
        ColorRole.HighlightedText: ("#ffffff", "#ffffff"),
        ColorRole.BrightText: ("#a85200", "#f2b04a"),  # Warnings.
    }
)


def build_palette(is_dark: bool) -> QPalette:
    """Return the palette of the dark or the light theme."""
    palette = QPalette(
        QColor(_ROLE_COLORS[ColorRole.Button][is_dark]),
        QColor(_ROLE_COLORS[ColorRole.Window][is_dark]),
    )
    for role, colors in _ROLE_COLORS.items():
        palette.setColor(role, QColor(colors[is_dark]))
    for role in (ColorRole.WindowText, ColorRole.Text, ColorRole.ButtonText):
        palette.setColor(
            QPalette.ColorGroup.Disabled, role, QColor("#9aa0ad" if not is_dark else "#636a79")
        )
    return palette


def apply_palette(is_dark: bool) -> None:
    """Switch the application and its tooltips to the dark or the light theme."""
    QApplication.setPalette(build_palette(is_dark))
    QToolTip.setPalette(build_palette(is_dark))


def apply_font_size(pixel_size: int, min_pixel_size: int = 0) -> None:
    """Set the application font size, in pixels so that layouts match across platforms.

    `min_pixel_size` becomes the lower bound for all fonts returned by `get_font`.
    """
    global _min_font_pixels
    _min_font_pixels = min_pixel_size
    font = QApplication.font()
    font.setPixelSize(pixel_size)
    QApplication.setFont(font)


def highlight_button(button: QWidget, is_highlighted: bool = True) -> None:
    """Fill `button` with the accent color, which is the same in both themes."""
    palette = QPalette()
    for group in (QPalette.ColorGroup.Active, QPalette.ColorGroup.Inactive) * is_highlighted:
        palette.setColor(group, ColorRole.Button, QColor("#1c64aa"))
        palette.setColor(group, ColorRole.ButtonText, QColor("white"))
    button.setPalette(palette)


def outline_check_box(check_box: QWidget) -> None:
    """Give `check_box` an outline that is visible in the dark theme.

    The Fusion style derives the outline by darkening the window color.
    """
    palette = QPalette()
    palette.setColor(ColorRole.Window, QColor("#aab2c2"))
    check_box.setPalette(palette)


def get_ui_scale(widget: QWidget) -> float:
    """Return the scale factor for line widths and spacings: 1 at the default font size."""
    return max(widget.font().pixelSize(), 10) / BASE_FONT_PIXELS


def set_font_size(widget: QWidget, pixel_size: int) -> None:
    """Set the font size of `widget` in pixels."""
    font = widget.font()
    font.setPixelSize(pixel_size)
    widget.setFont(font)


def get_color(widget: QWidget, role: ColorRole) -> QColor:
    """Return the color of `role` in the palette of `widget`."""
    return widget.palette().color(role)


def is_presenting() -> bool:
    """Return whether the fonts have the minimum size of presenter mode."""
    return _min_font_pixels > 0


def get_font(widget: QWidget, scale: float = 1, bold: bool = False) -> QFont:
    """Return the application font at `scale` times the font size of `widget`."""
    return _get_cached_font(
        max(round(BASE_FONT_PIXELS * get_ui_scale(widget) * scale), _min_font_pixels), bold
    )


@cache
def _get_cached_font(pixel_size: int, bold: bool) -> QFont:
    font = QApplication.font()
    font.setPixelSize(pixel_size)
    font.setBold(bold)
    return font


@cache
def get_icon(name: str) -> QIcon:
    """Return the Material Design icon `name`, in a gray that is visible in both themes."""
    glyph = qtawesome.icon(f"mdi6.{name}", color="#8a94a8", color_disabled="#508a94a8")
    # Pre-rendered, because QtAwesome would redraw the glyph in Python at each repaint.
    icon = QIcon()
    for mode, side in product((QIcon.Mode.Normal, QIcon.Mode.Disabled), (16, 32, 64)):
        icon.addPixmap(glyph.pixmap(side, mode), mode)
    return icon
