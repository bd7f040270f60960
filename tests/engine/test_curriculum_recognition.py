"""The claims of the lessons on units, detection, the limits, the context and the CNN."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.analysis.cnn import compute_feature_maps, load_cnn, standardize_images
from hnet_viewer.context.explain import neighbour_weights
from hnet_viewer.data.samples import PATTERNS
from hnet_viewer.engine.experiment_runner import get_displayed_report
from hnet_viewer.engine.panels import attribution, cnn_curves, steps
from hnet_viewer.engine.panels.explanations.classification import find_window_scores
from hnet_viewer.engine.panels.fields import find_probed_field_cell
from hnet_viewer.engine.panels.manipulations import analyze_object
from hnet_viewer.engine.panels.paper_panels import compile_patterns, get_experiment_report
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.view_state import MAX_ICP_ITERATIONS
from hnet_viewer.engine.workspace import Playback
from hnet_viewer.network.training.history import SCORE_BINS
from tests.context.helpers import compute_edge_distances
from tests.engine.curriculum_helpers import (
    VIEWPORT,
    Claims,
    assert_goal_solved_by,
    get_curve,
    get_detected_labels,
    interpolate_curve,
)
from tests.engine.pipeline_helpers import (
    compute_final_output,
    compute_norms,
    compute_planes,
)

DETAILS_KEY = "context-details"
CLAIMS = Claims()
register_claim = CLAIMS.register_claim


def get_matched_labels(workspace, iteration=None):
    return [
        match.label for match in compute_final_output(workspace, iteration).match_output.matches
    ]


def render_plot(workspace, panel_id):
    return get_panel_spec(panel_id).renderer(compute_final_output(workspace, 1), VIEWPORT).render()


def compute_median_edge_error(state, image):
    return np.median(
        compute_edge_distances(SimpleNamespace(positions=state.lattice.positions, r=state.r), image)
    )


@register_claim("units unit_weights", units=1)
def check_classes_have_several_units(workspace):
    assert workspace.model.layers[2].profiles.shape[1] == len(workspace.model.layers[1].profiles)
    assert len(workspace.model.layers[2].profiles) > 2 * len(workspace.model.labels)


@register_claim("class_scores", units=2)
def check_duck_is_classified(workspace):
    classification = run_network(workspace).classification
    assert (classification.label, classification.rejected) == ("duck", False)


@register_claim("class_scores", units=3)
def check_scrambled_duck_is_accepted_only_at_a_low_threshold(workspace):
    assert run_network(workspace).classification.rejected
    assert not run_network(workspace.with_values(theta3=0.05)).classification.rejected


@register_claim("equation:learning", units=4)
def check_scores_can_be_beyond_their_targets(workspace):
    window = find_window_scores(run_network(workspace))
    assert workspace.model.recipe.name == "robust"
    other_scores = np.delete(window.scores, workspace.model.labels.index("duck"))
    assert window.label == "duck" and 0.9 < window.scores.max() < 1.2
    assert np.median(other_scores) < 0.1 < other_scores.max() < 0.3


def compute_histogram_overlap(mining_round):
    return np.minimum(
        *(mining_round.score_histograms / mining_round.score_histograms.sum(1, keepdims=True))
    ).sum()


@register_claim("hard_negatives score_histogram", units=5)
def check_object_and_clutter_scores_separate(workspace):
    first, *_, last = workspace.model.history.rounds
    assert compute_histogram_overlap(last) < compute_histogram_overlap(first)
    objects, clutter = SCORE_BINS[last.score_histograms.argmax(1)]
    assert objects > clutter + 0.3 and len(last.hard_negatives) >= 6


@register_claim("classification_chart:0", units=6)
def check_accuracy_rises_from_75_percent_without_a_drop(workspace):
    curves = render_plot(workspace, "classification_chart:0").chart.curves
    assert [curve.name for curve in curves] == ["robust", "paper"]
    for accuracies in (curve.y for curve in curves):
        assert accuracies[0] == pytest.approx(0.75, abs=0.05) and accuracies[-1] > 0.99
        assert np.diff(accuracies).min() > -0.002


@register_claim("detection_chart:0 detection_chart:2", detection=6)
def check_single_template_degrades_with_more_views(workspace):
    metrics = get_experiment_report(workspace, "detection").metrics
    one, ten = (metrics[f"paper, {views}: sensitivity = PPV"] for views in ("1 view", "10 views"))
    assert one > 0.99
    assert render_plot(workspace, "detection_chart:0").guides[0].start[1] == 0.76
    assert ten < one - 0.15 < 0.95 < metrics["robust, 10 views: sensitivity = PPV"]


@register_claim("response3#6", detection=1, tour=6)
def check_duck_plane_peaks_at_duck(workspace):
    plane = compute_planes(workspace, 2, "response")[6]
    assert workspace.model.labels[6] == "duck"
    assert np.unravel_index(plane.argmax(), plane.shape) == pytest.approx((88 / 4, 372 / 4), abs=1)


@register_claim("rules_calculation nms_result", detection=2)
def check_filtering_leaves_six_detections(workspace):
    _, passed_counts = steps.get_candidates(compute_final_output(workspace, 1))
    remaining = [(passed_counts >= count).sum() for count in range(5)]
    assert remaining[0] > remaining[1] and remaining[3] > remaining[4] == 6


@register_claim("equation:metrics", detection=3)
def check_high_threshold_misses_an_object(workspace):
    matches = run_network(workspace).detection_matches
    assert (len(matches.false_negatives), matches.ppv) == (1, 1)


@register_claim("equation:metrics", detection=4)
def check_low_threshold_reduces_only_ppv(workspace):
    matches = run_network(workspace).detection_matches
    assert matches.ppv < 0.8 and matches.sensitivity == 1


@register_claim("view_rocs equation:rates", detection=5)
def check_roc_is_parameterized_by_theta(workspace):
    plot = render_plot(workspace, "view_rocs")
    roc, better_roc = plot.chart.curves
    assert (roc.name, better_roc.name, len(plot.diamonds)) == (
        "paper, 1 view",
        "paper, 18 views",
        2,
    )
    assert -np.trapezoid(better_roc.y, better_roc.x) > -np.trapezoid(roc.y, roc.x)
    assert roc.thresholds[0] < workspace.get_value("theta3") < roc.thresholds[-1]
    assert (np.diff(roc.x) <= 0).all() and (np.diff(roc.y) <= 0).all()


@register_claim("trace_edges", detection=7)
def check_attribution_targets_duck(workspace):
    assert (
        attribution.render_edge_attribution(compute_final_output(workspace, 1), VIEWPORT)
        .render()
        .note
        == "duck"
    )


@register_claim("manipulated_stimuli manipulated_scores", limits=1)
def check_negative_scores_like_the_original(workspace):
    response = compute_final_output(workspace, 1).analyses[analyze_object].value
    original, negative, *other_scores = response.scores
    assert workspace.model.labels[response.class_index] == "duck"
    assert negative == pytest.approx(original, abs=0.005) and max(other_scores) < negative / 2
    # Scrambled in 2×2 and 4×4 blocks, silhouette, outline, gratings.
    assert [score > workspace.get_value("theta3") for score in other_scores] == [0, 0, 0, 1, 0]


@register_claim("scene complex1#3", limits=2)
def check_vertical_cells_ignore_the_illusory_contour(workspace):
    plane = compute_planes(workspace, 0, "complex")[3]
    assert plane[29:35].max() == 0 and min(plane[24, :32].max(), plane[40, :32].max()) > 0.8


@register_claim("ablation_curve2", limits=3)
def check_ablation_lowers_scores_before_accuracy(workspace):
    with patch.multiple("hnet_viewer.experiments.ablation", IMAGE_COUNT=60, MAX_POINT_COUNT=3):
        curve = hv.measure_ablation(workspace.model, layer=2)
    assert list(curve.counts) == [0, 12, 24] and curve.accuracies[:, 1].mean() > 0.95
    assert curve.accepted_accuracies[:, 1].mean() == pytest.approx(0.5, abs=0.08)


@register_claim("detections objects", limits=4)
def check_cup_is_not_detected_as_mug(workspace):
    assert "mug" in workspace.model.labels and not get_detected_labels(workspace)


@register_claim("detections", limits=5)
def check_rotated_duck_is_not_detected(workspace):
    upright = replace(workspace.scene, items=(replace(workspace.scene.items[0], angle=0),))
    assert get_detected_labels(workspace) == []
    assert max(run_network(workspace).result.peaks, key=lambda peak: peak.score).label != "duck"
    assert get_detected_labels(workspace.with_input(upright)) == ["duck"]


@register_claim("probe_field:v", context=1)
def check_probed_cell_refers_to_the_left_edge(workspace):
    output = compute_final_output(workspace)
    state, cell = output.field_output.state, find_probed_field_cell(output)
    assert state.lattice.positions[cell][0] + state.r[cell][0] == pytest.approx(44, abs=2)


@register_claim("sobel g", context=2)
def check_sobel_leaves_most_cells_empty(workspace):
    assert compute_final_output(workspace, 1).field_output.state.filled_fraction < 0.1
    assert compute_final_output(workspace, 200).field_output.state.filled_fraction > 0.99


@register_claim("probe_field:v equation:local", context=3)
@register_claim("probe_field:c equation:confidence", context=4)
def check_probed_cell_has_a_local_gradient(workspace):
    output = compute_final_output(workspace)
    update = neighbour_weights(output.field_output.state, *find_probed_field_cell(output))
    assert sorted(compute_norms(term.g) for term in update.local) == [0, 0, 0, 1]
    assert 0 < update.c < 0.1
    assert compute_final_output(workspace, 200).field_output.state.c.min() > 0.99


@register_claim("probe_field:g equation:gradient", context=5)
def check_context_propagates_one_cell_per_iteration(workspace):
    iteration = workspace.playback.target_iteration
    front_columns = [
        compute_final_output(workspace, t).field_output.state.g[64].any(-1).argmax()
        for t in (iteration, iteration + 1)
    ]
    assert front_columns[1] == front_columns[0] - 1


@register_claim("probe_field equation:translation", context=6)
def check_anchoring_term_is_nonzero_at_the_probe(workspace):
    output = compute_final_output(workspace)
    update = neighbour_weights(output.field_output.state, *find_probed_field_cell(output))
    assert sum(term.r_weight for term in update.local) > 0.1


@register_claim("r", tour=8, today=4)
@register_claim("probe_field neighbors", **{DETAILS_KEY: 2})
def check_r_points_to_edge(workspace):
    state = compute_final_output(workspace, 200).field_output.state
    assert compute_median_edge_error(state, workspace.canvas.image) < 1


@register_claim("r", context=7)
def check_r_is_short_at_high_lambda(workspace):
    high, low = (
        np.median(compute_norms(compute_final_output(variant, 150).field_output.state.r))
        for variant in (workspace, workspace.with_values(lam=0.003))
    )
    assert high < 0.2 and low > 1


@register_claim("pattern_row:v pattern_row:r", context=8)
def check_field_transforms_with_its_pattern(workspace):
    states = dict(compile_patterns(workspace.context))
    assert {"Corner, moved", "Corner, scaled", "Corner, turned"} <= states.keys()
    for label in ("Corner", "Corner, moved", "Corner, scaled", "Corner, turned"):
        assert compute_median_edge_error(states[label], PATTERNS[label]().image) < 1
    report = get_displayed_report(replace(workspace.view_state, experiment="invariance"))
    assert (
        min(report.metrics[f"{name}, undone: r"] for name in ("move 32", "scale 1.5", "turn 60"))
        > 0.99
    )


@register_claim("r", **{DETAILS_KEY: 3})
def check_converged_field_is_independent_of_history(workspace):
    assert compute_median_edge_error(workspace.playback.start.state, PATTERNS["Corner"]().image) < 1
    fresh = replace(workspace, playback=Playback())
    continued, restarted = (
        compute_final_output(variant, 3000).field_output.state for variant in (workspace, fresh)
    )
    assert np.median(compute_norms(continued.r - restarted.r)) < 0.01


@register_claim("probe_field other_rule equation:translation", **{DETAILS_KEY: 1})
def check_printed_rule_drifts(workspace):
    snapshot = compute_final_output(workspace).field_output.snapshot
    assert compute_median_edge_error(snapshot.state, workspace.canvas.image) < 1
    assert compute_median_edge_error(snapshot.reference_state, workspace.canvas.image) > 8


@register_claim("match", **{DETAILS_KEY: 4})
def check_icp_aligns_outline(workspace):
    aligned_view = replace(
        workspace.view_state,
        placement=replace(workspace.view_state.placement, iteration_count=MAX_ICP_ITERATIONS),
    )
    start, end = (
        compute_final_output(variant).match_output.selected_match
        for variant in (workspace, replace(workspace, view_state=aligned_view))
    )
    assert start.score < 0.2 and end.score > 0.8 and end.angle == pytest.approx(30, abs=2)


@register_claim("match", **{DETAILS_KEY: 5})
def check_three_toys_are_matched(workspace):
    assert sorted(get_matched_labels(workspace)) == ["car", "robot", "teapot"]


@register_claim("match upright", recognition=1, tour=9)
def check_network_classifies_derotated_object(workspace):
    match = compute_final_output(workspace).match_output.selected_match
    rotated, upright = (
        workspace.model.classify(pose.upright(workspace.canvas.image))
        for pose in (replace(match, angle=0), match)
    )
    assert (rotated.rejected, upright.rejected, upright.label) == (True, False, "duck")


@register_claim("match", **{DETAILS_KEY: 6})
def check_only_football_is_matched(workspace):
    assert get_matched_labels(workspace) == ["football"]


@register_claim("match", **{DETAILS_KEY: 7})
def check_explaining_away_reveals_robot(workspace):
    assert get_matched_labels(workspace, 900) == ["robot"]


@register_claim("recognition_chart:0 recognition_chart:2", recognition=2)
def check_models_are_complementary(workspace):
    workspace = replace(
        workspace, view_state=replace(workspace.view_state, experiment="recognition")
    )
    assert interpolate_curve(workspace, 0, "network", 30) > 0.95
    assert interpolate_curve(workspace, 0, "network", 45) < 0.5
    assert all(get_curve(workspace, 0, name).y.min() > 0.95 for name in ("context", "both"))
    assert (get_curve(workspace, 2, "both").y >= get_curve(workspace, 2, "network").y).all()
    assert (
        interpolate_curve(workspace, 2, "network", 0.5)
        > interpolate_curve(workspace, 2, "context", 0.5) + 0.3
    )


def compute_orientation_coherences(kernels):
    """Return the coherence of each kernel's structure tensor: 1 for one orientation, 0 for none."""
    dy, dx = np.gradient(kernels, axis=(1, 2))
    doubled_angles = (dx + 1j * dy) ** 2
    return abs(doubled_angles.sum((1, 2))) / abs(doubled_angles).sum((1, 2))


@register_claim("hnet_kernels cnn_kernels", today=1)
def check_most_cnn_kernels_are_oriented(workspace):
    kernels = load_cnn().layers[0].kernels[:, 0]
    rng = np.random.default_rng(0)
    noise_coherences = compute_orientation_coherences(rng.normal(size=(200, *kernels.shape[1:])))
    assert (
        compute_orientation_coherences(kernels) > np.quantile(noise_coherences, 0.95)
    ).mean() > 0.5


@register_claim("hnet_maps1#1 cnn_maps1#7 cnn_maps1#11", today=2)
def check_only_cnn_maps_depend_on_polarity(workspace):
    edge = np.repeat(np.float32([0.2, 0.8]), 32)[:, None].repeat(64, 1)
    edges = np.stack([edge, 1 - edge])
    (activations,) = compute_feature_maps(load_cnn(), standardize_images(edges), 1)
    map7, map11 = activations.pooled[:, [6, 10], 15:17, 16].max(-1).T
    assert map7[0] > 3 * map7[1] and map11[1] > 3 * map11[0]
    planes = [workspace.model.run(image).layers[0].complex[0] for image in edges]
    assert planes[0].max() > 0.8 and planes[1] == pytest.approx(planes[0])


@register_claim("cnn_orientation cnn_decoding", today=3)
def check_both_networks_are_tuned_and_decoded_alike(workspace):
    with patch("hnet_viewer.engine.panels.cnn_curves.IMAGES_PER_CLASS", 8):
        analyses = compute_final_output(workspace, 1).analyses
    hnet_fwhm, cnn_fwhm = (
        np.median([plane.orientation.fwhm for plane in planes if plane.orientation.fwhm])
        for planes in analyses[cnn_curves.analyze_tuning].value
    )
    assert hnet_fwhm == pytest.approx(cnn_fwhm, rel=0.15)
    for accuracies in analyses[cnn_curves.analyze_decoding].value.accuracies:
        means = [accuracies[stage][0] for stage in ("pixels", "C1", "C2", "units")]
        assert np.diff(means).min() > 0.05


@register_claim("detections detection_table", tour=7)
def check_trained_threshold_meets_goal(workspace):
    assert run_network(workspace).detection_matches.false_positives
    assert_goal_solved_by(
        "tour", 7, workspace.with_values(theta3=workspace.get_trained_value("theta3"))
    )


@pytest.mark.parametrize(("key", "number"), CLAIMS)
def test_step_displays_its_panels_and_its_claim_holds(key, number):
    CLAIMS.check_step(key, number)
