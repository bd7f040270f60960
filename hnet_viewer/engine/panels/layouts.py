"""The panel layout of each tab and page, shared by the window, lessons and figures."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from hnet_viewer.engine.experiment_runner import get_displayed_report
from hnet_viewer.engine.panels.ids import format_stage_id
from hnet_viewer.engine.panels.robustness import ROBUSTNESS_PANEL_IDS, describe_robustness
from hnet_viewer.engine.state.comparison import describe_differences, is_deep_equal
from hnet_viewer.engine.state.view_state import Tab
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.layers import STAGES


class LayoutSplit(NamedTuple):
    """A row or column of nested layouts."""

    is_horizontal: bool
    children: tuple[tuple[PanelLayout, float], ...]
    """Pairs of (layout, stretch factor)."""


type PanelLayout = str | LayoutSplit


def hsplit(*children: PanelLayout | tuple[PanelLayout, float]) -> LayoutSplit:
    """Arrange `children` left to right. Each is a layout or a (layout, stretch) pair."""
    return LayoutSplit(True, tuple(_add_default_stretch(child) for child in children))


def vsplit(*children: PanelLayout | tuple[PanelLayout, float]) -> LayoutSplit:
    """Arrange `children` top to bottom. Each is a layout or a (layout, stretch) pair."""
    return LayoutSplit(False, tuple(_add_default_stretch(child) for child in children))


def _add_default_stretch(
    child: PanelLayout | tuple[PanelLayout, float],
) -> tuple[PanelLayout, float]:
    """Return `child` as (layout, stretch factor), with a factor of 1 if it has none."""
    return (child, 1) if isinstance(child, str | LayoutSplit) else child


def iter_panel_ids(layout: PanelLayout) -> Iterator[str]:
    """Yield the id of each panel in `layout`, depth first."""
    if isinstance(layout, str):
        yield layout
    else:
        for child, _ in layout.children:
            yield from iter_panel_ids(child)


def _build_step_layout(name: str) -> LayoutSplit:
    """Return the input, calculation and output panels of the network operation `name`."""
    return hsplit(f"{name}_input", (f"{name}_calculation", 1.6), f"{name}_output")


def _build_layer_column(layer: int) -> LayoutSplit:
    return vsplit(*(format_stage_id(layer, stage) for stage in STAGES))


_CLASSIFICATION_LAYOUT = hsplit("detections", "class_scores")
_DETECTION_LAYOUT = hsplit(("detections", 1.3), vsplit("detection_table", "objects"))


def _get_detection_layout(workspace: Workspace) -> PanelLayout:
    return _CLASSIFICATION_LAYOUT if workspace.is_classification else _DETECTION_LAYOUT


def _build_manipulation_layout(workspace: Workspace) -> PanelLayout:
    if workspace.view_state.manipulations.shows_illusions:
        galleries = vsplit("illusion_figures", "illusion_features", "illusion_fields")
        return hsplit((galleries, 2.6), vsplit("illusion_activity", "illusion_distances"))
    galleries = vsplit("manipulated_stimuli", "manipulated_features")
    tables = vsplit("manipulated_scores", "manipulated_accuracy")
    return hsplit(("region_input", 0.85), (galleries, 2.6), tables)


def _describe_manipulations(workspace: Workspace) -> str:
    if workspace.view_state.manipulations.shows_illusions:
        return "Do the models respond where you see an edge (orange box), and not in the control?"
    return "The selected region under six classic manipulations. Predict its scores."


def _build_custom_layout(workspace: Workspace) -> PanelLayout:
    panel_ids = workspace.view_state.panels
    if len(panel_ids) == 4:
        return vsplit(hsplit(*panel_ids[:2]), hsplit(*panel_ids[2:]))
    return hsplit(*((name, 2 if name.endswith("_calculation") else 1) for name in panel_ids))


def _build_sweep_layout(workspace: Workspace) -> PanelLayout:
    """Lay out the sweep's plot and table, and its thumbnails if it has any."""
    sweep = workspace.view_state.sweep
    if sweep and not sweep.has_images:
        return hsplit(("sweep_plot", 2), "sweep_table")
    return hsplit(("sweep_images", 1.6), ("sweep_plot", 1.6), "sweep_table")


def _build_comparison_layout(workspace: Workspace) -> PanelLayout:
    """Lay out the A/B comparison, with panels only for the model or models that differ."""
    a, b = workspace.baseline, workspace
    if a is None:
        return hsplit("b_scene", ("b_planes", 1.4))
    if b.view_state.show_test_set:
        tables = vsplit(("test_metrics", 1.5), "changed_images")
        return hsplit("a_scene", "b_scene", (tables, 2.1))
    fields = [(w.context.grid, w.context.rule, w.context.lam, w.context.contrast) for w in (a, b)]
    networks = [(w.model.fingerprint, w.model.parameters) for w in (a, b)]
    shows_field = fields[0] != fields[1] or not is_deep_equal(a.canvas.items, b.canvas.items)
    shows_network = networks[0] != networks[1] or not shows_field
    if b.view_state.show_difference:
        return hsplit(*["difference_planes"] * shows_network, *["difference_r"] * shows_field)
    if not shows_network:
        return hsplit("a_r", "b_r")
    network_columns = vsplit("a_scene", "b_scene"), (vsplit("a_planes", "b_planes"), 2)
    return hsplit(*network_columns, *[vsplit("a_r", "b_r")] * shows_field)


def _build_report_layout(workspace: Workspace, is_evaluation: bool) -> PanelLayout:
    report = get_displayed_report(workspace.view_state)
    if report is None:
        return "metrics"
    panel_ids = [f"chart:{index}" for index in range(len(report.charts))]
    charts, half = hsplit(*panel_ids), -(-len(panel_ids) // 2)
    if report.confusion:
        charts = hsplit(*[vsplit(*panel_ids)] * bool(panel_ids), ("confusion", 1.2))
    elif len(panel_ids) > 2:
        charts = vsplit(hsplit(*panel_ids[:half]), hsplit(*panel_ids[half:]))
    has_examples = bool(report.confusion and report.confusion.examples)
    side_panels = ["mistakes"] if is_evaluation else ["examples"] * has_examples
    return hsplit((charts, 2), vsplit(("metrics", 1.4), *side_panels))


def _get_objective_page(workspace: Workspace) -> tuple[PanelLayout, str]:
    """Return the layout and description of the Reconstruction page for its objective."""
    match workspace.view_state.reconstruction.objective:
        case "reconstruct":
            images = hsplit("region_original", "reconstruction1", "reconstruction2")
            details = hsplit("region_input", "reconstruction1_planes", "reconstruction2_planes")
            return vsplit((images, 1.35), details), (
                "Gradient descent turns noise into an image with the same activations. "
                "Change γ, θ or σ."
            )
        case "maximize":
            return hsplit("units", "preferred_view", "maximized_image"), (
                "Gradient ascent on one unit finds an adversarial example, "
                "not a picture of the unit."
            )
        case "flip":
            images = hsplit("region_original", "adversarial_change", "adversarial_image")
            return vsplit((images, 1.35), hsplit("region_input", ("adversarial_scores", 2))), (
                "An adversarial example: a small change that makes the network see another class."
            )


def _describe_experiment(workspace: Workspace) -> str:
    if get_displayed_report(workspace.view_state) is workspace.view_state.report:
        return "The experiments of the two papers. Choose one, and press Run."
    return "Stored results for the built-in objects. Press Run to compute new ones."


def _describe_comparison(workspace: Workspace) -> str:
    if workspace.baseline is None:
        return "Press “Set B as A” to keep these settings as the baseline. Then move a slider."
    if changes := describe_differences(workspace.baseline, workspace):
        return f"From A to B: {', '.join(changes)}"
    return "A is the baseline, and B follows the controls. Move a slider to compare them."


class PageSpec(NamedTuple):
    """One page of a tab. Its layout and description can be functions of the workspace."""

    title: str
    question: str
    """The one question that the page answers."""
    layout: PanelLayout | Callable[[Workspace], PanelLayout]
    description: str | Callable[[Workspace], str]
    """One line on what the page shows and what to try."""


TABS: frozendict[Tab, dict[str, PageSpec]] = frozendict(
    {
        "overview": {
            "": PageSpec(
                "Overview",
                "How does an image become a detection?",
                "overview",
                "Hover over or double-click a tile. "
                "The curve under a slider is the lowest object score: orange means missed.",
            )
        },
        "features": {
            "planes": PageSpec(
                "All planes",
                "What is in every plane (feature map)?",
                hsplit(
                    (vsplit("scene", "input1"), 0.45),
                    (_build_layer_column(0), 0.62),
                    (_build_layer_column(1), 0.96),
                    (_build_layer_column(2), 1.47),  # Class names need more width than numbers.
                ),
                "After convolution (Ŝ), competition (S) and pooling (C). Click any cell.",
            ),
            "filter": PageSpec(
                "Convolution",
                "How does a cell compute its response?",
                _build_step_layout("filter"),
                "A profile (kernel) slides over its input. Drag it, or press Play.",
            ),
            "compete": PageSpec(
                "Competition",
                "Which responses remain?",
                _build_step_layout("compete"),
                "At each position, weak responses are set to 0. Drag the box, or change γ.",
            ),
            "pool": PageSpec(
                "Pooling",
                "Why does a small shift not matter?",
                _build_step_layout("pool"),
                "A complex cell pools a square of simple cells. Drag the box, or change σ.",
            ),
            "detect": PageSpec(
                "Peaks",
                "Which peaks become detections?",
                hsplit("peaks", "rules_calculation", "nms_result"),
                "Each peak of C³ is a candidate, and four rules reject most. Step through them.",
            ),
            "trace": PageSpec(
                "Trace back",
                "Which edges caused this detection?",
                hsplit(
                    (
                        vsplit(
                            hsplit("trace_complex2", "trace_simple2"),
                            hsplit("trace_complex1", "trace_simple1"),
                        ),
                        1.5,
                    ),
                    "trace_edges",
                ),
                "Orange cells contribute to this detection. Click one to trace only its inputs.",
            ),
            "context": PageSpec(
                "Context cell",
                "How does a cell find the nearest edge?",
                hsplit((vsplit("probe_field", "neighbors"), 1.1), "equation:translation"),
                "g: gradient at the nearest edge. r: vector to that edge. e: offset to a neighbor.",
            ),
        },
        "learning": {
            "learned": PageSpec(
                "Learned",
                "What did the network learn?",
                hsplit(
                    ("top_patches", 1.15), "units", vsplit(("selected_patches", 2), "unit_weights")
                ),
                "Each learned profile (kernel), shown by the image patches that activate it most. "
                "Click one.",
            ),
            "kernels": PageSpec(
                "Kernels",
                "What does layer 1 respond to?",
                vsplit(("gabors", 0.8), "response1"),
                "Layer 1 uses fixed Gabor kernels. Change their shape, and watch the responses.",
            ),
            "edges": PageSpec(
                "Why edges",
                "Which filters do photographs suggest?",
                hsplit("photograph_patches", "ica_bases"),
                "Independent component analysis (ICA) turns noise into edge filters. Press Play.",
            ),
            "parts": PageSpec(
                "Parts (V ≈ WH)",
                "How is a patch built from parts?",
                hsplit("parts_patch", ("parts_sum", 1.1), "basis"),
                "A patch is approximated by a sum of a few learned parts. "
                "Drag the box, or change the sparseness.",
            ),
            "training": PageSpec(
                "Train layer 2",
                "How were the parts learned?",
                vsplit(
                    hsplit(("training_views", 3), ("learning_error", 2)),
                    hsplit(("learning", 3), ("reconstructions", 2)),
                ),
                "How the current model learned its layer 2 profiles. "
                "Press Play, or train a new model.",
            ),
            "units": PageSpec(
                "Train layer 3",
                "How were the objects learned?",
                hsplit("templates", vsplit("hard_negatives", "score_histogram")),
                "Hard-negative mining: each round trains the units on their false positives. "
                "Press Play.",
            ),
            "runs": PageSpec(
                "Two runs",
                "What does the learning rule change?",
                hsplit("run:0", "run:1", vsplit("runs", "run_errors")),
                "The last two training runs. Change the rule or the sparseness, and train again.",
            ),
        },
        "tuning": {
            "cell": PageSpec(
                "Cell",
                "What does a cell respond to?",
                hsplit(
                    vsplit(("tuning_stimulus", 1.8), "tuning_trace"),
                    (vsplit(("tuning_curve", 1.8), "tuning_summary"), 2.1),
                ),
                "Move the stimulus, change γ or σ, or click the tuning curve.",
            ),
            "reconstruction": PageSpec(
                "Reconstruction",
                "What does a layer keep?",
                lambda workspace: _get_objective_page(workspace)[0],
                lambda workspace: _get_objective_page(workspace)[1],
            ),
            "decoding": PageSpec(
                "Decoding",
                "How do the classes separate?",
                vsplit(
                    hsplit(("decoding_accuracy", 1.4), "decoding_stimuli"),
                    (hsplit("decoding_similarity", ("decoding_embedding", 1.4)), 1.4),
                ),
                "Click a stage in the chart, and change how much the stimuli vary.",
            ),
            "manipulations": PageSpec(
                "Manipulations",
                "Does the network see what you see?",
                _build_manipulation_layout,
                _describe_manipulations,
            ),
            "ablation": PageSpec(
                "Ablation",
                "How many planes can the network lose?",
                vsplit(
                    (hsplit("ablation_curve1", "ablation_curve2"), 1.5),
                    hsplit(
                        "ablation_planes1", ("ablation_planes2", 1.25), ("ablation_result", 0.75)
                    ),
                ),
                "Planes are set to 0 in random orders. ◇ marks your selection in that layer alone.",
            ),
            "cnn": PageSpec(
                "CNN",
                "Does backpropagation find the same features?",
                hsplit(
                    vsplit("hnet_kernels", "cnn_kernels"),
                    (vsplit("hnet_maps1", "cnn_maps1"), 1.2),
                    (vsplit("cnn_orientation", "cnn_position"), 1.2),
                    ("cnn_decoding", 1.25),
                ),
                "A CNN of the same depth, trained with labels on the 20 built-in objects.",
            ),
        },
        "detection": {
            "": PageSpec(
                "Detection",
                "What is detected in this scene?",
                _get_detection_layout,
                "The detections in the scene. "
                "Move, scale and rotate the objects, or teach the network a new one.",
            )
        },
        "context": {
            "fields": PageSpec(
                "Fields",
                "How does the field spread from the edges?",
                vsplit((hsplit("v", "g", "r", "referenced"), 2.2), "convergence"),
                "The second model: each cell computes the vector r to its nearest strong edge. "
                "Draw on v.",
            ),
            "match": PageSpec(
                "Match",
                "How can the field align a pattern?",
                hsplit(
                    ("match", 1.2),
                    vsplit("matches", "patterns"),
                    vsplit("upright", "aligned_field"),
                ),
                "An extension: drag a pattern near a shape, and r aligns it with the shape.",
            ),
            "sobel": PageSpec(
                "Sobel",
                "What does the field add to an edge filter?",
                hsplit("sobel", "referenced"),
                "A Sobel filter responds only near an edge. "
                "Context compilation fills the whole layer.",
            ),
            "rules": PageSpec(
                "Both r rules",
                "Why does the update rule of r matter?",
                hsplit("r", "other_rule", ("equation:translation", 1.3)),
                "The printed rule does not anchor r at edges, "
                "so r drifts to the center of the object.",
            ),
            "top-down": PageSpec(
                "Top-down",
                "How can a transformation be undone?",
                vsplit(
                    hsplit("original", "current", "transformed"),
                    hsplit("original:referenced", "current:referenced", "transformed:referenced"),
                ),
                "Move, scale or rotate the shape. Then transform its field to match the original.",
            ),
        },
        "experiments": {
            "sweep": PageSpec(
                "Sweep",
                "Which value of a parameter is best?",
                _build_sweep_layout,
                "A metric over the values of one or two parameters. "
                "Click a point or a row to apply its values.",
            ),
            "compare": PageSpec(
                "Compare",
                "What differs between two settings?",
                _build_comparison_layout,
                _describe_comparison,
            ),
            "robustness": PageSpec(
                "Robustness",
                "Which changes does detection tolerate?",
                vsplit(hsplit(*ROBUSTNESS_PANEL_IDS[:3]), hsplit(*ROBUSTNESS_PANEL_IDS[3:])),
                describe_robustness,
            ),
            "papers": PageSpec(
                "From the papers",
                "Do the papers' results hold?",
                partial(_build_report_layout, is_evaluation=False),
                _describe_experiment,
            ),
            "evaluate": PageSpec(
                "Your images",
                "How good is the model on your images?",
                partial(_build_report_layout, is_evaluation=True),
                "Evaluate the model on labeled images, and click an error to see its cause.",
            ),
        },
        "custom": {
            "": PageSpec(
                "Side by side",
                "Which panels do you want to see together?",
                _build_custom_layout,
                "Your own layout. Right-click any panel to add it here, or use Panels.",
            )
        },
    }
)


def get_displayed_page(workspace: Workspace) -> tuple[Tab, str]:
    """Return the (tab, page) to display, with defaults in place of unavailable ones."""
    view_state = workspace.view_state
    tab = "overview" if view_state.tab == "custom" and not view_state.panels else view_state.tab
    return tab, view_state.page if view_state.page in TABS[tab] else next(iter(TABS[tab]))


def get_layout(workspace: Workspace) -> PanelLayout:
    """Return the panel layout that `workspace` displays."""
    tab, page = get_displayed_page(workspace)
    layout = workspace.view_state.maximized_panel or TABS[tab][page].layout
    return layout(workspace) if callable(layout) else layout


def get_page_description(workspace: Workspace) -> str:
    """Return the description of the page that `workspace` displays."""
    tab, page = get_displayed_page(workspace)
    description = TABS[tab][page].description
    return description(workspace) if callable(description) else description
