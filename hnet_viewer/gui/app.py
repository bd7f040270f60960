"""Creation and styling of the `QApplication`, with or without a display."""

import os
import sys

from PyQt6.QtCore import Qt, QtMsgType, qInstallMessageHandler
from PyQt6.QtWidgets import QApplication

from hnet_viewer.errors import InputError
from hnet_viewer.gui import theme
from hnet_viewer.gui.settings import get_saved_font_size, open_settings

_styled_apps: list[QApplication] = []  # Also prevents garbage collection of the application.
_NO_PLATFORM_MESSAGE = (
    "hnet-viewer: cannot open a window: the display does not respond, or a system library for Qt "
    "(usually libxcb-cursor0) is missing. Check DISPLAY, and run scripts/setup to install it."
)


def get_application(needs_display: bool = True) -> QApplication:
    """Return the `QApplication`, creating it and applying the theme on the first call.

    If `needs_display` is false, use the light theme and the default font size, and do not
    require a display.
    """
    app = QApplication.instance()
    if not isinstance(app, QApplication):
        app = _create_application(needs_display)
    if app not in _styled_apps:
        _styled_apps.append(app)
        app.setStyle("Fusion")
        hints = app.styleHints()
        system_is_dark = not hints or hints.colorScheme() != Qt.ColorScheme.Light
        theme.apply_palette(needs_display and open_settings().value("dark", system_is_dark, bool))
        theme.apply_font_size(get_saved_font_size() if needs_display else theme.BASE_FONT_PIXELS)
    return app


def _create_application(needs_display: bool) -> QApplication:
    """Create the `QApplication`. Raise `InputError` if a display is needed but not set."""
    if not needs_display:
        # On macOS and Windows the native platform plugin works headless and has the fonts.
        platform_flags = ["-platform", "offscreen"] if sys.platform == "linux" else []
        return QApplication(["hnet-viewer", *platform_flags])
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, display_variables)):
        raise InputError(
            "there is no display: start hnet-viewer from a desktop or through ssh -X, "
            "or use a command that needs no display (see --help)"
        )

    def exit_on_fatal_message(
        message_type: QtMsgType, context: object, message: str | None
    ) -> None:
        if message_type == QtMsgType.QtFatalMsg:  # Qt aborts as soon as this returns.
            print(_NO_PLATFORM_MESSAGE, file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(exit_on_fatal_message)
    app = QApplication(["hnet-viewer"])
    qInstallMessageHandler(None)
    return app
