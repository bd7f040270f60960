"""Text that is wider than its rectangle, and tiles that are narrower than their labels."""

import math

import pytest
from PyQt6.QtGui import QFont, QFontMetrics

from hnet_viewer.display.tiles import TileLayout, Viewport
from hnet_viewer.gui.widgets.text_fitting import MIN_TEXT_SCALE, Overflow, fit_text


@pytest.mark.parametrize(
    ("text", "overflow", "fitting_text", "expected_text"),
    [
        ("mushroom", Overflow.ELIDE, "mushroom", "mushroom"),
        ("6 of 6 detected, 0 false", Overflow.OMIT, "6 of 6 detected, 0", "6 of 6 detected"),
        ("512×512", Overflow.OMIT, "512×5", ""),
        ("(100, 200): 0.50", Overflow.OMIT, "(100, 200", ""),
        ("g(p + r), referenced gradient", Overflow.SHORTEN, "g(p + r), ref", "g(p + r)"),
    ],
)
def test_text_is_condensed_and_then_loses_whole_clauses(
    text, overflow, fitting_text, expected_text
):
    width = math.ceil(MIN_TEXT_SCALE * QFontMetrics(QFont()).horizontalAdvance(fitting_text))
    fitted = fit_text(text, QFont(), width, overflow)
    assert fitted.text == expected_text and round(fitted.width) <= width


def test_a_long_name_is_elided_and_never_split_at_its_comma():
    assert fit_text("car, " + "red" * 30, QFont(), 100, Overflow.ELIDE).text.endswith("…")


def test_tiles_move_apart_for_their_labels():
    tiles = TileLayout.fit_to_viewport(20, 1, Viewport(400, 120, label_height=12, label_width=55))
    assert tiles.width < 50 and tiles.visible_row_count == tiles.row_count
    assert tiles.get_tile_origin(1)[0] == 55 and tiles.shape[1] <= 400
