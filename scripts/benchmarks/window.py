"""Frame rates of dragging γ₁ and of video, and the slider-to-paint latency.

The latency is compared with the recomputed stages plus a bare pyqtgraph repaint. This topic
needs a display, such as that of `xvfb-run -s "-screen 0 1920x1080x24"`.
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import pyqtgraph as pg
import skimage.data
from PyQt6.QtWidgets import QApplication, QSlider

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import create_working_image
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.colormaps import Colormap, view_as_bgra
from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.pipeline.field_runner import create_field, get_field_input
from hnet_viewer.engine.state.gestures import update_item
from hnet_viewer.engine.state.view_state import Tab
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controllers.score_curves import ScoreCurveController
from hnet_viewer.gui.panels.image_panel import ImagePanel
from hnet_viewer.gui.panels.planes import PlanesPanel
from hnet_viewer.gui.panels.scene import ScenePanel
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.model import Model
from scripts.benchmarks._window_harness import WINDOW_SIZE, WindowHarness
from scripts.benchmarks.timing import time_call

TABS: tuple[Tab, ...] = ("overview", "features", "detection", "context")
SLIDERS = ("gamma1", "sigma1", "theta2", "theta3", "lam")
MOVE_COUNT = 60
DRAG_SECONDS = 3


def main() -> None:
    """Print the latency of each slider on each tab, the idle resource use, and the frame rates."""
    harness = WindowHarness()
    baseline_view = pg.GraphicsView()
    baseline_view.resize(*WINDOW_SIZE)
    print(f"{'95th percentile of':<22}  latency   stages  repaint   ratio      drag")
    for tab in TABS:
        harness.controller.update_view(tab=tab)
        controls = get_relevant_controls(harness.controller.workspace)
        for slider_name in (name for name in SLIDERS if name in controls):
            latency, panels = measure_latency(harness, slider_name)
            compute_time = measure_compute_time(harness, slider_name)
            paint_time = measure_repaint_time(harness, baseline_view, panels)
            fps = measure_slider_fps(harness, slider_name)
            ratio = latency / (compute_time + paint_time)
            times = "".join(
                f"{1e3 * duration:6.1f} ms" for duration in (latency, compute_time, paint_time)
            )
            print(f"{tab:<12}{slider_name:<10}{times}{ratio:7.2f}×{fps:6.0f} fps", flush=True)

    harness.controller.update_view(tab="overview")
    harness.controller.set_playback(True, speed=3000)
    harness.wait_until(
        lambda: harness.controller.is_current and harness.output.field_output.converged
    )
    score_curves = harness.controller.findChild(ScoreCurveController)
    assert score_curves is not None
    harness.wait_until(lambda: harness.controller.is_final and not score_curves.is_busy)
    harness.run_event_loop(1)
    before = time.process_time()
    harness.run_event_loop(3)
    print(f"Idle CPU: {(time.process_time() - before) / 3:.2%} of a core")
    print(f"Memory, including the baseline's images: {psutil.Process().memory_info().rss >> 20} MB")
    report_frame_rates(harness)
    harness.window.shut_down()


def report_frame_rates(harness: WindowHarness) -> None:
    """Print the frame rate and the CPU time per frame of each drag of γ₁, and of a video."""
    controller, default = harness.controller, Workspace.create_default()
    photograph = replace(default.with_new_scene(SAMPLES["Coffee"]()), pyramid=True)
    many_classes = default.with_model(repeat_classes(default.model, 5))
    cases: tuple[tuple[str, Workspace, Tab, str], ...] = (
        ("the sample scene", default, "overview", ""),
        ("a photograph, multi-scale", photograph, "overview", ""),
        ("Trace back", default, "features", "trace"),
        ("Detection", default, "detection", ""),
        (f"{len(many_classes.model.labels)} classes", many_classes, "overview", ""),
    )
    print(f"{'':<48}{'CPU per frame: GUI':>27}{'all threads':>14}")
    for name, workspace, tab, page in cases:
        controller.open_workspace(workspace)
        controller.show_tab(tab, page)
        harness.wait_until_idle()
        report_frame_rate(harness, f"drag γ₁: {name}", create_slider_drag(harness, "gamma1"))
    report_object_drags(harness, default, photograph)
    controller.open_workspace(default)
    with tempfile.TemporaryDirectory() as directory:
        path, frame = Path(directory, "video.mp4"), cv2.resize(skimage.data.coffee(), (1280, 720))
        write_video(path, (np.roll(frame, shift, 1) for shift in range(90)), 30)
        harness.window.documents.open_path(path)
        harness.run_event_loop(1)
        report_frame_rate(harness, "play a 720p video of 30 fps, multi-scale", lambda _: None)
        report_frame_rate(harness, "  and drag γ₁", create_slider_drag(harness, "gamma1"))
        harness.window.services.inputs.stop_video()


def report_object_drags(harness: WindowHarness, default: Workspace, photograph: Workspace) -> None:
    """Print the frame rate of dragging an object, and the time to search a large image again."""
    controller, item = harness.controller, default.scene.items[0]
    pixels = cv2.resize(skimage.data.coffee(), (6000, 4000))
    large = Scene.from_working_image(create_working_image(pixels), "large")

    def move_object(start: Workspace, index: int) -> None:
        scene = update_item(start.scene, 0, x=99 + index % 200)
        controller.apply_edit(start.with_input(scene), "scene")

    for name, scene in (("a photograph", photograph.scene), ("24 megapixels", large)):
        workspace = photograph.with_new_scene(replace(scene, items=(item,)))
        first_seconds, _ = harness.measure_response(partial(controller.open_workspace, workspace))
        move = partial(move_object, controller.workspace)
        edit_seconds, _ = harness.measure_response(partial(move, 50))
        print(f"search {name}: {first_seconds:.2f} s, and after an edit {edit_seconds:.2f} s")
        report_frame_rate(harness, f"drag an object on {name}", move)


def report_frame_rate(harness: WindowHarness, name: str, move: Callable[[int], object]) -> None:
    """Print the frame rate and the CPU time per frame while `move` is called, after a warm-up."""
    harness.measure_drag_fps(move, 1)
    start_times = np.array([time.thread_time(), time.process_time()])
    fps = harness.measure_drag_fps(move, DRAG_SECONDS)
    cpu_seconds = np.array([time.thread_time(), time.process_time()]) - start_times
    gui_ms, total_ms = 1e3 * cpu_seconds / max(fps * DRAG_SECONDS, 1)
    print(f"{name:<48}{fps:4.0f} fps{gui_ms:16.1f} ms{total_ms:11.1f} ms", flush=True)


def repeat_classes(model: Model, copy_count: int) -> Model:
    """Return `model` with `copy_count` times its classes. Each copy's units are rolled by plane."""
    layer, copy_indices = model.output_layer, range(copy_count)
    output_layer = OutputLayer(
        np.concatenate([np.roll(layer.profiles, index, 1) for index in copy_indices]),
        np.tile(layer.bias, copy_count),
        np.concatenate([layer.unit_classes + index * layer.plane_count for index in copy_indices]),
    )
    labels = [f"{label} {index}" for index in copy_indices[1:] for label in model.labels]
    first, second, _ = model.layers
    return replace(model, layers=(first, second, output_layer), labels=(*model.labels, *labels))


def create_slider_drag(harness: WindowHarness, slider_name: str) -> Callable[[int], None]:
    """Return a function that moves the slider to the next of `cycle_slider_positions`."""
    slider = harness.find_widget(QSlider, slider_name)
    positions = cycle_slider_positions(slider)
    return lambda _: slider.setValue(next(positions))


def cycle_slider_positions(slider: QSlider) -> Iterator[int]:
    """Return an endless iterator of positions that oscillate around the value of `slider`."""
    step = max(slider.maximum() // 150, 1)
    center = max(slider.value(), 10 * step)
    return cycle([center + n * step for n in (*range(-9, 10), *range(8, -9, -1))])


def measure_p95(function: Callable[[], object], wait: Callable[[float], object]) -> float:
    """Return the 95th percentile seconds of `function`, calling `wait` for 2 ms before each run."""
    times = []
    for _ in range(MOVE_COUNT):
        wait(0.002)
        times.append(time_call(function))
    return float(np.percentile(times, 95))


def measure_latency(harness: WindowHarness, slider_name: str) -> tuple[float, list[ImagePanel]]:
    """Return the 95th percentile latency in seconds, and the panels that the slider changes."""
    controller, slider = harness.controller, harness.find_widget(QSlider, slider_name)
    harness.window.commands["reset_sliders"].trigger()
    controller.restart_field(playing=False)
    controller.set_playback(False, 100)
    positions = cycle_slider_positions(slider)
    slider.setValue(next(positions))  # On the Overview, this opens the effect strip.
    harness.wait_until_idle()
    panels = [widget for widget in harness.window.findChildren(ImagePanel) if widget.isVisible()]
    previous_images = [panel.image for panel in panels]

    def move_slider() -> None:
        slider.setValue(next(positions))
        harness.wait_until(lambda: controller.is_current)

    move_slider()
    latency = measure_p95(move_slider, harness.run_event_loop)
    changed_panels = [
        panel
        for panel, image in zip(panels, previous_images, strict=True)
        if panel.image is not image or (isinstance(panel, ScenePanel) and slider_name != "lam")
    ]
    return latency, changed_panels


def measure_compute_time(harness: WindowHarness, slider_name: str) -> float:
    """Return the 95th percentile seconds to recompute the stages that the slider invalidates."""
    network_output = harness.output.network_output
    result = network_output.result
    field = create_field(network_output.workspace.context, *get_field_input(network_output))
    value = harness.controller.workspace.get_trained_value(slider_name)
    values = cycle([value * 0.9, value])

    def recompute_stages() -> None:
        nonlocal result
        if slider_name == "lam":
            field.lam = next(values)
        else:
            model = network_output.workspace.model.with_parameters(**{slider_name: next(values)})
            result = model.run(result.image, previous=result)

    return measure_p95(recompute_stages, time.sleep)


def measure_repaint_time(
    harness: WindowHarness, view: pg.GraphicsView, panels: list[ImagePanel]
) -> float:
    """Return the 95th percentile seconds to repaint one pyqtgraph image item for each panel."""
    items = []
    for panel in panels:
        assert panel.image is not None
        item = pg.ImageItem(axisOrder="row-major")
        pixels = view_as_bgra(panel.image.pixels)
        options: dict[str, Any] = {"image": pixels, "levels": None}
        if isinstance(panel, PlanesPanel) and isinstance(colormap := panel.image.legend, Colormap):
            assert panel.image.tiles is not None
            planes = harness.output.network_output.get_planes(panel.layer, panel.stage)
            lut = np.ascontiguousarray(view_as_bgra(colormap.lookup_table)[:, 2::-1])
            image = tile_planes(planes, panel.image.tiles.column_count)
            options = {"image": image, "levels": (colormap.low, colormap.high), "lut": lut}
        item.setImage(autoLevels=False, **options)
        corner = panel.mapTo(harness.window, panel.body_rect.topLeft())
        item.setRect(corner.x(), corner.y(), pixels.shape[1], pixels.shape[0])
        view.scene().addItem(item)
        items.append((item, options))
    view.show()
    harness.run_event_loop(0.1)

    def repaint_items() -> None:
        for item, options in items:
            item.setImage(autoLevels=False, **options)
        QApplication.processEvents()
        QApplication.processEvents()  # The scene update reaches the view one pass later.

    seconds = measure_p95(repaint_items, harness.run_event_loop)
    view.hide()
    for item, _ in items:
        view.scene().removeItem(item)
    return seconds


def tile_planes(planes: Array, columns: int) -> Array:
    """Arrange `planes` (count, height, width) in one mosaic with `columns` columns."""
    count, height, width = planes.shape
    rows = math.ceil(count / columns)
    padded = np.concatenate([planes, np.zeros((rows * columns - count, height, width), np.float32)])
    return padded.reshape(rows, columns, height, width).swapaxes(1, 2).reshape(rows * height, -1)


def measure_slider_fps(harness: WindowHarness, slider_name: str) -> float:
    """Return the frame rate while the slider is dragged and the context field is iterating."""
    harness.controller.restart_field()
    return harness.measure_drag_fps(create_slider_drag(harness, slider_name), 0.7)
