"""Duration and longest GUI thread stall of every feature, run through the main window."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import cv2
import numpy as np
import psutil
import skimage.data
from PyQt6.QtWidgets import QAbstractButton, QSlider

from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels.layouts import TABS
from hnet_viewer.engine.state import gestures
from hnet_viewer.engine.state.selection import FieldCell, ObjectSelection, PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import Probe, Tab
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons, load_builtin_lesson
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controls.context_source import set_context_source
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import ValueComboBox
from hnet_viewer.network.training.pipeline import train
from hnet_viewer.storage import DocumentId
from scripts.benchmarks._window_harness import WindowHarness


class FeatureBenchmarks(WindowHarness):
    """Benchmarks for groups of features."""

    def report_duration(self, name: str, action: Callable[[], object]) -> None:
        """Print the duration of `action`, the longest stall and the memory use."""
        elapsed, stall = self.measure_response(action)
        print(
            f"{name:<48}{1e3 * elapsed:8.0f} ms, stall {1e3 * stall:4.0f} ms{format_memory_use()}",
            flush=True,
        )

    def report_drag_fps(self, name: str, move: Callable[[int], object]) -> None:
        """Print the frame rate, longest stall and memory use while `move` is called repeatedly."""
        fps = 0.0

        def run_drag() -> None:
            nonlocal fps
            fps = self.measure_drag_fps(move)
            self.controller.update_view(is_animating=False)

        _, stall = self.measure_response(run_drag)
        print(
            f"{name:<48}{fps:7.0f} fps, stall {1e3 * stall:4.0f} ms{format_memory_use()}",
            flush=True,
        )

    def report_save_duration(self, name: str, action: Callable[[], object], path: Path) -> None:
        """Report the duration of `action`, whose save dialog returns `path`."""
        with _stub_dialogs(path):
            self.report_duration(name, action)

    def create_slider_move(self, name: str) -> Callable[[int], None]:
        """Return a function that sets the slider `name` to the position for a move's index."""
        slider = self.find_widget(QSlider, name)  # The search would slow every move.
        return lambda move_index: slider.setValue(50 + move_index % 30)

    def report_slider_fps(self, name: str, slider: str = "gamma1") -> None:
        """Report the frame rate while `slider` is dragged, then reset the sliders."""
        self.report_drag_fps(name, self.create_slider_move(slider))
        self.window.commands["reset_sliders"].trigger()

    def reset_workspace(self, tab: Tab = "overview", page: str = "") -> None:
        """Open the initial workspace at `tab` and `page`."""
        self.controller.open_workspace(Workspace.create_default())
        self.controller.show_tab(tab, page)
        self.wait_until_idle()

    def click_button(self, name: str) -> None:
        """Click the button `name`."""
        self.find_widget(QAbstractButton, name).click()

    def select_option(self, name: str, value: object) -> None:
        """Select `value` in the combo box `name`."""
        combo_box = self.find_widget(ValueComboBox, name)
        combo_box.select_value(value)
        combo_box.activated.emit(combo_box.currentIndex())

    def benchmark_views(self) -> None:
        """Time the tabs, animations, inspector, themes and lessons."""
        self.report_slider_fps("drag γ₁ on the opening scene")
        self.report_duration("set a baseline and compare", self.window.commands["pin"].trigger)
        for tab, pages in TABS.items():
            for page in pages:
                self.report_duration(
                    f"first visit to {tab} {page}", partial(self.controller.show_tab, tab, page)
                )
        self.reset_workspace()
        for layer in range(3):
            self.reset_workspace("features", "filter")
            self.controller.update_view(probe=Probe(layer), is_animating=True)
            self.select_option("probe_pace", 400)
            self.report_drag_fps(f"animate the convolution of layer {layer + 1}", lambda n: None)
        for page in ("compete", "pool", "detect", "trace"):
            self.reset_workspace("features", page)
            self.report_slider_fps(f"drag γ₁ on {page}")
        self.reset_workspace("learning", "parts")
        self.report_slider_fps("drag the sparseness", "parts_w")
        self.reset_workspace("learning", "units")
        self.controller.update_view(replay_position=0, is_animating=True)
        self.report_drag_fps("replay the training of the units", lambda n: None)
        self.reset_workspace()
        for selection in (
            PlaneCell(PlaneRef(1, "simple", 3), 50, 60),
            ObjectSelection("duck", 372, 88),
            FieldCell(9, 9),
        ):
            self.report_duration(
                f"inspect a {type(selection).__name__}",
                partial(self.controller.update_view, selection=selection),
            )
            self.report_slider_fps("  and drag γ₁")
        self.reset_workspace()
        for theme in ("other", "first"):
            self.report_duration(f"to the {theme} theme", self.window.commands["theme"].trigger)
        start = self.controller.workspace
        self.report_drag_fps(
            "drag an object",
            lambda n: self.controller.apply_edit(
                start.with_input(gestures.update_item(start.scene, 0, x=99 + n)), 0
            ),
        )
        lessons = self.window.lessons
        for key in list_builtin_lessons():
            self.report_duration(f"lesson: {key}, every step", partial(self.play_lesson, key))
        lessons.close_lesson()

    def play_lesson(self, key: str) -> None:
        """Step through the lesson `key`, revealing each answer."""
        lessons = self.window.lessons
        lessons.open_chapter(key)
        self.wait_until_idle()
        assert lessons.lesson is not None
        for index in range(len(lessons.lesson.steps)):
            lessons.go_to_step(index)
            if lessons.is_awaiting_prediction:
                lessons.advance_step(1)
            self.wait_until_idle()

    def benchmark_long_lesson(self, directory: Path) -> None:
        """Time saving, opening and editing a 200-step lesson, and exporting a handout."""
        lessons, steps = self.window.lessons, load_builtin_lesson("tour").steps
        repeated_steps = (
            replace(
                step, workspace=step.workspace.with_values(theta2=n / 1e3), document_id=DocumentId()
            )
            for n, step in zip(range(200), cycle(steps))
        )
        self.report_duration(
            "start a 200-step lesson",
            partial(lessons.open_lesson, Lesson("Long", tuple(repeated_steps))),
        )
        path = directory / "long.hlesson"

        def autosave_lesson() -> None:
            self.window.autosave.flush_drafts()
            self.run_event_loop(1)

        self.report_save_duration("  save it", self.window.documents.save_lesson, path)
        self.report_duration("  open it", partial(self.window.documents.open_path, path))
        self.report_duration("  next step", partial(lessons.go_to_step, 1))
        self.report_duration("  open the editor", partial(lessons.set_editing, True))
        self.report_duration("  delete a step", lessons.delete_step)
        self.report_duration("  duplicate a step", lessons.duplicate_step)
        self.report_duration("  autosave", autosave_lesson)
        lessons.close_lesson()
        lessons.open_lesson(load_builtin_lesson("tour"))
        self.report_save_duration(
            "export the tour as a handout",
            self.window.exporter.export_handout,
            directory / "handout.pdf",
        )
        lessons.close_lesson()

    def benchmark_files(self, directory: Path) -> None:
        """Time opening images, workspaces and video, and each export format."""
        self.reset_workspace()
        gray = cv2.cvtColor(skimage.data.astronaut(), cv2.COLOR_RGB2GRAY)
        for size in ((64, 64), (640, 480), (6000, 4000)):
            cv2.imwrite(str(path := directory / "photo.jpg"), cv2.resize(gray, size))
            self.report_duration(
                "open a {}×{} photograph".format(*size),
                partial(self.window.documents.open_path, path),
            )
            self.report_slider_fps("  and drag γ₁, multi-scale")
        self.controller.set_playback(False)
        self.run_event_loop(3)
        print(f"{'idle, after all of the above':<73}{format_memory_use()}")
        self.report_save_duration(
            "save the workspace", self.window.documents.save_workspace, directory / "w.hnet"
        )
        self.report_duration(
            "open it", partial(self.window.documents.open_path, directory / "w.hnet")
        )
        frame = cv2.cvtColor(cv2.resize(gray, (1280, 720)), cv2.COLOR_GRAY2RGB)
        write_video(directory / "v.mp4", (np.roll(frame, shift, 1) for shift in range(150)), 30)
        self.window.documents.open_path(directory / "v.mp4")
        self.run_event_loop(1)
        print(
            f"{'play a 720p video of 30 fps':<48}{self.measure_drag_fps(lambda n: None):7.0f} fps"
        )
        self.reset_workspace()
        exporter = self.window.exporter

        def export_figure(path: Path) -> None:
            exporter.save_figure(path, self.controller.create_snapshot())
            self.wait_until(path.exists)

        for suffix in (".png", ".svg", ".pdf"):
            path = directory / f"figure{suffix}"
            self.report_duration(f"export the view as {suffix}", partial(export_figure, path))
        self.reset_workspace("context")
        self.controller.set_playback(False, 100)
        self.wait_until_idle()
        for suffix in (".mp4", ".gif", ".webm"):
            self.report_save_duration(
                f"export 100 iterations at 1080p, {suffix}",
                exporter.videos.export_context_video,
                directory / f"out{suffix}",
            )
        self.reset_workspace()
        with _stub_dialogs(directory / "recording.mp4"):
            exporter.videos.toggle_recording()
            self.report_slider_fps("drag γ₁ while recording the panels")
            self.report_duration("  stop", exporter.videos.toggle_recording)

    def benchmark_context(self, *sources: Literal["drawing", "image"]) -> None:
        """Time iterating, scrubbing and painting on the context pages, for each of `sources`."""

        def extend_stroke(start: Workspace, stroke: Callable[[complex], Scene], index: int) -> None:
            self.controller.apply_edit(start.with_canvas(stroke(index / 2 + 20j)), 0)

        for source in sources:
            self.reset_workspace("context")
            set_context_source(self.controller, source)
            self.report_duration(
                f"compile 1,000 iterations of the {source}",
                partial(self.controller.set_playback, playing=False, target=1000),
            )
            self.report_drag_fps(
                "  scrub", lambda n: self.controller.set_playback(False, 990 - 7 * n % 900)
            )
            self.controller.restart_field()
            self.report_slider_fps("  drag λ", "lam")
            stroke = gestures.create_paint_gesture(self.controller.workspace.canvas, "brush", 6, 1)
            self.report_drag_fps(
                "  paint", partial(extend_stroke, self.controller.workspace, stroke)
            )
            for page in ("sobel", "match", "rules", "top-down"):
                self.controller.restart_field()
                self.controller.show_tab("context", page)
                self.run_event_loop(1)
                self.report_slider_fps(f"  drag λ on {page}", "lam")

    def benchmark_experiments(self) -> None:
        """Time the experiments that the `window_training` topic omits."""
        self.reset_workspace("experiments", "papers")
        for name in ("invariance", "rejection", "detection"):
            self.select_option("experiment", name)
            self.report_duration(
                f"experiment: {name}, both recipes", partial(self.click_button, "run_experiment")
            )

    def benchmark_many_classes(self) -> None:
        """Measure the frame rate with a model of 100 classes."""
        self.reset_workspace()
        object_classes = [
            replace(
                object_class,
                label=f"{object_class.label} {n}",
                views=np.rot90(object_class.views[::12], n, (1, 2)).copy(),
            )
            for object_class in load_builtin_objects().objects
            for n in range(5)
        ]
        objects = ObjectSet("many", tuple(object_classes))
        self.controller.apply_edit(self.controller.workspace.with_model(train(objects)))
        self.wait_until_idle()
        self.report_slider_fps("drag γ₁ with 100 classes")


def format_memory_use() -> str:
    """Return the resident memory of this process as a column of text."""
    return f"{psutil.Process().memory_info().rss >> 20:6} MB"


@contextmanager
def _stub_dialogs(save_path: Path) -> Iterator[None]:
    """Make the save dialog return `save_path`, and accept the defaults of every form."""
    with (
        patch.object(dialogs, dialogs.choose_save_path.__name__, return_value=save_path),
        patch.object(dialogs, dialogs.run_form_dialog.__name__, return_value=True),
    ):
        yield


def main() -> None:
    """Run every group of benchmarks."""
    benchmarks = FeatureBenchmarks()
    with tempfile.TemporaryDirectory() as directory:
        benchmarks.benchmark_views()
        benchmarks.benchmark_files(Path(directory))
        benchmarks.benchmark_context("drawing", "image")
        benchmarks.benchmark_long_lesson(Path(directory))
        benchmarks.benchmark_many_classes()
        benchmarks.benchmark_experiments()
    benchmarks.window.shut_down()
