"""Controls for comparing the workspace (B) with a baseline (A)."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QMenu, QPushButton, QWidget

from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.captions import build_comparison_caption
from hnet_viewer.engine.panels.planes import format_stage_title
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.engine.state.scenes import build_error_scene
from hnet_viewer.experiments.paired_comparison import (
    CSV_FILE_NAMES,
    ChangedImage,
    PairedComparison,
    compare_models,
    write_comparison_csv,
)
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.export.reporting import start_export_job
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    add_action,
    create_button,
    create_check_box,
    elide_menu_text,
    name_widget,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, wrap_layout
from hnet_viewer.network.layers import STAGES


def set_baseline(controller: WorkspaceController) -> None:
    """Store a snapshot of the workspace as the baseline (A), and open the Compare page."""
    baseline = replace(controller.create_snapshot(), baseline=None).with_new_ids()
    controller.apply_edit(replace(controller.workspace, baseline=baseline))
    controller.show_tab("experiments", "compare")


def _clear_baseline(controller: WorkspaceController) -> None:
    """Remove the baseline, and stop tracking its unsaved changes."""
    if baseline := controller.workspace.baseline:
        controller.dirty_tracker.discard_changes(baseline)
        controller.apply_edit(replace(controller.workspace, baseline=None))


class CompareControls(QWidget):
    """Controls that set the baseline, select the compared planes, and run a paired test."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        controller = self._controller = services.controller
        self._inputs, self._trainer = services.inputs, services.trainer
        self._selected_source: Path | str | None = None  # None is the model's default.
        layers = range(len(controller.workspace.model.layers))
        stages = {(n, stage): format_stage_title(n, stage) for n in layers for stage in STAGES}
        choice = ValueComboBox(
            "compared",
            "Planes to compare",
            stages,
            lambda layer_and_stage: controller.update_view(compared_stage=layer_and_stage),
        )
        difference_box = create_check_box(
            "difference",
            "Difference",
            lambda checked: controller.update_view(show_difference=checked),
        )
        test_set_box = create_check_box(
            "test_set", "Test set", self._show_test_set, "Compare A and B on many images"
        )
        set_button = create_button(
            "pin_again",
            "Set B as A",
            partial(set_baseline, controller),
            "Set the current workspace (B) as the baseline (A)",
        )
        clear_button = create_button(
            "unpin", "Clear A", partial(_clear_baseline, controller), "Remove the baseline (A)"
        )
        test_controls = self._create_test_controls()
        self.setLayout(
            create_column(
                choice,
                test_controls,
                create_row(difference_box, test_set_box, spacing=3),
                create_row(set_button, clear_button, spacing=3),
                spacing=3,
            )
        )

        def update_mode(shows_test_set: bool) -> None:
            test_set_box.setChecked(shows_test_set)
            test_controls.setVisible(shows_test_set)
            choice.setVisible(not shows_test_set)

        observe = controller.observe_value
        observe(lambda w: w.view_state.show_difference, difference_box.setChecked)
        observe(lambda w: w.view_state.compared_stage, choice.select_value)
        observe(lambda w: w.view_state.show_test_set, update_mode)
        observe(
            lambda w: bool(w.baseline) and not w.view_state.show_test_set, difference_box.setEnabled
        )
        for widget in (test_set_box, test_controls, clear_button):
            observe(lambda w: bool(w.baseline), widget.setEnabled)
        controller.changed_image_requested.connect(self._open_image)

    def _create_test_controls(self) -> QWidget:
        controller = self._controller
        source_button = name_widget(QPushButton("Test on"), "test_source", "Test on")
        source_button.setMenu(populate_on_show(QMenu(source_button), self._populate_source_menu))
        repeat_button = create_button(
            "test_again",
            "Rerun",
            lambda: self._start_test(self._selected_source),
            "Repeat the test with the current A and B",
        )
        theme.highlight_button(repeat_button)
        save_button = create_button(
            "save_test", "CSV…", self._prompt_and_save, "Save both tables as CSV files"
        )
        controller.observe_value(
            lambda _: controller.results.comparison is not None, save_button.setEnabled
        )
        return wrap_layout(create_row(source_button, repeat_button, save_button, spacing=3))

    def _populate_source_menu(self, menu: QMenu) -> None:
        if test_source := self._trainer.test_source:
            text = f"The held-out images of {elide_menu_text(test_source.name, 30)}"
            add_action(menu, text, partial(self._start_test, test_source))
        add_action(menu, "The built-in scenes", partial(self._start_test, BUILT_IN))
        for text, is_archive in (("A folder", False), ("A zip", True)):
            add_action(
                menu, f"{text} of labeled images…", partial(self._prompt_and_test, is_archive)
            )

    def _show_test_set(self, is_shown: bool) -> None:
        controller = self._controller
        controller.update_view(show_test_set=is_shown)
        is_running = controller.jobs.is_busy(JobKind.PAIRED_COMPARISON)
        if is_shown and not (controller.results.comparison or is_running):
            self._start_test(self._selected_source)

    def _prompt_and_test(self, is_archive: bool) -> None:
        if path := dialogs.choose_dataset(self, is_archive):
            self._start_test(path)

    def _start_test(self, selected_source: Path | str | None) -> None:
        """Test on `selected_source`. None selects B's held-out images, or the built-in scenes."""
        controller, workspace = self._controller, self._controller.workspace
        if not workspace.baseline:
            return
        source = selected_source or self._trainer.find_test_source(workspace.model) or BUILT_IN
        models, previous = (
            (workspace.baseline.model, workspace.model),
            controller.results.comparison,
        )

        def show_comparison(comparison: PairedComparison) -> None:
            self._selected_source = selected_source
            controller.set_results(replace(controller.results, comparison=comparison))

        controller.jobs.start_job(
            "Testing A and B",
            lambda job: compare_models(*models, source, job.report_progress, previous),
            show_comparison,
            JobKind.PAIRED_COMPARISON,
        )

    def _open_image(self, image: ChangedImage) -> None:
        """Make `image` the input of both A and B, as one undo step."""
        controller = self._controller

        def show_scene(scene: Scene) -> None:
            self._inputs.show_scene(scene)
            if baseline := controller.workspace.baseline:
                controller.set_workspace(
                    replace(controller.workspace, baseline=baseline.with_new_scene(scene))
                )

        def load_scene(job: Job) -> Scene:
            scene, _ = build_error_scene((*image.new_errors, *image.fixed_errors)[0])
            # A saved workspace keeps the scene's name, which must not be a path.
            return replace(scene, name=Path(scene.name).name)

        controller.jobs.start_job("Opening", load_scene, show_scene, JobKind.LOAD_INPUT)

    def _prompt_and_save(self) -> None:
        controller, comparison = self._controller, self._controller.results.comparison
        if not (
            comparison
            and (directory := dialogs.choose_directory(self, "Choose a folder for the CSV files"))
        ):
            return
        if dialogs.confirm_overwrite(self, [directory / name for name in CSV_FILE_NAMES]):
            changes = build_comparison_caption(comparison, controller.workspace).changes
            metrics_name, images_name, provenance_name = CSV_FILE_NAMES
            start_export_job(
                controller,
                directory,
                lambda progress: write_comparison_csv(comparison, directory, changes),
                f"Exported {metrics_name} (with the confidence intervals), {images_name} and "
                f"{provenance_name} to {directory.name}.",
            )
