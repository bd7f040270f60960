"""The claims of the lessons on the architecture, the feature layers and their representations."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.scene.items import Effects
from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.panels import decoding, factorization
from hnet_viewer.engine.panels.probe import find_probed_cell
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.selected_region import get_region_image
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.tuning_measurement import measure_curves
from hnet_viewer.network import explain
from tests.engine.curriculum_helpers import (
    VIEWPORT,
    Claims,
    assert_goal_solved_by,
    get_lesson,
)
from tests.engine.pipeline_helpers import (
    compute_final_output,
    compute_norms,
    compute_planes,
)

CLAIMS = Claims()
register_claim = CLAIMS.register_claim


def render_panel(workspace, panel_id):
    return get_panel_spec(panel_id).renderer(compute_final_output(workspace, 1), VIEWPORT).render()


def compute_basis(workspace, **changes):
    return factorization.get_or_learn_basis(
        compute_final_output(workspace, 1), replace(workspace.view_state.factorization, **changes)
    )


@register_claim("detections", architecture=2)
@register_claim("detections objects", tour=1)
def check_six_of_twenty_classes_detected(workspace):
    matches = run_network(workspace).detection_matches
    assert len(workspace.model.labels) == 20
    assert (len(matches.true_positives), len(matches.false_positives)) == (6, 0)


@register_claim("complex1 g", architecture=1)
def check_both_papers_are_cited_as_in_the_manual(workspace):
    titles = re.findall(r"\*([^*]{30,})\*,", get_lesson("architecture").steps[0].caption)
    manual = (Path(__file__).parents[2] / "docs" / "model.md").read_text("utf-8")
    assert [title in manual for title in titles] == [True, True]


@register_claim("objects", architecture=3)
def check_default_model_has_more_kernels_and_units(workspace):
    assert [len(layer.profiles) for layer in workspace.model.layers] == [6, 24, 120]


@register_claim("architecture", architecture=4)
def check_receptive_fields_grow_along_the_ventral_stream(workspace):
    stages = render_panel(workspace, "architecture").stages[1:]
    assert [stage.field_size[0] for stage in stages] == [5, 8, 12, 22, 82]
    assert (stages[0].size_text, stages[3].size_text) == ("6 planes, 64×64", "24 planes, 16×16")
    assert [stage.symbol[0] for stage in stages[:4]] == list("SCSC")
    for area, stage in zip(("V1", "V1", "V4", "V4", "IT"), stages, strict=True):
        assert area in stage.analogy


@register_claim("gabors top_patches units", architecture=5)
def check_layers_are_fixed_unsupervised_and_supervised(workspace):
    stages = render_panel(workspace, "architecture").stages[1::2]
    assert [stage.supervision.name for stage in stages] == ["FIXED", "UNSUPERVISED", "SUPERVISED"]


@register_claim("gabors response1", edges=1)
def check_first_plane_responds_to_horizontal_edges(workspace):
    np.testing.assert_allclose(workspace.model.layers[0].profiles.sum((1, 2, 3)), 0, atol=1e-6)
    response = compute_planes(workspace, 0, "response")[0]
    assert len(workspace.model.layers[0].profiles) == 6
    assert min(response[42:46, 64].max(), response[66:70, 64].max()) > 0.45
    assert response[48:64].max() < 0.02


@register_claim("gabors response1", edges=2)
def check_even_kernels_prefer_the_line_and_odd_kernels_the_edges(workspace):
    even = compute_planes(workspace, 0, "response")[0, :, 64]
    odd = compute_planes(workspace, 0, "response", phase=90)[0, :, 64]
    assert even[76:].max() > 1.5 * even[:76].max() and odd[76:].max() < odd[:76].max()
    paper_kernels = hv.Model.default("paper").layers[0].profiles
    assert len(paper_kernels) == 4
    np.testing.assert_allclose(paper_kernels[..., ::-1, ::-1], paper_kernels, atol=1e-6)


@register_claim("filter_calculation filter_output", edges=3, tour=2)
def check_response_is_sum_of_products(workspace):
    network_output = run_network(workspace)
    cell = find_probed_cell(network_output, "response")
    terms = explain.explain_response(
        network_output.level, explain.Cell(0, "response", 0, cell.row, cell.column)
    )
    assert cell.plane.index == 0
    value = network_output.get_planes(0, "response")[0, cell.row, cell.column]
    assert abs((terms.window * terms.profile).sum()) == pytest.approx(value, abs=1e-5)


@register_claim("simple1#3", edges=4)
def check_theta_suppresses_sky(workspace):
    sky = np.s_[3, 10:60, 200:300]
    assert compute_planes(workspace, 0, "simple")[sky].mean() < 0.01
    assert compute_planes(workspace, 0, "simple", theta1=0)[sky].mean() > 0.2


def compute_dim_activity_ratio(workspace):
    bright = workspace.with_input(replace(workspace.scene, effects=Effects()))
    return (
        compute_planes(workspace, 0, "simple")[3].sum()
        / compute_planes(bright, 0, "simple")[3].sum()
    )


@register_claim("input1 simple1#3", edges=5)
def check_normalization_restores_activity_at_low_contrast(workspace):
    previous = get_lesson("edges").steps[3].workspace
    assert previous.model.parameters == workspace.model.parameters
    fractions = [compute_planes(w, 0, "simple")[3].mean() for w in (previous, workspace)]
    assert fractions == pytest.approx([0.093, 0.031], abs=5e-4)
    assert compute_dim_activity_ratio(workspace.with_values(surround=16)) > 0.6


@register_claim("photograph_patches ica_bases", edges=6)
def check_ica_replays_from_noise(workspace):
    """tests/analysis/test_edge_filters.py checks that the final bases are oriented."""
    assert workspace.view_state.is_animating
    assert render_panel(workspace, "ica_bases").note == "iteration 0: noise"


def compute_single_winner_fraction(workspace):
    active_counts = compute_planes(workspace, 0, "simple").sum(0)
    return (active_counts[active_counts > 0] == 1).mean()


def compute_circle_coverage(workspace):
    """Return (planes, 36): whether a plane is active in each 10° sector of the circle's outline."""
    y, x = np.mgrid[:128, :128] + 0.5
    offsets = (x - 38) + 1j * (42 - y)
    is_outline = abs(abs(offsets) - 18) < 3
    sectors = (np.angle(offsets, deg=True) % 360 // 10).astype(int)
    planes = compute_planes(workspace, 0, "simple") > 0
    return np.array([np.isin(range(36), sectors[is_outline & plane]) for plane in planes])


@register_claim("simple1", competition=1)
def check_each_plane_contains_most_of_the_circle(workspace):
    assert compute_circle_coverage(workspace).mean(1).min() > 0.6


@register_claim("compete_calculation", competition=2)
def check_only_near_maximal_responses_remain(workspace):
    response = compute_planes(workspace, 0, "response")
    active_mask = compute_planes(workspace, 0, "simple") > 0
    assert active_mask.any()
    assert (response >= workspace.get_value("gamma1") * response.max(0) - 1e-6)[active_mask].all()


@register_claim("simple1", competition=3)
def check_winner_takes_all(workspace):
    assert compute_single_winner_fraction(workspace) > 0.9
    fractions = [compute_planes(workspace, 0, "simple", gamma1=g).mean() for g in (0, 0.99)]
    assert fractions == pytest.approx([0.027, 0.007], abs=5e-4)
    tangent_angles = np.arange(5, 360, 10) + 90
    for index, is_covered in enumerate(compute_circle_coverage(workspace)):
        assert is_covered.sum() >= 2
        assert abs((tangent_angles[is_covered] - 30 * index + 90) % 180 - 90).max() <= 35


@register_claim("simple1#0 inspector", competition=4)
def check_lower_gamma_activates_suppressed_cell(workspace):
    cell = workspace.view_state.selection
    responses = compute_planes(workspace, 0, "response")[:, cell.row, cell.column]
    assert responses[0] == pytest.approx(0.61, abs=0.005) and responses.argmax() not in (0, 3)
    assert responses[0] / responses.max() == pytest.approx(0.71, abs=0.005)
    assert_goal_solved_by("competition", 4, workspace.with_values(gamma1=0.5))


@register_claim("response1 simple1", tour=3, lab=2)
def check_gamma_and_theta_reduce_activity(workspace):
    default_activity = compute_planes(workspace, 0, "simple").sum()
    assert compute_planes(workspace, 0, "simple", gamma1=0.95).sum() < 0.8 * default_activity
    assert compute_planes(workspace, 0, "simple", theta1=0.3).sum() < 0.8 * default_activity


@register_claim("simple1#3 complex1#3", pooling=1, tour=4)
def check_wider_pooling_activates_more_cells(workspace):
    wide, narrow = (compute_planes(workspace, 0, "complex", sigma1=s)[3] > 0 for s in (9, 2))
    assert wide.sum() > 1.3 * narrow.sum()


@register_claim("pool_calculation pool_output", pooling=2)
def check_pooling_halves_resolution(workspace):
    assert (
        compute_planes(workspace, 0, "complex").shape[2] * 2
        == compute_planes(workspace, 0, "simple").shape[2]
    )


@register_claim("pool_calculation", pooling=3)
def check_half_active_window_pools_to_three_quarters(workspace):
    cell = find_probed_cell(run_network(workspace), "complex")
    window = np.s_[3, 2 * cell.row - 1 :, 2 * cell.column - 1 :]
    assert compute_planes(workspace, 0, "simple")[window][:4, :4].mean() == 0.5
    assert compute_planes(workspace, 0, "complex")[3, cell.row, cell.column] == pytest.approx(
        0.76, abs=0.005
    )


@register_claim("tuning_stimulus tuning_curve", pooling=4)
def check_max_pooling_is_binary_and_tanh_pooling_graded(workspace):
    measurement = measure_curves(workspace)
    assert set(measurement.other_pooling.curve.responses.round(3)) == {0, 1}
    assert len(set(measurement.curves["complex"].responses.round(2))) > 3


@register_claim("tuning_stimulus tuning_curve", tuning=1)
def check_cell_prefers_vertical_gratings(workspace):
    curve = measure_curves(workspace).curves["complex"]
    assert (curve.preferred_value, curve.fwhm) == pytest.approx((90, 95), abs=0.5)


@register_claim("tuning_curve", tuning=2)
def check_only_the_simple_cell_is_silenced_by_phase(workspace):
    curves = measure_curves(workspace).curves
    assert 0.25 < (curves["simple"].responses == 0).mean() < 0.75
    assert curves["complex"].responses.min() > 0.7


@register_claim("tuning_curve", tuning=3)
def check_response_peaks_twice_per_cycle(workspace):
    responses = measure_curves(workspace).curves["response"].responses
    np.testing.assert_allclose(responses[:18], responses[18:], atol=1e-4)
    assert responses.min() < 0.05 * responses.max()


@register_claim("tuning_curve", tuning=4)
def check_wider_pooling_widens_position_tuning(workspace):
    wide, narrow = (measure_curves(workspace.with_values(sigma1=sigma)) for sigma in (9, 4))
    assert workspace.get_value("sigma1") == 9
    widths = wide.previous.curve.fwhm, wide.curves["complex"].fwhm
    assert widths == pytest.approx((4.8, 7), abs=0.05)
    assert wide.curves["simple"].fwhm == narrow.curves["simple"].fwhm == pytest.approx(3.5)


@register_claim("tuning_curve", tuning=5)
def check_competition_narrows_orientation_tuning(workspace):
    measurement = measure_curves(workspace)
    widths = measurement.previous.curve.fwhm, measurement.curves["complex"].fwhm
    assert widths == pytest.approx((95, 55), abs=0.5)


@register_claim("tuning_curve", tuning=6)
def check_unit_prefers_a_range_of_views_of_one_object(workspace):
    curve = measure_curves(workspace).curves["response"]
    assert curve.fwhm == pytest.approx(74, abs=0.5)
    assert curve.baseline < 0.1 * curve.peak_response


@register_claim("shift_invariance", tuning=7)
def check_each_pooling_stage_adds_shift_invariance(workspace):
    curves = render_panel(workspace, "shift_invariance").chart.curves
    similarities = {curve.name: np.interp(4, curve.x, curve.y) for curve in curves}
    expected = {"pixels": 0.7, "S¹": 0.3, "C¹": 0.45, "C²": 0.8}
    assert similarities == pytest.approx(expected, abs=0.05)
    _, simple, pooled, *_ = load_builtin_report("invariance").charts[0].curves
    assert (pooled.y <= simple.y)[simple.x >= 6].all()


@register_claim("top_patches simple2", tour=5)
@register_claim("top_patches selected_patches", parts=1)
def check_layer2_profiles_span_all_c1_planes(workspace):
    profiles = workspace.model.layers[1].profiles
    assert profiles.shape[1] == len(workspace.model.layers[0].profiles) and profiles.min() >= 0
    assert compute_planes(workspace, 1, "simple").any((1, 2)).all()


@register_claim("parts_sum basis", parts=2)
def check_patch_decomposition_is_additive(workspace):
    terms = (
        factorization.render_patch_decomposition(compute_final_output(workspace, 1), VIEWPORT)
        .render()
        .source
    )
    assert any(term.startswith("+") for term in terms) and "−" not in "".join(terms)


@register_claim("learning learning_error", parts=3)
def check_reconstruction_error_decreases(workspace):
    errors = workspace.model.history.metrics[:, 0]
    assert errors[-1] < 0.8 * errors[0]


@register_claim("basis:pca basis:nmf", parts=4)
def check_pca_has_the_lower_error_and_nmf_the_sparser_parts(workspace):
    pca, nmf = (compute_basis(workspace, rule=rule) for rule in ("pca", "nmf"))
    assert (pca.error, nmf.error) == pytest.approx((0.13, 0.18), abs=0.005)
    assert pca.profiles.min() < 0 <= nmf.profiles.min()
    assert nmf.w_sparseness > 2 * pca.w_sparseness


@register_claim("basis:nmfsc equation:nmfsc", parts=5)
def check_excess_sparseness_increases_error(workspace):
    default = workspace.model.recipe.w_sparseness
    assert (default, workspace.view_state.factorization.w_sparseness) == (0.35, 0.8)
    errors = [compute_basis(workspace, w_sparseness=s).error for s in (default, 0.8, 0.95)]
    assert errors == pytest.approx([0.24, 0.17, 0.5], abs=0.005)


@register_claim("region_original reconstruction1 reconstruction2", representations=1)
def check_c1_keeps_more_edge_detail_than_c2(workspace):
    model, original = workspace.model, get_region_image(run_network(workspace))
    images = [hv.reconstruct_image(model, original, layer, step_count=80) for layer in ("C1", "C2")]
    assert [model.classify(image).label for image in images] == ["teapot"] * 2
    edges = [model.run(image).layers[0].response.ravel() for image in (original, *images)]
    from_c1, from_c2 = np.corrcoef(edges)[0, 1:]
    assert from_c1 > from_c2 + 0.1
    np.testing.assert_allclose(
        model.run(1 - original).layers[0].response.ravel(), edges[0], atol=1e-3
    )


@cache
def analyze_full_stimulus_set():
    """Return the decoding panels' result at its real size, which tests/conftest.py reduces."""
    workspace = get_lesson("representations").steps[1].workspace
    with patch.multiple(decoding, IMAGE_COUNT=400, MAX_CLASS_COUNT=40):
        return compute_final_output(workspace, 1).analyses[decoding.analyze_decoding].value


def get_decoding_result(workspace):
    """Return the decoding result of `workspace`, which three steps share."""
    first = get_lesson("representations").steps[1].workspace
    assert workspace.view_state.decoding == first.view_state.decoding
    assert workspace.model.parameters == first.model.parameters
    return analyze_full_stimulus_set()


@register_claim("decoding_similarity", representations=2)
def check_c2_has_class_blocks(workspace):
    result = get_decoding_result(workspace)
    classes = result.displayed.class_indices
    is_same_class = classes == classes[:, None]
    is_off_diagonal = ~np.eye(len(classes), dtype=bool)
    pixels, c2 = (
        (matrix[is_same_class & is_off_diagonal].mean() - matrix[~is_same_class].mean())
        / matrix[is_off_diagonal].std()
        for matrix in (result.similarities[stage].matrix for stage in ("pixels", "C2"))
    )
    assert pixels < 0.5 and c2 > 1.5


@register_claim("decoding_embedding", representations=3)
def check_c2_embedding_clusters_the_classes(workspace):
    result = get_decoding_result(workspace)
    classes, purities = result.displayed.class_indices, {}
    for stage in ("pixels", "C2"):
        points = result.similarities[stage].embedding
        neighbors = compute_norms(points - points[:, None]).argsort(1)[:, 1:11]
        purities[stage] = (classes[neighbors] == classes[:, None]).mean()
    assert purities["pixels"] < 0.6 and purities["C2"] > 0.85


@register_claim("decoding_accuracy", representations=4)
def check_decoding_accuracy_rises(workspace):
    accuracies = get_decoding_result(workspace).accuracies
    assert (accuracies["pixels"].value, accuracies["C2"].value) == pytest.approx(
        (0.48, 0.95), abs=0.006
    )


@register_claim("region_original adversarial_change adversarial_image", representations=5)
def check_faint_change_turns_teapot_into_duck(workspace):
    original = get_region_image(run_network(workspace))
    target = workspace.view_state.reconstruction.target_label
    example = hv.find_adversarial_image(workspace.model, original, target)
    assert (example.before.label, example.after.label) == ("teapot", "duck")
    assert (example.image - example.original).std() < 0.03


def test_competition_lesson_varies_only_gamma():
    workspaces = [step.workspace.with_values(gamma1=0) for step in get_lesson("competition").steps]
    assert len({(w.model.parameters, w.scene.name) for w in workspaces}) == 1


@pytest.mark.parametrize(("key", "number"), CLAIMS)
def test_step_displays_its_panels_and_its_claim_holds(key, number):
    CLAIMS.check_step(key, number)
