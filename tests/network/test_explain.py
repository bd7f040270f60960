from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.network.evidence import evidence, explain_miss
from hnet_viewer.network.explain import Cell, explain_cell, receptive_field
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.network import reference

MODEL = reference.build_random_model().with_parameters(sigma2=4.6, sigma3=3.5, theta1=0.1, theta2=2)
IMAGE = reference.make_texture(141, 150)
RESULT = MODEL.run(IMAGE)
LEVEL = RESULT.levels[0]
MATCHED_MODEL = reference.build_matched_model()


@st.composite
def draw_cell(draw, kind, layers=(0, 1, 2)):
    layer = draw(st.sampled_from(layers))
    shape = getattr(RESULT.layers[layer], kind).shape
    return Cell(layer, kind, *(draw(st.integers(0, n - 1) | st.just(n - 1)) for n in shape))


def get_cell_value(result, cell):
    return getattr(result.layers[cell.layer], cell.kind)[cell[2:]]


@given(draw_cell("response"))
def test_the_terms_of_eq_1_add_up(cell):
    terms = explain_cell(LEVEL, cell)
    total = terms.sums.sum() + terms.bias
    assert (abs(total) if cell.layer == 0 else total) == pytest.approx(
        get_cell_value(RESULT, cell), abs=1e-5
    )
    assert (
        terms.unit is None
        if cell.layer < 2
        else MODEL.layers[2].unit_classes[terms.unit] == cell.plane
    )


@given(draw_cell("complex"))
def test_the_terms_of_eq_3_add_up(cell):
    terms = explain_cell(LEVEL, cell)
    total = np.tanh(terms.total) if cell.layer < 2 else terms.total
    assert total == pytest.approx(get_cell_value(RESULT, cell), abs=1e-5)


@pytest.mark.parametrize("layer", range(3))
@given(data=st.data())
def test_flipping_value_is_the_nearest_that_toggles_the_cell(layer, data):
    cell = data.draw(draw_cell("simple", [layer]))
    terms = explain_cell(LEVEL, cell)
    response, is_firing = terms.responses[cell.plane], bool(get_cell_value(RESULT, cell))
    assert (terms.status == "on") == is_firing == (response >= terms.theta_cutoff > 0)
    assert terms.status != "outcompeted" or response < terms.gamma_cutoff
    assert terms.status != "below threshold" or response >= terms.gamma_cutoff

    for name, flipping in (("gamma", terms.flipping_gamma), ("theta", terms.flipping_theta)):
        spec = PARAMETER_SPECS[f"{name}{layer + 1}"]

        def is_toggled(setting, spec=spec):
            changed_result = MODEL.with_parameters(**{spec.name: setting}).run(
                IMAGE, previous=RESULT
            )
            return bool(get_cell_value(changed_result, cell)) != is_firing

        if flipping is None:
            assert not is_toggled(spec.minimum) and not is_toggled(spec.maximum)
        else:
            step_back = np.sign(getattr(MODEL.parameters, spec.name) - flipping) / 10**spec.decimals
            assert is_toggled(flipping) and not is_toggled(flipping + step_back)


def test_ablated_and_silent_cells_report_their_status():
    cell = Cell(0, "simple", 1, 5, 5)
    ablated = MODEL.run(IMAGE, muted=frozenset({(0, 1)})).levels[0]
    assert explain_cell(ablated, cell).status == "muted"
    assert explain_cell(ablated, cell._replace(kind="response")).is_ablated
    silent = explain_cell(MODEL.run(np.ones((9, 9), np.float32)).levels[0], cell)
    assert (silent.status, silent.flipping_gamma, silent.flipping_theta) == ("silent", None, None)


@given(st.one_of(draw_cell("response"), draw_cell("complex")))
def test_cell_is_independent_of_pixels_outside_its_receptive_field(cell):
    field = receptive_field(LEVEL, cell)
    x0, y0, x1, y1 = map(int, field.pixels)
    other = reference.make_texture(*IMAGE.shape, seed=1)
    other[y0:y1, x0:x1] = IMAGE[y0:y1, x0:x1]
    result = MODEL.run(other)
    assert get_cell_value(result, cell) == pytest.approx(get_cell_value(RESULT, cell), abs=1e-5)
    for (layer, kind), (x0, y0, x1, y1) in field.boxes.items():
        old, new = (getattr(r.layers[layer], kind)[:, y0:y1, x0:x1] for r in (RESULT, result))
        np.testing.assert_allclose(new, old, atol=1e-5)


def test_receptive_field_is_minimal():
    field = receptive_field(LEVEL, Cell(1, "simple", 0, 20, 30))
    assert field.boxes == {
        (0, "input"): field.pixels,
        (1, "response"): (30, 20, 31, 21),
        (0, "complex"): (28, 18, 33, 23),
        (0, "simple"): (55, 35, 67, 47),
        (0, "response"): (55, 35, 67, 47),
    }
    assert field.pixels == (53, 33, 69, 49)


def test_evidence_covers_the_object_and_adds_up():
    image = reference.make_scene((1, 100, 60)).repeat(2, 0).repeat(2, 1)
    result = MATCHED_MODEL.run(image, pyramid=True)
    attribution = evidence(result, result.detections[0])
    assert (attribution.unit, attribution.map.shape) == (1, (16, 16))
    assert attribution.box == pytest.approx((200, 120, 328, 248))
    assert attribution.map.sum() + attribution.bias == pytest.approx(attribution.response, abs=1e-5)
    assert attribution.response == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("change", "theta3", "cause", "expected_label"),
    [
        ({}, 0.5, "found", "class 0"),
        ({}, 1.0, "threshold", "class 0"),
        ({"x": 40, "y": 160}, 0.5, "no peak", None),
        ({"x": 138}, 0.5, "misplaced", "class 0"),
        ({"label": "class 1"}, 0.5, "other class", "class 0"),
        ({"label": "teapot"}, 0.5, "unknown class", None),
        ({"x": -50}, 0.5, "off the image", None),
        ({"x": 40, "size": 128}, 0.5, "wrong size", None),
    ],
)
def test_explain_miss_reports_the_cause(change, theta3, cause, expected_label):
    result = MATCHED_MODEL.with_parameters(theta3=theta3).run(reference.make_scene((0, 100, 60)))
    miss = explain_miss(result, replace(GroundTruthBox("class 0", 132, 92), **change))
    assert (miss.cause, miss.peak and miss.peak.label) == (cause, expected_label)


def test_explain_miss_reports_a_stronger_neighbor():
    image = reference.make_scene((1, 80, 60), (0, 100, 60))
    miss = explain_miss(
        MATCHED_MODEL.with_parameters(theta3=0.3).run(image), GroundTruthBox("class 1", 112, 92)
    )
    assert (miss.cause, miss.peak.label) == ("stronger neighbour", "class 0")
    assert miss.threshold < miss.score < miss.peak.score
    assert miss.distance == pytest.approx(20, abs=2)
