"""The user's persistent window settings."""

from PyQt6.QtCore import QSettings

from hnet_viewer.gui.theme import BASE_FONT_PIXELS

_MIN_FONT_PIXELS, _MAX_FONT_PIXELS = 10, 24


def open_settings() -> QSettings:
    """Return the settings, which are stored in an INI file."""
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "hnet-viewer", "window")


def get_saved_font_size() -> int:
    """Return the saved font size in pixels, clamped to the valid range."""
    pixel_size = int(open_settings().value("text", BASE_FONT_PIXELS, int))
    return min(max(pixel_size, _MIN_FONT_PIXELS), _MAX_FONT_PIXELS)


def save_font_size(pixel_size: int) -> None:
    """Save `pixel_size` as the font size. `get_saved_font_size` clamps it."""
    open_settings().setValue("text", pixel_size)
