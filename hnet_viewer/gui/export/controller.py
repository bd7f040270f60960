"""The File ▸ Export commands: figures, tables, handouts, planes and results."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PyQt6.QtWidgets import QApplication, QLineEdit, QWidget

from hnet_viewer.display.printable import write_sheet
from hnet_viewer.engine import exports
from hnet_viewer.engine.captions import (
    build_report_caption,
    build_view_caption,
    encode_captions,
    list_live_captions,
    list_result_captions,
)
from hnet_viewer.engine.displayed_panels import needs_inspector, plays_object_field
from hnet_viewer.engine.experiment_runner import get_displayed_report, get_report_page
from hnet_viewer.engine.figure_options import FIGURE_FORMATS, FIGURE_SIDE_LIMITS, FigureOptions
from hnet_viewer.engine.figures import Figure, create_view_figure
from hnet_viewer.engine.paper_figures import PAPER_FIGURES
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.teaching.curriculum import load_course
from hnet_viewer.engine.teaching.handouts import HandoutKind
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.teaching.questions import MAX_TEXT_LENGTH
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.report import write_csv
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.export.figure import create_figure_writer, render_figure_image
from hnet_viewer.gui.export.handout import write_handout
from hnet_viewer.gui.export.reporting import (
    report_export,
    report_input_errors,
    show_progress_dialog,
    start_export_job,
)
from hnet_viewer.gui.export.video_controller import VideoExportController
from hnet_viewer.gui.lessons.solution_prompt import confirm_showing_solutions
from hnet_viewer.gui.main_window.message_bar import MessageBar
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_check_box,
    create_spin_box,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_form
from hnet_viewer.progress import ProgressCallback

_HANDOUT_STEMS = frozendict(
    {HandoutKind.STUDENT: "handout", HandoutKind.LECTURER: "answers", HandoutKind.REPORT: "report"}
)


class ExportController:
    """Asks for export options and paths, and runs the exports. `videos` has the video exports."""

    def __init__(
        self, window: QWidget, services: AppServices, panel_area: QWidget, messages: MessageBar
    ) -> None:
        self._window, self._panel_area = window, panel_area
        self._controller, self._lessons = services.controller, services.lessons
        self.videos = VideoExportController(window, services.controller, panel_area, messages)
        self.figure_options = FigureOptions()

    def export_figure(self, panel_id: str | None = None) -> None:
        """Ask for options and a path, and export the layout, or only the panel `panel_id`."""
        width, height = (
            create_spin_box(f"figure_{side}", f"{side.capitalize()} (px)", *FIGURE_SIDE_LIMITS)
            for side in ("width", "height")
        )
        for spin_box, side in zip((width, height), self.figure_options.size, strict=True):
            spin_box.setValue(side)
        theme = ValueComboBox("figure_theme", "Theme", {False: "Light", True: "Dark"})
        theme.select_value(self.figure_options.is_dark)
        caption = create_check_box(
            "figure_caption", "Add a caption with the model, parameters, data and seed"
        )
        caption.setChecked(self.figure_options.has_caption)
        form = create_form(width, height, theme)
        if dialogs.run_form_dialog(self._window, "figure_options", "Export figure", form, caption):
            self.figure_options = FigureOptions(
                (width.value(), height.value()), caption.isChecked(), theme.selected_value
            )
            if path := self._prompt_figure_path(self._controller.workspace.view_state.tab):
                self.save_figure(path, self._create_export_workspace(panel_id))

    def export_paper_figure(self, name: str) -> None:
        """Ask for a path, and export the figure `name` of `PAPER_FIGURES` at its own size."""
        paper_figure = PAPER_FIGURES[name]
        if path := self._prompt_figure_path(name):
            figure = paper_figure.create_figure(self._controller.workspace)
            options = replace(self.figure_options, size=paper_figure.default_size)
            self._write_figure(figure, path, options)

    def save_figure(self, path: Path, workspace: Workspace) -> None:
        """Render `workspace` offscreen and write it to `path` (PNG, SVG or PDF) in a job."""
        self._write_figure(create_view_figure(workspace), path, self.figure_options)

    def copy_figure(self, panel_id: str | None = None) -> None:
        """Copy an image of the layout, or only of the panel `panel_id`, to the clipboard."""
        figure = create_view_figure(self._create_export_workspace(panel_id))
        with report_input_errors(self._controller):
            image = render_figure_image(figure, self.figure_options, self._controller.results)
            if clipboard := QApplication.clipboard():
                clipboard.setImage(image)
                self._controller.message_posted.emit("Copied the figure to the clipboard.")

    def list_data_panels(self) -> list[Panel]:
        """Return the visible panels that display a chart or a table with data."""
        panels = self._panel_area.findChildren(Panel)
        return [panel for panel in panels if panel.isVisible() and panel.list_csv_rows()]

    def export_panel_data(self, panel: Panel) -> None:
        """Ask for a path, and export the chart or table of `panel` as CSV, with its provenance."""
        controller, output = self._controller, self._controller.output
        if not output:
            return
        analysis = output.analyses.get(panel.spec.analysis) if panel.spec.analysis else None
        if analysis and not analysis.is_final:
            controller.message_posted.emit(
                f"{panel.title} is still being computed. Export it when it is complete."
            )
            return
        # Read before the dialog opens, during which a video or a job can change the panel.
        rows, title = panel.list_csv_rows(), panel.title
        workspace = self._create_export_workspace(panel.spec.id)
        captions = [
            *list_result_captions(workspace, controller.results),
            *list_live_captions(workspace, controller.results, output.field_output.state.iteration),
        ]
        stem, formats = panel.spec.id.replace(":", "-"), {".csv": "CSV table"}
        path = dialogs.choose_save_path(self._window, "Export data", stem, formats)
        if path and dialogs.confirm_overwrite(self._window, [exports.get_provenance_path(path)]):
            start_export_job(
                controller,
                path,
                lambda progress: exports.write_captioned_table(path, rows, title, captions),
            )

    def export_handout(self, kind: HandoutKind = HandoutKind.STUDENT) -> None:
        """Ask for a path, and export the version `kind` of the open lesson as a PDF."""
        if (lesson := self._lessons.lesson) and (
            kind is not HandoutKind.LECTURER
            or confirm_showing_solutions(self._window, self._lessons)
        ):
            self._write_handout(lambda: [lesson], kind)

    def export_course_handout(self, kind: HandoutKind = HandoutKind.STUDENT) -> None:
        """Ask for a path, and export the version `kind` of the built-in lecture as one PDF."""
        self._write_handout(load_course, kind)

    def export_report(self) -> None:
        """Ask for the student's name and a path, and export the open lesson with their answers."""
        if not (lesson := self._lessons.lesson):
            return
        name = name_widget(QLineEdit(lesson.student), "student", "Your name")
        name.setMaxLength(MAX_TEXT_LENGTH)
        if dialogs.run_form_dialog(self._window, "signing", "Your report", create_form(name)):
            self._lessons.set_student_name(name.text())
            self._lessons.store_last_screen()
            self.export_handout(HandoutKind.REPORT)

    def export_planes(self) -> None:
        """Export the network's planes, the context field and their provenance as an NPZ file."""
        output, formats = self._controller.output, {".npz": "NumPy arrays"}
        if output and (
            path := dialogs.choose_save_path(self._window, "Export planes", "planes", formats)
        ):

            def write_npz(progress: ProgressCallback) -> None:
                field = exports.collect_field_arrays(
                    output.field_output.state, output.field_output.converged
                )
                caption = build_view_caption(
                    "View", output.workspace, output.field_output.state.iteration
                )
                provenance = {"provenance": encode_captions([caption])}
                planes = exports.collect_plane_arrays(
                    output.network_output if output.is_final else run_network(output.workspace)
                )
                exports.write_arrays(path, planes | field | provenance)

            start_export_job(self._controller, path, write_npz)

    def export_object_sheet(self) -> None:
        """Export the printable sheet of the built-in objects as PDF or PNG."""
        formats = {suffix: FIGURE_FORMATS[suffix] for suffix in (".pdf", ".png")}
        if path := dialogs.choose_save_path(self._window, "Save object sheet", "objects", formats):
            start_export_job(self._controller, path, lambda progress: write_sheet(path))

    def save_results(self, output_directory: Path) -> None:
        """Write the displayed report to `output_directory` as CSV files and PNG and SVG figures."""
        workspace = self._controller.create_snapshot()
        report = get_displayed_report(workspace.view_state)
        if report and dialogs.confirm_overwrite(
            self._window, sorted(output_directory.glob(f"{report.name}[-.]*"))
        ):
            changes = build_report_caption(report, workspace, self._controller.results).changes
            start_export_job(
                self._controller,
                output_directory,
                lambda progress: write_csv(report, output_directory, changes),
            )
            page = get_report_page(report)
            view_state = replace(
                workspace.view_state,
                tab="experiments",
                page=page,
                maximized_panel=None,
                selection=None,
            )
            for suffix in (".png", ".svg"):
                self.save_figure(
                    output_directory / f"{report.name}{suffix}",
                    replace(workspace, view_state=view_state),
                )

    def _create_export_workspace(self, panel_id: str | None) -> Workspace:
        """Return a snapshot of the workspace, reduced to the panel `panel_id` if given."""
        workspace, output = self._controller.create_snapshot(), self._controller.output
        if output and plays_object_field(workspace):  # The snapshot is of the canvas's field.
            iteration = output.field_output.state.iteration
            workspace = replace(
                workspace, playback=replace(workspace.playback, target_iteration=iteration)
            )
        if panel_id:
            workspace = replace(
                workspace, view_state=replace(workspace.view_state, maximized_panel=panel_id)
            )
            if needs_inspector(workspace):
                workspace = replace(
                    workspace, view_state=replace(workspace.view_state, selection=None)
                )
        return workspace

    def _write_handout(self, load_lessons: Callable[[], list[Lesson]], kind: HandoutKind) -> None:
        stem, formats = _HANDOUT_STEMS[kind], {".pdf": FIGURE_FORMATS[".pdf"]}
        if path := dialogs.choose_save_path(self._window, f"Save {stem}", stem, formats):
            with show_progress_dialog(self._controller, self._window) as progress:
                write_handout(load_lessons(), path, kind, progress)
                report_export(self._controller, path)

    def _prompt_figure_path(self, stem: str) -> Path | None:
        return dialogs.choose_save_path(self._window, "Export figure", stem, FIGURE_FORMATS)

    def _write_figure(self, figure: Figure, path: Path, options: FigureOptions) -> None:
        with report_input_errors(self._controller):
            write_file = create_figure_writer(figure, path, options, self._controller.results)
            start_export_job(self._controller, path, lambda progress: write_file())
