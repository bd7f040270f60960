"""The typeset equations of the papers, and their worked numbers."""

import re

import numpy as np
import pytest
from PyQt6.QtCore import QBuffer, QRectF
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtSvg import QSvgGenerator

import hnet_viewer as hv
from hnet_viewer.engine.panels.explanations.classification import (
    WindowScores,
    format_loss,
    format_rejection,
)
from hnet_viewer.engine.panels.explanations.equation_table import (
    DEPARTURE_COLOR,
    LIVE_COLOR,
    load_equation_table,
    typeset_equation,
)
from hnet_viewer.engine.typesetting import TypesetFormula
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels.explanation_panel import ExplanationPanel
from hnet_viewer.gui.widgets.formulas import paint_formula


def get_numbers_text(blocks):
    return " ".join(str(term) for block in blocks if isinstance(block, tuple) for term in block)


def test_every_equation_is_typeset_with_its_marks():
    keys_by_color = {LIVE_COLOR: set(), DEPARTURE_COLOR: set()}
    for key, definition in load_equation_table().items():
        for line in typeset_equation(key, **dict.fromkeys(definition.departures, True)).lines:
            if isinstance(line, TypesetFormula):
                assert 0.5 < line.ascent + line.descent < 7
                for color, keys in keys_by_color.items():
                    keys.update([key] * (f'"{color}"' in line.svg))
    assert keys_by_color[LIVE_COLOR] >= {"competition", "rejection", "confidence", "gradient"}
    assert keys_by_color[DEPARTURE_COLOR] >= {"convolution", "pooling", "learning", "translation"}


@pytest.mark.parametrize(("recipe", "expected"), [("paper", 0.04 + 0.09 + 0.16), ("robust", 0.09)])
def test_loss_is_squared_or_hinged_by_recipe(recipe, expected):
    model = hv.Model.default(recipe)
    scores = np.full(len(model.labels), 0.1)
    scores[:3] = 0.4, 1.1, -0.3
    text = get_numbers_text(format_loss(model, WindowScores(model.labels[1], scores, False)))
    assert text.startswith(f"{model.labels[1]}:") and text.endswith(f"= {expected:.3f}")


@pytest.mark.parametrize(
    ("score", "expected"), [(0.2, "&lt; θ₃ = 0.5: rejected"), (9, "no feature")]
)
def test_rejection_names_its_cause(score, expected):
    window = WindowScores("duck", np.array([score]), True)
    assert expected in get_numbers_text(format_rejection(hv.Model.default(), window))


def test_every_equation_has_a_panel_whose_numbers_follow_the_sliders(driver):
    keys = list(load_equation_table())

    def get_blocks(key):
        driver.controller.update_view(tab="custom", panels=(f"equation:{key}",))
        driver.wait_until_idle()
        return driver.find_widget(f"equation:{key}").explanation.formulas

    assert [get_blocks(key)[0].key for key in keys] == keys
    get_blocks("confidence")
    symbols = driver.find_widget("equation:confidence").explanation.symbols
    assert "the weight of the local values" in [meaning for _, meaning in symbols]
    assert "accepted" in get_numbers_text(get_blocks("rejection"))
    typeset_lines = get_blocks("competition")[0].lines
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.61, theta3=1.2))
    assert "γ = 0.61" in get_numbers_text(get_blocks("competition"))
    assert "θ₃ = 1.2" in get_numbers_text(get_blocks("rejection"))
    assert get_blocks("competition")[0].lines[0] is typeset_lines[0]


@pytest.mark.parametrize(("font_pixels", "size"), [(16, (490, 400)), (22, (690, 580))])
def test_convolution_shows_its_numbers_at_presenter_sizes(driver, monkeypatch, font_pixels, size):
    driver.open_tab("features", "filter")
    panel, cell_sizes = driver.find_widget("filter_calculation"), []
    monkeypatch.setattr(theme, "_min_font_pixels", font_pixels)
    monkeypatch.setattr(
        ExplanationPanel, "_paint_cell_values", lambda *arguments: cell_sizes.append(arguments[3])
    )
    theme.set_font_size(panel, font_pixels)
    panel.resize(*size)
    panel.grab()
    assert len(cell_sizes) == 3 and min(cell_sizes) > 1.1 * font_pixels


def test_vector_output_does_not_outline_the_glyphs(qapp):
    generator, formula = QSvgGenerator(), typeset_equation("rejection").lines[0]
    generator.setOutputDevice(buffer := QBuffer())
    with QPainter(generator) as painter:
        paint_formula(painter, QRectF(0, 0, 90, 30), formula, {"black": QColor("#123456")})
    groups = re.findall(r'<g fill="#123456"[^>]*>\s*<path', buffer.data().data().decode())
    assert groups and all('stroke="none"' in group for group in groups)
