"""The banner above a sweep, evaluation or experiment: provenance and out-of-date warning."""

from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.captions import Caption
from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.basic import create_label, escape_rich_text, name_widget
from hnet_viewer.gui.widgets.layouts import create_row, make_shrinkable


class ResultBanner(QWidget):
    """One line with the warnings and provenance of the displayed results.

    In an exported figure it shows only warnings, wrapped; the caption has the provenance.
    """

    def __init__(self, parent: QWidget, is_figure: bool) -> None:
        super().__init__(parent)
        self._is_figure = is_figure
        self._warning_label = name_widget(
            create_label(wrap=is_figure, bold=True), "out_of_date", "Out-of-date warning"
        )
        self._warning_label.setForegroundRole(theme.ColorRole.BrightText)
        # Elide a long warning instead of widening the banner.
        self._warning_label.setMinimumWidth(1)
        self._provenance_label = name_widget(
            make_shrinkable(create_label(muted=True)), "provenance", "Provenance"
        )
        layout = create_row(self._warning_label, (self._provenance_label, 1), spacing=10)
        layout.setContentsMargins(2, 1, 2, 5)
        self.setLayout(layout)
        self.hide()

    def show_captions(self, captions: list[Caption]) -> None:
        """Display the warnings and provenance of `captions`, or hide if there are none."""
        warning = " ".join(filter(None, (caption.format_warning() for caption in captions)))
        recorded = [caption for caption in captions if caption.provenance and not self._is_figure]
        self._warning_label.setText(warning)
        self._warning_label.setToolTip(escape_rich_text(warning))
        self._warning_label.setVisible(bool(warning))
        self._provenance_label.setText(" ".join(caption.format_text(False) for caption in recorded))
        self._provenance_label.setToolTip(
            "".join(escape_rich_text(caption.format_text()) for caption in recorded)
        )
        self._provenance_label.setVisible(bool(recorded))
        self.setVisible(bool(warning or recorded))

    def compute_height(self, width: int) -> int:
        """Return the height in pixels that the banner needs at `width`; 0 if it is hidden."""
        if self.isHidden():
            return 0
        return self.heightForWidth(width) if self._is_figure else self.sizeHint().height()
