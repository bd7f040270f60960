"""Results in the real window, and what their exports contain."""

import json
import re
import unicodedata
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from PyQt6.QtCore import QSize
from PyQt6.QtTest import QTest

from hnet_viewer.data.samples import opening_scene
from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.figure_options import FigureOptions
from hnet_viewer.engine.figures import create_view_figure
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.workspace import Playback, Workspace
from hnet_viewer.experiments.report import Report
from hnet_viewer.gui.export.handout import write_handout
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.launch import render_figure
from tests.data.datasets.builders import make_coco_json
from tests.engine.small_models import get_small_model
from tests.gui.driver import LEFT_BUTTON, make_small_workspace


@pytest.fixture
def dataset(tmp_path):
    """Return a dataset with a duck that is labeled as a mug, and an unreadable image."""
    (directory := tmp_path / "toys" / "private").mkdir(parents=True)
    Image.fromarray(np.uint8(255 * opening_scene().image[32:160, 304:464])).save(
        directory / "secret.png"
    )
    (directory / "secret-broken.png").write_text("not an image")
    labels = {"private/secret.png": ["mug"], "private/secret-broken.png": ["duck"]}
    (directory.parent / "boxes.json").write_text(
        make_coco_json(labels, (160, 128), (36, 24, 100, 88))
    )
    return directory.parent


def read_svg(path):
    """Return the visible text and the embedded provenance."""
    root = ElementTree.parse(path).getroot()
    text = " ".join("".join(node.itertext()) for node in root.findall(".//{*}text"))
    return text.replace("\u00a0", " "), json.loads(root.findtext("{*}desc"))


def read_pdf(path):
    """Return the first page's text, without ligatures, and the attached provenance."""
    document = PdfReader(path)
    text = unicodedata.normalize("NFKC", " ".join(document.pages[0].extract_text().split()))
    return text, json.loads(document.attachments["provenance.json"][0])


def click_first_error(driver):
    view = driver.find_widget("mistakes").view
    view.setFocus()
    QTest.mouseClick(
        view.viewport(), LEFT_BUTTON, pos=view.visualRect(view.model().index(0, 0)).center()
    )
    driver.wait_until_idle()


def test_evaluation_page(driver, dataset, tmp_path):
    def list_errors():
        return [row[:2] for row in driver.find_widget("mistakes").table.rows]

    driver.open_tab("experiments", "evaluate")
    driver.controller.apply_edit(driver.workspace.with_model(get_small_model()))
    driver.stub_file_dialog(dataset)
    driver.trigger_menu("evaluate", "folder")
    assert list_errors() == [("false positive", "duck"), ("false negative", "mug")]
    assert "secret-broken" in driver.find_widget("metrics").table.summary
    assert "toys" in driver.find_widget("provenance").text() and not driver.is_visible(
        "out_of_date"
    )

    driver.enter_text("theta3_value", "0")
    assert len(list_errors()) > 2 and not driver.is_visible("out_of_date")
    assert driver.find_widget("metrics").table.rows[0][:2] == ("0", "θ₃")
    assert driver.controller.create_snapshot().view_state.report.metrics["θ₃"] == 0

    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.99, theta3=0.5))
    driver.wait_until_idle()
    assert "γ₁ 0.55 → 0.99" in driver.find_widget("out_of_date").text()
    driver.window.exporter.figure_options = FigureOptions((530, 300))
    driver.stub_file_dialog(output_directory := tmp_path / "results")
    driver.click_widget("save_results")
    text, (record,) = read_svg(output_directory / "evaluation.svg")
    assert "out of date" in text and "γ₁ = 0.55" in text and "Metrics" not in text
    assert record["out_of_date"] == ["γ₁ 0.55 → 0.99"]
    assert json.loads(Image.open(output_directory / "evaluation.png").text["Provenance"]) == [
        record
    ]
    driver.stub_form_dialog()
    driver.stub_file_dialog(output_directory / "errors.svg")
    driver.window.exporter.export_figure("mistakes")
    driver.wait_until_idle()
    text, _ = read_svg(output_directory / "errors.svg")
    assert "no. " in text and "click" not in text and "click" in driver.find_widget("mistakes").note
    assert not any(b"secret" in path.read_bytes() for path in output_directory.iterdir())

    for _ in range(2):  # The second click is on the row that is already current.
        click_first_error(driver)
        assert driver.workspace.get_value("gamma1") == 0.55
        assert driver.output.explanation.title == "Detected: duck"
        assert driver.output.explanation.sentences[0].startswith("A false positive")
        driver.workspace.save(tmp_path / "saved.hnet")
        driver.controller.undo_edit()
        driver.open_tab("experiments", "evaluate")
        assert driver.workspace.get_value("gamma1") == 0.99
    document = zipfile.ZipFile(tmp_path / "saved.hnet").read("document.json")
    assert b"private" not in document and b"secret-broken" not in document

    driver.stub_form_dialog(lambda: driver.select_option("video_size", "854"))
    driver.stub_file_dialog(tmp_path / "stage.mp4")
    for expected_name in ("no. ", "private/secret.png"):  # Start and stop a recording.
        driver.window.exporter.videos.toggle_recording()
        driver.wait_until_idle()
        assert driver.find_widget("mistakes").table.rows[0][-1].startswith(expected_name)

    driver.click_widget("evaluate_again")
    assert not driver.is_visible("out_of_date")

    driver.window.exporter.figure_options = FigureOptions((530, 300), has_caption=False)
    driver.window.exporter.save_figure(tmp_path / "plain.svg", driver.controller.create_snapshot())
    driver.wait_until_idle()
    text, (record,) = read_svg(tmp_path / "plain.svg")
    assert "recipe" not in text and record["models"][0]["parameters"]["gamma1"] == 0.99

    driver.open_tab("experiments", "papers")
    driver.select_option("experiment", "Detection")
    expected = [curve.theta3 for curve in load_builtin_report("detection").charts[0].curves]
    assert len(set(expected)) > 1
    assert driver.find_widget("chart:0")._markers.getData()[0].tolist() == pytest.approx(expected)


def test_control_characters_are_escaped_in_svg_and_pdf(qapp, tmp_path):
    name, escaped = "a\x1b[2J\x00\ud800\uffff", r"a\x1b[2J\x00\ud800\uffff"
    model = replace(get_small_model(), labels=("mug", name), objects=None)
    opening = Workspace.create_default()
    view_state = ViewState(
        "custom", panels=("detections", "detection_table"), selection=ObjectSelection(name, 68, 56)
    )
    scene = replace(opening.scene, background=opening.scene.image[32:160, 304:464].copy(), items=())
    workspace = replace(
        opening, model=model, scene=scene, view_state=view_state, playback=Playback(False)
    )
    with OffscreenRenderer(QSize(1060, 600), is_vector=True) as renderer:
        for suffix in ("svg", "pdf"):
            renderer.render_workspace(workspace).create_writer(tmp_path / f"a.{suffix}")()
    text, records = read_svg(tmp_path / "a.svg")
    assert text.count(escaped) >= 3 and "recipe" not in text  # The tag, table and inspector.
    pdf_text, pdf_records = read_pdf(tmp_path / "a.pdf")
    assert escaped in pdf_text and pdf_records == records


def test_handout_captions_its_results(qapp, tmp_path):
    view_state = ViewState("custom", panels=("chart:0",))
    workspace = replace(Workspace.create_default(), view_state=view_state, playback=Playback(False))
    write_handout([Lesson("Title\x07", (LessonStep(workspace, "Text\x1b"),))], tmp_path / "a.pdf")
    text, (record,) = read_pdf(tmp_path / "a.pdf")
    assert "Stored classification experiment" in text
    assert r"Title\x07" in text and r"Text\x1b" in text
    assert (record["dataset"], record["seed"]) == ("built-in", 0)


def test_exported_table_reports_omitted_rows(tmp_path):
    report = Report("rejection", (), {f"metric {index}": 0.5 for index in range(80)})
    view_state = ViewState(
        "experiments", "papers", experiment="rejection", report=report, maximized_panel="metrics"
    )
    render_figure(
        create_view_figure(replace(make_small_workspace(), view_state=view_state)),
        tmp_path / "a.svg",
        FigureOptions((800, 450), has_caption=False),
    )
    text = " ".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    row_count = int(re.search(r"first (\d+) of 80 rows", text)[1])
    assert re.findall(r"metric (\d+)", text) == list(map(str, range(row_count)))
