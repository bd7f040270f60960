"""Exported figures: their theme and geometry, error bars, shared axes and the papers' figures."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtWidgets import QApplication

import hnet_viewer as hv
from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.figure_options import FigureOptions
from hnet_viewer.engine.figures import create_view_figure
from hnet_viewer.engine.panels import paper_panels
from hnet_viewer.engine.panels.layouts import iter_panel_ids
from hnet_viewer.engine.panels.results import build_chart_content
from hnet_viewer.engine.paper_figures import PAPER_FIGURES
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.gui import theme
from hnet_viewer.gui.export.figure import create_figure_writer, render_figure_image
from hnet_viewer.gui.panels.base import to_rgba_array
from tests.gui.driver import make_small_workspace


def create_report_figure(report, **changes):
    view_state = ViewState(
        "experiments", "papers", experiment=report.name, report=report, **changes
    )
    return create_view_figure(replace(make_small_workspace(), view_state=view_state))


def read_texts(path):
    root = ElementTree.parse(path).getroot()
    return ["".join(node.itertext()).strip() for node in root.findall(".//{*}text")]


def test_error_bars_span_their_bounds_at_every_figure_size(qapp):
    x, y = np.array([0.0, 1.0]), np.zeros(2)
    curve = Curve("mean", x, y, y_low=np.array([-1, -0.5]), y_high=np.array([3, 0.5]))
    figure = create_report_figure(Report("rejection", (Chart("AP", "x", "y", (curve,)),), {}))
    areas = []
    for size in ((720, 420), (1440, 840)):
        pixels = to_rgba_array(render_figure_image(figure, FigureOptions(size))).astype(int)
        mask = np.abs(pixels - theme.SERIES_COLORS[0].getRgb()).max(axis=-1) < 130
        mask &= pixels[..., 2] - pixels[..., 0] > 70
        left, right = (np.flatnonzero(half.any(axis=1)) for half in np.hsplit(mask, 2))
        assert np.ptp(left) / np.ptp(right) == pytest.approx(4, rel=0.05)
        assert (right.mean() - left[0]) / np.ptp(left) == pytest.approx(0.75, abs=0.02)
        areas.append(mask.sum())
    assert areas[1] / areas[0] > 3  # Lines of constant width in pixels would give 2.


def test_charts_share_only_axes_with_the_same_title():
    def create_chart(y_label, x, y, **bounds):
        return Chart("", "x", y_label, (Curve("", np.array(x), np.array(y), **bounds),))

    charts = (
        create_chart("AP", [0, 1], [0.4, 0.5]),
        create_chart("AP", [2], [0.5], y_low=np.array([0.1]), y_high=np.array([0.9])),
        create_chart("iterations", [1, 2], [100, 200]),
    )
    first, second, third = (build_chart_content(Report("", charts, {}), i, None) for i in range(3))
    assert first.y_axis == second.y_axis and first.x_axis == third.x_axis
    assert first.y_axis.limits == pytest.approx((0.1, 0.9), abs=0.02)
    assert third.y_axis.limits == pytest.approx((100, 200), abs=3)


def test_only_a_whole_page_loses_its_auxiliary_panels():
    report = load_builtin_report("classification")
    assert list(iter_panel_ids(create_report_figure(report).layout)) == ["chart:0", "confusion"]
    assert create_report_figure(report, maximized_panel="metrics").layout == "metrics"
    view_state = ViewState("custom", panels=("chart:0", "metrics"))
    figure = create_view_figure(replace(make_small_workspace(), view_state=view_state))
    assert tuple(iter_panel_ids(figure.layout)) == view_state.panels


def test_svg_has_whole_confusion_labels_and_no_text_outside_its_clip_path(qapp, tmp_path):
    report, path = load_builtin_report("classification"), tmp_path / "a.svg"
    labels = "a class name of 29 characters", *report.confusion.labels[1:]
    report = replace(report, confusion=replace(report.confusion, labels=labels))
    create_figure_writer(create_report_figure(report), path, FigureOptions((720, 440)))()
    texts = read_texts(path)
    assert all(texts.count(label) == 2 for label in labels)
    assert not any("…" in text for text in texts)

    def parse_numbers(text):
        return np.array(re.findall(r"-?[\d.]+(?:e-?\d+)?", text), float).reshape(-1, 2)

    root, checked_count = ElementTree.parse(path).getroot(), 0
    for clip in root.findall(".//{*}clipPath"):
        corners = parse_numbers(clip[0].get("d"))
        for (group,) in root.findall(f".//{{*}}g[@clip-path='url(#{clip.get('id')})']"):
            for text in group.findall("{*}text"):
                point = float(text.get("x")), float(text.get("y")), 1
                point = point @ parse_numbers(group.get("transform"))
                assert (corners.min(0) <= point).all() and (point <= corners.max(0)).all()
                checked_count += 1
    assert checked_count > 5


def test_window_exports_in_the_chosen_theme_whatever_its_own(launch_window, tmp_path, request):
    original_palette = QApplication.palette()
    request.addfinalizer(lambda: QApplication.setPalette(original_palette))
    theme.apply_palette(is_dark=True)
    driver = launch_window(make_small_workspace())
    driver.stub_file_dialog(path := tmp_path / "a.png")
    driver.trigger_menu("Figures of the papers", "Bax et al., Fig. 7")
    assert Image.open(path).size == PAPER_FIGURES["bax-7"].default_size
    assert Image.open(path).getpixel((0, 0)) == (255, 255, 255)
    driver.window.exporter.figure_options = FigureOptions((530, 300))
    driver.stub_form_dialog(lambda: driver.select_option("figure_theme", "Dark"))
    driver.trigger_menu("Export", "This view")
    assert max(Image.open(path).getpixel((0, 0))) < 60


@pytest.mark.parametrize(
    ("name", "expected_texts"),
    [
        ("bax-4", {"Accuracy", "ROC curve", "Training views per object"}),
        ("bax-6", {"1 view", "5 views", "10 views", "paper PPV"}),
        ("teichert-2", {"Sobel filter", "t = 200", "fills 100% of the cells"}),
        ("teichert-4", {"Corner, scaled", "Photograph", "r, translation vector"}),
        ("teichert-5", {"t = 200", "t = 205", "t = 1000"}),
    ],
)
def test_paper_figure_has_its_panels_and_no_truncated_text(qapp, tmp_path, name, expected_texts):
    figure, path = PAPER_FIGURES[name].create_figure(make_small_workspace()), tmp_path / "a.svg"
    create_figure_writer(figure, path, FigureOptions(figure.layout_size))()
    texts = read_texts(path)
    assert expected_texts <= set(texts) and not any("…" in text for text in texts)


def test_paper_figure_uses_and_names_the_latest_run(qapp, tmp_path):
    stored = load_builtin_report("rejection")
    report = replace(stored, charts=(replace(stored.charts[0], title="New ROC"),))
    workspace = replace(make_small_workspace(), view_state=ViewState(report=report))
    figure = PAPER_FIGURES["bax-4"].create_figure(workspace)
    create_figure_writer(figure, tmp_path / "a.svg", FigureOptions(figure.layout_size))()
    text = " ".join(read_texts(tmp_path / "a.svg"))
    assert "New ROC" in text and "Latest run of the rejection" in text
    assert "Stored classification" in text


def test_iteration_strip_continues_the_field_with_the_workspace_lambda():
    before, after = (image.round(4) for image in paper_panels.create_changing_inputs())
    field = hv.ContextField(before, lam=0.5)
    field.step(200)
    field.set_input(after)
    field.step(25)
    config = make_small_workspace().with_values(lam=0.5).context
    state = dict(paper_panels.compile_input_change(config))["t = 225"]
    np.testing.assert_allclose(state.r, field.r, atol=1e-3)
