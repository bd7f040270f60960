"""Tuning curves, against `Model.run` on a large image and against curves of known shape."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings

import hnet_viewer as hv
from hnet_viewer.analysis.tuning import create_default_stimulus, measure_stage_tuning
from hnet_viewer.data.stimuli import Bar, Corner, Grating, ObjectView
from hnet_viewer.network.explain import Cell, receptive_field
from tests.network.test_shapes import draw_model

ANGLES = np.arange(0, 180, 5)


def run_central_cell(model, layer, stage, plane, stimulus, muted=frozenset(), side=288):
    """Return the response of a central cell in a large image, and its receptive field's side."""
    level = model.run(np.zeros((side, side), np.float32)).levels[0]
    index = getattr(level.layers[layer], stage).shape[1] // 2
    x0, y0, x1, y1 = receptive_field(level, Cell(layer, stage, plane, index, index)).pixels
    image = stimulus.render_image((side, side), ((x0 + x1) / 2, (y0 + y1) / 2))
    planes = getattr(model.run(image, muted=muted).layers[layer], stage)
    return planes[plane, index, index], max(x1 - x0, y1 - y0)


@settings(max_examples=4)
@given(draw_model())
def test_every_stage_of_any_architecture_equals_the_full_forward_pass(model):
    model, muted = model.with_parameters(surround=0, gamma1=0.3, gamma2=0.3), frozenset({(0, 0)})
    stimulus = Corner(orientation=70, x=0.3, y=-0.8, size=50, contrast=1)
    for layer in range(3):
        name = f"C{layer + 1}:{model.get_plane_names(layer)[1].rstrip('°')}"
        curves = measure_stage_tuning(model, name, stimulus, "angle", [90], muted)
        for stage, curve in curves.items():
            expected, size = run_central_cell(model, layer, stage, 1, stimulus, muted, 252)
            assert curve.responses == pytest.approx([expected], abs=1e-3)
            assert curve.receptive_field_size == size


def test_class_plane_is_the_maximum_of_its_units_and_exceeds_the_distractors():
    model, view = hv.Model.default(), ObjectView("duck", view_angle=40)
    curve = hv.measure_tuning(model, "R3:duck", view, "x", [0])
    unit_count = (model.output_layer.unit_classes == model.labels.index("duck")).sum()
    names = [f"R3:duck#{number + 1}" for number in range(unit_count)]
    scores = [hv.measure_tuning(model, name, view, "x", [0]).peak_response for name in names]
    expected, _ = run_central_cell(model, 2, "response", model.labels.index("duck"), view)
    assert min(scores) < max(scores) == curve.peak_response == pytest.approx(expected, abs=0.02)
    assert len(curve.distractors) == 19 and curve.baseline < 0.5 < curve.peak_response


def test_renamed_class_keeps_its_views_and_ablation_silences_it():
    model = hv.Model.default()
    expected = hv.measure_tuning(model, "R3:mug", ObjectView("mug"), "view_angle", [0, 10])
    arguments = model.renamed("mug", "cup"), "R3:cup", ObjectView("cup"), "view_angle", [0, 10]
    assert hv.measure_tuning(*arguments).responses == pytest.approx(expected.responses)
    assert not hv.measure_tuning(*arguments, muted=frozenset({(2, 0)})).responses.any()


@pytest.mark.parametrize("recipe", ["robust", "paper"])
def test_each_complex_plane_prefers_its_orientation(recipe):
    model = hv.Model.default(recipe)
    for angle in model.layers[0].angles:
        curve = hv.measure_tuning(model, f"C1:{angle:g}", Grating(), "orientation")
        assert curve.preferred_value == pytest.approx(angle, abs=1)


def test_competition_narrows_orientation_tuning():
    grating = create_default_stimulus(hv.Model.default(), "C1:90", "grating")
    for gamma1, expected_width in ((0.2, 135), (0.55, 95), (0.9, 55)):
        model = hv.Model.default().with_parameters(gamma1=gamma1)
        curve = hv.measure_tuning(model, "C1:90", grating, "orientation", values=range(0, 180, 5))
        assert curve.fwhm == pytest.approx(expected_width, abs=2)
        assert curve.responses[18] == pytest.approx(curve.peak_response, abs=0.01)


def test_pooling_removes_phase_dependence_and_layer_1_ignores_polarity():
    curves = measure_stage_tuning(hv.Model.default(), "C1:90", Grating(), "phase")
    assert curves["response"].f2_f0 == pytest.approx(2 / 3, abs=0.02)  # That of |sin|.
    assert curves["response"].f1_f0 < 1e-3 and curves["complex"].f2_f0 < 0.03


@pytest.mark.parametrize("center", [0, 40, 175])
def test_statistics_of_a_cosine_wrap_around(center):
    responses = np.cos(np.radians(ANGLES - center)) ** 2
    curve = hv.TuningCurve(Bar(), "orientation", ANGLES[::-1], responses[::-1])
    assert (curve.preferred_value, curve.fwhm) == pytest.approx((center, 90), abs=0.01)
    assert curve.circular_variance == pytest.approx(0.5)
    assert curve.selectivity_index == pytest.approx(18 / 35)


@pytest.mark.parametrize(
    ("parameter", "responses", "expected"),
    [
        ("width", [0, 1, 1, 1, 0], (2, 3, 0.5)),
        ("width", [0, 0, 0.5, 1, 1], (3.5, None, 0.625)),
        ("width", [1, 1, 1, 1, 1], (None, None, 0)),
        ("width", [0, -1, 0, 0, 0], (None, None, None)),
        ("orientation", [1, 1, 0, 0, 0], (0.5, None, 0.75)),  # 0° to 4° does not wrap around.
    ],
)
def test_statistics_of_plateaus_and_undefined_cases(parameter, responses, expected):
    curve = hv.TuningCurve(Bar(), parameter, range(5), responses)
    assert (curve.preferred_value, curve.fwhm, curve.selectivity_index) == expected


def test_curve_is_saved_as_csv_and_previewed_as_svg(tmp_path):
    curve = hv.TuningCurve(Bar(), "width", [1, 2], [0.25, 1])
    curve.save_csv(tmp_path / "curve.csv")
    lines = (tmp_path / "curve.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["width,response", "1,0.25", "2,1"]
    svg = ElementTree.fromstring(replace(curve, cell="C3:<a&b>")._repr_svg_())
    assert "C3:<a&b>" in "".join(svg.itertext())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("C2:25", Bar(), "x"), "plane must name a plane"),
        (("R3:duck#99", Bar(), "x"), "plane must name a plane"),
        (("C3:duck#1", Bar(), "x"), "or a unit, such as R3:mug#1"),
        (("C1:0", "bar", "x"), "stimulus must be an instance"),
        (("C1:0", Bar(), "x", []), "values must have 1 to 1,000 entries, got 0"),
        (("C1:0", Bar(), "x", iter(int, 1)), "values must have 1 to 1,000 entries, got more"),
        (("C1:0", Bar(), "contrast", [2]), "contrast must be from -1 to 1, got 2"),
    ],
)
def test_invalid_argument_raises_input_error(arguments, message):
    with pytest.raises(hv.InputError, match=message):
        hv.measure_tuning(hv.Model.default(), *arguments)


def test_several_lobes_are_counted_and_spanned():
    curve = hv.TuningCurve(hv.stimuli.Bar(), "position", range(7), [0, 1, 1, 0, 0.5, 1, 0])
    assert (curve.lobe_count, curve.fwhm, curve.span) == (2, 2, 5)
    assert "FWHM 2 px (1 of 2 lobes, span 5 px)" in repr(curve)
    wrapped = hv.TuningCurve(hv.stimuli.Bar(), "orientation", [0, 45, 90, 135], [1, 0, 0, 1])
    assert (wrapped.lobe_count, wrapped.span) == (1, None)


def test_a_nearly_flat_curve_has_no_preferred_value():
    curve = hv.TuningCurve(hv.stimuli.Grating(), "phase", [0, 120, 240], [0.95, 0.96, 0.94])
    assert curve.preferred_value is None
