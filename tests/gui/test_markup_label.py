"""Captions with inline formulas and glossary terms."""

import numpy as np
from pypdf import PdfReader
from PyQt6.QtCore import QEvent, QPoint
from PyQt6.QtGui import QHelpEvent, QPalette
from PyQt6.QtWidgets import QApplication, QToolTip

from hnet_viewer.engine.teaching.glossary import load_glossary
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.gui import theme
from hnet_viewer.gui.export.handout import write_handout
from hnet_viewer.gui.panels.base import to_rgba_array
from hnet_viewer.gui.widgets.markup_label import MarkupLabel
from tests.gui.driver import make_small_workspace, process_events_until


def create_label(qtbot, markup):
    qtbot.addWidget(label := MarkupLabel("caption", "Caption"))
    theme.set_font_size(label, 40)
    label.setPalette(theme.build_palette(is_dark=True))
    label.setForegroundRole(QPalette.ColorRole.Text)
    label.resize(600, 160)
    label.set_markup(markup)
    process_events_until(lambda: not label.is_typesetting)
    return label


def test_formula_is_on_the_baseline_in_the_text_color(qtbot):
    label = create_label(qtbot, r"H $\mathrm{H}$ $\quad \dfrac{a}{b}$")
    assert label.get_document().toPlainText() == "H \ufffc \ufffc"
    is_text = to_rgba_array(label.grab().toImage())[..., 1] > 150
    split = label.fontMetrics().horizontalAdvance("H ")
    text_bottom, formula_bottom = (
        np.flatnonzero(part.any(axis=1))[-1]
        for part in (is_text[:, :split], is_text[:, split : 2 * split])
    )
    assert abs(text_bottom - formula_bottom) <= 1


def test_invalid_formula_is_displayed_as_typed(qtbot):
    markup = r'$\frac{<img src="0">*a*$ costs $5 or $10'
    assert create_label(qtbot, markup).get_document().toPlainText() == markup


def test_term_shows_its_definition_on_hover(qtbot, monkeypatch):
    tooltips = []
    monkeypatch.setattr(QToolTip, "showText", lambda point, text, widget: tooltips.append(text))
    label = create_label(qtbot, "😀😀😀 of V1")
    text_width = round(label.get_document().idealWidth())
    for x in (text_width - 5, text_width - label.fontMetrics().horizontalAdvance("f V1"), 590):
        point = QPoint(x, label.height() // 2)
        QApplication.sendEvent(label, QHelpEvent(QEvent.Type.ToolTip, point, point))
    assert "Primary visual cortex" in tooltips[0] and tooltips[1:] == ["", ""]


def test_glossary_dialog_filters_by_synonym(driver):
    driver.trigger_menu("Help", "Glossary")
    entry_view = driver.find_widget("glossary_entries")
    assert len(entry_view.toPlainText().splitlines()) == len(load_glossary())
    driver.find_widget("glossary_search").setText("NMS")
    assert entry_view.toPlainText().startswith("non-maximum suppression: Discarding")
    driver.find_widget("glossary").close()


def test_handout_typesets_formulas_and_ends_with_its_terms(qapp, tmp_path):
    step = LessonStep(make_small_workspace(), r"Like *simple cells*, if $\gamma_1 < 1$.")
    write_handout([Lesson("Title", (step,))], tmp_path / "handout.pdf")
    pages = PdfReader(tmp_path / "handout.pdf").pages
    body, glossary = " ".join(" ".join(p.extract_text() for p in pages).split()).split(
        "Glossary", 1
    )
    assert "gamma" not in body and "$" not in body
    assert glossary.startswith(" simple cell: A neuron") and glossary.count(":") == 1
