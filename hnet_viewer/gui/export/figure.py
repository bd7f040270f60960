"""The exporter of figures, which the window and all commands use."""

from collections.abc import Callable
from pathlib import Path
from typing import override

from PyQt6.QtCore import QSize
from PyQt6.QtGui import QImage

from hnet_viewer.engine.figure_options import FigureOptions
from hnet_viewer.engine.figures import Figure
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.export.offscreen import OffscreenRenderer


class _FigureRenderer(OffscreenRenderer):
    """Renders a `Figure` on a uniform background, so that the panels have no frames."""

    def __init__(
        self, figure: Figure, options: FigureOptions, is_vector: bool, results: JobResults | None
    ) -> None:
        super().__init__(
            QSize(*options.size),
            is_vector,
            options.has_caption,
            results,
            layout=figure.layout,
            layout_size=figure.layout_size,
        )
        self._figure = figure
        palette = theme.build_palette(options.is_dark)
        palette.setColor(theme.ColorRole.Window, palette.color(theme.ColorRole.Base))
        self.setPalette(palette)

    @override
    def _update_captions(self, workspace: Workspace, iteration: int) -> None:
        if self._figure.captions:
            self._set_captions(self._figure.captions, self._figure.caption_text)
        else:
            super()._update_captions(workspace, iteration)


def render_figure_image(
    figure: Figure, options: FigureOptions, results: JobResults | None = None
) -> QImage:
    """Return `figure`, whose panels can show `results`, as an image."""
    with _FigureRenderer(figure, options, False, results) as renderer:
        return renderer.render_workspace(figure.workspace).to_image()


def create_figure_writer(
    figure: Figure, path: Path, options: FigureOptions, results: JobResults | None = None
) -> Callable[[], None]:
    """Paint `figure` in the format of `path`, and return a function that writes the file.

    The returned function may run on any thread.
    """
    with _FigureRenderer(figure, options, path.suffix.lower() != ".png", results) as renderer:
        return renderer.render_workspace(figure.workspace).create_writer(path)
