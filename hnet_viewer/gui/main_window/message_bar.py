"""A non-modal bar for errors and notifications, which does not interrupt a lecture."""

import traceback
from collections.abc import Callable, Mapping
from functools import partial

from PyQt6.QtWidgets import QApplication, QFrame

from hnet_viewer.errors import InputError
from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.basic import (
    create_button,
    create_icon_button,
    create_label,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import clear_layout, create_row, make_shrinkable

type ButtonCallbacks = Mapping[str, Callable[[], object]]


class MessageBar(QFrame):
    """Bar that displays one message at a time, with optional action buttons."""

    def __init__(self) -> None:
        super().__init__()
        name_widget(self, "message_bar", "Message")
        self.setBackgroundRole(theme.ColorRole.Base)
        self.setAutoFillBackground(True)
        self._label = name_widget(make_shrinkable(create_label(wrap=True)), "message", "Message")
        self._button_layout = create_row()
        self._on_dismiss: Callable[[], object] | None = None
        layout = create_row(
            (self._label, 1),
            self._button_layout,
            create_icon_button("dismiss", "Dismiss", "close", self.dismiss_message),
        )
        layout.setContentsMargins(10, 3, 4, 3)
        self.setLayout(layout)
        self.hide()

    def show_message(
        self,
        text: str,
        buttons: ButtonCallbacks | None = None,
        is_warning: bool = False,
        on_dismiss: Callable[[], object] | None = None,
    ) -> None:
        """Replace the current message with `text`.

        `buttons` maps button titles to callbacks; each button also hides the bar. `on_dismiss`
        is called if the message is closed or replaced without a click on one of them.
        """
        self.dismiss_message()
        self._on_dismiss = on_dismiss
        self._label.setText(text if len(text) < 900 else f"{text[:900]}…")
        self._label.setForegroundRole(
            theme.ColorRole.BrightText if is_warning else theme.ColorRole.Text
        )
        clear_layout(self._button_layout)
        for index, (title, callback) in enumerate((buttons or {}).items()):
            self._button_layout.addWidget(
                create_button(f"offer{index}", title, partial(self._hide_and_call, callback))
            )
        self.show()

    def dismiss_message(self) -> None:
        """Hide the bar and call the message's `on_dismiss` callback."""
        self._hide_and_call(self._on_dismiss or (lambda: None))

    def withdraw_message(self, text: str) -> None:
        """Dismiss the current message if it is `text`."""
        if self._label.text() == text:
            self.dismiss_message()

    def _hide_and_call(self, callback: Callable[[], object]) -> None:
        """Hide the bar without calling its dismiss callback, then call `callback`."""
        self._on_dismiss = None
        self.hide()
        callback()

    def show_error(self, error: BaseException) -> None:
        """Show `error` as a warning. Unless it is an `InputError`, offer to copy its traceback."""
        if isinstance(error, InputError):
            return self.show_message(f"⚠ {error}", is_warning=True)
        text = f"⚠ Unexpected error; your work is not affected. {type(error).__name__}: {error}"
        details = "".join(traceback.format_exception(error))
        return self.show_message(
            text, {"Copy details": partial(_copy_to_clipboard, details)}, is_warning=True
        )


def _copy_to_clipboard(text: str) -> None:
    if clipboard := QApplication.clipboard():
        clipboard.setText(text)
