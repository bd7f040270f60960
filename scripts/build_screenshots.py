"""Regenerate the manual's screenshots in docs/pictures/ from an offscreen main window."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PyQt6.QtCore import QSettings
from PyQt6.QtTest import QTest

import hnet_viewer as hv
from hnet_viewer.arrays import Array
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.samples import MATCHING_SCENES
from hnet_viewer.engine.state.gestures import update_item
from hnet_viewer.engine.state.selection import ObjectSelection, PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ParameterEffect, Probe, ViewState
from hnet_viewer.engine.teaching.curriculum import load_builtin_lesson
from hnet_viewer.engine.workspace import Playback, Workspace
from hnet_viewer.gui.controllers.jobs import wait_until
from hnet_viewer.gui.controllers.score_curves import ScoreCurveController
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.launch import open_window
from hnet_viewer.gui.main_window.window import MainWindow
from hnet_viewer.gui.panels.base import to_rgba_array

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "pictures"
WINDOW_SIZE = (1366, 768)


def generate_screenshot_workspaces(initial_workspace: Workspace) -> Iterator[tuple[str, Workspace]]:
    """Yield (file stem, workspace) for each screenshot."""
    cell = PlaneCell(PlaneRef(0, "simple", 1), 84, 380)
    view_states = {
        "overview": ViewState(),
        "filter": ViewState("features", "filter"),
        "compete": ViewState("features", "compete"),
        "pool": ViewState("features", "pool"),
        "peaks": ViewState("features", "detect", probe=Probe(applied_rule_count=4)),
        "trace": ViewState("features", "trace", selection=ObjectSelection("duck", 372, 88)),
        "neighbors": ViewState("features", "context"),
        "inspector": ViewState(
            "custom", panels=("detections", "simple1", "inspector"), selection=cell
        ),
        "tuning": ViewState("tuning", "cell"),
        "reconstruction": ViewState("tuning", "reconstruction"),
        "decoding": ViewState("tuning", "decoding"),
        "parts": ViewState("learning", "parts"),
        "learning": ViewState("learning", "units"),
        "results": ViewState("experiments", "papers", experiment="detection"),
        "context": ViewState("context"),
        "robustness": ViewState("experiments", "robustness"),
    }
    for name, view_state in view_states.items():
        yield name, replace(initial_workspace, view_state=view_state)
    toy_context = replace(
        initial_workspace.context, drawing=MATCHING_SCENES["Three toys"](), lam=1, contrast=0.01
    )
    yield (
        "match",
        replace(initial_workspace, context=toy_context, view_state=ViewState("context", "match")),
    )
    coffee = initial_workspace.with_new_scene(hv.SAMPLES["Coffee"]())
    model = hv.teach(coffee.model, coffee.scene.image, (170, 15, 415, 290), "cup")
    yield "taught", replace(coffee, model=model, view_state=ViewState("detection"))


def generate_animation_workspaces(initial_workspace: Workspace) -> Iterator[Workspace]:
    """Yield a workspace per GIF frame: dragging the duck while its context field spreads."""
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, 16)):
        scene = update_item(
            initial_workspace.scene, 1, x=372 + 50 * np.sin(angle), y=118 - 30 * np.cos(angle)
        )
        yield replace(
            initial_workspace.with_input(scene),
            playback=Playback(False, target_iteration=1 + 4 * index),
        )


def capture_window(window: MainWindow, action: Callable[..., object], *arguments: object) -> Array:
    """Call `action(*arguments)`, wait for the result, and return the window as an RGB array."""
    action(*arguments)
    (score_curves,) = window.findChildren(ScoreCurveController)
    for _ in range(3):  # An output may change the layout, which requests another.
        QTest.qWait(20)  # type: ignore[call-arg, arg-type]  # The stub lacks @staticmethod.
        wait_until(lambda: window.controller.is_final and not score_curves.is_busy)
    return to_rgba_array(window.grab().toImage())[..., :3].copy()


def drag_gamma1(window: MainWindow, value: float) -> None:
    """Set γ₁ to `value` with the effect strip open, as during a drag from its trained value."""
    controller = window.controller
    effect = ParameterEffect("gamma1", controller.workspace.get_trained_value("gamma1"))
    controller.apply_edit(controller.workspace.with_values(gamma1=value))
    controller.update_view(effect=effect, is_effect_open=True)


def main() -> None:
    """Write all screenshots and the animated GIF to `OUTPUT_DIRECTORY`."""
    initial_workspace = replace(
        Workspace.create_default(), playback=Playback(False, target_iteration=200)
    )
    window = open_window(initial_workspace, block=False)
    window.showNormal()
    window.resize(*WINDOW_SIZE)

    def save_screenshot(name: str, action: Callable[..., object], *arguments: object) -> None:
        image = Image.fromarray(capture_window(window, action, *arguments))
        image.save(OUTPUT_DIRECTORY / f"{name}.jpg", quality=80, subsampling=0, optimize=True)

    for name, workspace in generate_screenshot_workspaces(initial_workspace):
        save_screenshot(name, window.controller.open_workspace, workspace)
    frames = [
        capture_window(window, window.controller.open_workspace, item)
        for item in generate_animation_workspaces(initial_workspace)
    ]
    capture_window(window, window.controller.open_workspace, initial_workspace)
    for gamma1 in (0.55, 0.62, 0.69, 0.76, 0.82, 0.87, 0.91, 0.91, 0.91, 0.8, 0.65, 0.5, 0.35, 0.2):
        frames += 2 * [capture_window(window, drag_gamma1, window, gamma1)]
    save_screenshot("effect", drag_gamma1, window, 0.91)
    resized_frames = (
        cv2.resize(item, (1024, 576), interpolation=cv2.INTER_AREA) for item in frames
    )
    write_video(OUTPUT_DIRECTORY / "window.gif", resized_frames, 6)
    capture_window(window, window.lessons.open_lesson, load_builtin_lesson("tour"), 6)
    window.lessons.set_editing(True)
    wait_until(lambda: not any(item.isVisible() for item in window.findChildren(OffscreenRenderer)))
    save_screenshot("editor", lambda: None)
    window.lessons.set_editing(False)
    capture_window(window, window.lessons.open_lesson, load_builtin_lesson("pooling"))
    save_screenshot("lesson", window.presenter.set_enabled, True)
    window.shut_down()


if __name__ == "__main__":
    # A temporary directory isolates the user's models and settings.
    with tempfile.TemporaryDirectory() as temporary_directory:
        screen = {
            "screens": [{"width": WINDOW_SIZE[0], "height": WINDOW_SIZE[1], "logicalDpi": 96}]
        }
        (config := Path(temporary_directory, "screen.json")).write_text(json.dumps(screen))
        os.environ.update(
            QT_QPA_PLATFORM=f"offscreen:configfile={config}", HNET_DATA_DIR=temporary_directory
        )
        QSettings.setPath(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, temporary_directory
        )
        OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        main()
