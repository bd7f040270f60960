"""The panels of a parameter's effect, against independent runs of both models."""

from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.colormaps import pack_rgb
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.detections import format_detection_counts
from hnet_viewer.engine.panels.effect_function import compute_critical_values, compute_decay_length
from hnet_viewer.engine.panels.effect_map import GAINED_COLOR, KEPT_COLOR, LOST_COLOR
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.view_state import ParameterEffect, ViewState
from hnet_viewer.engine.workspace import ContextConfig, Playback, Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.fast.competition import apply_competition
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.engine.pipeline_helpers import pause_at

PANEL_IDS = ("effect_map", "effect_function", "effect_numbers")
RENDERERS = [get_panel_spec(panel_id).renderer for panel_id in PANEL_IDS]
SIDE = 96


def create_workspace(name="gamma1", side=SIDE):
    duck = ObjectInstance(load_builtin_class("duck"), 0, side / 2, side / 2)
    scene = Scene(np.full((side, side), 0.5, np.float32), (duck,), has_ground_truth=True)
    drawing = Scene(np.zeros((32, 32), np.float32), (Shape("ell", 16, 16, 16),))
    workspace = Workspace(
        hv.Model.default(), scene, ContextConfig(drawing), playback=Playback(playing=False)
    )
    effect = ParameterEffect(name, workspace.get_value(name))
    return replace(workspace, view_state=ViewState("custom", panels=PANEL_IDS, effect=effect))


def compute_output(workspace, pipeline=None):
    request = PipelineRequest(workspace, dict.fromkeys(RENDERERS, Viewport(SIDE, SIDE)))
    return (pipeline or Pipeline()).compute_output(request)


def render_panels(workspace, pipeline=None):
    return [*compute_output(workspace, pipeline).rendered.values()]


@pytest.mark.parametrize("gamma", [0.1, 0.95])
def test_map_colors_the_lost_gained_and_kept_cells(gamma):
    workspace = create_workspace()
    edited = workspace.with_values(gamma1=gamma)
    old, new = (w.model.run(w.scene.image).layers[0].simple > 0 for w in (workspace, edited))
    plane = old.sum((1, 2)).argmax()
    old, new = old[plane], new[plane]
    image, _, _ = render_panels(edited)
    assert (old != new).any()
    for color, mask in (
        (LOST_COLOR, old > new),
        (GAINED_COLOR, old < new),
        (KEPT_COLOR, old & new),
    ):
        np.testing.assert_array_equal(image.pixels == pack_rgb(np.array(color)), mask)


def test_table_has_the_active_fraction_and_the_scores():
    workspace = create_workspace("theta1")
    edited = workspace.with_values(theta1=0.2)
    old, new = (w.model.run(w.scene.image) for w in (workspace, edited))
    assert (len(old.detections), new.detections) == (1, ())
    fraction_row, duck_row = render_panels(edited)[2].rows
    fractions = [float(text.rstrip("%")) / 100 for text in fraction_row[1].split(" → ")]
    assert fractions == pytest.approx([r.layers[0].simple.mean() for r in (old, new)], abs=6e-4)
    assert duck_row[::2] == ("duck score", "now missed")
    assert duck_row[1].startswith(f"{old.detections[0].score:.2f} → ")
    reverse = replace(workspace.view_state, effect=ParameterEffect("theta1", 0.2))
    assert render_panels(replace(workspace, view_state=reverse))[2].rows[1][2] == "new"


def test_table_and_heading_both_count_a_mislocated_detection():
    workspace = replace(create_workspace("sigma2"), scene=Workspace.create_default().scene)
    output = compute_output(workspace.with_values(sigma2=2.2))
    table = output.rendered[RENDERERS[2]]
    assert table.summary == "Detections: 6 → 6 (1 mislocated)"
    assert table.rows[1][::2] == ("mug score", "now mislocated")
    heading = format_detection_counts(output.network_output)
    assert heading == "5 of 6 (1 mislocated), 1 false"
    assert output.network_output.detection_matches.ppv == 5 / 6


def test_a_mislocated_detection_that_disappears_is_missed():
    workspace = replace(create_workspace("theta1"), scene=Workspace.create_default().scene)
    table = render_panels(workspace.with_values(sigma2=2.2, theta1=0.3))[2]
    assert {status for label, _, status in table.rows if label == "mug score"} == {"now missed"}


def test_table_omits_an_outdated_score(monkeypatch):
    monkeypatch.setattr(NetworkOutput, "is_outdated", lambda output, detection: True)
    table = render_panels(create_workspace().with_values(gamma1=0.6))[2]
    assert table.rows[1][1].endswith(" → …")


def test_table_has_the_best_candidate_if_nothing_is_detected():
    workspace = create_workspace().with_values(gamma1=0.6, theta1=0.1, theta3=1.2)
    peak = workspace.model.run(workspace.scene.image).peaks[0]
    label, scores, status = render_panels(workspace)[2].rows[1]
    assert (label, scores[-4:], status) == (f"{peak.label} score", f"{peak.score:.2f}", "rejected")


@pytest.mark.parametrize("name", PARAMETER_SPECS)
def test_every_parameter_has_different_curves_before_and_after(name):
    edited = create_workspace(name).with_values(**{name: PARAMETER_SPECS[name].maximum})
    if name == "phase":
        edited = edited.with_values(phase=0)
    before, after, *_ = render_panels(edited)[1].chart.curves
    assert not (np.array_equal(before.x, after.x) and np.array_equal(before.y, after.y))


@pytest.mark.parametrize(("gamma", "theta"), [(0.3, 0.1), (0.8, 0.4), (0.5, 0)])
def test_cells_beyond_the_cutoff_are_those_that_fire(gamma, theta):
    response = np.random.default_rng(0).normal(0.3, 0.5, (4, 20, 20)).astype(np.float32)
    simple = apply_competition(response, gamma, theta) > 0
    assert (compute_critical_values(response, "theta", gamma) >= theta).sum() == simple.sum()
    expected_count = (simple & (response < response.max(0))).sum()
    assert (compute_critical_values(response, "gamma", theta) >= gamma).sum() == expected_count


@pytest.mark.parametrize("lam", [0.03, 1])
def test_decay_length_matches_a_converged_field(lam):
    field = hv.ContextField(np.tile(np.arange(96) < 8, (96, 1)).astype(float), lam=lam)
    field.settle()
    near, far = np.abs(field.g[48, [12, 17], 0])
    expected = 5 / np.log(near / far)
    assert compute_decay_length(field.lattice, lam) == pytest.approx(expected, rel=0.02)


def test_earlier_field_continues_with_the_earlier_lambda():
    workspace, pipeline = pause_at(create_workspace("lam"), 5), Pipeline()
    compute_output(workspace, pipeline)
    edited = workspace.with_values(lam=3)
    assert "paused at t = 5" in render_panels(edited, pipeline)[2].summary
    expected = hv.ContextField(np.round(workspace.canvas.image, 4), lam=workspace.context.lam)
    expected.step(12)
    for current in (pipeline, Pipeline()):  # A new pipeline has no history, as in an export.
        output = compute_output(pause_at(edited, 12), current)
        np.testing.assert_allclose(output.effect_output.field_state.g, expected.g, atol=1e-6)
        assert "r changes by" in output.rendered[RENDERERS[2]].summary


@pytest.mark.parametrize(
    ("name", "value", "side", "expected"),
    [
        ("gamma3", 0.1, SIDE, "each detected class is the strongest"),
        ("sigma3", 9, 64, "classified from Ŝ³"),
        ("theta3", 0.6, SIDE, "no score is between 0.5 and 0.6"),
        ("gamma1", 0.9, SIDE, "Detections: 1 → "),
    ],
)
def test_summary_explains_a_missing_effect(name, value, side, expected):
    workspace = create_workspace(name, side).with_values(**{name: value})
    assert expected in render_panels(workspace)[2].summary


def test_custom_kernels_have_no_gabor_effect():
    workspace = create_workspace("wavelength")
    first, *others = workspace.model.layers
    layers = replace(first, profiles=first.profiles[::-1].copy()), *others
    view_state = replace(workspace.view_state, effect=ParameterEffect("wavelength", 9))
    model = replace(workspace.model, layers=layers)
    table = render_panels(replace(workspace, model=model, view_state=view_state))[2]
    assert "custom kernels" in table.summary


@pytest.mark.parametrize("name", ["gamma1", "wavelength"])
def test_a_drag_reuses_the_earlier_activations(name):
    workspace, pipeline = create_workspace(name), Pipeline()
    result = compute_output(workspace, pipeline).network_output.result
    for fraction in (0.7, 0.8):
        value = PARAMETER_SPECS[name].fraction_to_value(fraction)
        output = compute_output(workspace.with_values(**{name: value}), pipeline)
        assert output.effect_output.network_output.result is result


@pytest.mark.parametrize(("name", "value"), [("delta", 1), ("gamma1", 2)])
def test_an_invalid_effect_is_rejected(name, value):
    with pytest.raises(InputError, match=name):
        ParameterEffect(name, value)
