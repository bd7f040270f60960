"""PDF export of lessons: a handout for students or the lecturer, or a student's report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QBuffer, QMarginsF, QRectF, QSize, Qt
from PyQt6.QtGui import QPageLayout, QPageSize, QPainter, QPdfWriter
from PyQt6.QtWidgets import QWidget

from hnet_viewer import storage
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.captions import Caption, encode_captions, list_result_captions
from hnet_viewer.engine.panels.layouts import get_layout, iter_panel_ids
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.teaching.glossary import find_terms, format_entries
from hnet_viewer.engine.teaching.handouts import (
    Block,
    FigureBlock,
    HandoutKind,
    MeasurementBlock,
    WritingBlock,
    format_summary,
    list_step_blocks,
)
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.markup import escape_markup, strip_markup
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.export.offscreen import OffscreenRenderer, attach_provenance
from hnet_viewer.gui.export.page_writer import PageItem, PageWriter
from hnet_viewer.progress import ProgressCallback, ignore_progress
lazy from hnet_viewer.gui.lessons.measurement_pane import MeasurementPlot

_FIGURE_SIZE = 780, 400
"""Logical pixels. On the page, a panel's text is then about 80% of the body text's size."""
_DENSE_LAYOUT_FACTOR = 1.55
"""Enlarges `_FIGURE_SIZE` for the Overview or over 3 panels, which would lose their labels."""
_PIXEL_RATIO = 1.9
"""About 220 pixels per inch on the page. Qt holds the GIL while it compresses each image."""
_PLOT_SIZE = QSize(390, 280)
_BLANK_ROW_COUNT = 9


def write_handout(
    lessons: Sequence[Lesson],
    path: Path,
    kind: HandoutKind = HandoutKind.STUDENT,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write the version `kind` of `lessons` to `path` as an A4 PDF."""
    progress(0, "Preparing")
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    pdf_writer = QPdfWriter(buffer)
    suffix = " (with answers)" * (kind is HandoutKind.LECTURER)
    title = (lessons[0].title if len(lessons) == 1 else "HNet Viewer") + suffix
    pdf_writer.setTitle(escape_controls(title))
    pdf_writer.setResolution(96)
    pdf_writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    pdf_writer.setPageMargins(QMarginsF(16, 12, 16, 8), QPageLayout.Unit.Millimeter)
    with (
        OffscreenRenderer(
            QSize(*_FIGURE_SIZE),
            is_vector=True,
            layout_size=_FIGURE_SIZE,
            vector_pixel_ratio=_PIXEL_RATIO,
        ) as renderer,
        QPainter(pdf_writer) as painter,
    ):
        renderer.setPalette(theme.build_palette(is_dark=False))
        pages, page_numbers = PageWriter(pdf_writer, painter), list[int]()
        blocks_painter = _BlockPainter(pages, painter, renderer, kind)
        if len(lessons) > 1:
            contents = pages.create_contents([lesson.title for lesson in lessons], page_numbers)
            pages.add_items([*pages.create_text(f"**{title}**", 24), contents], "Contents")
        for lesson in lessons:
            items = pages.create_text(f"**{escape_markup(lesson.title)}{suffix}**", 20)
            if kind is HandoutKind.REPORT:
                items += pages.create_text(format_summary(lesson))
            for index, blocks in enumerate(list_step_blocks(lesson, kind)):
                progress(0, lesson.title)
                subject = f"{lesson.title}, step" if lessons[1:] else "Step"
                for block in blocks:
                    items += blocks_painter.create_items(
                        block, lesson.steps[index], f"{subject} {index + 1}"
                    )
                page_number, items = pages.add_items(items, lesson.title + suffix), []
                if not index:
                    page_numbers.append(page_number)
        _add_glossary(pages, blocks_painter.terms)
        pages.paint_pages(progress)
        attach_provenance(pdf_writer, encode_captions(blocks_painter.captions))
    with storage.atomic_write(path) as temporary_path:
        temporary_path.write_bytes(buffer.data().data())


def _add_glossary(pages: PageWriter, terms: set[str]) -> None:
    """Lay out the definition of each of `terms`, with the heading on the page of the first."""
    heading = pages.create_text("**Glossary**", 16)
    for entry in format_entries(sorted(terms, key=str.casefold)):
        pages.add_items([*heading, *pages.create_text(entry, 12)], "Glossary", margin=0)
        heading = []


class _BlockPainter:
    """Converts blocks to page items, and collects their glossary terms and provenance."""

    def __init__(
        self, pages: PageWriter, painter: QPainter, renderer: OffscreenRenderer, kind: HandoutKind
    ) -> None:
        self._pages, self._painter, self._renderer, self._kind = pages, painter, renderer, kind
        self._figure_height = pages.page_size.width() * renderer.height() / renderer.width()
        self.captions: list[Caption] = []
        self.terms: set[str] = set()

    def create_items(self, block: Block, step: LessonStep, subject: str) -> list[PageItem]:
        """Return the items of `block`. `subject` names its `step` in the provenance."""
        match block:
            case FigureBlock(workspace):
                paint_figure = partial(self._paint_figure, workspace, step, subject)
                return [PageItem(self._figure_height, paint_figure)]
            case WritingBlock(line_count):
                return [self._pages.create_lines(line_count)]
            case MeasurementBlock():
                return [PageItem(_PLOT_SIZE.height(), partial(self._paint_measurement, block))]
        self.terms.update(find_terms(strip_markup(block)))
        return self._pages.create_text(block)

    def _paint_figure(self, workspace: Workspace, step: LessonStep, subject: str) -> None:
        renderer, layout = self._renderer, get_layout(workspace)
        is_dense = layout == "overview" or len(list(iter_panel_ids(layout))) > 3
        renderer.setFixedSize(QSize(*_FIGURE_SIZE) * (_DENSE_LAYOUT_FACTOR if is_dense else 1))
        renderer.hides_hints = self._kind is HandoutKind.STUDENT or (
            self._kind is HandoutKind.REPORT and step.hides_hints
        )
        renderer.show_captions = self._kind is HandoutKind.REPORT or bool(
            list_result_captions(workspace, JobResults())
        )
        self.captions += [
            caption._replace(subject=f"{subject}: {caption.subject}")
            for caption in renderer.render_workspace(workspace).captions
        ]
        renderer.paint_scaled(self._painter, self._pages.page_size.width() / renderer.width())

    def _paint_measurement(self, block: MeasurementBlock) -> None:
        plot_left = self._pages.page_size.width() - _PLOT_SIZE.width()
        self._pages.paint_table(
            block.spec.build_table(block.rows),
            QRectF(0, 0, plot_left - 16, _PLOT_SIZE.height()),
            len(block.rows) or _BLANK_ROW_COUNT,
        )
        plot = MeasurementPlot(self._renderer.get_controller(block.workspace))
        plot.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        plot.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        plot.setParent(self._renderer, Qt.WindowType.Window)
        plot.setPalette(self._renderer.palette())
        theme.set_font_size(plot, theme.BASE_FONT_PIXELS)
        plot.setFixedSize(_PLOT_SIZE)
        plot.show()
        plot.show_rows(block.spec, block.rows)
        self._painter.translate(plot_left, 0)
        plot.render(self._painter, flags=QWidget.RenderFlag.DrawChildren)
        plot.hide()
        plot.deleteLater()
