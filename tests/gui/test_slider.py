import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel, QWidget

from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.parameters import PARAMETER_SPECS


@pytest.mark.parametrize(
    ("name", "width", "expected_text"),
    [
        ("surround", 500, "Local contrast normalization"),
        ("surround", 220, "Contrast norm."),
        ("contrast", 500, "Δv Gradient threshold"),
        ("contrast", 150, "Δv"),
    ],
)
def test_label_is_abbreviated_but_never_elided(qtbot, name, width, expected_text):
    qtbot.addWidget(parent := QWidget())
    slider = ParameterSlider(PARAMETER_SPECS[name], lambda value: None)
    slider.setParent(parent)
    slider.resize(width, 24)
    parent.show()
    label = slider.findChild(QLabel)
    elided_text = label.fontMetrics().elidedText(
        label.text(), Qt.TextElideMode.ElideRight, label.width()
    )
    assert elided_text == expected_text
